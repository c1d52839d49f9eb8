"""Loops that Numba compiles to machine code, and nothing else. `native.py` says how to write one."""
