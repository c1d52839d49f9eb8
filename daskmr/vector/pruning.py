"""Reading only the columns that a plan uses, and the others only to show a row in an error."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from daskmr import context
from daskmr.data.batches import Rows
from daskmr.errors import Place, describe

#: For each running task: the columns that it reads, and a way to read its split whole.
_PRUNED: WeakKeyDictionary[context.TaskContext, tuple[Sequence[str], Callable[[], Iterable[Rows]]]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True)
class PrunedReader:
    read: Callable[..., Iterable[Rows]]
    columns: Sequence[str]

    def __call__(self, split: object, **state: object) -> Iterator[Rows]:
        _PRUNED[context.current()] = self.columns, partial(self.read, split, **state)
        return iter(self.read(split, columns=self.columns, **state))


def describe_whole(place: Place | None, record: Any) -> list[str]:
    """`describe`, with all the fields of a row that this task read in part."""
    task = context.current()
    columns, read_whole = _PRUNED.get(task, ((), tuple))
    if (
        place is None
        or type(record) is not dict
        or task not in _PRUNED
        or (columns and list(record) != list(columns))
    ):
        return describe(place, record)
    with task.set_aside():
        for rows in read_whole():
            for index in range(len(rows)) if _may_hold(rows, place) else ():
                if rows.place(index) == place:
                    (whole,) = rows.table.slice(index, 1).to_pylist()
                    return describe(
                        place,
                        whole if repr(record) == repr({name: whole.get(name) for name in record}) else record,
                    )
    return describe(place, record)


def _may_hold(rows: Rows, place: Place) -> bool:
    last = rows.place(len(rows) - 1) if len(rows) else None
    first = last and rows.place(0)
    if last is None or first is None:
        return False
    return first.path != last.path or (last.path == place.path and last.number >= place.number)
