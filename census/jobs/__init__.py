"""The jobs, one file each. Each is a function here and a `daskmr census` command."""
