"""What became of past runs: `store` keeps a file for each, and `text` puts them into words."""
