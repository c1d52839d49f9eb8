"""The files of `Bag.to_avro`."""

from __future__ import annotations

import datetime as dt
import io
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import fastavro
from fastavro.validation import ValidationError

from daskmr.base.errors import JobError, OutputError, preview, summarize
from daskmr.columns.batches import AnyBatch, place_in, records_of
from daskmr.io.formats.encoder import refuse_record
from daskmr.io.output.parts import PartFiles


@dataclass(frozen=True)
class AvroWriter:
    names: Sequence[str]
    schema: Mapping[str, Any]
    codec: str
    sync_interval: int
    metadata: Mapping[str, str] | None

    def __post_init__(self) -> None:
        try:
            self._writer(io.BytesIO())
        except Exception as error:
            raise JobError(f"to_avro: {summarize(error)}") from None

    def __call__(self, batches: Iterable[AnyBatch], files: PartFiles) -> None:
        schema = fastavro.parse_schema(dict(self.schema))
        with files.open_as(self.names[files.number]) as file:
            writer = self._writer(file)
            for batch in batches:
                for index, record in enumerate(records_of(batch)):
                    try:
                        _check(record, schema)
                    except (ValueError, TypeError, OverflowError, ValidationError) as error:
                        problem = f"to_avro: a record does not fit: {' '.join(str(error).split())}"
                        refuse_record(OutputError(problem), place_in(batch)(index), record)
                    else:
                        writer.write(record)
            writer.flush()

    def _writer(self, file: Any) -> Any:
        return fastavro.write.Writer(
            file, dict(self.schema), self.codec, self.sync_interval, dict(self.metadata or {})
        )


def _check(record: Any, schema: Any) -> None:
    """fastavro rounds numbers, cuts times and drops fields without a word, so a record is read back first."""
    fastavro.validate(record, schema)
    trial = io.BytesIO()
    fastavro.schemaless_writer(trial, schema, record)
    trial.seek(0)
    _require_unchanged(record, fastavro.schemaless_reader(trial, schema), "")


def _require_unchanged(given: Any, read: Any, field: str) -> None:
    """Defaults may be added, and a date may be given as its number or its text."""
    if isinstance(given, Mapping) and isinstance(read, Mapping):
        for name, value in given.items():
            if name in read:
                _require_unchanged(value, read[name], name)
            elif name != "-type":  # with which fastavro lets a record choose its branch of a union
                raise ValueError(f"the field {name!r} is not in the schema")
    elif isinstance(given, tuple) and not isinstance(read, list):  # a branch's name, and the value
        _require_unchanged(given[1], read, field)
    elif isinstance(read, list):
        for pair in zip(given, read, strict=False):
            _require_unchanged(*pair, field)
    elif _is_changed(given, read):
        raise ValueError(f"field {field!r}: its type would change {preview(given)} to {preview(read)}")


def _is_changed(given: Any, read: Any) -> bool:
    if isinstance(read, float):
        return not math.isnan(read) and read != (int(given) if isinstance(given, numbers.Integral) else given)
    if isinstance(given, dt.datetime) and given.tzinfo:
        given = given.astimezone(dt.UTC)  # in an hour that its zone repeats, it equals no time of another
    return isinstance(given, dt.date | dt.time) and read != given
