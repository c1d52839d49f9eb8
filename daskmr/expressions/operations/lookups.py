"""Looking into a container that is the same for many rows. That is a hash join with it."""

from __future__ import annotations

import bisect
import gc
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from itertools import repeat
from operator import countOf, itemgetter
from typing import Any

import numpy as np

from daskmr.base import context
from daskmr.columns.buffers import Array
from daskmr.columns.numbering import Numbering
from daskmr.columns.packing import pack
from daskmr.columns.shared import SharedObjects, pack_to_share, repeated_by
from daskmr.columns.texts import Texts
from daskmr.columns.vector import Numbers, Times, Vector
from daskmr.columns.vectors import Constant, Dicts, Fields, Lists, Mixed, failure, merge, replaced
from daskmr.expressions.operations import text
from daskmr.expressions.operations.dispatch import Partly, Result

_MAPPINGS = (dict, Counter, OrderedDict)
_SEQUENCES = (tuple, list)
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_COLLECTIONS = (*_MAPPINGS, *_SEQUENCES, *_VIEWS, set, frozenset)
#: Comparing with each of a few members is faster than hashing.
_FEW = 3
#: With fewer rows than this for each container, Python is the faster.
_ROWS_FOR_EACH = 64
_MISSING = object()


class _Index:
    """A container as columns. Each part is made when it is first needed."""

    def __init__(self, container: Collection[Any], *, is_lasting: bool) -> None:
        self.container, self._is_lasting = container, is_lasting

    def is_repaid_by(self, rows: int) -> bool:
        """One that lasts costs about as much as the check that its container is plain, made anyway."""
        return self._is_lasting or rows >= len(self.container)

    @cached_property
    def members(self) -> Vector:
        return self.packed(list(self.container))

    @cached_property
    def values(self) -> Vector:
        assert isinstance(self.container, Mapping)
        return self.packed(list(self.container.values()))

    def packed(self, values: list[Any]) -> Vector:
        """Where other code runs, it may change a list or a dict that is found. So it gets that very one."""
        names = list(values[0]) if self._is_lasting and set(map(type, values)) == {dict} else []
        is_table = set(map(type, names)) == {str} and len(names) <= Dicts.MOST
        if is_table and countOf(map(list, values), names) == len(values):
            return Dicts(names, lambda name: self.packed(list(map(itemgetter(name), values))), len(values))
        return pack_to_share(values, opens_containers=self._is_lasting or _are_frozen(values))

    def positions(self, keys: Vector) -> Array | None:
        """Where each key first is in the container, or -1."""
        if self._numbering is None:
            return None
        numbering, firsts = self._numbering
        return firsts.take(numbering.find(keys))

    @cached_property
    def _numbering(self) -> tuple[Numbering, Array] | None:
        if not _are_keys(keys := pack(list(self.container))):
            return None
        numbers, firsts = (numbering := Numbering()).number(keys)
        positions = np.full(len(numbering) + 1, -1)
        positions[numbers.take(firsts)] = firsts
        return numbering, positions


def _are_frozen(values: list[Any]) -> bool:
    try:
        hash(tuple(values))
    except TypeError:
        return False
    return True


def _are_keys(vector: Vector) -> bool:
    """Whether `Numbering` takes just those of them for equal that Python does."""
    if isinstance(vector, Fields):
        return vector.kind is tuple and all(map(_are_keys, vector.items))
    if isinstance(vector, Mixed):
        return all(_are_keys(part) for _, part in vector.parts())
    is_simple = isinstance(vector, Constant) and vector.kind in (type(None), str, int)
    return is_simple or isinstance(vector, Texts | Numbers | Times)


def _index(container: Constant) -> _Index:
    memos, value = context.current().memos, container.value
    index = _Index(value, is_lasting=memos is not None)
    if memos is not None:
        # Each call of `keys` makes a new view, which refers to nothing but its dict.
        memo = memos.of(gc.get_referents(value)[0] if container.kind in _VIEWS else value)
        index = memo.setdefault((_Index, container.kind), index)
    return index


def _for_each_container(
    kernel: Callable[..., Vector | None], shared: SharedObjects, *others: Vector
) -> Result:
    """As in `word in VOCABULARY[language]`."""
    codes, firsts = Numbering().number(Numbers(shared.codes))
    if len(firsts) * _ROWS_FOR_EACH > len(codes):
        return None
    pieces = []
    for rows in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        container = Constant(shared.dictionary.values[shared.codes[rows[0]]], len(rows))
        if (piece := kernel(container, *(one.take(rows) for one in others))) is None:
            return None
        pieces.append((rows, piece))
    return merge(len(codes), pieces)


def contains(container: Constant | SharedObjects, item: Vector, /) -> Any:
    if container.kind not in _COLLECTIONS or container.kind is _VIEWS[-1] or not _are_keys(item):
        return None
    if isinstance(container, SharedObjects):
        return None if isinstance(item, Constant) else _for_each_container(contains, container, item)
    members = container.value
    if len(members) <= _FEW and (kinds := set(map(type, members))) == {item.kind}:
        if isinstance(item, Texts):
            return Numbers(np.logical_or.reduce([text.equals(item, member) for member in members]))
        if isinstance(item, Numbers) and kinds == {int}:
            return Numbers(np.logical_or.reduce([item.values == member for member in members]))
    index = _index(container)
    is_searched = container.kind in _SEQUENCES and len(item) > _ROWS_FOR_EACH // 4
    positions = index.positions(item) if is_searched or index.is_repaid_by(len(item)) else None
    return None if positions is None else Numbers(positions >= 0)


def get(mapping: Constant | SharedObjects, key: Vector, default: Vector | None = None, /) -> Any:
    if mapping.kind not in _MAPPINGS or not _are_keys(key):
        return None
    default = Constant(None, len(key)) if default is None else default
    if isinstance(mapping, SharedObjects):
        return None if isinstance(key, Constant) else _for_each_container(get, mapping, key, default)
    index = _index(mapping)
    positions = index.positions(key) if index.is_repaid_by(len(key)) else None
    values, positions = _looked_up(index, key) if positions is None else (index.values, positions)
    return replaced(default, positions >= 0, lambda rows: repeated_by(values, positions.take(rows)))


def _looked_up(index: _Index, keys: Vector) -> tuple[Vector, Array]:
    """Only the values that some keys have, and the position of each key's."""
    assert isinstance(index.container, Mapping)
    numbers, firsts = Numbering().number(keys)
    values = list(map(index.container.get, keys.take(firsts).tolist(), repeat(_MISSING)))
    present = np.array([value is not _MISSING for value in values], np.bool_)
    positions = np.empty(len(firsts), np.int64)
    positions[numbers.take(firsts)] = np.where(present, np.cumsum(present) - 1, -1)
    return index.packed([value for value in values if value is not _MISSING]), positions.take(numbers)


def item(container: Constant | SharedObjects, key: Vector, /) -> Result:
    if container.kind in _MAPPINGS:
        return get(container, key, Constant(0 if container.kind is Counter else failure(KeyError), len(key)))
    if not (isinstance(container, Constant) and container.kind in _SEQUENCES and container.value):
        return None
    if not (
        isinstance(key, Numbers) and key.kind is int and (index := _index(container)).is_repaid_by(len(key))
    ):
        return None
    size = len(container.value)
    return Partly(repeated_by(index.members, key.values % size), (key.values < -size) | (key.values >= size))


def position(sequence: Constant, member: Vector, /) -> Result:
    """`list.index`."""
    if sequence.kind not in _SEQUENCES or not _are_keys(member):
        return None
    positions = _index(sequence).positions(member)
    return None if positions is None else Partly(Numbers(positions), positions < 0)


def iterate(container: Constant, /) -> Result:
    """Every row's list is a span of the same items."""
    if container.kind not in _COLLECTIONS:
        return None
    members, rows = _index(container).members, len(container)
    items = repeated_by(members, np.arange(len(members)))
    return Lists(list, items, np.zeros(rows, np.int64), np.full(rows, len(members)))


def bisector(function: Callable[..., int]) -> Callable[..., Result]:
    def kernel(sequence: Constant, number: Numbers, /) -> Result:
        if sequence.kind not in _SEQUENCES or not (index := _index(sequence)).is_repaid_by(len(number)):
            return None
        parts = [part for _, part in index.members.parts()]
        if not all(
            isinstance(one, Numbers) and (one.kind is float or one.magnitude < 2**53)
            for one in [*parts, number]
        ):
            return None
        edges = index.members.values if isinstance(index.members, Numbers) else np.array(sequence.value)
        side: Any = "left" if function is bisect.bisect_left else "right"
        return (
            Numbers(np.searchsorted(edges, number.values, side)) if (edges[1:] >= edges[:-1]).all() else None
        )

    return kernel


def first(lists: Lists, default: Vector | None = None, /) -> Result:
    """`next`, of an iterator that is held as a list."""
    default = Constant(failure(StopIteration), len(lists)) if default is None else default
    return replaced(default, lists.sizes > 0, lambda rows: lists.items.take(lists.starts.take(rows)))
