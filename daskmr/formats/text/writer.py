"""Records as the lines of a part file: key, TAB, value, LF."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import pyarrow as pa

from daskmr.data import columns
from daskmr.data.batches import AnyBatch, Pairs, records_of
from daskmr.data.columns import Column
from daskmr.errors import OutputError, preview
from daskmr.formats.text.reader import TextBlock

#: What a batch's keys and values are: "int", "float", "text" or "fields". Empty if they are not pairs.
Shape = tuple[str, ...]

_PARSERS: dict[str, Any] = {"int": int, "float": float}


def write_lines(batches: Iterable[AnyBatch], file: IO[bytes]) -> set[Shape]:
    """Write records, one to a line. The shapes that are returned let `parse_lines` give numbers back."""
    shapes = set()
    for batch in batches:
        data, shape = format_batch(batch)
        file.write(data)
        shapes.add(shape)
    return shapes


def parse_lines(lines: list[str], shapes: set[Shape]) -> list[Any]:
    """Records from lines: pairs where the first TAB ends the key, with numbers only where numbers were."""
    if any(not shape or shape[0] == "fields" for shape in shapes):
        return [tuple(line.split("\t")) for line in lines] if all(shapes) else lines
    kinds = [{shape[side] for shape in shapes} for side in (0, 1)]
    key_of, value_of = (_PARSERS.get(kind.pop(), str) if len(kind) == 1 else str for kind in kinds)
    fields = (line.partition("\t") for line in lines)
    return [(key_of(key), value_of(value) if tab else None) for key, tab, value in fields]


def format_batch(batch: AnyBatch) -> tuple[Any, Shape]:
    """The lines of a batch, as a buffer of bytes."""
    if isinstance(batch, TextBlock):
        return batch.with_line_feeds(), ()
    column = (
        columns.Tuples([batch.keys, batch.values])
        if isinstance(batch, Pairs)
        else columns.pack(records_of(batch))
    )
    pairs = isinstance(column, columns.Tuples) and len(column.fields) == 2
    shape = tuple(map(_kind_of, column.fields)) if pairs else ()
    # A TAB may stand in a whole line, and in a value that is not itself fields.
    loose = column.fields[1] if pairs else column
    texts = [_as_text(field, b"\n\r" if field is loose else b"\t\n\r") for field in _leaves(column)]
    if any(text is None for text in texts):
        return b"".join(map(format_record, records_of(batch))), shape
    parts = [part for text in texts for part in (b"\t", text)]
    return columns.bytes_of(columns.join(*parts[1:], b"\n")).data, shape


def _leaves(column: Column) -> list[Column]:
    return (
        [leaf for field in column.fields for leaf in _leaves(field)]
        if isinstance(column, columns.Tuples)
        else [column]
    )


def _kind_of(column: Column) -> str:
    if columns.is_arrow(column):
        return "text"
    if column.dtype != object:
        return "int" if column.dtype == np.int64 else "float"
    fields = isinstance(column, columns.Tuples) or any(isinstance(value, tuple) for value in column)
    return "fields" if fields else "text"


def _as_text(column: Column, forbidden: bytes) -> columns.Strings | None:
    """The column as strings, if Arrow writes them as `format_record` would."""
    if columns.is_arrow(column):
        data = columns.bytes_of(column).tobytes()
        return None if any(byte in data for byte in forbidden) else column
    return columns.to_arrow(column).cast(pa.large_string()) if column.dtype == np.int64 else None


def format_record(record: Any) -> bytes:
    r"""One line. The fields of tuples are joined by TABs, and a value of None leaves the key alone.

    >>> format_record((("NM", "Taos"), 12))
    b'NM\tTaos\t12\n'
    >>> format_record(("word", ["a.txt", "b.txt"]))
    b'word\t["a.txt", "b.txt"]\n'
    """
    if isinstance(record, tuple) and len(record) == 2:
        key, value = record
        line = _field(key, record) if value is None else _field(key, record) + b"\t" + _text(value, record)
    else:
        line = _text(record, record)
    if b"\n" in line or b"\r" in line:
        raise OutputError(
            f"a line break in {preview(record)} would make two lines of it. Use write_jsonl for such text."
        )
    return line + b"\n"


def _field(value: Any, record: Any) -> bytes:
    text = _text(value, record)
    if b"\t" in text and not isinstance(value, tuple):
        raise OutputError(
            f"the TAB in {preview(value)} would make two fields of it, in the record {preview(record)}"
        )
    return text


def _text(value: Any, record: Any) -> bytes:
    if isinstance(value, tuple):
        return b"\t".join([_field(field, record) for field in value])
    if isinstance(value, bytes):
        return value
    try:
        if isinstance(value, list | dict | set | frozenset):
            return json.dumps(value, ensure_ascii=False, default=_plain).encode()
        return b"" if value is None else (value if isinstance(value, str) else _str(value)).encode()
    except (TypeError, UnicodeEncodeError) as error:
        raise OutputError(f"the record {preview(record)} cannot be written as UTF-8 text: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value)  # a set's own order differs from process to process
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else _str(value)


def _str(value: Any) -> str:
    if isinstance(value, np.ndarray):  # whose str leaves out the middle
        return json.dumps(value.tolist())
    kind: Any = type(value)
    if (kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__) or hasattr(kind, "__next__"):
        raise TypeError(f"a {kind.__name__} has no text form")
    return str(value)
