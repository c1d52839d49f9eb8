"""A CSV column's text as values of the type that the caller asked for. No type is ever guessed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from daskmr.base.errors import JobError, preview
from daskmr.columns import arrow_compute as pc
from daskmr.columns.arrays import family_of
from daskmr.columns.buffers import from_text, offsets_of
from daskmr.columns.limits import fits_python, refused_rows


@dataclass(frozen=True)
class Conversion:
    """How numbers and missing values are spelled."""

    missing: Sequence[str]
    decimal: str

    def convert(self, texts: pa.Array, kind: pa.DataType, most_faults: int) -> tuple[pa.Array, list[int]]:
        """The values, and the rows that are not of the type, up to one more than `most_faults`."""
        if family_of(kind) in ("text", "bytes"):
            return pc.cast(_without(texts, self.missing), kind), []
        if self.missing or not np.diff(offsets_of(texts)).all():
            texts = _without(pc.utf8_trim_whitespace(texts), ["", *self.missing])
        if self.decimal != "." and family_of(kind) == "number":
            # A point may then mark thousands, so it must not pass for a decimal mark.
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), self.decimal, ".")
        data = bytes(texts.buffers()[2] or b"")
        if pa.types.is_integer(kind) and (b"x" in data or b"X" in data):
            texts = pc.replace_substring(pc.ascii_lower(texts), "x", "?")  # Arrow reads 0xFF as an int8 of -1
        if (values := _cast(texts, kind)) is not None:
            return values, []
        texts = _without(pc.utf8_trim_whitespace(texts), [""])
        if pa.types.is_integer(kind) and _cast(texts, kind) is None:
            # pandas writes 12.0 in a column of ints that has a gap.
            texts = pc.replace_substring_regex(texts, r"^(?:\+|(-))?(\d+)(?:\.0)?$", r"\1\2")
        if (values := _cast(texts, kind)) is not None:
            return values, []
        faults = list(
            islice(refused_rows(texts, lambda some: _cast(some, kind) is not None), most_faults + 1)
        )
        if len(faults) > most_faults:
            return pa.nulls(len(texts), kind), faults  # the job is about to fail
        return _without(texts, [texts[row].as_py() for row in faults]).cast(kind), faults

    def explain(self, name: str, text: str, kind: pa.DataType) -> str:
        problem = f"column {name!r}: {preview(text)} is not of type {kind}."
        if not any(map(str.isdigit, text)):
            return f"{problem} If it stands for no value, pass missing=[{preview(text.strip())}]."
        if family_of(kind) == "number" and self.decimal == "." and "," in text:
            return f'{problem} If the comma is a decimal mark, pass decimal=",". Thousands take no mark.'
        if family_of(kind) in ("date", "moment", "local moment"):
            return f"{problem} Dates are read as in ISO 8601, with a zone only if the type has one."
        return problem


def check_type(name: str, kind: pa.DataType) -> None:
    try:
        pa.nulls(1, pa.string()).cast(kind)
    except pa.ArrowNotImplementedError:
        raise JobError(f"column {name!r}: text cannot be read as type {kind}") from None


def _without(texts: pa.Array, missing: Sequence[str]) -> pa.Array:
    if not missing:
        return texts
    absent = pc.is_in(texts, from_text(missing).view(pa.string()))
    return pc.if_else(absent, pa.nulls(1, pa.string())[0], texts) if absent.true_count else texts


def _cast(texts: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The values, if all the texts are of the type and Python has them too: it has no year 0."""
    try:
        values = texts.cast(kind)
    except pa.ArrowInvalid:
        return None
    return values if fits_python(values) else None
