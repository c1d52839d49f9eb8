"""A job as a value: its steps, and the Dask tasks that they become.

Every Bag holds a logical plan of `nodes`. `analysis` learns what each function does, `rules` rewrite the
plan, and `physical` says how each node runs. `lowering` gives each step its graph nodes, and `fusion` joins
chains of those into the tasks of one run. `dask_graphs` goes between plans and Dask's own collections.
"""
