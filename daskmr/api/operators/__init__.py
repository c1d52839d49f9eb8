"""The operators from Bag to Bag that `dask.bag` lacks."""
