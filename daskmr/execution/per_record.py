"""`map`, `filter` and their kin, a batch at a time. Each record keeps the place that it was read from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from operator import not_
from types import GeneratorType
from typing import Any, Literal

import numpy as np

from daskmr.base import context
from daskmr.base.errors import JobError, blame
from daskmr.columns.batches import AnyBatch, Places, placed, places_of, records_of
from daskmr.columns.sizes import ChunkGauge, chunked
from daskmr.columns.vector import Vector
from daskmr.execution.calls import Call
from daskmr.expressions.evaluate import Outcome, mask_of
from daskmr.expressions.falling_back import completed
from daskmr.expressions.pruning import describe_whole, whole_record
from daskmr.expressions.runner import ColumnRunner
from daskmr.expressions.udf import Udf
from daskmr.io.storage.partitions import Records, batches_of

Kind = Literal["map", "filter", "remove", "flatten"]
Function = Callable[[Any], Any]

_SIZED = frozenset({list, tuple, str, bytes, set, frozenset, dict})


@dataclass(frozen=True)
class PerRecord:
    """A step that looks at one record at a time."""

    #: How errors name it, such as "map(parse)".
    title: str
    kind: Kind
    udf: Udf
    #: Makes the function, if that takes the values of other steps.
    call: Call | None = None

    @property
    def calls_python(self) -> bool:
        return not self.udf.label or self.udf.obstacle is not None

    def __call__(self, partition: Records, number: int, *shared: object) -> Iterator[AnyBatch]:
        function = self.call.of_record(shared) if self.call else self.udf.function
        runner, taken = ColumnRunner(self.udf, function), 0
        if not self.udf.label:
            yield from self._in_python(function, batches_of(partition))
            return
        for batch in batches_of(partition):
            if found := runner.on(batch):
                yield from self._on_columns(function, batch, *found)
            else:
                yield from self._in_python(function, [batch], taken)
            taken += len(batch)

    def _on_columns(
        self, function: Function, batch: AnyBatch, records: Vector, outcome: Outcome
    ) -> Iterator[AnyBatch]:
        if self.kind in ("filter", "remove"):
            outcome = _kept(records, outcome, self.kind == "filter")
        give = partial(_gives, self.kind, self.udf.usage == "items", function)
        task = context.current()
        call = task.all_or_nothing(give) if task.max_bad_records else give

        def in_python(record: Any, row: int) -> list[Any]:
            try:
                return call(record)
            except (JobError, MemoryError):
                raise
            except Exception as error:
                _set_aside_or_raise(self.title, error, record, places_of(batch), row)
                return []

        return completed(batch, records, outcome, in_python)

    def _in_python(
        self, function: Function, batches: Iterable[AnyBatch], taken: int = 0
    ) -> Iterator[AnyBatch]:
        if self.kind == "flatten":
            for batch in batches:
                yield from _flattened(self.title, records_of(batch), places_of(batch))
        else:
            if self.kind != "map":
                function = _as_test(function)
            for records, results, places in applied(self.title, function, batches, taken):
                yield self._output(records, results, places)

    def _output(self, records: list[Any], results: list[Any], places: Places | None) -> AnyBatch:
        if self.kind == "map":
            if type(results[0]) is GeneratorType:
                _guard_generators(self.title, records, results, places)
            return placed(results, places)
        kept = list(map(not_, results)) if self.kind == "remove" else results
        return placed(list(compress(records, kept)), places and places.of(list(compress(places.lines, kept))))


def each_item(record: Iterable[Any]) -> Iterator[Any]:
    yield from record


def _gives(kind: Kind, is_flattened: bool, function: Function, record: Any) -> list[Any]:
    """What a step gives for one record."""
    result = function(record)
    if kind == "map":
        return [list(result) if is_flattened and isinstance(result, Iterator) else result]
    return list(result) if kind == "flatten" else [record] * (bool(result) == (kind == "filter"))


def _kept(records: Vector, tests: Outcome, wanted: bool) -> Outcome:
    """From the outcome of a test, the records that are kept."""
    rows = (mask_of(tests.values) == wanted).nonzero()[0]
    rows = tests.records().take(rows) if len(tests.unsure) else rows
    return tests._replace(
        values=records if len(rows) == len(records) else records.take(rows), records=lambda: rows
    )


def _as_test(function: Function) -> Function:
    """A result may fail to say whether it is true, as an array does, and that is the record's error too."""
    return lambda record: True if function(record) else False  # noqa: SIM210 (faster than a call of bool)


def applied(
    title: str, function: Function, batches: Iterable[AnyBatch], taken: int = 0
) -> Iterator[tuple[list[Any], list[Any], Places | None]]:
    """Records with their results and places, about a megabyte of results at a time.

    The records before a bad one are handed on first, so that errors come in input order across steps.
    `taken` is how many records the step had before these, for its progress bar.
    """
    task, gauge = context.current(), ChunkGauge(first_length=1)
    call = task.all_or_nothing(function) if task.max_bad_records else function
    handed = before = taken
    results: list[Any] = []
    with task.metering(lambda: (before + len(results), handed)):
        for batch in batches:
            records, places, start = records_of(batch), places_of(batch), 0
            handed += len(records)
            while start < len(records):
                results, failure = [], None
                before = handed - len(records) + start
                try:
                    while (end := start + len(results)) < len(records):
                        for record in records[end : end + gauge.step]:
                            results.append(call(record))
                        if gauge.is_full(results):
                            break
                except (JobError, MemoryError):
                    raise
                except Exception as error:
                    failure = error
                end = start + len(results)
                gauge.restart()
                if results:
                    yield records[start:end], results, places and places.of(places.lines[start:end])
                if failure:
                    _set_aside_or_raise(title, failure, records[end], places, end)
                start = end + bool(failure)


def _set_aside_or_raise(title: str, error: Exception, record: Any, places: Places | None, index: int) -> None:
    task, place = context.current(), places[index] if places else None
    if not task.max_bad_records:
        raise blame(title, error, describe_whole(place, record)) from error
    task.reject_for(error, place, whole_record(place, record))


def _guard_generators(title: str, records: list[Any], results: list[Any], places: Places | None) -> None:
    """A generator's body runs when a later step reads it, but its errors belong to this step and record."""

    def guarded(generator: Iterator[Any], index: int) -> Iterator[Any]:
        task = context.current()
        try:
            yield from task.all_or_nothing(list)(generator) if task.max_bad_records else generator
        except (JobError, MemoryError):
            raise
        except Exception as error:
            _set_aside_or_raise(title, error, records[index], places, index)

    results[:] = [guarded(one, n) if type(one) is GeneratorType else one for n, one in enumerate(results)]


def _flattened(title: str, records: list[Any], places: Places | None) -> Iterator[AnyBatch]:
    if _SIZED.issuperset(map(type, records)):
        lines = places and places.of(np.repeat(places.lines, list(map(len, records))).tolist())
        yield placed(list(chain.from_iterable(records)), lines)
        return
    # An iterator may be of any length, so it is never held whole.
    owners: list[int] = []

    def items() -> Iterator[Any]:
        task = context.current()
        for index, record in enumerate(records):
            line = places.lines[index] if places else 0
            try:
                for item in task.all_or_nothing(list)(record) if task.max_bad_records else record:
                    owners.append(line)
                    yield item
            except (JobError, MemoryError):
                raise
            except Exception as error:
                _set_aside_or_raise(title, error, record, places, index)

    for chunk in chunked(items()):
        yield placed(chunk, places and places.of(owners[:]))
        owners.clear()
