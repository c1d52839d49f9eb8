"""Joins on columns: against a hash table of one side, or by merging both in key order."""
