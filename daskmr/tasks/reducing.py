"""Calling a reducer on sorted groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat, starmap
from typing import Any

from daskmr import counters
from daskmr.data.batches import AnyBatch
from daskmr.data.pickling import chunked
from daskmr.data.snapshots import snapshots
from daskmr.errors import JobError, blame, preview
from daskmr.shuffle.groups import Groups, Values, WholeGroups
from daskmr.tasks.mapping import as_generator
from daskmr.vector.batches import TOO_FEW, VectorBatch, is_few, without_places
from daskmr.vector.functions import ColumnRunner, completed
from daskmr.vector.vectors import MAX_ROWS, Constant, Fields, Lists, Vector, offsets_of


def reduce_groups(
    role: str,
    reducer: Callable[[Any, Any], Any],
    groups: Groups,
    *,
    copy: bool = True,
    on_columns: Callable[[WholeGroups], Iterable[AnyBatch] | None] | None = None,
) -> Iterator[AnyBatch]:
    """All that the reducer yields, in batches. One of our own, which reuses nothing, needs no `copy`.

    `on_columns` gives the same for some groups, or None to leave them to the reducer.
    """

    def in_python(some: Iterable[tuple[Any, Values]]) -> Iterator[AnyBatch]:
        records = chain.from_iterable(starmap(as_generator(reducer), some))
        with _blamed(role, lambda: groups.key):
            yield from chunked(snapshots(records) if copy else records)

    if on_columns is None:
        yield from in_python(groups)
        return
    for run in groups.runs():
        if isinstance(run, WholeGroups):
            yield from on_columns(run) or in_python(groups.each_of(run))
        else:
            yield from in_python(run)


def given_counts(reducer: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """For a reducer that only counts its values, where the map side has done that. It gets as many Nones."""
    return lambda key, counts: reducer(key, Values(repeat(None, sum(counts))))


def reducer_on_columns(
    role: str,
    reducer: Callable[[Any, Any], Any],
    runner: ColumnRunner,
    groups: WholeGroups,
    *,
    are_counts: bool,
) -> Iterator[AnyBatch] | None:
    if (found := vectors_of(groups, runner)) is None:
        return None
    values, bounds = found[1], groups.bounds
    if are_counts:
        bounds = offsets_of(groups.values).take(bounds)
        if bounds[-1] > MAX_ROWS:
            runner.note_in_python(len(found[0]), "its keys have very many values")
            return None
        values = Constant(None, int(bounds[-1]))
    lists = Lists.of(values, bounds)
    if (outcome := runner.run(found[0], lists)) is None:
        return None

    def one(group: tuple[Any, list[Any]], row: int) -> list[Any]:
        with _blamed(role, lambda: group[0]):
            return list(snapshots(as_generator(reducer)(group[0], Values(group[1]))))

    made = completed([], Fields(tuple, [found[0], lists]), outcome, one)
    return (without_places(batch.vector) if isinstance(batch, VectorBatch) else batch for batch in made)


def vectors_of(groups: WholeGroups, runner: ColumnRunner) -> tuple[Vector, Vector] | None:
    """The groups' keys and all their values, if there are enough groups to gain by that."""
    count = len(groups.bounds) - 1
    found = TOO_FEW if is_few(count) else runner.vectors(groups.keys, groups.values)
    if isinstance(found, str):
        runner.note_in_python(count, found)
        return None
    return found


@contextmanager
def _blamed(role: str, key: Callable[[], Any]) -> Iterator[None]:
    try:
        yield
    except JobError:
        raise
    except Exception as error:
        raise blame(role, error, [f"key: {preview(key())}"]) from error


def reduce_output(batches: Iterable[AnyBatch]) -> Iterator[AnyBatch]:
    """Count a reduce task's output. Its counters are there even if it has none."""
    for name in (counters.REDUCE_GROUPS, counters.REDUCE_INPUT, counters.REDUCE_OUTPUT):
        counters.count(name, 0)
    for batch in batches:
        counters.count(counters.REDUCE_OUTPUT, len(batch))
        yield batch
