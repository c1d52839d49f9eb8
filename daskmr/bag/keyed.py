"""The steps of Bag's keyed methods. All are the one shuffle, and take any hashable key."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

from dask.typing import no_default

from daskmr.data.snapshots import snapshot
from daskmr.plan.steps import Gather, Shuffle, Step, Transform
from daskmr.shuffle.groups import Routing
from daskmr.shuffle.phases import Operation
from daskmr.tasks import folds
from daskmr.tasks.calls import Call
from daskmr.tasks.folding import Binary, GroupFolding, LeftFold, RecordFolding, is_neutral
from daskmr.tasks.in_order import numbered
from daskmr.tasks.joining import Join
from daskmr.tasks.keying import Keying, itself
from daskmr.tasks.per_record import PerRecord
from daskmr.tasks.sorting import SortRecords
from daskmr.tasks.stock_folding import ColumnFolding
from daskmr.vector.operations.containers import get


def getter(key: Any) -> Callable[[Any], Any]:
    """A function as it is, or else one that takes that field of a record."""
    return key if callable(key) else field_getter(key)


def field_getter(key: Any, default: Any = no_default) -> Callable[[Any], Any]:
    """Takes a record's field, or for a list of fields the tuple of them."""
    if isinstance(key, list):
        if len(key) > 1 and default is no_default:
            return itemgetter(*key)
        getters = [field_getter(one, default) for one in key]
        return lambda record: tuple([take(record) for take in getters])
    if default is no_default:
        return itemgetter(key)
    return lambda record: get(record, key, default)


def keying(step: str, key: Any) -> Keying:
    """From a function, or from the name or index of a field, or from a list of those."""
    names = key if isinstance(key, list) else [key]
    are_names = all(isinstance(name, str) for name in names)
    return Keying(step, getter(key), (tuple(key) if names is key else key) if are_names else None)


def foldby(key: Any, binop: Binary, initial: Any, combine: Binary | None, combine_initial: Any) -> Operation:
    routing, keys = Routing("foldby", any_key=True), keying("foldby", key)
    fold = LeftFold(binop, _starter(initial))
    if combine is None:
        return GroupFolding(routing, keys, fold)
    merge = LeftFold(combine, _starter(combine_initial))
    if fold.start is None or is_neutral(fold.start, combine):
        return RecordFolding(routing, keys, fold, merge)
    return GroupFolding(routing, keys, lambda values: merge([fold(values)]))


def _starter(initial: Any) -> Callable[[], Any] | None:
    if initial is no_default:
        return None
    return initial if callable(initial) else partial(snapshot, initial)


def groupby(grouper: Any) -> Operation:
    return GroupFolding(Routing("groupby", any_key=True), keying("groupby", grouper), list)


def frequencies() -> Operation:
    assert folds.count.columnar is not None
    routing = Routing("frequencies", any_key=True)
    return ColumnFolding(routing, Keying("frequencies", itself), folds.count.columnar)


def distinct(source: Step, key: Any, *, any_key: bool, call: tuple[object, ...] | None = None) -> Step:
    """The first record of each key, in key order."""
    routing, keys = Routing("distinct", any_key=any_key), keying("distinct", itself if key is None else key)
    operation: Operation = RecordFolding(routing, keys, LeftFold(_earlier), LeftFold(_earlier))
    if key is None:  # the key is the record, so there is nothing to keep with it
        assert folds.count.columnar is not None
        operation = ColumnFolding(routing, keys, folds.count.columnar)
    pairs = Shuffle(name="distinct", inputs=(source,), operation=operation, call=call, passes_rows_on=True)
    return _mapped("distinct", pairs, itemgetter(int(key is not None)), passes_rows_on=True)


def _earlier(first: Any, later: Any) -> Any:
    return first


def broadcast_join(join: Join, left: Step, right: Step, call: tuple[object, ...] | None = None) -> Step:
    table = Gather(name="join", inputs=(right,), merge=join.table, is_barrier=True, call=call)
    return Transform(name="join", inputs=(left, table), function=join.look_up, phase="map", call=call)


def join(left: Step, right: Step, on_left: Any, on_right: Any, *, broadcast: bool) -> Step:
    """`(right record, left record)` for every match, in the order of the left side and then of the right."""
    routing, left_key, call = Routing("join", any_key=True), getter(on_left), (on_left, on_right)
    if broadcast:
        operation = Join(routing, "inner", Keying("join", left_key), keying("join", on_right))
        return _mapped("join", broadcast_join(operation, left, right, call), lambda row: row[1][::-1])
    # The shuffle gives key order, so each left record takes its position along, to be sorted back by.
    positioned = Transform(name="join", inputs=(left,), function=numbered, call=())
    operation = Join(routing, "inner", Keying("join", lambda row: left_key(row[1])), keying("join", on_right))
    matches = Shuffle(name="join", inputs=(right, positioned), operation=operation, call=call)
    by_position = SortRecords(lambda row: row[1][0][0], reverse=False)
    ordered = Shuffle(name="sort", inputs=(matches,), operation=by_position, call=())
    return _mapped("join", ordered, lambda row: (row[1][1], row[1][0][1]))


def _mapped(name: str, source: Step, function: Callable[[Any], Any], *, passes_rows_on: bool = False) -> Step:
    operation = PerRecord(f"{name}: output", "map", Call(function))
    return Transform(name=name, inputs=(source,), function=operation, passes_rows_on=passes_rows_on, call=())
