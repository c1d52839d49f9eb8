"""Tables whose log says which files hold their rows: Delta Lake and Iceberg."""
