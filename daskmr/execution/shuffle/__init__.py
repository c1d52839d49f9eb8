"""The sorted shuffle: M map tasks write sorted runs, one task picks ranges, R reduce tasks merge."""
