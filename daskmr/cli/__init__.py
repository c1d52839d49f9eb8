"""The command line, one file a command. Another package adds commands with the names here."""

from daskmr.cli.invocation import Invocation, cluster_options, job_options

__all__ = ["Invocation", "cluster_options", "job_options"]
