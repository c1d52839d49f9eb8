"""The files of `Bag.to_avro`."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import fastavro

from daskmr.base.errors import JobError, OutputError, describe, summarize
from daskmr.columns.batches import AnyBatch, place_in, records_of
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
        fields = {field["name"] for field in self.schema["fields"]}
        with files.open_as(self.names[files.number]) as file:
            writer = self._writer(file)
            for batch in batches:
                for index, record in enumerate(records_of(batch)):
                    try:
                        writer.write(record)
                        if not fields.issuperset(record):
                            raise ValueError(
                                f"the field {min(record.keys() - fields)!r} is not in the schema"
                            )
                    except (
                        ValueError,
                        TypeError,
                        OverflowError,
                        fastavro.validation.ValidationError,
                    ) as error:
                        problem = f"to_avro: a record does not fit: {' '.join(str(error).split())}"
                        raise OutputError(
                            "\n  ".join([problem, *describe(place_in(batch)(index), record)])
                        ) from None
            writer.flush()

    def _writer(self, file: Any) -> Any:
        # Unless it validates, fastavro writes 2.5 to an int field as 2.
        return fastavro.write.Writer(
            file, dict(self.schema), self.codec, self.sync_interval, dict(self.metadata or {}), validator=True
        )
