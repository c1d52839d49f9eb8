"""A hash table of byte strings, for the kernels that count words and number groups.

It is a flat array with three numbers to a slot: two of key, then one that is zero only if the slot is empty.
A string of up to 15 bytes is its own key, with its length in the top byte, so finding it touches one slot
and nothing else. A longer string's key is its hash, and `LONG` with a note of where to find its bytes.
Slots are probed in order from the top bits of the hash.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from daskmr.kernels.intrinsics import leading_zeros, load_little_endian, prefetch

U64 = np.uint64
SLOT = 3
SHORT = 15
LONG = U64(0xFF << 56)
ONE, TWO = U64(1), U64(2)

_SLOT = U64(SLOT)
_MIX_HIGH, _MIX = U64(0xC2B2AE3D27D4EB4F), U64(0x9E3779B97F4A7C15)
_LOW_MASKS = np.array([2 ** (8 * min(length, 8)) - 1 for length in range(SHORT + 1)], U64)
_HIGH_MASKS = np.array([2 ** (8 * max(length - 8, 0)) - 1 for length in range(SHORT + 1)], U64)


@njit(inline="always")
def short_key(data: Any, start: int, length: int) -> tuple[Any, Any]:
    """The key of a short string. It reads 16 bytes, however short that is."""
    low = load_little_endian(data, start) & _LOW_MASKS[U64(length)]
    return low, load_little_endian(data, start + 8) & _HIGH_MASKS[U64(length)] | U64(length) << U64(56)


@njit(inline="always")
def mix(low: Any, high: Any) -> Any:
    mixed = (low ^ high * _MIX_HIGH) * _MIX
    return (mixed ^ mixed >> U64(32)) * _MIX


@njit(inline="always")
def long_hash(data: Any, start: int, length: int) -> Any:
    digest = U64(length)
    for piece in range(0, length, 8):
        digest = mix(digest, load_little_endian(data, start + min(piece, length - 8)))
    return digest


@njit(inline="always")
def shift_for(table: Any) -> Any:
    """How far to shift a hash to get a slot's number."""
    return U64(leading_zeros(U64(len(table) // SLOT)) + 1)


@njit(inline="always")
def fetch_slot(table: Any, digest: Any, shift: Any) -> Any:
    """Where probing for a hash begins. The slot is on its way into the cache."""
    slot = (digest >> shift) * _SLOT
    prefetch(table, np.int64(slot))
    prefetch(table, np.int64(slot) + 2)
    return slot


@njit(inline="always")
def next_slot(slot: Any, table: Any) -> Any:
    return U64(0) if slot + _SLOT == U64(len(table)) else slot + _SLOT


@njit(nogil=True, cache=True)
def rehash(table: Any, larger: Any) -> None:
    """Move every slot to a larger, empty table."""
    shift = shift_for(larger)
    for old in range(0, len(table), SLOT):
        low, high, number = table[old], table[old + 1], table[old + 2]
        if number:
            slot = ((low if high >= LONG else mix(low, high)) >> shift) * _SLOT
            while larger[slot + TWO]:
                slot = next_slot(slot, larger)
            larger[slot], larger[slot + ONE], larger[slot + TWO] = low, high, number
