"""Charts and maps of a ranking. They need the `plot` extra: matplotlib and geopandas."""
