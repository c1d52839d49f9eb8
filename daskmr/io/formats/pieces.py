"""What tasks share of files that hold their own schema: Parquet, ORC, Arrow and Avro."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import IO, Any, NamedTuple

import pyarrow as pa

from daskmr.base.errors import InputError, JobError
from daskmr.columns.bounds import Bounds
from daskmr.columns.tables import common_schema
from daskmr.io.formats.meanings import Column
from daskmr.io.storage.compression import advice_by_name, head_of, known_format
from daskmr.io.storage.files import DamagedFileError, InputFile
from daskmr.io.storage.splits import pack_splits

#: What opening a file costs, in bytes of plain text.
OPEN_COST = 2**14
#: A file up to this size is read in one go.
SMALL_FILE_BYTES = 2**18


class RowGroup(NamedTuple):
    """A row group, or what another format has in its place, with the sizes of the wanted columns."""

    number: int
    first_row: int
    rows: int
    stored_bytes: int
    plain_bytes: int


class Piece(NamedTuple):
    """Consecutive row groups of one file, with the values that its folders hold."""

    file: InputFile
    folders: Mapping[str, Any]
    #: None for all of a small file. There may be a great many of those, so their tasks find the row groups.
    groups: Sequence[RowGroup] | None
    #: The columns that are not simply the stored column of the same name.
    columns: Mapping[str, Column] = {}

    def stored(self, names: Iterable[str]) -> list[str]:
        """What the file calls some columns."""
        found = (self.columns[name].stored if name in self.columns else name for name in names)
        return [name for name in found if name is not None]


class Footer(NamedTuple):
    """A file's schema, with the columns of its folders, and its pieces, each with its work in bytes."""

    file: InputFile
    schema: pa.Schema
    pieces: Sequence[tuple[Piece, int]]
    rows: int
    #: Parquet's, for its statistics. It is not kept for a small file among a great many.
    metadata: Any = None
    #: What is known of some columns in the whole file.
    bounds: Mapping[str, Bounds] = {}


class Pieces(tuple[Piece, ...]):
    """What one task reads."""

    def __str__(self) -> str:
        if not self:
            return "no row group"
        more = f" and {len(self) - 1:,} more" if len(self) > 1 else ""
        file, groups = self[0].file, self[0].groups
        return f"{file.name}, row group {groups[0].number if groups else 0}{more}"


@contextmanager
def source_of(file: InputFile, kind: str) -> Iterator[IO[bytes] | pa.BufferReader]:
    """A file of this kind, to seek in. Any damage is an `InputError`."""
    with file.open() as stream:
        if not file.splittable:
            source = pa.BufferReader(stream.read())
        else:
            source = pa.BufferReader(stream.read(file.size)) if file.size <= SMALL_FILE_BYTES else stream
        try:
            yield source
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, MemoryError) or getattr(error, "strerror", None):  # not the file's fault
                raise
            raise unreadable(file, kind, error) from None


def unreadable(file: InputFile, kind: str, error: object) -> InputError:
    """What to raise for an error of a format's library. A sound file must not be set aside as damaged."""
    with file.open() as stream:
        known = known_format(head_of(stream))
    if known and kind not in known[0]:
        return InputError(f"{file.name}: this is {known[0]}, not {kind}. {known[1]}")
    if "out of range for nanosecond" in str(error):
        return InputError(
            f"{file.name}: it has a timestamp outside the years 1678 to 2261, which Arrow cannot read from "
            "ORC. To leave its column out, pass columns=."
        )
    if isinstance(error, pa.ArrowNotImplementedError) or "you need to install" in str(error):
        return InputError(f"{file.name}: this {kind} file cannot be read here: {error}")
    problem = f"not a readable {kind} file: {str(error).rstrip('.')}."
    return DamagedFileError(file.name, problem + advice_by_name(file.name))


def with_folders(schema: pa.Schema, folders: Mapping[str, Any]) -> tuple[pa.Schema, Mapping[str, Any]]:
    """A file's schema with a column of text for each folder that it has none for, and those folders."""
    if folders:
        folders = {name: value for name, value in folders.items() if name not in schema.names}
        schema = pa.schema([*schema, *((name, pa.string()) for name in folders)], schema.metadata)
    return schema, folders


def pieces_of(whole: Piece, groups: Iterable[RowGroup]) -> list[tuple[Piece, int]]:
    return [(whole._replace(groups=[one]), one.plain_bytes + OPEN_COST * (not one.number)) for one in groups]


def schema_of(footers: Sequence[Footer], wanted: Sequence[str] | None) -> pa.Schema:
    """The schema that holds the wanted columns of every file."""
    common = pa.schema([])
    names: dict[str, None] = {}
    for schema, same in groupby(footers, attrgetter("schema")):
        file = next(same).file
        if len(set(schema.names)) < len(schema):
            raise InputError(
                f"{file.name}: two columns have the name {max(schema.names, key=schema.names.count)!r}"
            )
        _require_same_case(file, schema.names, names, wanted)
        names |= dict.fromkeys(schema.names)
        kept = [field for field in schema if wanted is None or field.name in wanted]
        try:
            common = common_schema([common, pa.schema(kept)])
        except JobError as error:
            raise InputError(f"{file.name} does not match the files before it: {error}") from None
    if wanted is None or not names:
        return common
    require_columns(footers[0].file.name, names, wanted)
    return pa.schema([common.field(name) for name in wanted])


def require_columns(source: str, names: Collection[str], wanted: Sequence[str] | None) -> None:
    for name in wanted or ():
        if name not in names:
            raise InputError(f"{source}: there is no column {name!r}. There are {', '.join(names)}")


def _require_same_case(
    file: InputFile, names: list[str], earlier: Collection[str], wanted: Sequence[str] | None
) -> None:
    """Spark, Hive and DuckDB take `Amount` and `amount` for one column, and Arrow for two."""
    lacking = {name.lower(): name for name in earlier if name not in names}
    for name in names if lacking else ():
        other = None if name in earlier else lacking.get(name.lower())
        if other and (wanted is None or name in wanted or other in wanted):
            raise InputError(
                f"{file.name} has a column {name!r} where the files before it have {other!r}. "
                "Read each kind of file apart, or leave the column out with columns=."
            )


def plan_pieces(footers: Sequence[Footer], split_size: int | str | None) -> list[tuple[Pieces, int]]:
    """Splits of about `split_size` bytes once decompressed, in order, each with its size."""
    splits = pack_splits((piece for footer in footers for piece in footer.pieces), itemgetter(1), split_size)
    return [(_joined(map(itemgetter(0), split)), sum(map(itemgetter(1), split))) for split in splits]


def _joined(pieces: Iterable[Piece]) -> Pieces:
    """With one piece for the neighbouring row groups of a file."""
    joined: list[Piece] = []
    for piece in pieces:
        if piece.groups and joined and joined[-1].file is piece.file:
            piece = piece._replace(groups=[*(joined.pop().groups or ()), *piece.groups])
        joined.append(piece)
    return Pieces(joined)
