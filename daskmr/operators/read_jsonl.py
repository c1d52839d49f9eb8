"""JSON Lines files as Bags of values."""

from __future__ import annotations

from dask.bag import Bag

from daskmr.formats.json.lines import JsonReader
from daskmr.formats.text.reader import MAX_LINE_BYTES, TextReader
from daskmr.operators.read_text import text_bag
from daskmr.storage.listing import list_files
from daskmr.storage.location import Paths, StorageOptions


def read_jsonl(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    errors: str = "strict",
    split_size: int | str | None = None,
    max_line_bytes: int = MAX_LINE_BYTES,
    storage_options: StorageOptions = None,
) -> Bag:
    """What `json.loads` gives for each line of some files. Blank lines are skipped.

    Files are found and split as by `read_text`. A line that is not JSON is a bad record.
    """
    text, files = TextReader(encoding, errors, max_line_bytes), list_files(paths, storage_options)
    return text_bag("read_jsonl", files, text, split_size, JsonReader(text))
