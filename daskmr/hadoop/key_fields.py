"""Hadoop's key-field comparator and partitioner, whose options look like those of Unix `sort`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from daskmr.columns import arrow_compute as pc
from daskmr.columns import strings
from daskmr.columns.buffers import Array
from daskmr.columns.sort_keys import encode_vector, inverted
from daskmr.columns.strings import Strings
from daskmr.columns.texts import Bytes
from daskmr.columns.vector import Vector
from daskmr.execution.shuffle.partitioners import partitions_of, text_hashes
from daskmr.hadoop.lines import TAB, LineFields, text_of

_OPTION = re.compile(r"-k\s*\S*|\S+")
_SELECTION = re.compile(r"-k\s*([1-9]\d*)(?:\.([1-9]\d*))?([nr]*)(?:,(\d+)(?:\.(\d+))?([nr]*))?")
_NUMBER = r"(?s)^(?P<sign>-?)0*(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*[1-9])?|(?P<next>.?))"
_MISSING, _NEGATIVE, _NOT_NEGATIVE = b"\x00", b"\x01", b"\x02"


@dataclass(frozen=True)
class KeyOption:
    """One `-k` option. A last field of 0 is the end of the key, and a last byte of 0 that of the field."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    #: "n" for numeric and "r" for reversed.
    letters: str = ""

    def of(self, fields: LineFields) -> tuple[Strings, Array]:
        """The selected bytes of each key, and which keys end before the selection starts."""
        starts = np.minimum(fields.start_of(self.first_field) + (self.first_byte - 1), fields.ends)
        if not self.last_field:
            ends = fields.ends
        elif self.last_byte:
            ends = np.minimum(fields.start_of(self.last_field) + self.last_byte, fields.ends)
        else:
            ends = fields.end_of(self.last_field)
        return fields.between(starts, np.maximum(starts, ends)), starts == fields.ends


def parse_selections(options: str) -> tuple[KeyOption, ...]:
    """The selections in some options. Anything else in them is a `ValueError`.

    >>> [(one.first_field, one.letters) for one in parse_selections("-r -k1,1 -k 2,2n")]
    [(1, 'r'), (2, 'n')]
    """
    selections, shared = [], ""
    for option in _OPTION.findall(options):
        if option in ("-n", "-r", "-nr"):
            shared += option[1:]
        elif match := _SELECTION.fullmatch(option):
            field, byte, letters, last_field, last_byte, more = match.groups("")
            numbers = int(field), int(byte or 1), int(last_field or 0), int(last_byte or 0)
            selections.append(KeyOption(*numbers, letters + more))
        elif option != "-rn":  # which Hadoop passes over, so a job that has it was never sorted that way
            raise ValueError(f"{option} is not -n, -r, -nr or -kF[.C][nr][,F[.C][nr]]")
    if options.strip() and not selections:
        selections.append(KeyOption())
    return tuple(replace(one, letters=one.letters or shared) for one in selections)


@dataclass(frozen=True)
class KeyFields:
    """Some selections from keys."""

    selections: tuple[KeyOption, ...]
    separator: bytes = TAB

    def sort_keys(self, keys: Strings) -> Strings:
        """Bytes that sort as the comparator sorts the keys."""
        fields, parts = LineFields(text_of(keys), self.separator), []
        for selection in self.selections:
            selected, missing = selection.of(fields)
            part = (
                _as_numbers(selected, self.separator) if "n" in selection.letters else encode_vector(selected)
            )
            part = pc.if_else(missing, _MISSING, part)
            parts.append(inverted(part) if "r" in selection.letters else part)
        return strings.join(*parts)

    def partitions(self, vector: Vector, reducers: int) -> Array:
        """Each key's reducer."""
        keys = cast(Bytes, vector).array
        if not self.selections:
            return partitions_of(_java_string_hashes(keys), reducers)
        fields, hashes = LineFields(text_of(keys), self.separator), np.zeros(len(keys), np.int64)
        for selection in self.selections:
            text_hashes(selection.of(fields)[0], hashes)
        return partitions_of(hashes, reducers)


def _as_numbers(texts: Strings, separator: bytes) -> Strings:
    """Bytes that sort as the decimals that the texts begin with, however many digits those have."""
    sign, whole, fraction, following = pc.extract_regex(texts, _NUMBER).flatten()
    digits, signed, fractional = _lengths(whole), _lengths(sign) > 0, _lengths(fraction) > 0
    negative = signed & ((digits > 0) | fractional)
    # Hadoop orders equal whole numbers by the signed byte after their digits, or else by their first byte.
    # That puts " 8" < "0" < "abc" < "007" < "7".
    offsets, data = strings.buffers_of(strings.join(texts, separator))
    ties = np.where(fractional | (signed & ~negative), np.uint8(ord("0")), data[offsets[:-1]])
    ties[_lengths(following) > 0] = strings.bytes_of(following)
    size = strings.join(
        strings.of_fixed_width(digits.astype(">u4")),
        whole,
        fraction,
        b"\x00",
        strings.of_fixed_width(ties ^ 0x80),
    )
    return pc.if_else(negative, strings.join(_NEGATIVE, inverted(size)), strings.join(_NOT_NEGATIVE, size))


def _lengths(texts: Strings) -> Array:
    return np.diff(strings.buffers_of(texts)[0])


def _java_string_hashes(keys: Strings) -> Array:
    """`String.hashCode`: the sum of UTF-16 units, each times 31 to the power of the number after it."""
    text = text_of(keys).decode(errors="replace")
    units = np.frombuffer(text.encode("utf-16-le"), "<u2").astype(np.uint32)
    ends = np.flatnonzero(units == ord("\n"))
    lengths = np.diff(ends, prepend=-1)
    # The weights of the LF, of the last unit, of the one before it, and so on.
    weights = np.zeros(lengths.max() + 1, np.uint32)
    weights[1], weights[2:] = 1, np.cumprod(np.full(len(weights) - 2, 31), dtype=np.uint32)
    units *= weights[np.repeat(ends, lengths) - np.arange(len(units))]
    return np.add.reduceat(units, ends - lengths + 1, dtype=np.uint32).astype(np.int64)
