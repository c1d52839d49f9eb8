"""Text files as Bags of lines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from dask.bag import Bag

from daskmr.formats.text.reader import MAX_LINE_BYTES, LocatedLines, TextReader
from daskmr.operators.sources import Reading, from_splits
from daskmr.stages import stage_of
from daskmr.storage.files import InputFile
from daskmr.storage.listing import list_files
from daskmr.storage.location import Paths, StorageOptions
from daskmr.storage.splits import Split, plan_splits


def read_text(
    paths: Paths,
    *,
    encoding: str | None = "utf-8",
    errors: str = "strict",
    split_size: int | str | None = None,
    max_line_bytes: int = MAX_LINE_BYTES,
    storage_options: StorageOptions = None,
) -> Bag:
    """The lines of files, folders, globs or URLs, without their line ends.

    Large files are split, small ones are packed together, and compressed ones are streamed. The lines are
    the same at every `split_size`. With `encoding=None` they are bytes.
    """
    reader, files = TextReader(encoding, errors, max_line_bytes), list_files(paths, storage_options)
    return text_bag("read_text", files, reader, split_size)


def read_lines(
    paths: Paths,
    *,
    encoding: str | None = "utf-8",
    errors: str = "strict",
    split_size: int | str | None = None,
    max_line_bytes: int = MAX_LINE_BYTES,
    storage_options: StorageOptions = None,
) -> Bag:
    """Like `read_text`, but each record is a `Line(path, offset, text)`."""
    reader, files = TextReader(encoding, errors, max_line_bytes), list_files(paths, storage_options)
    return text_bag("read_lines", files, reader, split_size, partial(_located, reader))


def text_bag(
    name: str,
    files: Sequence[InputFile],
    reader: TextReader,
    split_size: int | str | None,
    read: Callable[[Split], Iterable[Any]] | None = None,
) -> Bag:
    """A Bag of files that are split at line ends. `read` makes other records of the reader's lines."""
    return from_splits(
        read or reader, plan_splits(files, split_size, reader.can_split), files=files, name=name
    )


def text_reader_of(bag: Bag) -> TextReader | None:
    """The reader, if a Bag comes straight from `read_text`, so that all its batches are `TextBlock`s."""
    stage = stage_of(bag)
    source = stage and stage.function
    return source.read if isinstance(source, Reading) and isinstance(source.read, TextReader) else None


def _located(reader: TextReader, split: Split) -> Iterator[LocatedLines]:
    return map(LocatedLines, reader(split))
