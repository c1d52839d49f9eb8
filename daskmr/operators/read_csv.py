"""CSV files as Bags of dicts."""

from __future__ import annotations

import codecs
from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from dask.bag import Bag
from dask.task_spec import TaskRef

from daskmr.data.tables import as_type
from daskmr.errors import JobError
from daskmr.formats.csv.layout import Heading
from daskmr.formats.csv.reader import CsvFiles, CsvReader, no_such_column
from daskmr.formats.csv.rows import Effect
from daskmr.formats.csv.values import Conversion, check_type
from daskmr.formats.csv.writer import check_delimiter
from daskmr.formats.text.reader import TextReader
from daskmr.stages import Stage, bag_of, literal
from daskmr.storage.files import InputFile
from daskmr.storage.listing import list_files
from daskmr.storage.location import Paths, StorageOptions
from daskmr.storage.partitions import Source
from daskmr.storage.splits import Split, plan_splits

MAX_ROW_BYTES = 32 * 2**20


def read_csv(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    types: Mapping[str, Any] | None = None,
    delimiter: str | None = None,
    names: Sequence[str] | None = None,
    skip_rows: int = 0,
    missing: Sequence[str] = (),
    decimal: str = ".",
    encoding: str = "utf-8",
    errors: str = "strict",
    split_size: int | str | None = None,
    max_row_bytes: int = MAX_ROW_BYTES,
    storage_options: StorageOptions = None,
) -> Bag:
    """The rows of CSV files as dicts. They are the same at every `split_size`, quoted line breaks included.

    Every value is text, so that a code such as 01001 is kept, unless `types` gives its column a type: int,
    float, bool, date, datetime or one of Arrow's. There, an empty cell is None. So is any cell in `missing`.

    Each file starts with a header, after `skip_rows` lines, unless `names` are given. The delimiter is the
    comma, semicolon, TAB or bar that the header has. `columns` keeps only those columns.
    """
    TextReader(encoding, errors)  # which refuses an unknown encoding or mode
    if delimiter is not None:
        check_delimiter(delimiter)
    if decimal not in (".", ",") or skip_rows < 0:
        raise JobError('read_csv: decimal must be "." or ",", and skip_rows cannot be negative')
    heading = Heading(delimiter, _names("names", names), skip_rows)
    layouts = CsvFiles(heading, codecs.lookup(encoding).name.removesuffix("-sig"), errors, max_row_bytes)
    conversion = Conversion([missing] if isinstance(missing, str) else list(missing), decimal)
    files = list_files(paths, storage_options)
    reader = _reader(layouts, conversion, files, _names("columns", columns), types or {})
    return _bag_of_splits(reader, plan_splits(files, split_size, layouts.can_split), files)


def _names(option: str, names: Sequence[str] | None) -> list[str] | None:
    if names is not None and (isinstance(names, str) or not len(names) or len(set(names)) < len(names)):
        raise JobError(f"read_csv: {option} must be a list of different names, not {names!r}")
    return None if names is None else list(names)


def _reader(
    layouts: CsvFiles,
    conversion: Conversion,
    files: Sequence[InputFile],
    columns: list[str] | None,
    types: Mapping[str, Any],
) -> CsvReader:
    """A reader for the columns of the first file that has any, so that a wrong name fails at once."""
    first = next(filter(None, map(layouts.layout, files)), None)
    first = first and first.respelled([*types, *(columns or ())])
    kinds = {name: as_type(kind) for name, kind in types.items()}
    for name, kind in kinds.items():
        check_type(name, kind)
        if first and name not in first.names:
            raise no_such_column(first, name)
    names = columns or dict.fromkeys(filter(None, first.names if first else kinds))
    schema = pa.schema([(name, kinds.get(name, pa.string())) for name in names])
    reader = CsvReader(layouts, conversion, schema, first.place.path if first and not columns else None)
    if first:
        reader.positions(first)
    return reader


def _bag_of_splits(reader: CsvReader, splits: list[Split], files: Sequence[InputFile]) -> Bag:
    """A split that starts in the middle of a file waits to hear whether it starts inside quotes."""
    later = [number for number, split in enumerate(splits) if split and split[0].start]
    arguments: list[list[Any]] = [[literal(split)] for split in splits]
    after = []
    if later:
        before = [[literal(splits[number - 1][0])] for number in later]
        effects = bag_of(Stage("scan_csv", "read", reader.files.effect), before)
        everything = [literal(later), *(TaskRef((effects.name, n)) for n in range(len(later)))]
        after = [bag_of(Stage("read_csv", "plan", _inside_quotes), [everything], [effects])]
        for number in later:
            arguments[number] += [number, TaskRef((after[0].name, 0))]
    return bag_of(Stage("read_csv", "read", CsvReading(reader), files), arguments, after)


def _inside_quotes(numbers: list[int], *effects: Effect) -> set[int]:
    """The splits that start inside quotes, given the effect of the split before each."""
    inside: set[int] = set()
    for number, effect in zip(numbers, effects, strict=True):
        if effect[number - 1 in inside]:
            inside.add(number)
    return inside


class CsvReading:
    """Makes a split's partition."""

    def __init__(self, read: CsvReader) -> None:
        self.read = read

    def __call__(self, split: Split, number: int = 0, inside: Container[int] = ()) -> Source:
        return Source(partial(self.read, inside=number in inside), split)
