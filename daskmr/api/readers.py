"""Files as Bags. Each run lists the files again, so a Bag reads its input as it is then.

A format is imported by its reader, so that a job waits only for its own.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from daskmr.api.bag import Bag
from daskmr.base.errors import InputError, JobError
from daskmr.io.formats.csv import MAX_ROW_BYTES
from daskmr.io.formats.json.lines import JsonReader, read_with_folders
from daskmr.io.formats.text.blocks import Line, LocatedLines
from daskmr.io.formats.text.reader import MAX_LINE_BYTES, TextReader
from daskmr.io.formats.written import Outputs
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.listing import list_files
from daskmr.io.storage.location import Location, Paths, StorageOptions
from daskmr.io.storage.sources import InputSource, Listing
from daskmr.io.storage.splits import Split, plan_splits
from daskmr.plan.steps import Read

Found = TypeVar("Found")

_DASKS_KEYWORDS = {
    "blocksize": "Pass split_size=.",
    "include_path": "Use read_lines, whose records have .path and .text.",
    "linedelimiter": "Lines end at LF, CRLF or CR, and come without it. For another end, use from_splits.",
    "compression": "A file's suffix says how it is compressed, so leave it out.",
    "files_per_partition": "Small files are packed together, up to split_size=.",
    "collection": "For a Delayed for each partition, call .to_delayed() on the Bag.",
}


def read_text(
    paths: Paths,
    *,
    encoding: str | None = "utf-8",
    errors: str = "strict",
    split_size: int | str | None = None,
    max_line_bytes: int = MAX_LINE_BYTES,
    storage_options: StorageOptions = None,
    **others: object,
) -> Bag[Any]:
    """The lines of files, folders, globs or URLs, without their line ends.

    Large files are split, small ones are packed together, and compressed ones are streamed. The lines are
    the same at every `split_size`. With `encoding=None` they are bytes.
    """
    for name in others:
        advice = f", unlike Dask's. {_DASKS_KEYWORDS[name]}" if name in _DASKS_KEYWORDS else ""
        raise TypeError(f"read_text has no keyword {name!r}{advice}")
    reader = TextReader(encoding, errors, max_line_bytes)
    return _bag("read_text", paths, storage_options, partial(_by_lines, reader, reader, split_size))


def read_lines(
    paths: Paths,
    *,
    encoding: str | None = "utf-8",
    errors: str = "strict",
    split_size: int | str | None = None,
    max_line_bytes: int = MAX_LINE_BYTES,
    storage_options: StorageOptions = None,
) -> Bag[Line]:
    """Like `read_text`, but each record is a `Line(path, offset, text)`."""
    reader = TextReader(encoding, errors, max_line_bytes)
    cut = partial(_by_lines, reader, partial(_located, reader), split_size)
    return _bag("read_lines", paths, storage_options, cut)


def read_jsonl(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    errors: str = "strict",
    split_size: int | str | None = None,
    max_line_bytes: int = MAX_LINE_BYTES,
    storage_options: StorageOptions = None,
) -> Bag[Any]:
    """What `json.loads` gives for each line of some files. Blank lines are skipped.

    Files are found and split as by `read_text`. A line that is not JSON is a bad record.
    """
    text = TextReader(encoding, errors, max_line_bytes)
    return _bag("read_jsonl", paths, storage_options, partial(_list_json, JsonReader(text), split_size))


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
) -> Bag[dict[str, Any]]:
    """The rows of CSV files as dicts. They are the same at every `split_size`, quoted line breaks included.

    Every value is text, so that a code such as 01001 is kept, unless `types` gives its column a type: int,
    float, bool, date, datetime or one of Arrow's. There, an empty cell is None. So is any cell in `missing`.

    Each file starts with a header, after `skip_rows` lines, unless `names` are given. The delimiter is the
    comma, semicolon, TAB or bar that the header has. `columns` keeps only those columns. The parts that
    `write_csv` wrote are read as their report says, without the apostrophes that guard against formulas.
    """
    from daskmr.io.formats.csv.files import CsvFiles, codec_of
    from daskmr.io.formats.csv.layout import Heading
    from daskmr.io.formats.csv.listing import list_csv
    from daskmr.io.formats.csv.values import Conversion
    from daskmr.io.formats.csv.writer import check_delimiter

    if delimiter is not None:
        check_delimiter(delimiter)
    if decimal not in (".", ",") or skip_rows < 0:
        raise JobError('read_csv: decimal must be "." or ",", and skip_rows cannot be negative')
    heading = Heading(delimiter, _names("names", names), skip_rows)
    layouts = CsvFiles(heading, codec_of(encoding, errors), errors, max_row_bytes)
    conversion = Conversion([missing] if isinstance(missing, str) else list(missing), decimal)
    cut = partial(list_csv, layouts, conversion, _names("columns", columns), types or {}, split_size)
    return _bag("read_csv", paths, storage_options, cut)


def read_parquet(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    split_size: int | str | None = None,
    storage_options: StorageOptions = None,
) -> Bag[dict[str, Any]]:
    """The rows of Parquet files as dicts, with exact values, and None for null.

    Only `columns` are read. Folders such as `state=01` add a column of text. Files whose schemas differ are
    widened to one, or refused. A task reads whole row groups, about `split_size` bytes once decompressed.
    """
    from daskmr.io.formats.parquet.listing import find_parquet, list_parquet

    wanted = (
        None if columns is None else list(dict.fromkeys([columns] if isinstance(columns, str) else columns))
    )
    if wanted == []:
        raise JobError("read_parquet: columns must name at least one column")
    return _bag(
        "read_parquet", paths, storage_options, partial(list_parquet, wanted, split_size), find_parquet
    )


def _bag(
    name: str,
    paths: Paths,
    options: StorageOptions,
    cut: Callable[[Any], Listing],
    find: Callable[[list[str], StorageOptions], object] = list_files,
) -> Bag[Any]:
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise InputError("no input was given")
    # The working folder may have changed by the time of a run.
    pinned = [
        one.path if (one := Location.parse(path, options)).is_local else os.fspath(path) for path in given
    ]
    return Bag.of(Read(name=name, source=InputSource(partial(find, pinned, options), cut), is_of_files=True))


def _by_lines(
    text: TextReader,
    read: Callable[[Split], Iterable[Any]],
    split_size: int | str | None,
    files: list[InputFile],
) -> Listing:
    return Listing(read, plan_splits(files, split_size, text.can_split), files)


def _list_json(reader: JsonReader, split_size: int | str | None, files: list[InputFile]) -> Listing:
    outputs = Outputs.of(files)
    read = partial(read_with_folders, reader, outputs) if outputs.by_folder else reader
    return _by_lines(reader.text, read, split_size, files)


def _located(reader: TextReader, split: Split) -> Iterator[LocatedLines]:
    return map(LocatedLines, reader(split))


def _names(option: str, names: Sequence[str] | None) -> list[str] | None:
    if names is not None and (isinstance(names, str) or not len(names) or len(set(names)) < len(names)):
        raise JobError(f"read_csv: {option} must be a list of different names, not {names!r}")
    return None if names is None else list(names)
