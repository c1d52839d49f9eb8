"""What users write jobs with: readers, Bag-to-Bag operators and writers."""
