"""Files and the records in them: paths, splits, text, CSV, JSON Lines and Parquet."""
