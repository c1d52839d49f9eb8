"""Records in memory: batches, columns, tables and keys."""
