"""From the inputs as the user gave them to tables: which layout each file has, and which are only notes."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import daskmr as mr

from ..geography.levels import Level
from ..variables.products import ACS, Product, from_columns, from_file_name, of_dataset, year_in
from . import api_json, frame, workbook
from .codes import Geography
from .delimited import Delimited, head_rows, read_head
from .headers import ROWS_ABOVE_HEADER, Head, compact, find_head
from .parquet import SORT_KEY, Parquet
from .summary import SummaryFile, join_summary_files, summary_file
from .table import Part, Table

TABLE_VIEW_HELP = (
    "is a table-view export, which has names but no area or variable codes. On data.census.gov, open the "
    "table "
    'and choose "ZIP" (Download Table Data) instead of "CSV" or "Excel"; that zip, or its -Data.csv, works.'
)
_NOTES_NAME = re.compile(
    r".*(readme|table-notes|table_title|packinglist|codebook).*\.txt|readme|license(\.txt)?"
    r"|(DEC|ACS|PEP)_\d\d.*(\.txt|(?<!_with)_ann\.csv)"
    r"|.*\.(pdf|docx?|md|html?|xml|png)|desktop\.ini|thumbs\.db|~\$.*",
    re.IGNORECASE,
)
_DELIMITERS = ",\t|;"


@dataclass(frozen=True)
class Companion:
    """A download's notes or metadata."""

    file: mr.InputFile
    labels: Mapping[str, str] = field(default_factory=dict)


def open_tables(
    source: Any, level: Level | None, storage_options: Mapping[str, Any] | None = None
) -> tuple[list[Table], list[Companion]]:
    """The tables among the inputs, and the files passed over. `level` settles what bare codes are."""
    if hasattr(source, "iloc"):
        data = frame.with_index_as_columns(source)
        head = _head(frame.first_rows(data), frame.NAME, level)
        return [
            _table(frame.NAME, "data frame", [], head, partial(frame.parts, data, head.rows_above_data))
        ], []
    files = mr.list_files(source, storage_options=storage_options)
    found = [item for file in files for item in _recognise(file, level)]
    companions = [item for item in found if isinstance(item, Companion)]
    tables = [item for item in found if isinstance(item, Table)]
    for table in tables:
        _take_labels(table, companions)
    tables += join_summary_files([item for item in found if isinstance(item, SummaryFile)])
    if not tables:
        raise mr.InputError(
            f"{', '.join(file.name for file in files[:3])}: only notes or metadata, and no table of areas. "
            "Give the download's data file (-Data.csv or _with_ann.csv), its folder or its zip."
        )
    return tables, companions


def _recognise(file: mr.InputFile, level: Level | None) -> Sequence[Table | SummaryFile | Companion]:
    lines = read_head(file)
    start = b"".join(lines)
    if start.startswith(b"PAR1"):
        return [_parquet(file, level)]
    if api_json.is_json(start):
        head = _head(api_json.first_rows(file), file.name, level)
        return [
            _table(file.name, "API JSON", [file], head, partial(api_json.parts, file, head.rows_above_data))
        ]
    is_notes = _NOTES_NAME.fullmatch(file.basename)
    if start.startswith(b"PK\x03\x04") and not is_notes:
        return _sheets(file, level)
    if summary := summary_file(file, lines):
        return [summary]
    if is_notes:
        return [Companion(file)]
    return [_delimited(file, start, lines, level)]


def _parquet(file: mr.InputFile, level: Level | None) -> Table:
    parquet, rows, stored = Parquet.open(file)
    if not stored:
        return _table(file.name, "Parquet", [file], _head(rows, file.name, level), parquet.parts)
    header, *sample = rows
    if lacking := {"geo_id", "name", "county_name"} - {*header}:
        raise mr.InputError(f"{file.name} is an extract that has lost its column {min(lacking)}.")
    geography = Geography(
        key=header.index(SORT_KEY) if parquet.has_keys else None,
        full_id=None if parquet.has_keys else header.index("geo_id"),
        name=header.index("name"),
        county_name=header.index("county_name"),
    )
    # A tool that drops columns may still pass on the description of them all.
    stored["columns"] = {name: about for name, about in stored["columns"].items() if name in header}
    product = Product(stored["program"], stored["dataset"], stored["year"])
    layout, labels = "daskmr Parquet extract", [""] * len(header)
    return Table(
        file.name, layout, [file], header, labels, sample, geography, parquet.parts, product, stored=stored
    )


def _sheets(file: mr.InputFile, level: Level | None) -> list[Table]:
    sheets, tables = workbook.first_rows(file), []
    for title, rows in sheets.items():
        name = f"{file.name}, sheet {title}"
        if head := find_head(rows, name, level):
            parts = partial(workbook.parts, file, title, head.rows_above_data)
            tables.append(_table(name, "Excel workbook", [file], head, parts))
    if not tables:
        raise _no_codes(file.name, [row for rows in reversed(sheets.values()) for row in rows[:5]])
    return tables


def _delimited(
    file: mr.InputFile, start: bytes, lines: list[bytes], level: Level | None
) -> Table | Companion:
    if not start.strip():
        raise mr.InputError(f"{file.name} is empty.")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise mr.InputError(f"{file.name} is in Excel's old format. Save it as .xlsx or CSV.")
    if re.match(rb"\s*<(!doctype|html)", start, re.IGNORECASE):
        raise mr.InputError(
            f"{file.name} is a web page, not a table. The Bureau's API sends one when it gets no key."
        )
    if any(map(api_json.is_json, lines)):
        raise mr.InputError(f"{file.name} has other text before its JSON array. Remove it.")
    top = b"".join(lines[:ROWS_ABOVE_HEADER])
    delimiters = sorted(_DELIMITERS, key=lambda delimiter: -top.count(delimiter.encode()))
    for delimiter in delimiters:
        rows, ends = head_rows(lines, delimiter)
        if _is_metadata(rows):
            return Companion(file, _all_labels(file, delimiter))
        if head := find_head(rows, file.name, level):
            # A trailing delimiter may stand on the header alone, or on the rows alone.
            below = [len(row) for row in rows[head.rows_above_data :] if len(row) > 1]
            named = max(column for column, name in enumerate(head.header) if name) + 1
            width = min(len(head.header), max(named, below[0])) if below else len(head.header)
            reader = Delimited.below(file, lines, ends[head.rows_above_data - 1], delimiter, width)
            return _table(file.name, _layout(head, delimiter), [file], head, reader.parts)
    raise _no_codes(file.name, head_rows(lines, delimiters[0])[0])


def _is_metadata(rows: list[list[str]]) -> bool:
    """A download's list of columns has the data file's header down its side."""
    down_the_side = {compact(row[0]) for row in rows if row}
    has_codes = "geoid" in down_the_side and bool(down_the_side & {"name", "geoid2"})
    all_codes = len(rows) > 1 and all(
        len(row) == 2 and re.fullmatch(r"\w+_\d{3,4}[A-Z]+", row[0]) for row in rows[:9]
    )
    return has_codes or all_codes or "columnname" in down_the_side


def _all_labels(file: mr.InputFile, delimiter: str) -> dict[str, str]:
    with file.open() as stream:
        lines = stream.read().decode("utf-8-sig", "replace").splitlines()
    return {row[0]: row[1] for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1}


def _take_labels(table: Table, companions: list[Companion]) -> None:
    """A data file without a label row takes its labels from the metadata file beside it."""
    if any(table.labels):
        return
    for companion in companions:
        stem = re.sub(r"[-_](Column-)?metadata.*", "", companion.file.name, flags=re.IGNORECASE)
        if companion.labels and re.match(re.escape(stem) + r"[-_.]", table.name):
            table.labels = [companion.labels.get(name, "") for name in table.header]


def _layout(head: Head, delimiter: str) -> str:
    names = {compact(name) for name in head.header}
    if "gctstubtargetgeoid" in names:
        return "FactFinder comparison table"
    if "geodisplaylabel" in names:
        return "FactFinder CSV"
    if delimiter == "|" and any(re.fullmatch(r"\w+_E\d{3}", name) for name in head.header):
        return "ACS table-based summary file"
    if head.header[:2] == ["GEO_ID", "NAME"] and from_columns(head.header).program:
        return "data.census.gov download"
    return "extract"


def _head(rows: list[list[str]], name: str, level: Level | None) -> Head:
    if head := find_head(rows, name, level):
        return head
    raise _no_codes(name, rows)


def _no_codes(name: str, rows: list[list[str]]) -> mr.InputError:
    if any(row and compact(row[0]) in ("label", "labelgrouping") for row in rows[:ROWS_ABOVE_HEADER]):
        return mr.InputError(f"{name} {TABLE_VIEW_HELP}")
    widest = max(rows[:ROWS_ABOVE_HEADER], key=lambda row: sum(map(bool, row)), default=[])
    shown = ", ".join(repr(cell[:30]) for cell in widest[:6])
    return mr.InputError(
        f"{name} has no area codes. It needs a header with a GEO_ID, GEOID or FIPS column, or with state and "
        f"county codes; names alone will not do, since many areas share one. It starts: {shown}"
    )


def _table(
    name: str,
    layout: str,
    files: list[mr.InputFile],
    head: Head,
    parts: Callable[[Sequence[int]], list[Part]],
) -> Table:
    basename = files[0].basename if files else ""
    product, table_id = from_file_name(basename)
    spelled = from_columns(head.header)
    if spelled.program and not product.agrees_with(Product(spelled.program)):
        product, table_id = Product(), None
    product |= spelled | _stated_dataset(head)
    product |= Product(year=_stated_year(head))
    guess = None if product.year else _year_in_name(basename, product)
    product |= Product(year=guess)
    header, labels, _, sample, geography = head
    return Table(
        name, layout, files, header, labels, sample, geography, parts, product, table_id, bool(guess)
    )


def _stated_dataset(head: Head) -> Product:
    """`download` adds this column to the API's reply."""
    if "dataset" not in head.header or not head.sample:
        return Product()
    return of_dataset(head.sample[0][head.header.index("dataset")])


def _stated_year(head: Head) -> int | None:
    if head.geography.year is None or not head.sample:
        return None
    match = re.fullmatch(r"(?:\d{4}-)?(\d{4})", head.sample[0][head.geography.year])
    return int(match[1]) if match else None


def _year_in_name(basename: str, product: Product) -> int | None:
    year = year_in(basename)
    # A census has no figures for 2021, so that is when the file was saved.
    return year if year and (product.program in (ACS, None) or year % 10 == 0) else None
