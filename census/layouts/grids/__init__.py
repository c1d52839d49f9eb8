"""Kinds of file as grids of cells: their first rows, and a way to read the rest."""
