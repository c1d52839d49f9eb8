"""What operators do inside their tasks."""
