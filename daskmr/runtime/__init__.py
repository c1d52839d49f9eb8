"""Running a graph: where it runs, how code and counters travel, and the commit."""
