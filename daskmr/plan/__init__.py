"""A job as a value: its steps, and the Dask tasks that they become.

`steps` is the logical plan, which every Bag holds. `lowering` gives each step its graph nodes, and `fusion`
joins chains of those into the tasks of one run. `dask_graphs` goes between plans and Dask's own collections.
"""
