"""Keys as bytes that sort the way the keys do.

Two keys have the same bytes exactly when they are equal in Python, and no key's bytes begin with another's.
So encodings can be joined to sort by several fields, and inverted to sort downwards.
"""

from __future__ import annotations

import datetime as dt
import math
import struct
import sys
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from daskmr.base.errors import JobError, preview

# The first byte gives the type, and orders keys of different types.
TUPLE_END, NONE, NUMBER, TEXT, BYTES = b"\x01", b"\x02", b"\x03", b"\x04", b"\x05"
DATE, NAIVE_MOMENT, AWARE_MOMENT, DURATION, TUPLE, DESCENDING, UNORDERED = (
    bytes([tag]) for tag in range(6, 13)
)
STRING_END, ESCAPED_NUL = b"\x00\x00", b"\x00\xff"
#: One of these follows a number's float.
EXACT, INEXACT = b"\x00", b"\x01"
LEADING_DIGITS = 18

INVERT = bytes(range(255, -1, -1))
_SIGN = 1 << 63
_MICROSECOND = dt.timedelta(microseconds=1)


class BadKeyError(JobError):
    """A key has no place in the order."""


@dataclass(frozen=True)
class Descending:
    """Wraps a key, or one field of a tuple key, so that it sorts from largest to smallest.

    >>> sorted([("a", 1), ("a", 2), ("b", 3)], key=lambda row: encode((row[0], Descending(row[1]))))
    [('a', 2), ('a', 1), ('b', 3)]
    """

    value: Any

    def __lt__(self, other: Descending) -> bool:
        return bool(other.value < self.value)


def encode(key: Any) -> bytes:
    """The bytes by which a key is sorted and grouped.

    >>> encode(1) == encode(1.0) and encode(9) < encode(10) and encode("10") < encode("9")
    True
    """
    if isinstance(key, str):
        return encode_string(TEXT, key.encode("utf-8", "surrogatepass"))
    if isinstance(key, int | float | Decimal):
        return encode_number(key)
    if isinstance(key, tuple):
        return TUPLE + b"".join(map(encode, key)) + TUPLE_END
    if key is None:
        return NONE
    if isinstance(key, bytes):
        return encode_string(BYTES, key)
    if isinstance(key, dt.date | dt.timedelta):
        return _time(key)
    if isinstance(key, Descending):
        return DESCENDING + encode(key.value).translate(INVERT)
    if is_numpy_number(key):
        return encode_number(key.item())
    raise unsupported(key)


def unsupported(key: Any) -> BadKeyError:
    hint = " Use a tuple." if isinstance(key, list) else ""
    return BadKeyError(
        f"a key of type {type(key).__name__} cannot be sorted: {preview(key)}. Keys are numbers, text, "
        f"bytes, dates, durations, None, or tuples of these.{hint}"
    )


def not_a_number(key: Any) -> BadKeyError:
    return BadKeyError(
        f"a key of type {type(key).__name__} is NaN, which equals nothing and has no place in an order. "
        "Filter it out, or use None."
    )


def as_integer(key: Any) -> int | None:
    """The int that a key equals, if there is one."""
    if is_numpy_number(key):
        key = key.item()
    if isinstance(key, int) or (
        isinstance(key, float | Decimal) and key not in (math.inf, -math.inf) and key == int(key)
    ):
        return int(key)
    return None


def is_numpy_number(key: Any) -> bool:
    return (
        type(key).__module__ == "numpy"
        and getattr(getattr(key, "dtype", None), "kind", "?") in "biuf"
        and (key.shape == () and key.itemsize <= 8)
    )


def encode_string(tag: bytes, data: bytes) -> bytes:
    return tag + data.replace(b"\x00", ESCAPED_NUL) + STRING_END


def encode_number(number: int | float | Decimal | Fraction) -> bytes:
    """The largest float that is not above the number. Unless they are equal, the number's digits follow."""
    if number != number:
        raise not_a_number(number)
    try:
        floor = float(number)
    except OverflowError:
        floor = math.inf
    # Comparing a Decimal with a float would raise under the FloatOperation trap.
    compared = Decimal.from_float(floor) if isinstance(number, Decimal) else floor
    if compared == number:
        rest = EXACT
    elif math.isinf(floor):
        raise BadKeyError(f"a numeric key must be smaller than {sys.float_info.max:.1e} in size")
    else:
        floor = math.nextafter(floor, -math.inf) if compared > number else floor
        rest = INEXACT + (_digits(number) if number > 0 else _digits(number).translate(INVERT))
    (bits,) = struct.unpack(">Q", struct.pack(">d", floor + 0.0))  # adding 0.0 turns -0.0 into 0.0
    return NUMBER + (bits ^ (2**64 - 1 if bits & _SIGN else _SIGN)).to_bytes(8) + rest


def _digits(number: int | float | Decimal | Fraction) -> bytes:
    """The place of the first digit, the leading digits as one integer, any others as text, and a NUL."""
    if isinstance(number, Fraction):  # one with a finite decimal expansion
        places = number.denominator.bit_length()
        number = Decimal(f"{number.numerator * 10**places // number.denominator}e-{places}")
    exact = Decimal(number)
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0").ljust(LEADING_DIGITS, "0")
    leading = struct.pack(">QQ", exact.adjusted() + _SIGN, int(digits[:LEADING_DIGITS]))
    return leading + digits[LEADING_DIGITS:].encode() + b"\x00"


def _time(key: dt.date | dt.timedelta) -> bytes:
    if key != key:  # pandas' NaT
        raise not_a_number(key)
    if isinstance(key, dt.timedelta):
        tag, span, nanoseconds = DURATION, key, getattr(key, "nanoseconds", 0)
    elif isinstance(key, dt.datetime):
        zone = None if key.utcoffset() is None else dt.UTC
        tag = AWARE_MOMENT if zone else NAIVE_MOMENT
        span, nanoseconds = key - dt.datetime(1970, 1, 1, tzinfo=zone), getattr(key, "nanosecond", 0)
    else:
        return DATE + key.toordinal().to_bytes(4)
    return tag + (span // _MICROSECOND + 2**71).to_bytes(9) + nanoseconds.to_bytes(2)
