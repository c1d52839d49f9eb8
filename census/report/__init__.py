"""What a job gives back: results, their coverage, and pictures of them."""
