"""Watching a job: the dashboard, the progress bar and the history."""
