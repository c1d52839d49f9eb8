"""The name that `dask scheduler --preload` is given."""


def dask_setup(server: object) -> None:
    """Called by `dask scheduler --preload daskmr.dashboard`, to have the page before the first job."""
    from distributed import Scheduler

    from daskmr.watch.dashboard.plugin import install

    if isinstance(server, Scheduler):  # one preload setting often serves workers too
        install(server)
