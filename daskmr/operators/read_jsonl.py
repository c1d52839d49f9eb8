"""JSON Lines files as Bags of values."""

from __future__ import annotations

from dask.bag import Bag

from daskmr.formats.json_lines import JsonReader
from daskmr.formats.paths import Paths, StorageOptions, list_files
from daskmr.formats.splits import plan_splits
from daskmr.formats.text import MAX_LINE_BYTES, TextReader
from daskmr.operators.sources import from_splits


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
    splits = plan_splits(files, split_size, text.can_split)
    return from_splits(JsonReader(text), splits, files=files, name="read_jsonl")
