"""Vectors: the value of one expression in each of many rows.

Unlike the columns of `data/`, which are for storing and shuffling, a vector can hold any value that a
translated function meets, and selecting its rows copies no text.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, repeat
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from daskmr.data import columns
from daskmr.data.columns import Array, Column
from daskmr.kernels import spans
from daskmr.kernels.intrinsics import PADDING

#: Some rows of a larger vector, and their values.
Piece: TypeAlias = "tuple[Array, Vector]"

#: No vector is made longer or larger than this. Python shares or streams what a batch would have to hold.
MAX_ROWS = 2**22
MAX_BYTES = 2**26

_DTYPES: dict[type, type[np.generic]] = {int: np.int64, float: np.float64, bool: np.bool_}
_KINDS = {"i": int, "f": float, "b": bool}


class UnfitBatchError(Exception):
    """A whole batch has to run in Python."""


class Vector:
    """It is no ABC, since that makes `isinstance` several times as slow."""

    #: The exact type of every value, or None if they differ.
    kind: type | None

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, rows: Array) -> Vector:
        raise NotImplementedError

    def tolist(self) -> list[Any]:
        raise NotImplementedError

    def column(self) -> Column:
        """The values in the form that the shuffle takes."""
        return columns.pack(self.tolist())

    def parts(self) -> Iterator[tuple[Array | None, Vector]]:
        """The rows of each kind, with their values. None stands for all rows."""
        yield None, self

    def layout(self) -> Hashable:
        """Vectors with equal layouts can be `merged` into one of their own class."""
        return id(self)

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        return self.take(_scattered(size, [(rows, np.arange(len(rows))) for rows, _ in pieces]))


class Constant(Vector):
    """The same object in every row."""

    def __init__(self, value: Any, size: int) -> None:
        self.value, self.size, self.kind = value, size, type(value)

    def __len__(self) -> int:
        return self.size

    def take(self, rows: Array) -> Vector:
        return Constant(self.value, len(rows))

    def tolist(self) -> list[Any]:
        return [self.value] * self.size

    def column(self) -> Column:
        return columns.objects(self.tolist()) if (spread := self.spread()) is self else spread.column()

    def spread(self) -> Vector:
        """The same values as `Numbers`, `Texts` or `Fields`, if one of those can hold them."""
        if self.kind is tuple and 0 < len(self.value) <= Fields.MOST:
            return Fields(tuple, [Constant(item, self.size) for item in self.value])
        if self.kind is str or self.kind in _DTYPES:
            one = (
                _short_text(self.value) if self.kind is str and len(self.value) < 100 else pack([self.value])
            )
            if isinstance(one, Numbers):
                many = Numbers(np.full(self.size, one.values[0]))
                if one.kind is int:
                    many.magnitude = one.magnitude
                return many
            if isinstance(one, Texts):
                return CodedTexts(one, np.zeros(self.size, np.int64))
        return self

    def layout(self) -> Hashable:
        return Constant, id(self.value)

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        return Constant(self.value, size)


@lru_cache(256)
def _short_text(text: str) -> Vector:
    return pack([text])


class Failure:
    """The kind of the value in a row for which Python would raise."""


FAILED = Failure()


class Numbers(Vector):
    """int64, float64 or bool. NaN is never here, since Python's containers compare it by identity."""

    def __init__(self, values: Array) -> None:
        self.values, self.kind = values, _KINDS[values.dtype.kind]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def magnitude(self) -> int:
        """The largest absolute value of some ints."""
        return max(int(self.values.max(initial=0)), -int(self.values.min(initial=0)))

    def take(self, rows: Array) -> Numbers:
        return Numbers(self.values.take(rows))

    def tolist(self) -> list[Any]:
        return self.values.tolist()

    def column(self) -> Column:
        return self.values.astype(object) if self.kind is bool else self.values

    def layout(self) -> Hashable:
        return Numbers, self.kind

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        return Numbers(_scattered(size, [(rows, piece.values) for rows, piece in pieces]))


class Texts(Vector):
    """Spans of some UTF-8, which has `PADDING` bytes after it.

    `is_ascii` is False where that is not known.
    """

    kind = str

    def __init__(self, data: Array, starts: Array, ends: Array, is_ascii: bool) -> None:
        self.data, self.starts, self.ends, self.is_ascii = data, starts, ends, is_ascii

    @classmethod
    def over(cls, data: bytes | Array, starts: Array, ends: Array) -> Texts:
        """Spans of a padded copy of some bytes."""
        padded = np.empty(len(data) + PADDING, np.uint8)
        padded[: len(data)], padded[len(data) :] = np.frombuffer(data, np.uint8), 0
        return cls(padded, starts, ends, bool(padded.max() < 128))

    @classmethod
    def from_arrow(cls, array: pa.Array) -> Texts:
        """From strings or large strings. A null becomes whatever text is in its place."""
        offsets, data = columns.buffers_of(array)
        bounds = np.subtract(offsets, offsets[0], dtype=np.int64)
        return cls.over(data[offsets[0] : offsets[-1]], bounds[:-1], bounds[1:])

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def spans(self) -> tuple[Array, Array, Array, int]:
        """The first arguments of a kernel."""
        return self.data, self.starts, self.ends, len(self.starts)

    @cached_property
    def sizes(self) -> Array:
        """Lengths in bytes."""
        return self.ends - self.starts

    @property
    def most_bytes(self) -> int:
        """No less than the sum of the sizes."""
        return int(self.sizes.sum())

    @property
    def spacing(self) -> tuple[Array, Array, int, int, int]:
        """Where its rows are, as the word kernel takes that."""
        return self.starts, self.ends, 1, 0, 0

    def between(self, starts: Array, ends: Array) -> Texts:
        """Other spans of the same data."""
        return Texts(self.data, starts, ends, self.is_ascii)

    def take(self, rows: Array) -> Texts:
        return self.between(self.starts.take(rows), self.ends.take(rows))

    def packed(self) -> tuple[Array, Array]:
        """Arrow's offsets, and a padded copy of the spans end to end."""
        offsets = offsets_of(self.sizes)
        data = np.empty(offsets[-1] + PADDING, np.uint8)
        spans.copy(*self.spans, data, offsets)
        return offsets, data

    def column(self) -> Column:
        return columns.strings(*self.packed()).view(pa.large_string())

    def tolist(self) -> list[Any]:
        return self.column().to_pylist()

    def layout(self) -> Hashable:
        return Texts

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        rows = [rows for rows, _ in pieces]
        texts: list[Texts] = [text for _, text in pieces]
        coded = [text for text in texts if isinstance(text, CodedTexts)]
        if len(coded) == len(texts) and sum(len(text.dictionary) for text in coded) <= size:
            shifts = offsets_of(np.array([len(text.dictionary) for text in coded]))
            codes = [text.codes + shift for text, shift in zip(coded, shifts, strict=False)]
            dictionary = concat([text.dictionary for text in coded])
            return coded_by(dictionary, _scattered(size, list(zip(rows, codes, strict=True))))
        if any(text.data is not self.data for text in texts):
            texts = in_one_buffer(texts)
        starts = _scattered(size, list(zip(rows, (text.starts for text in texts), strict=True)))
        ends = _scattered(size, list(zip(rows, (text.ends for text in texts), strict=True)))
        return texts[0].between(starts, ends)


class CodedTexts(Texts):
    """Texts with few distinct values: `dictionary[codes[row]]`. An operation may work on the dictionary."""

    def __init__(self, dictionary: Texts, codes: Array) -> None:
        self.dictionary, self.codes = dictionary, codes
        self.data, self.is_ascii = dictionary.data, dictionary.is_ascii

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def starts(self) -> Array:  # type: ignore[override]
        return self.dictionary.starts.take(self.codes)

    @cached_property
    def ends(self) -> Array:  # type: ignore[override]
        return self.dictionary.ends.take(self.codes)

    def take(self, rows: Array) -> Texts:
        return CodedTexts(self.dictionary, self.codes.take(rows))


class Pieces(Texts):
    """What a split found. Piece n is from `edges[step * n] + gap` to `edges[step * n + 1]`.

    That is a fraction of the memory of its spans, of which most functions use few.
    """

    def __init__(self, whole: Texts, edges: Array, step: int, gap: int, count: int) -> None:
        self.data, self.is_ascii, self._whole = whole.data, whole.is_ascii, whole
        self._edges, self._step, self._gap, self._count = edges, step, gap, count

    def __len__(self) -> int:
        return self._count

    @cached_property
    def starts(self) -> Array:  # type: ignore[override]
        return np.add(self._edges[:: self._step][: self._count], self._gap, dtype=np.int64)

    @cached_property
    def ends(self) -> Array:  # type: ignore[override]
        return self._edges[1 :: self._step][: self._count].astype(np.int64)

    @property
    def most_bytes(self) -> int:
        return self._whole.most_bytes

    @property
    def spacing(self) -> tuple[Array, Array, int, int, int]:
        return self._edges, self._edges, self._step, self._gap, 1

    def take(self, rows: Array) -> Texts:
        starts, ends = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
        chosen = np.ascontiguousarray(rows, np.int64)
        spans.take_pieces(self._edges, self._step, self._gap, chosen, len(rows), starts, ends)
        return self.between(starts, ends)


def coded_by(dictionary: Vector, codes: Array) -> Vector:
    """`dictionary.take(codes)`, for a dictionary that is much the shorter."""
    return CodedTexts(dictionary, codes) if type(dictionary) is Texts else dictionary.take(codes)


def in_one_buffer(texts: Sequence[Texts]) -> list[Texts]:
    """The same texts, as spans of the same data."""
    small = []
    for text in texts:
        if len(text.data) - PADDING > 8 * len(text):
            offsets, data = text.packed()
            text = Texts(data, offsets[:-1], offsets[1:], text.is_ascii)
        small.append(text)
    data = np.concatenate([text.data for text in small])
    shifts = offsets_of(np.array([len(text.data) for text in small]))
    is_ascii = all(text.is_ascii for text in texts)
    return [
        Texts(data, text.starts + shift, text.ends + shift, is_ascii)
        for text, shift in zip(small, shifts, strict=False)
    ]


class Fields(Vector):
    """Tuples or lists of one length, at least 1, as a vector for each position."""

    #: Longer tuples are held as `Lists` or not taken apart.
    MOST = 32

    kind: type

    def __init__(self, kind: type, items: Sequence[Vector], rows: Array | None = None) -> None:
        self.kind, self._items, self._rows = kind, items, rows
        self._taken: dict[int, Vector] = {}

    def __len__(self) -> int:
        return len(self._items[0] if self._rows is None else self._rows)

    @property
    def width(self) -> int:
        return len(self._items)

    def item(self, position: int) -> Vector:
        """Rows are selected only from the positions that someone reads."""
        if self._rows is None:
            return self._items[position]
        if position not in self._taken:
            self._taken[position] = self._items[position].take(self._rows)
        return self._taken[position]

    @property
    def items(self) -> list[Vector]:
        return list(map(self.item, range(self.width)))

    def take(self, rows: Array) -> Vector:
        return Fields(self.kind, self._items, rows if self._rows is None else self._rows.take(rows))

    def tolist(self) -> list[Any]:
        tuples = zip(*(item.tolist() for item in self.items), strict=True)
        return list(tuples if self.kind is tuple else map(list, tuples))

    def column(self) -> Column:
        if self.kind is not tuple:
            return super().column()
        return columns.Tuples([item.column() for item in self.items])

    def layout(self) -> Hashable:
        return Fields, self.kind, self.width

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        items = [merge(size, [(rows, piece.item(at)) for rows, piece in pieces]) for at in range(self.width)]
        return Fields(self.kind, items)


class Lists(Vector):
    """Lists or tuples of any length: `items[starts[row]:ends[row]]`."""

    kind: type

    def __init__(
        self, kind: type, items: Vector, starts: Array, ends: Array, *, is_flat: bool = False
    ) -> None:
        self.kind, self.items, self.starts, self.ends, self._is_flat = kind, items, starts, ends, is_flat

    @classmethod
    def of(cls, items: Vector, offsets: Array, kind: type = list) -> Lists:
        """Lists that hold all the items, in order."""
        return cls(kind, items, offsets[:-1], offsets[1:], is_flat=True)

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def sizes(self) -> Array:
        return self.ends - self.starts

    @cached_property
    def owners(self) -> Array:
        """The row of each item of `flat`."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def flat(self) -> Vector:
        """The items of all the rows, in order."""
        if self._is_flat:
            return self.items
        offsets = offsets_of(self.sizes)
        return self.items.take(np.arange(offsets[-1]) + np.repeat(self.starts - offsets[:-1], self.sizes))

    def take(self, rows: Array) -> Lists:
        return Lists(self.kind, self.items, self.starts.take(rows), self.ends.take(rows))

    def tolist(self) -> list[Any]:
        items, bounds = self.flat.tolist(), offsets_of(self.sizes).tolist()
        lists = map(items.__getitem__, map(slice, bounds, bounds[1:]))
        return list(lists if self.kind is list else map(tuple, lists))

    def layout(self) -> Hashable:
        return Lists, self.kind

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        offsets = offsets_of(np.concatenate([piece.sizes for _, piece in pieces]))
        joined = Lists.of(concat([piece.flat for _, piece in pieces]), offsets, self.kind)
        return joined.take(_inverse(size, pieces))


class Dicts(Vector):
    """Dicts with the same text keys in the same order. A field is made when it is first read."""

    kind = dict

    def __init__(self, names: Sequence[str], make: Callable[[str], Vector], size: int) -> None:
        self.names, self._make, self.size = names, make, size
        self._fields: dict[str, Vector] = {}

    def __len__(self) -> int:
        return self.size

    def field(self, name: str) -> Vector:
        if name not in self._fields:
            self._fields[name] = self._make(name)
        return self._fields[name]

    def take(self, rows: Array) -> Vector:
        return Dicts(self.names, lambda name: self.field(name).take(rows), len(rows))

    def tolist(self) -> list[Any]:
        if not self.names:
            return [{} for _ in range(self.size)]
        rows = zip(*(self.field(name).tolist() for name in self.names), strict=True)
        return list(map(dict, map(zip, repeat(self.names), rows)))

    def column(self) -> Column:
        if not self.names:
            return super().column()
        return columns.Dicts(
            tuple(self.names), columns.Tuples([self.field(name).column() for name in self.names])
        )

    def layout(self) -> Hashable:
        return Dicts, tuple(self.names)

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        return Dicts(
            self.names, lambda name: merge(size, [(rows, one.field(name)) for rows, one in pieces]), size
        )


class Objects(Vector):
    """Python objects of one type, for which no kernel is written."""

    kind: type

    def __init__(self, kind: type, values: Array) -> None:
        self.kind, self.values = kind, values

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array) -> Vector:
        return Objects(self.kind, self.values.take(rows))

    def tolist(self) -> list[Any]:
        return self.values.tolist()

    def layout(self) -> Hashable:
        return Objects, self.kind

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        return Objects(self.kind, _scattered(size, [(rows, piece.values) for rows, piece in pieces]))


class Mixed(Vector):
    """Values of several layouts, as a piece for each. No piece is empty."""

    kind = None

    def __init__(self, size: int, pieces: Sequence[Piece]) -> None:
        self._size, self._pieces = size, pieces

    def __len__(self) -> int:
        return self._size

    @property
    def choices(self) -> list[Vector]:
        return [vector for _, vector in self._pieces]

    def take(self, rows: Array) -> Vector:
        for own, vector in self._pieces:  # as after `if value is None`
            if len(own) == len(rows) and np.array_equal(own, rows):
                return vector
        tags, positions = self._places
        tags, pieces = tags.take(rows), []
        for tag, vector in enumerate(self.choices):
            if len(some := (tags == tag).nonzero()[0]):
                chosen = rows if len(some) == len(rows) else rows.take(some)
                pieces.append((some, vector.take(positions.take(chosen))))
        return Mixed(len(rows), pieces) if pieces[1:] else pieces[0][1] if pieces else Constant(None, 0)

    def parts(self) -> Iterator[tuple[Array, Vector]]:
        return iter(self._pieces)

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """Each row's piece, and its position in that."""
        tags, positions = np.zeros(self._size, np.int16), np.empty(self._size, np.int64)
        for tag, (rows, _) in enumerate(self._pieces):
            positions[rows] = np.arange(len(rows))
            if tag:
                tags[rows] = tag
        return tags, positions

    def as_numbers(self) -> columns.IntsAndFloats | None:
        """Its values, if they are only floats and ints that a float holds exactly."""
        values, are_ints = np.empty(len(self), np.float64), np.zeros(len(self), np.bool_)
        for rows, part in self.parts():
            if not isinstance(part, Numbers) or part.kind is bool:
                return None
            if part.kind is int and part.magnitude > columns.IntsAndFloats.LARGEST_INT:
                return None
            values[rows] = part.values
            if part.kind is int:
                are_ints[rows] = True
        return columns.IntsAndFloats(values, are_ints)

    def tolist(self) -> list[Any]:
        values = np.empty(len(self), object)
        for rows, part in self.parts():
            values[rows] = part.values if isinstance(part, Numbers) else columns.objects(part.tolist())
        return values.tolist()


def merge(size: int, pieces: Sequence[Piece]) -> Vector:
    """One vector of pieces that have each of its rows once."""
    if len(pieces) == 1 and bool((pieces[0][0][1:] > pieces[0][0][:-1]).all()):
        return pieces[0][1]
    groups: dict[Hashable, list[Piece]] = {}
    for rows, vector in pieces:
        for some, part in vector.parts() if len(rows) else ():
            part = part.spread() if isinstance(part, Constant) else part
            groups.setdefault(part.layout(), []).append((rows if some is None else rows.take(some), part))
    if len(groups) <= 1:
        return next((group[0][1].merged(size, group) for group in groups.values()), Constant(None, 0))
    return Mixed(size, list(map(_end_to_end, groups.values())))


def _end_to_end(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate([rows for rows, _ in pieces]), concat([vector for _, vector in pieces])


def concat(vectors: Sequence[Vector]) -> Vector:
    if len(vectors) == 1:
        return vectors[0]
    offsets = offsets_of(np.array(list(map(len, vectors)), np.int64))
    return merge(int(offsets[-1]), list(zip(map(np.arange, offsets, offsets[1:]), vectors, strict=False)))


def replaced(vector: Vector, where: Array, make: Callable[[Array], Vector]) -> Vector:
    """The vector, but with `make(rows)` in the rows of a mask."""
    rows = where.nonzero()[0]
    if not len(rows):
        return vector
    if len(rows) == len(where):
        return make(rows)
    others = (~where).nonzero()[0]
    return merge(len(where), [(others, vector.take(others)), (rows, make(rows))])


def none_at(rows: Array) -> Vector:
    return Constant(None, len(rows))


def failed_at(rows: Array) -> Vector:
    return Constant(FAILED, len(rows))


def pack(values: Sequence[Any]) -> Vector:
    """The vector from which `tolist` gives back equal values, of the same types."""
    kinds = set(map(type, values))
    if len(kinds) != 1:
        types = columns.objects(list(map(type, values)))
        objects = columns.objects(values)
        groups = [np.equal(types, columns.objects([kind])).nonzero()[0] for kind in kinds]
        return merge(len(values), [(rows, pack(objects.take(rows).tolist())) for rows in groups])
    (kind,) = kinds
    if kind is type(None) or kind is Failure:
        return Constant(values[0], len(values))
    if kind is tuple or kind is list:
        sizes = list(map(len, values))
        if kind is tuple and 0 < sizes[0] <= Fields.MOST and sizes.count(sizes[0]) == len(sizes):
            return Fields(tuple, list(map(pack, zip(*values, strict=True))))
        return Lists.of(pack(list(chain.from_iterable(values))), offsets_of(np.array(sizes)), kind)
    if kind is bool or (kind is int and len(values) == 1 and abs(values[0]) < 2**63):
        return Numbers(np.array(values, _DTYPES[kind]))
    if kind not in (str, int, float):
        return Objects(kind, columns.objects(values))
    column = columns.pack(values)
    if columns.is_arrow(column):
        return Texts.from_arrow(column)
    if column.dtype == object:  # an int past 64 bits, or a lone surrogate
        return Objects(kind, column)
    if kind is int:
        return Numbers(column)
    return replaced(
        Numbers(column), np.isnan(column), lambda rows: Objects(float, columns.objects(values)[rows])
    )


def from_floats(values: Array) -> Vector:
    if not np.isnan(values.min(initial=0)):
        return Numbers(values)
    return replaced(
        Numbers(values), np.isnan(values), lambda rows: Objects(float, values[rows].astype(object))
    )


def from_column(column: Column) -> Vector:
    """A vector of the values in a column of `data/`."""
    if isinstance(column, columns.Tuples):
        return Fields(tuple, list(map(from_column, column.fields)))
    if isinstance(column, columns.IntsAndFloats):
        values = column.values
        return replaced(
            from_floats(values), column.are_ints, lambda rows: Numbers(values[rows].astype(np.int64))
        )
    if columns.is_arrow(column):
        return Texts.from_arrow(column) if column.type == pa.large_string() else pack(column.to_pylist())
    if column.dtype == object:
        return pack(column.tolist())
    return from_floats(column) if column.dtype.kind == "f" else Numbers(column)


def offsets_of(sizes: Array) -> Array:
    offsets = np.empty(len(sizes) + 1, np.int64)
    offsets[0] = 0
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def new_bytes(size: int) -> Array:
    """Room for the data of `Texts`."""
    if size > MAX_BYTES:
        raise UnfitBatchError
    return np.empty(size + PADDING, np.uint8)


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise UnfitBatchError


def _scattered(size: int, pieces: Sequence[tuple[Array, Array]]) -> Array:
    whole = np.empty(size, pieces[0][1].dtype)
    for rows, values in pieces:
        whole[rows] = values
    return whole


def _inverse(size: int, pieces: Sequence[Piece]) -> Array:
    """Where each row's value is, once the pieces are put end to end."""
    return _scattered(size, [(np.concatenate([rows for rows, _ in pieces]), np.arange(size))])
