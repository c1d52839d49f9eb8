"""`daskmr mrjob`."""

from __future__ import annotations

import click


@click.command("mrjob")
def command() -> None:
    """Run an mrjob job."""
    raise click.ClickException("this command is not built yet")
