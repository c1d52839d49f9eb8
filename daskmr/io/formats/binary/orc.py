"""ORC, by stripe."""

from __future__ import annotations

import datetime as dt
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyarrow import orc

from daskmr.base.errors import Place
from daskmr.columns.arrays import family_of
from daskmr.columns.bounds import Bounds, kind_of
from daskmr.io.formats.binary.chunks import footer_of, list_chunks, read_varint, signed
from daskmr.io.formats.meanings import spark_types, with_types
from daskmr.io.formats.parquet.listing import Wanted, surveyed
from daskmr.io.formats.pieces import Footer, Piece, RowGroup, source_of
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import Listing

# Arrow gives the file's tail only as a protobuf message. These are its fields' numbers, from orc_proto.proto.
_FOOTER = 2
_STRIPES, _TYPES, _STATISTICS, _WRITER, _CALENDAR = 3, 4, 7, 9, 11
_DATA_LENGTH, _ROWS, _SUBTYPES, _HAS_NULL = 3, 5, 2, 10
_STATISTICS_OF = {int: 2, str: 4, dt.date: 7}
_JULIAN = 1


def list_orc(wanted: Wanted, split_size: int | str | None, files: Sequence[InputFile]) -> Listing:
    return list_chunks(_decode, surveyed(_survey, wanted, files), wanted, split_size)


def _survey(file: InputFile, wanted: Wanted) -> Footer:
    with source_of(file, "ORC") as source:
        opened = orc.ORCFile(source)
        stored, tail = opened.schema, opened.reader.serialized_file_tail()
        # The first writers' statistics of text were wrong.
        has_statistics = opened.writer_version != "ORIGINAL"
    footer, groups, first_row = _message(_message(tail)[_FOOTER][0]), [], 0
    share = len(wanted or stored) / max(len(stored), 1)
    for number, stripe in enumerate(map(_message, footer[_STRIPES])):
        rows, size = sum(stripe[_ROWS]), int(sum(stripe[_DATA_LENGTH]) * min(share, 1))
        groups.append(RowGroup(number, first_row, rows, size, max(size, 8 * rows * len(wanted or stored))))
        first_row += rows
    # A file that names no calendar, and no writer, is from the Java library before it had a choice.
    is_julian = footer[_CALENDAR] == [_JULIAN] or not (any(footer[_CALENDAR]) or any(footer[_WRITER]))
    meant = spark_types(file.name, stored, _said(pa.field("", pa.struct(stored))), wanted)
    schema, columns = with_types(stored, {}, meant, ("date", "moment", "local moment") * is_julian)
    found = footer_of(file, schema, columns, groups)
    return found._replace(bounds=dict(_bounds(schema, footer))) if has_statistics else found


def _decode(piece: Piece, names: list[str]) -> Iterator[tuple[pa.RecordBatch, Place]]:
    with source_of(piece.file, "ORC") as source:
        opened = orc.ORCFile(source)
        # By name, a dot would lead into a struct. By number, Arrow counts the nested types too.
        stored = opened.schema.names
        present = [name for name in stored if name in names] or stored[:1]
        columns = None if any("." in name for name in present) else present
        for group in piece.groups or ():
            yield (
                opened.read_stripe(group.number, columns),
                Place(piece.file.name, group.first_row + 1, "row"),
            )


def _said(field: pa.Field) -> Any:
    """Spark's type, which it notes on each leaf. ORC has timestamps as the writer's clock showed them."""
    kind = field.type
    match family_of(kind):
        case "struct":
            return {"fields": [{"name": one.name, "type": _said(one)} for one in kind]}
        case "list":
            return {"elementType": _said(kind.value_field)}
        case "map":
            return {"keyType": _said(kind.key_field), "valueType": _said(kind.item_field)}
    said = (field.metadata or {}).get(b"spark.sql.catalyst.type", b"").decode()
    return "timestamp_ntz" if said == "timestamp" else said


def _bounds(schema: pa.Schema, footer: Mapping[int, list[Any]]) -> Iterator[tuple[str, Bounds]]:
    packed = io.BytesIO(b"".join(_message(footer[_TYPES][0])[_SUBTYPES]))
    for field in schema:
        # Statistics may be lacking, or cut short, or of a date that Python lacks.
        with suppress(LookupError, ValueError, OverflowError, EOFError):
            column, kind = _message(footer[_STATISTICS][read_varint(packed)]), kind_of(field.type)
            known = _message(column[_STATISTICS_OF[kind]][0])
            ends: list[Any] = [
                known[end][0].decode() if kind is str else signed(known[end][0]) for end in (1, 2)
            ]
            if kind is dt.date:
                ends = [dt.date(1970, 1, 1) + dt.timedelta(end) for end in ends]
            if kind is not dt.date or ends[0].year > 1582:
                yield field.name, Bounds(kind, column[_HAS_NULL] != [0], *ends)


def _message(data: bytes) -> Mapping[int, list[Any]]:
    """The values of each field of a protobuf message: ints, or else bytes."""
    fields, stream = defaultdict(list), io.BytesIO(data)
    while stream.tell() < len(data):
        number, wire_type = divmod(read_varint(stream), 8)
        size = {1: 8, 5: 4}.get(wire_type) or read_varint(stream)
        fields[number].append(stream.read(size) if wire_type else size)
    return fields
