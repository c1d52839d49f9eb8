"""Columns that are the same in all of a file's rows: those that its folders hold, and its path.

They are added to what any reader gives, and a filter on them skips whole files.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from daskmr.base.errors import InputError, JobError
from daskmr.columns.batches import AnyBatch, Rows, places_of
from daskmr.columns.bounds import Bounds, kind_of
from daskmr.columns.buffers import from_numpy, from_text, repeated
from daskmr.io.formats.csv.values import Conversion, check_type
from daskmr.io.formats.folders import values_in
from daskmr.io.formats.json.fields import with_fields
from daskmr.io.formats.numbered import PlacesInFiles
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import Listing, Parts
from daskmr.io.storage.splits import weight_of

_ROW_BYTES = 100


def names_beside(files: Iterable[InputFile], path_column: str | None = None) -> list[str]:
    """The columns that some files have without holding them."""
    names = (name for folders in dict.fromkeys(file.folders for file in files) for name in values_in(folders))
    return list(dict.fromkeys([*names, *filter(None, [path_column])]))


@dataclass(frozen=True)
class FileColumns:
    """What the caller said of such columns."""

    path_column: str | None = None
    #: Of any columns. Those of folders are text unless they are here, or `infers` is set.
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    infers: bool = False
    #: The only columns to give, in their order.
    wanted: Sequence[str] | None = None
    #: For a format with no schema: the fields of the first record in some files, or None if it is no dict.
    first_fields: Callable[[Sequence[InputFile]], Sequence[str] | None] | None = None

    @property
    def stored(self) -> list[str] | None:
        """The wanted columns, without that of the path."""
        return [name for name in self.wanted or () if name != self.path_column] or None

    def listing(self, cut: Callable[[Any], Listing], found: object) -> Listing:
        """What `cut` gives, with these columns. One that the files hold wins over their folders'."""
        listing = cut(found)
        own = listing.schema
        if self.first_fields and names_beside(listing.files, self.path_column):
            names = self.first_fields(listing.files)
            own = None if names is None else pa.schema([(name, pa.null()) for name in names])
        added = self._fields(listing.files, own)
        if not added:
            return listing
        values = FileValues(pa.schema(added), self.path_column)
        for file in {file.folders: file for file in listing.files}.values():
            values.of(file)  # so that a folder that is not of its type fails before any work
        schema = listing.schema
        if schema is not None:
            fields = {one.name: one for one in [*schema, *added]}
            schema = pa.schema([fields[name] for name in self.wanted or fields], schema.metadata)
        reader = WithFileColumns(listing.read, values, schema)
        if not listing.files or (listing.parts is None and listing.recut):
            return replace(listing, read=reader, schema=schema)
        parts = Files(values, listing.schema, listing.files, frozenset(), listing.parts)
        return replace(listing, read=reader, schema=schema, parts=parts)

    def _fields(self, files: Sequence[InputFile], own: pa.Schema | None) -> list[pa.Field]:
        folders = [] if own is None else names_beside(files)
        held = {one.name: one.type for one in own or ()}
        if self.path_column in held or self.path_column in folders:
            raise JobError(
                f"path_column: there is a column {self.path_column!r} already. Choose another name"
            )
        spellings: dict[str, str] = {}
        for name in folders:
            if (other := spellings.setdefault(name.lower(), name)) != name:
                raise InputError(f"some folders are named {other}= and others {name}=. Read each kind apart.")
        for name, kind in self.types.items():
            check_type(name, kind)
            if (
                files
                and name not in folders
                and held.get(name) != kind
                and (not self.wanted or name in self.wanted)
            ):
                raise InputError(
                    f"types: no folder holds a column {name!r}. Folders hold {', '.join(folders) or 'none'}"
                )
        kinds = {name: self._type_of(name, held.get(name), files) for name in folders}
        fields = [pa.field(name, kind) for name, kind in kinds.items() if held.get(name) != kind]
        fields += [pa.field(self.path_column, pa.string())] if self.path_column else []
        return [one for one in fields if self.wanted is None or one.name in self.wanted]

    def _type_of(self, name: str, held: pa.DataType | None, files: Sequence[InputFile]) -> pa.DataType:
        if name in self.types or not self.infers or held not in (None, pa.string()):
            return self.types.get(name, pa.string() if held is None else held)
        texts = {values_in(folders).get(name) or "" for folders in {file.folders for file in files}}
        return Conversion(inferred=[name]).type_of(name, from_text(list(texts)).view(pa.string()))


@dataclass(frozen=True)
class FileValues:
    schema: pa.Schema
    path_column: str | None

    def of(self, file: InputFile) -> dict[str, pa.Array]:
        """Each as an array of one."""
        texts = values_in(file.folders)
        if self.path_column:
            texts[self.path_column] = file.name.encode(errors="backslashreplace").decode()
        values = {}
        for column in self.schema:
            text = texts.get(column.name)
            values[column.name], faults = Conversion().convert(repeated(text, 1), column, 0)
            if faults:
                raise InputError(
                    f"{file.name}: its folder's {column.name}={text} is not of type {column.type}"
                )
        return values


@dataclass(frozen=True)
class WithFileColumns:
    """Another reader's records, with the columns of their files."""

    read: Callable[..., Iterable[Any]]
    values: FileValues
    #: All the columns, if the records are the rows of a table.
    schema: pa.Schema | None

    takes_columns: ClassVar = True

    def __call__(
        self, split: Sequence[Any], columns: Sequence[str] | None = None, **state: object
    ) -> Iterator[AnyBatch]:
        files = {part.file.name: part.file for part in split}
        values_of = cache(lambda name: self.values.of(files[name]))
        if self.schema is None:
            for batch in self.read(split, **state):
                if len(batch) and (places := places_of(batch)):
                    values = {name: one[0].as_py() for name, one in values_of(places.first.path).items()}
                    yield with_fields(batch, values)
            return
        used = set(self.schema.names if columns is None else columns or self.schema.names[:1])
        names, added = [name for name in self.schema.names if name in used], self.values.schema.names
        if columns is not None and getattr(self.read, "takes_columns", False):
            state["columns"] = [name for name in names if name not in added]
        for rows in filter(len, self.read(split, **state)):
            paths, which = _files_of(rows)
            arrays = [
                pa.concat_arrays([values_of(path)[name] for path in paths]).take(which)
                if name in added
                else rows.table.column(name)
                for name in names
            ]
            yield replace(rows, table=type(rows.table).from_arrays(arrays, names))


def _files_of(rows: Rows) -> tuple[list[str], pa.Array]:
    """The files that some rows are from, and for each row which of them."""
    places = rows.places
    assert places is not None
    if isinstance(places, PlacesInFiles) and places.origins[1:]:
        which = np.searchsorted([before for before, _ in places.origins], places.lines, "right") - 1
        return [place.path for _, place in places.origins], from_numpy(which)
    return [places.first.path], from_numpy(np.zeros(len(rows), np.int8))


@dataclass(frozen=True)
class Files:
    """The files of an input, for the planner to skip. Within them, the format may have `inner` parts."""

    values: FileValues
    own: pa.Schema | None
    files: Sequence[InputFile]
    skipped: frozenset[InputFile]
    inner: Parts | None

    @property
    def is_by_column(self) -> bool:
        return self.inner is not None and getattr(self.inner, "is_by_column", True)

    def kept(self, columns: Sequence[str], is_dropped: Callable[[Mapping[str, Bounds]], bool]) -> Files:
        own, added = (
            {one.name: Bounds(kind_of(one.type)) for one in schema or () if one.name in columns}
            for schema in (self.own, self.values.schema)
        )
        verdicts: dict[object, bool] = {}

        def is_skipped(file: InputFile) -> bool:
            if (key := file if self.values.path_column in added else file.folders) not in verdicts:
                values = self.values.of(file)
                verdicts[key] = is_dropped(own | {name: _bounds(values[name]) for name in added})
            return verdicts[key]

        skipped = self.skipped | frozenset(filter(is_skipped, self.files) if added else ())
        inner = self.inner and self.inner.kept(
            [name for name in own if name not in added], lambda bounds: is_dropped({**bounds, **added})
        )
        return replace(self, skipped=skipped, inner=inner)

    def recut(self, count: int) -> Sequence[Any]:
        assert self.inner is not None
        share = self._share
        return list(filter(None, map(self._left_of, self.inner.recut(round(count / share))))) if share else []

    def in_place_of(self, splits: Sequence[Any]) -> Sequence[Any]:
        return list(map(self._left_of, self.inner.in_place_of(splits) if self.inner else splits))

    def size(self, columns: Sequence[str]) -> tuple[int, int]:
        whole = sum(map(weight_of, self.files))
        rows, size = self.inner.size(columns) if self.inner else (whole // _ROW_BYTES, whole)
        return int(rows * self._share), int(size * self._share)

    def counts(self) -> Mapping[str, int]:
        inner, left = (
            self.inner.counts() if self.inner else {},
            sum(one not in self.skipped for one in self.files),
        )
        return {**inner, "file": min(left, inner.get("file", left))}

    @property
    def _share(self) -> float:
        return 1 - sum(map(weight_of, self.skipped)) / sum(map(weight_of, self.files))

    def _left_of(self, split: Any) -> Any:
        return type(split)(part for part in split if part.file not in self.skipped)


def _bounds(array: pa.Array) -> Bounds:
    value, kind = array[0].as_py(), kind_of(array.type)
    if value is None:
        return Bounds(None)
    return Bounds(kind, False) if kind is object or value != value else Bounds(kind, False, value, value)
