"""`csv.reader` and `csv.DictReader`."""

from __future__ import annotations

import csv
from typing import Any

import numpy as np

from daskmr.columns.buffers import Array, bounds_of, ranges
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
    offsets, marks = np.empty(len(lines) + 1, np.int64), np.empty(len(lines), np.uint8)
    size = lines.most_bytes + len(lines)
    for room in (size // 2 + 4096, 2 * size):
        edges = np.empty(room, np.int32)
        if (count := csv_fields.cells_of_lines(*lines.spans, *codes, offsets, edges, room, marks)) >= 0:
            break
        check_rows(size // 8)
    unsure = (marks > (csv_fields.DOUBLED if form.doublequote else 0)) | (
        lines.sizes > csv.field_size_limit()
    )
    if form.escapechar is not None:
        unsure |= text.has(lines, form.escapechar)
    cells: Texts = SplitTexts(lines, edges, 2, 0, count)
    if len(doubled := np.flatnonzero((marks == csv_fields.DOUBLED) & ~unsure)):
        sizes = offsets.take(doubled + 1) - offsets.take(doubled)
        some = ranges(offsets.take(doubled), sizes)
        starts = edges.take(2 * some)
        is_quoted = (lines.data.take(starts - 1) == ord(quote)) & (
            starts > np.repeat(lines.starts[doubled], sizes)
        )
        cells = _with_single_quotes(cells, edges, some[is_quoted], quote)
    return Partly(Lists.of(cells, offsets), unsure)


def _with_single_quotes(cells: Texts, edges: Array, chosen: Array, quote: str) -> Texts:
    """The chosen cells are written again after the data, and `edges` is changed to suit."""
    single = text.replace(cells.take(chosen), quote * 2, quote)
    assert isinstance(single, Texts)
    edges[2 * chosen], edges[2 * chosen + 1] = single.starts + len(cells.data), single.ends + len(cells.data)
    data = np.concatenate([cells.data, single.data])
    return SplitTexts(
        Texts(data, np.zeros(1, np.int64), np.array([cells.most_bytes]), cells.is_ascii),
        edges,
        2,
        0,
        len(cells),
    )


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
    if not (
        isinstance(read, Partly)
        and isinstance(read.vector, Lists)
        and isinstance(rows := read.vector.items, Lists)
    ):
        return None
    whole, offsets = rows.sizes == len(names), bounds_of(read.vector.sizes)
    starts, positions = rows.starts[whole], {name: position for position, name in enumerate(names)}
    dicts = Dicts(list(positions), lambda name: rows.items.take(starts + positions[name]), len(starts))
    unsure = read.unsure | any_item(~whole & (rows.sizes > 0), offsets)
    return Partly(Lists.of(dicts, bounds_of(whole).take(offsets)), unsure)
