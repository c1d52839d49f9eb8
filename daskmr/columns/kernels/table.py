"""A hash table of byte strings, for the kernels that count words and number groups.

It is a flat array with three numbers to a slot: two of key, then one that is zero only if the slot is empty.
A string of up to 15 bytes is its own key, with its length in the top byte, so finding it touches one slot
and nothing else. A longer string's key is its hash, and `LONG` with its position in the arena. The arena
holds it as its length, then its bytes in eights, the last eight overlapping.

Slots are probed in order from the top bits of the hash. `size` is the length of the table's array.
"""

from __future__ import annotations

import math

import numpy as np

from daskmr.columns.kernels.intrinsics import leading_zeros, load_little_endian, prefetch
from daskmr.columns.kernels.native import U64, Kernel, Pointer, Word, helper

SLOT = 3
SHORT = 15
LONG = U64(0xFF << 56)
ONE, TWO = U64(1), U64(2)
#: The most strings that are hashed and prefetched before any is probed.
BATCH = 512
#: Indexes into the array that holds a table's running totals.
DISTINCT, ARENA_USED, KEY_BYTES = 0, 1, 2

# A table this small is kept sparse, since a collision costs more than its memory does.
_CACHED_BYTES = 2**19
_SLOT = U64(SLOT)
_MIX_HIGH, _MIX = U64(0xC2B2AE3D27D4EB4F), U64(0x9E3779B97F4A7C15)
_LOW_MASKS = np.array([2 ** (8 * min(length, 8)) - 1 for length in range(SHORT + 1)], U64)
_HIGH_MASKS = np.array([2 ** (8 * max(length - 8, 0)) - 1 for length in range(SHORT + 1)], U64)


class HashTable:
    """The arrays that the kernels work in."""

    def __init__(self) -> None:
        self.slots = np.zeros(2**12 * SLOT, U64)
        self.arena = np.empty(0, U64)
        self.totals = np.zeros(3, np.int64)
        self.work = np.empty(3 * BATCH, U64)

    def __len__(self) -> int:
        return int(self.totals[DISTINCT])

    @property
    def nbytes(self) -> int:
        return self.slots.nbytes + 8 * int(self.totals[ARENA_USED])

    @property
    def room(self) -> int:
        """How many strings it may hold."""
        return len(self.slots) // SLOT // (4 if self.slots.nbytes < _CACHED_BYTES else 2)

    def grow(self, most_bytes: float = math.inf) -> bool:
        """Returns False if that would take too much memory."""
        times = 4 if 4 * self.slots.nbytes <= min(most_bytes, 64 * _CACHED_BYTES) else 2
        if times * self.slots.nbytes > most_bytes:
            return False
        larger = np.zeros(len(self.slots) * times, U64)
        _rehash(self.slots, len(self.slots), larger, len(larger))
        self.slots = larger
        return True

    def reserve(self, text_bytes: int) -> None:
        """Make room in the arena for the long strings among so many bytes."""
        used = self.totals[ARENA_USED]
        if used + text_bytes // 4 > len(self.arena):
            larger = np.empty(2 * (used + text_bytes // 4), U64)
            larger[:used] = self.arena[:used]
            self.arena = larger


@helper
def short_key(data: Pointer, start: int, length: int) -> tuple[Word, Word]:
    """The key of a short string. It reads 16 bytes, however short that is."""
    low = load_little_endian(data, start) & _LOW_MASKS[U64(length)]
    return low, load_little_endian(data, start + 8) & _HIGH_MASKS[U64(length)] | U64(length) << U64(56)


@helper
def mix(low: Word, high: Word) -> Word:
    mixed = (low ^ high * _MIX_HIGH) * _MIX
    return (mixed ^ mixed >> U64(32)) * _MIX


@helper
def long_hash(data: Pointer, start: int, length: int, tag: Word) -> Word:
    digest = U64(length) | tag
    for piece in range(0, length, 8):
        digest = mix(digest, load_little_endian(data, start + min(piece, length - 8)))
    return digest


@helper
def shift_for(size: int) -> Word:
    """How far to shift a hash to get a slot's number."""
    return U64(leading_zeros(size // SLOT) + 1)


@helper
def fetch_slot(table: Pointer, digest: Word, shift: Word) -> Word:
    """Where probing for a hash begins. The slot is on its way into the cache."""
    slot = (digest >> shift) * _SLOT
    prefetch(table, slot)
    prefetch(table, slot + TWO)
    return slot


@helper
def next_slot(slot: Word, size: int) -> Word:
    return U64(0) if slot + _SLOT == U64(size) else slot + _SLOT


@helper
def find_short(low: Word, high: Word, slot: Word, table: Pointer, size: int, add: int) -> Word:
    """A short string's slot, from `slot` on. If it is new its number is zero, and to `add` it the caller sets
    that."""
    while (table[slot] ^ low) | (table[slot + ONE] ^ high):
        if not table[slot + TWO]:
            if add:
                table[slot], table[slot + ONE] = low, high
            break
        slot = next_slot(slot, size)
    return slot


@helper
def find_long(
    data: Pointer,
    start: int,
    length: int,
    tag: Word,
    digest: Word,
    table: Pointer,
    size: int,
    arena: Pointer,
    totals: Pointer,
    add: int,
) -> Word:
    """The same for a long string."""
    pieces = (length + 7) // 8
    slot = (digest >> shift_for(size)) * _SLOT
    while table[slot + TWO]:
        if table[slot] == digest and table[slot + ONE] >= LONG:
            stored = np.int64(table[slot + ONE] ^ LONG)
            same = arena[stored] == U64(length) | tag
            piece = 0
            while same and piece < pieces:
                same = arena[stored + 1 + piece] == load_little_endian(
                    data, start + min(8 * piece, length - 8)
                )
                piece += 1
            if same:
                return slot
        slot = next_slot(slot, size)
    if not add:
        return slot
    stored = totals[ARENA_USED]
    arena[stored] = U64(length) | tag
    for piece in range(pieces):
        arena[stored + 1 + piece] = load_little_endian(data, start + min(8 * piece, length - 8))
    table[slot], table[slot + ONE] = digest, LONG | U64(stored)
    totals[ARENA_USED] += 1 + pieces
    return slot


@Kernel
def _rehash(table: Pointer, size: int, larger: Pointer, larger_size: int) -> int:
    """Move every slot to a larger, empty table."""
    shift = shift_for(larger_size)
    for old in range(0, size, SLOT):
        low, high, number = table[old], table[old + 1], table[old + 2]
        if number:
            slot = ((low if high >= LONG else mix(low, high)) >> shift) * _SLOT
            while larger[slot + TWO]:
                slot = next_slot(slot, larger_size)
            larger[slot], larger[slot + ONE], larger[slot + TWO] = low, high, number
    return 0
