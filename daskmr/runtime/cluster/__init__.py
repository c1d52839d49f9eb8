"""Dask clusters: connecting to one, checking its nodes, and the embedded one."""
