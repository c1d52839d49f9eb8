"""Adding the columns of a file's folders to the objects in it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from daskmr.columns.batches import AnyBatch, Placed, VectorBatch, places_of, records_of
from daskmr.columns.packing import pack
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Constant, Dicts, merge
from daskmr.io.formats.bad_rows import reject_row


def with_fields(batch: AnyBatch, fields: Mapping[str, Any]) -> AnyBatch:
    """A value that cannot take them is a bad record, since a filter trusts the folders."""
    if isinstance(batch, VectorBatch) and (vector := _on_columns(batch.vector, fields)) is not None:
        return VectorBatch(vector, lambda: batch.places)
    places, records, kept = places_of(batch), records_of(batch), []
    assert places is not None
    for index, record in enumerate(records):
        if fault := _fault(record, fields):
            reject_row(places[index], json.dumps(record, ensure_ascii=False), fault)
        else:
            record.update(fields)
            kept.append(index)
    return Placed([records[index] for index in kept], places.at(np.array(kept, np.int64)))


def _fault(record: Any, fields: Mapping[str, Any]) -> str | None:
    if type(record) is not dict:
        return f"this is not an object, so it cannot take the field {next(iter(fields))!r}."
    for name, value in fields.items():
        if name in record and record[name] != value and str(record[name]) != str(value):
            return f"its field {name!r} differs from the {value!r} that its file's path gives."
    return None


def _on_columns(vector: Vector, fields: Mapping[str, Any]) -> Vector | None:
    """None unless all are objects that lack these fields."""
    pieces = []
    for rows, part in vector.parts():
        if (opened := getattr(part, "opened", part)) is not part:
            added = _on_columns(opened, fields)
        elif isinstance(part, Dicts) and fields.keys().isdisjoint(part.keys):
            added = Dicts([*part.keys, *fields], partial(_field, part, fields), len(part))
        elif part.kind is dict and all(map(fields.keys().isdisjoint, records := part.tolist())):
            added = pack([record | fields for record in records])
        else:
            added = None
        if added is None or rows is None:
            return added
        pieces.append((rows, added))
    return merge(len(vector), pieces)


def _field(dicts: Dicts, fields: Mapping[str, Any], name: str) -> Vector:
    return Constant(fields[name], len(dicts)) if name in fields else dicts.item(name)
