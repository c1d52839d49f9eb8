"""`csv.reader` and `csv.DictReader`."""

from __future__ import annotations

import csv
from typing import Any, cast

import numpy as np

from daskmr.columns.buffers import Array, bounds_of
from daskmr.columns.kernels import csv_fields
from daskmr.columns.texts import SplitTexts, Texts
from daskmr.columns.vector import MAX_BYTES, check_rows
from daskmr.columns.vectors import Constant, Dicts, Fields, Lists, spread
from daskmr.expressions.operations import text
from daskmr.expressions.operations.dispatch import Partly, Result, any_item

_NO_BYTE = 0xFF


def rows_of_lines(lines: Texts, /, *dialect: Any, **options: Any) -> Partly | None:
    """The row that `csv.reader` makes of each line alone. A line that it is sure of leaves no quote open."""
    try:
        form = csv.reader((), *dialect, **options).dialect
    except (TypeError, ValueError, csv.Error):
        return None
    quote = "" if form.quoting == csv.QUOTE_NONE else form.quotechar or ""
    special = f"{form.delimiter}{quote}{' ' * form.skipinitialspace}\r\n"
    is_plain = form.quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE) and special.isascii()
    if not is_plain or len(set(special)) < len(special) or max(len(lines.data), lines.most_bytes) > MAX_BYTES:
        return None
    lines = lines.tight()
    codes = ord(form.delimiter), ord(quote) if quote else _NO_BYTE, 32 if form.skipinitialspace else _NO_BYTE
    offsets, unsure = np.empty(len(lines) + 1, np.int64), np.empty(len(lines), np.bool_)
    size = lines.most_bytes + len(lines)
    for room in (size // 4 + 4096, size):
        edges, doubled = np.empty(2 * room, np.int32), np.zeros(room, np.bool_)
        results = offsets, edges, doubled.view(np.uint8), room, unsure.view(np.uint8)
        arguments: tuple[Any, ...] = (*lines.spans, *codes, *results)
        if (count := csv_fields.cells_of_lines(*arguments)) >= 0:
            break
        check_rows(size // 8)
    unsure |= lines.sizes > csv.field_size_limit()
    for unusual in filter(None, [form.escapechar, "" if form.doublequote else quote * 2]):
        unsure |= text.has(lines, unusual)
    if len(some := np.flatnonzero(doubled[:count])):  # these are written again after the data
        single = cast(Texts, text.replace(SplitTexts(lines, edges, 2, 0, count).take(some), quote * 2, quote))
        edges[2 * some], edges[2 * some + 1] = single.starts + len(lines.data), single.ends + len(lines.data)
        lines = Texts(np.concatenate([lines.data, single.data]), lines.starts, lines.ends, lines.is_ascii)
    return Partly(Lists.of(SplitTexts(lines, edges, 2, 0, count), offsets), unsure)


def reader(lines: Lists | Fields, /, *dialect: Constant, **options: Constant) -> Result:
    if (found := _lines(lines)) is None:
        return None
    each, offsets = found
    rows = rows_of_lines(
        each, *(one.value for one in dialect), **{name: one.value for name, one in options.items()}
    )
    return rows and Partly(Lists.of(rows.vector, offsets), any_item(rows.unsure, offsets))


def _lines(lines: Lists | Fields) -> tuple[Texts, Array] | None:
    if isinstance(lines, Fields):
        each, offsets = spread(lines.item(0)) if lines.width == 1 else None, np.arange(len(lines) + 1)
    else:
        each, offsets = lines.flat, bounds_of(lines.sizes)
    return (each, offsets) if isinstance(each, Texts) else None


def dict_reader(lines: Lists | Fields, /, fieldnames: Constant | Fields, **options: Constant) -> Result:
    """Rows with too many cells, or too few, are left to Python."""
    fields = fieldnames.items if isinstance(fieldnames, Fields) else []
    names = (
        fieldnames.value
        if isinstance(fieldnames, Constant)
        else [getattr(one, "value", None) for one in fields]
    )
    if fieldnames.kind not in (tuple, list) or set(map(type, names)) != {str}:
        return None
    read = reader(lines, **{name: one for name, one in options.items() if name not in ("restkey", "restval")})
    if not isinstance(read, Partly):
        return None
    lists = cast(Lists, read.vector)
    rows = cast(Lists, lists.items)
    whole, offsets = rows.sizes == len(names), bounds_of(lists.sizes)
    starts, positions = rows.starts[whole], {name: position for position, name in enumerate(names)}
    dicts = Dicts(list(positions), lambda name: rows.items.take(starts + positions[name]), len(starts))
    unsure = read.unsure | any_item(~whole & (rows.sizes > 0), offsets)
    return Partly(Lists.of(dicts, bounds_of(whole).take(offsets)), unsure)
