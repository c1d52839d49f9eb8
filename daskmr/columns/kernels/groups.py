"""Numbering distinct strings, as Arrow's `dictionary_encode` does, but fetching ahead and across batches.

A slot's number is its group's, plus one.
"""

from __future__ import annotations

import numpy as np

from daskmr.columns.kernels.native import U64, Kernel, PlainKernel, Pointer
from daskmr.columns.kernels.table import (
    ARENA_USED,
    BATCH,
    DISTINCT,
    LONG,
    SHORT,
    TWO,
    HashTable,
    fetch_slot,
    find_long,
    find_short,
    long_hash,
    mix,
    shift_for,
    short_key,
)


def number(
    table: HashTable, data: Pointer, starts: Pointer, ends: Pointer, tag: int = 0, *, add: bool = True
) -> tuple[Pointer, Pointer]:
    """The group of each `data[start:end]`, and the rows at which groups that are new to the table begin.

    Strings with different tags, from 0 to 14, are in different groups. Without `add`, a new one gets -1,
    and the table is only read.
    """
    rows, known, row = len(starts), len(table), 0
    codes, firsts, work = np.empty(rows, np.int64), np.empty(rows * add, np.int64), np.empty(3 * BATCH, U64)
    while row < rows:
        row = _number(
            data, len(data), starts, ends, row, rows, tag, table.slots, len(table.slots), table.room,
            table.arena, len(table.arena), table.totals, work, codes, firsts, known, add,
        )  # fmt: skip
        if len(table) + BATCH > table.room:
            table.grow()
        elif row < rows:
            table.reserve(int((ends[row : row + BATCH] - starts[row : row + BATCH]).sum()) + 64 * BATCH)
    return codes, firsts[: len(table) - known]


@Kernel
def _number(
    data: Pointer, data_size: int, starts: Pointer, ends: Pointer, row: int, rows: int, kind: int,
    table: Pointer, size: int, room: int, arena: Pointer, arena_size: int, totals: Pointer, work: Pointer,
    codes: Pointer, firsts: Pointer, known: int, add: int,
) -> int:  # fmt: skip
    """Go on from `row` until the table or its arena is full, and return the next row."""
    shift, tag = shift_for(size), U64(kind) << U64(60)
    while row < rows and totals[DISTINCT] + BATCH <= room:
        count, arena_needed = min(BATCH, rows - row), totals[ARENA_USED]
        for i in range(count):
            start, length = starts[row + i], ends[row + i] - starts[row + i]
            if length > SHORT:
                low, high = long_hash(data, start, length, tag), LONG
                arena_needed += length // 4
            elif start + 16 <= data_size:
                low, high = short_key(data, start, length)
            else:
                low, high = U64(0), U64(length) << U64(56)
                for byte in range(length):
                    shifted = U64(data[start + byte]) << U64(byte % 8 * 8)
                    low, high = (low | shifted, high) if byte < 8 else (low, high | shifted)
            work[3 * i], work[3 * i + 1] = low, high | tag
            work[3 * i + 2] = fetch_slot(table, low if length > SHORT else mix(low, high | tag), shift)
        if add and arena_needed > arena_size:
            break
        for i in range(count):
            low, high = work[3 * i], work[3 * i + 1]
            if high >= LONG:
                slot = find_long(
                    data, starts[row], ends[row] - starts[row], tag, low, table, size, arena, totals, add
                )
            else:
                slot = find_short(low, high, work[3 * i + 2], table, size, add)
            if not table[slot + TWO] and add:
                firsts[totals[DISTINCT] - known] = row
                totals[DISTINCT] += 1
                table[slot + TWO] = totals[DISTINCT]
            codes[row] = np.int64(table[slot + TWO]) - 1
            row += 1
    return row


def number_ints(table: HashTable, values: Pointer, tag: int, *, add: bool = True) -> tuple[Pointer, Pointer]:
    """`number`, for int64s."""
    rows, known, row = len(values), len(table), 0
    codes, firsts, slots = np.empty(rows, np.int64), np.empty(rows * add, np.int64), np.empty(BATCH, U64)
    while row < rows:
        row = _number_ints(
            values.view(U64), row, rows, tag, table.slots, len(table.slots), table.room, table.totals, slots,
            codes, firsts, known, add,
        )  # fmt: skip
        if len(table) + BATCH > table.room:
            table.grow()
    return codes, firsts[: len(table) - known]


@Kernel
def _number_ints(
    values: Pointer, row: int, rows: int, kind: int, table: Pointer, size: int, room: int, totals: Pointer,
    slots: Pointer, codes: Pointer, firsts: Pointer, known: int, add: int,
) -> int:  # fmt: skip
    shift, high = shift_for(size), U64(kind) << U64(60) | U64(8) << U64(56)
    while row < rows and totals[DISTINCT] + BATCH <= room:
        count = min(BATCH, rows - row)
        for i in range(count):
            slots[i] = fetch_slot(table, mix(values[row + i], high), shift)
        for i in range(count):
            slot = find_short(values[row], high, slots[i], table, size, add)
            if not table[slot + TWO] and add:
                firsts[totals[DISTINCT] - known] = row
                totals[DISTINCT] += 1
                table[slot + TWO] = totals[DISTINCT]
            codes[row] = np.int64(table[slot + TWO]) - 1
            row += 1
    return row


def first_rows(codes: Pointer, count: int) -> Pointer:
    """The row at which each of `count` codes is first used, if it is, in the order of the rows."""
    rows = np.empty(count, np.int64)
    return rows[
        : _first_rows(np.ascontiguousarray(codes), len(codes), np.zeros(count, np.uint8), count, rows)
    ]


@PlainKernel
def _first_rows(codes: Pointer, rows: int, seen: Pointer, count: int, firsts: Pointer) -> int:
    found = 0
    for row in range(rows):
        if not seen[codes[row]]:
            seen[codes[row]], firsts[found] = 1, row
            found += 1
            if found == count:
                break
    return found


def sort_by_group(codes: Pointer, count: int) -> tuple[Pointer, Pointer]:
    """The rows in a stable order of their groups, and where each group begins in it and the last ends."""
    order, bounds = np.empty(len(codes), np.uint32), np.zeros(count + 1, np.int64)
    _sort_by_group(codes, len(codes), order, bounds[1:], count)
    return order, bounds


@PlainKernel
def _sort_by_group(codes: Pointer, rows: int, order: Pointer, ends: Pointer, groups: int) -> int:
    for row in range(rows):
        ends[codes[row]] += 1
    start = 0
    for group in range(groups):
        start, ends[group] = start + ends[group], start
    for row in range(rows):
        order[ends[codes[row]]] = row
        ends[codes[row]] += 1
    return 0
