"""Committing a job's lines as its properties ask."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import chain

from dask.bag import Bag

from daskmr.api.bag import plan_of
from daskmr.api.writers import write_parts
from daskmr.columns.batches import AnyBatch
from daskmr.hadoop.properties import CODEC, Properties, hadoop_class, no_java
from daskmr.io.formats.text.writer import Shape, write_lines
from daskmr.io.output.parts import PartFiles
from daskmr.io.output.text_parts import read_text_parts
from daskmr.io.storage.compression import compressed
from daskmr.runtime.options import RunOptions
from daskmr.runtime.result import Result

_SUFFIXES = {"GzipCodec": ".gz", "BZip2Codec": ".bz2", "ZStandardCodec": ".zst"}


def write_output(
    lines: Bag,
    path: str,
    properties: Properties,
    options: RunOptions,
    *,
    overwrite: bool,
    lazily: bool = False,
) -> Result:
    """Run a job into part files. Written `lazily`, a part with no records has no file."""
    write = partial(_write_part, _suffix(properties), lazily)
    return write_parts("write_text", [plan_of(lines)], path, write, read_text_parts, overwrite, True, options)


def _suffix(properties: Properties) -> str:
    if not properties.flag("mapreduce.output.fileoutputformat.compress"):
        return ""
    codec = properties.text(CODEC, "org.apache.hadoop.io.compress.DefaultCodec")
    if hadoop_class(codec) not in _SUFFIXES:
        raise no_java(CODEC, codec, _SUFFIXES)
    return _SUFFIXES[hadoop_class(codec)]


def _write_part(suffix: str, lazily: bool, batches: Iterator[AnyBatch], files: PartFiles) -> set[Shape]:
    if lazily:
        if (first := next(batches, None)) is None:
            return set()
        batches = chain([first], batches)
    with files.open(suffix) as file, compressed(file, suffix) as stream:
        return write_lines(batches, stream)
