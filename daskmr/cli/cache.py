"""`daskmr cache`."""

from __future__ import annotations

import time
from collections import defaultdict

import click
from dask.utils import format_bytes, parse_bytes, parse_timedelta

from daskmr.base.counters import printable
from daskmr.io.storage.location import Location
from daskmr.runtime.cache.entries import CacheFolder
from daskmr.runtime.cache.upkeep import Holding, holdings, prune
from daskmr.watch.progress.bars import duration


def _age(text: str) -> float:
    if not text[-1:].isalpha():
        raise ValueError(f"{text} needs a unit, as in 12h or 30d")
    try:
        return float(parse_timedelta(text))
    except KeyError:
        raise ValueError(f"{text} is not a time such as 12h or 30d") from None


@click.command("cache")
@click.argument("folder")
@click.option(
    "--older-than", metavar="AGE", type=_age, help="Remove what has not been used for AGE, as in 30d."
)
@click.option(
    "--max-size", metavar="SIZE", type=parse_bytes, help="Remove what was used longest ago, down to SIZE."
)
def command(folder: str, older_than: float | None, max_size: int | None) -> None:
    """List what a cache holds, or prune it. What a running job uses is never removed."""
    cache = CacheFolder(Location.parse(folder))
    if older_than is not None or max_size is not None:
        click.echo(f"Removed {_amount(prune(cache, older_than=older_than, max_bytes=max_size))}.")
    held = holdings(cache)
    steps: defaultdict[str, list[Holding]] = defaultdict(list)
    for one in held:
        steps[printable(one.header.step) if one.header else "(damaged, or of another format)"].append(one)
    width = max(map(len, steps), default=0)
    for step, some in steps.items():
        work = duration(sum(one.header.seconds for one in some if one.header))
        used = duration(max(time.time() - some[-1].used, 0))
        click.echo(f"{step:{width}}  {_amount(some)}, made in {work}, last used {used} ago")
    click.echo(f"In all, {_amount(held)}.")


def _amount(held: list[Holding]) -> str:
    entries = "entry" if len(held) == 1 else "entries"
    return f"{len(held):,} {entries} of {format_bytes(sum(one.size for one in held))}"
