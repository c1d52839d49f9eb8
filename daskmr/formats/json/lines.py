"""JSON Lines: one value to a line."""

from __future__ import annotations

import datetime as dt
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from daskmr.data.arrays import is_missing, own_fields
from daskmr.data.batches import AnyBatch, Listed, Rows, records_of
from daskmr.data.tables import fields_of_table, is_table, records_of_fields
from daskmr.errors import OutputError, Place, preview
from daskmr.formats.bad_rows import reject_row
from daskmr.formats.text.reader import TextBlock, TextReader
from daskmr.storage.splits import Split

_DECODER = json.JSONDecoder()


@dataclass
class Parsed(Listed):
    """Values, each with the index of its line after the line at `first`."""

    first: Place | None
    lines: range | list[int]

    def place(self, index: int) -> Place | None:
        return Rows(None, self.first).place(self.lines[index])


@dataclass(frozen=True)
class JsonReader:
    """Reads the values of a split. JSON has no raw line break inside a value, so lines split it exactly."""

    text: TextReader

    def __call__(self, split: Split) -> Iterator[Parsed]:
        return map(_parsed, self.text(split))


def _parsed(block: TextBlock) -> Parsed:
    lines = block.records()
    try:
        parsed = list(map(_DECODER.raw_decode, lines))
        if [end for _, end in parsed] == list(map(len, lines)):
            return Parsed([value for value, _ in parsed], block.first, range(len(lines)))
    except (ValueError, RecursionError):
        pass  # a blank, padded or bad line
    values, kept = [], []
    for index, line in enumerate(lines):
        try:
            if line.strip():
                values.append(_DECODER.decode(line.removeprefix("\ufeff")))  # files joined by `cat`
                kept.append(index)
        except (ValueError, RecursionError) as error:
            reject_row(block.place(index), line, _not_json(line, error))
    return Parsed(values, block.first, kept)


def _not_json(line: str, error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"not JSON that can be read: {error}"
    problem = f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
    if "\0" in line:
        return f'{problem} If the file is UTF-16 text, pass encoding="utf-16".'
    if line.strip().endswith(("[", "{", ",")):
        return f"{problem} JSON Lines has one whole value on each line, and this looks like part of one."
    return problem


def _plain(value: Any) -> Any:
    if is_missing(type(value)):
        return None
    if isinstance(value, set | frozenset):
        return sorted(value)  # a set's own order differs from process to process
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, Decimal | uuid.UUID | np.datetime64):
        return str(value)
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "mM":
        return value.tolist()
    if (fields := own_fields(value)) is not None:
        return dict(fields)
    raise TypeError(f"JSON has no form for {preview(value)}, of type {type(value).__name__}")


to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode


def format_json_lines(batch: AnyBatch) -> bytes:
    """The lines of a batch. A named tuple is an object, and a table gives a line for each row."""
    records = records_of(batch)
    if any(is_table(kind) or hasattr(kind, "_asdict") for kind in set(map(type, records))):
        records = [row for record in records for row in _rows_of(record)]
    lines = []
    for record in records:
        try:
            lines.append(to_json(record))
        except (TypeError, ValueError, RecursionError) as error:
            raise OutputError(
                f"write_jsonl: the record {preview(record)} cannot be written: {error}"
            ) from None
    # A lone surrogate has no UTF-8, and Python's escape for it is also JSON's.
    return "\n".join([*lines, ""]).encode(errors="backslashreplace")


def _rows_of(record: Any) -> list[Any]:
    if is_table(type(record)):
        return records_of_fields(fields_of_table(record))
    return [record._asdict() if hasattr(record, "_asdict") else record]
