"""The version, apart so that any layer can read it."""

__version__ = "0.3.0"

#: All that this distribution installs. Every worker has them, so they are never shipped with a job.
PACKAGES = frozenset({"daskmr", "daskmr_census"})
