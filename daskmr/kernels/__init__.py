"""Numba code and nothing else. Import these modules late: Numba takes a third of a second to load."""
