"""Records in memory: the one family of columns, batches, keys, and the kernels that work on them."""
