"""`daskmr streaming`."""

from __future__ import annotations

import click


@click.command("streaming")
def command() -> None:
    """Run a Hadoop Streaming job."""
    raise click.ClickException("this command is not built yet")
