"""What translated functions call. `table.py` lists it all, and the other files hold the kernels' callers."""
