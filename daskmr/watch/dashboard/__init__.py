"""The MapReduce page on Dask's dashboard, and the live view of a job that it and the progress bar show.

- `reporter` sends what running tasks have counted, from each worker;
- `job_view` and `phases` add those reports up, and `plugin` keeps one view a job on the scheduler;
- `routes`, `pages` and `metrics` serve the views, and `feeds` is the driver's end.

Nothing here affects a job's result: exact counters ride in task results. So a fault here is logged, and
never raised. Workers import this package, which therefore imports nothing itself.
"""
