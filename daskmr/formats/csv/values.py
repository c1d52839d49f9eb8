"""A CSV column's text as values of the type that the caller asked for. No type is ever guessed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from daskmr.data.arrays import family_of
from daskmr.errors import JobError, preview


@dataclass(frozen=True)
class Conversion:
    """How numbers and missing values are spelled."""

    missing: Sequence[str]
    decimal: str

    def convert(self, texts: Any, kind: Any, most_faults: int) -> tuple[Any, list[int]]:
        """The values, and the rows that are not of the type, up to one more than `most_faults`."""
        if family_of(kind) in ("text", "bytes"):
            return _without(texts, self.missing).cast(kind), []
        texts = _without(pc.utf8_trim_whitespace(texts), ["", *self.missing])
        if self.decimal != "." and family_of(kind) == "number":
            # A point may then mark thousands, so it must not pass for a decimal mark.
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), self.decimal, ".")
        if pa.types.is_integer(kind) and b"x" in bytes(texts.buffers()[2] or b"").lower():
            texts = pc.replace_substring(pc.ascii_lower(texts), "x", "?")  # Arrow reads 0xFF as an int8 of -1
        try:
            return texts.cast(kind), []
        except pa.ArrowInvalid:
            if pa.types.is_integer(kind):  # pandas writes 12.0 in a column of ints that has a gap
                texts = pc.replace_substring_regex(texts, r"^(?:\+|(-))?(\d+)(?:\.0)?$", r"\1\2")
        faults = list(islice(_faults(texts, kind, 0), most_faults + 1))
        if len(faults) > most_faults:
            return pa.nulls(len(texts), kind), faults  # the job is about to fail
        return _without(texts, texts.take(pa.array(faults, pa.int64())).to_pylist()).cast(kind), faults

    def explain(self, name: str, text: str, kind: Any) -> str:
        problem = f"column {name!r}: {preview(text)} is not of type {kind}."
        if not any(map(str.isdigit, text)):
            return f"{problem} If it stands for no value, pass missing=[{preview(text.strip())}]."
        if family_of(kind) == "number" and self.decimal == "." and "," in text:
            return f'{problem} If the comma is a decimal mark, pass decimal=",". Thousands take no mark.'
        if family_of(kind) in ("date", "moment", "local moment"):
            return f"{problem} Dates are read as in ISO 8601, with a zone only if the type has one."
        return problem


def check_type(name: str, kind: Any) -> None:
    try:
        pa.array([None], pa.string()).cast(kind)
    except pa.ArrowNotImplementedError:
        raise JobError(f"column {name!r}: text cannot be read as type {kind}") from None


def _without(texts: Any, missing: Sequence[str]) -> Any:
    if not missing:
        return texts
    absent = pc.is_in(texts, pa.array(missing, pa.string()))
    return pc.if_else(absent, None, texts) if absent.true_count else texts


def _faults(texts: Any, kind: Any, first: int) -> Iterator[int]:
    """The rows that Arrow refuses, found by halving."""
    try:
        texts.cast(kind)
    except pa.ArrowInvalid:
        half = len(texts) // 2
        if half:
            yield from _faults(texts[:half], kind, first)
            yield from _faults(texts[half:], kind, first + half)
        else:
            yield first
