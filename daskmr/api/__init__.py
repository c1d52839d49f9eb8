"""What users write jobs with. Each function checks its arguments and adds nodes to a plan."""
