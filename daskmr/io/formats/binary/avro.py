"""Avro. A chunk has the blocks that start in a range of bytes, and finds them by the file's marker."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import IO, Any

import fastavro
import pyarrow as pa

from daskmr.base.errors import InputError, JobError, Place
from daskmr.columns.batches import Placed, Places
from daskmr.io.formats.binary.chunks import after, footer_of, list_chunks, read_varint, signed, with_progress
from daskmr.io.formats.meanings import spark_calendar, with_types
from daskmr.io.formats.parquet.listing import Wanted, surveyed
from daskmr.io.formats.pieces import Footer, Piece, RowGroup, plan_pieces, require_columns, unreadable
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import Listing

_MARKER_BYTES = 16
_SEARCH_BYTES = 2**16
_LEAST_CHUNK_BYTES, _MOST_CHUNKS = 2**12, 256
_BATCH_ROWS, _BATCH_STORED_BYTES = 2**13, 2**19
#: Decoding a byte takes about as long as reading so many of plain text.
_COST = 8
#: The metadata of the schema of a file whose records Arrow has no type for.
_NO_TABLE = {b"records": b"objects"}
_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
    "string": pa.string(),
    "enum": pa.string(),
}
_LOGICAL = {
    "int-date": pa.date32(),
    "int-time-millis": pa.time32("ms"),
    "long-time-micros": pa.time64("us"),
    "long-timestamp-millis": pa.timestamp("ms", "UTC"),
    "long-timestamp-micros": pa.timestamp("us", "UTC"),
    "long-timestamp-nanos": pa.timestamp("ns", "UTC"),
    "long-local-timestamp-millis": pa.timestamp("ms"),
    "long-local-timestamp-micros": pa.timestamp("us"),
    "long-local-timestamp-nanos": pa.timestamp("ns"),
}


class _NoTypeError(Exception):
    """Arrow has no type for these values: a union of several, a record that holds itself, or a UUID."""


def list_avro(wanted: Wanted, split_size: int | str | None, files: Sequence[InputFile]) -> Listing:
    footers = surveyed(_survey, wanted, files)
    if not any(footer.schema.metadata == _NO_TABLE for footer in footers):
        return list_chunks(_decode, footers, wanted, split_size)
    names = dict.fromkeys(name for footer in footers for name in footer.schema.names)
    require_columns(files[0].name, names, wanted)
    splits = [split for split, _ in plan_pieces(footers, split_size)]
    return Listing(partial(_read_objects, wanted), splits, files)


def _survey(file: InputFile, wanted: Wanted) -> Footer:
    with _opened(file) as (_, header):
        reader = fastavro.reader(io.BytesIO(header))
    step = max(file.size // _MOST_CHUNKS, _LEAST_CHUNK_BYTES) if file.splittable else file.size + 1
    sizes = {start: min(step, file.size - start) for start in range(0, file.size or 1, step)}
    groups = [RowGroup(start, 0, size // 32 + 1, size, size * _COST) for start, size in sizes.items()]
    schema = _schema_of(reader.metadata)
    if schema is None:
        avro = reader.writer_schema
        names = [field["name"] for field in avro.get("fields", ())] if isinstance(avro, dict) else []
        return footer_of(file, pa.schema(dict.fromkeys(names, pa.null()), _NO_TABLE), {}, groups)
    julian = spark_calendar(
        {key.encode(): value.encode() for key, value in reader.metadata.items()}, has_int96=False
    )
    return footer_of(
        file, *with_types(schema, {}, dict(zip(schema.names, schema.types, strict=True)), julian), groups
    )


def _decode(piece: Piece, names: list[str]) -> Iterator[tuple[pa.RecordBatch, Place]]:
    for records, place, metadata in _records(piece, is_raw=True):
        schema = _schema_of(metadata)
        assert schema is not None
        fields = [field for field in schema if field.name in names] or [schema.field(0)]
        try:
            yield pa.RecordBatch.from_struct_array(pa.array(records, pa.struct(fields))), place
        except pa.ArrowException as error:
            raise unreadable(piece.file, "Avro", error) from None


def _read_objects(wanted: Wanted, pieces: Sequence[Piece]) -> Iterator[Placed]:
    """The records as fastavro gives them, for an input that is no table."""
    for piece in with_progress(pieces):
        for records, place, _ in _records(piece, is_raw=False):
            if piece.folders or wanted:
                if not all(type(record) is dict for record in records):
                    raise InputError(
                        f"{piece.file.name}: it holds other values than records, so has no columns"
                    )
                records = [{**record, **piece.folders} for record in records]
            if wanted:
                records = [{name: record.get(name) for name in wanted} for record in records]
            yield Placed(records, Places(place, range(len(records))))


def _records(piece: Piece, *, is_raw: bool) -> Iterator[tuple[list[Any], Place, Mapping[str, str]]]:
    """Some blocks at a time. If `is_raw`, dates and times stay ints, which is how Arrow holds them."""
    assert piece.groups
    file, start, last = piece.file, piece.groups[0].number, piece.groups[-1]
    end = last.number + last.stored_bytes if file.splittable else None
    with _opened(file) as (stream, header):
        metadata = fastavro.reader(io.BytesIO(header)).metadata
        schema = fastavro.parse_schema(
            json.loads(metadata["avro.schema"], object_hook=_raw if is_raw else None)
        )
        empty = io.BytesIO()
        marker = header[-_MARKER_BYTES:]
        fastavro.writer(empty, schema, [], metadata.get("avro.codec", "null"), sync_marker=marker)
        if start > len(header):
            _seek_block(stream, marker, start, end)
        place = Place(file.name, 1, "row", start, _Blocks(file) if start else None)
        for run in _runs(_blocks(stream, marker, end)):
            records = list(fastavro.reader(io.BytesIO(b"".join([empty.getvalue(), *run]))))
            if records:
                yield records, place, metadata
            place = after(place, len(records))


def _raw(part: dict[str, Any]) -> dict[str, Any]:
    is_time = f"{part.get('type')}-{part.get('logicalType')}" in _LOGICAL
    return {key: value for key, value in part.items() if not (is_time and key == "logicalType")}


@contextmanager
def _opened(file: InputFile) -> Iterator[tuple[IO[bytes], bytes]]:
    """The file at its first block, and its header."""
    with file.open() as stream:
        try:
            recorded: Any = _Recorded(stream)
            fastavro.reader(recorded)
            if not recorded.data.startswith(b"Obj\x01"):
                raise ValueError("it does not begin as one")
            yield stream, bytes(recorded.data)
        except Exception as error:  # fastavro and its codecs raise all kinds
            if isinstance(error, JobError | MemoryError) or getattr(error, "strerror", None):
                raise
            raise unreadable(file, "Avro", error) from None


class _Recorded:
    """A stream that keeps what is read from it, since a compressed one cannot go back."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.data = stream, bytearray()

    def read(self, size: int) -> bytes:
        self.data += (data := _exactly(self._stream, size))
        return data


def _exactly(stream: IO[bytes], size: int) -> bytes:
    if not 0 <= size < 2**31 or len(data := stream.read(size)) < size:
        raise EOFError("it is cut short")
    return data


def _seek_block(stream: IO[bytes], marker: bytes, start: int, end: int | None) -> None:
    """Go to the first block that starts at `start` or later, or else to `end` or past it."""
    at = start - _MARKER_BYTES
    while end is not None and at + _MARKER_BYTES < end:
        stream.seek(at)
        if (found := stream.read(_SEARCH_BYTES + _MARKER_BYTES).find(marker)) >= 0:
            at += found
            break
        at += _SEARCH_BYTES
    stream.seek(at + _MARKER_BYTES)


def _blocks(stream: IO[bytes], marker: bytes, end: int | None) -> Iterator[tuple[int, bytes]]:
    """The count of records and the bytes of each block, from here to the last that starts before `end`."""
    while (end is None or stream.tell() < end) and stream.peek(1):  # type: ignore[attr-defined]
        block: Any = _Recorded(stream)
        count, size = signed(read_varint(block)), signed(read_varint(block))
        if count < 0 or size < 0 or not block.read(size + _MARKER_BYTES).endswith(marker):
            raise ValueError("a block does not end with the file's marker")
        yield count, block.data


def _runs(blocks: Iterator[tuple[int, bytes]]) -> Iterator[list[bytes]]:
    run: list[bytes] = []
    rows = size = 0
    for count, block in blocks:
        run.append(block)
        rows, size = rows + count, size + len(block)
        if rows >= _BATCH_ROWS or size >= _BATCH_STORED_BYTES:
            yield run
            run, rows, size = [], 0, 0
    yield run


@dataclass(frozen=True)
class _Blocks:
    """Numbers the rows of a file, for a `Place` that was counted from the start of a chunk."""

    file: InputFile

    def lines_before(self, offsets: Sequence[int]) -> list[int]:
        with _opened(self.file) as (stream, header):
            counts = (
                sum(rows for rows, _ in _blocks(stream, header[-_MARKER_BYTES:], end)) for end in offsets
            )
            return list(accumulate(counts))


def _schema_of(metadata: Mapping[str, str]) -> pa.Schema | None:
    try:
        kind = _type_of(fastavro.parse_schema(json.loads(metadata["avro.schema"])), {})
    except _NoTypeError:
        return None
    return pa.schema(kind) if pa.types.is_struct(kind) else None


def _type_of(avro: Any, named: dict[str, pa.DataType]) -> pa.DataType:
    """`named` gathers the types that have names, each once it is complete."""
    if isinstance(avro, list):
        kinds = [one for one in avro if one != "null"] or ["null"]
        if kinds[1:]:
            raise _NoTypeError
        return _type_of(kinds[0], named)
    if isinstance(avro, str):
        if avro not in _PRIMITIVES and avro not in named:
            raise _NoTypeError
        return named[avro] if avro in named else _PRIMITIVES[avro]
    match avro["type"], avro.get("logicalType"):
        case stored, logical if f"{stored}-{logical}" in _LOGICAL:
            kind = _LOGICAL[f"{stored}-{logical}"]
        case "bytes" | "fixed", "decimal" if avro["precision"] <= 38:
            kind = pa.decimal128(avro["precision"], avro.get("scale", 0))
        case _, "decimal" | "uuid" | "duration":
            raise _NoTypeError
        case "record", _ if avro["fields"]:
            kind = pa.struct([(one["name"], _type_of(one["type"], named)) for one in avro["fields"]])
        case "array", _:
            kind = pa.list_(_type_of(avro["items"], named))
        case "map", _:
            kind = pa.map_(pa.string(), _type_of(avro["values"], named))
        case stored, _:
            kind = _type_of(stored, named)
    if "name" in avro:
        named[avro["name"]] = kind
    return kind
