"""List the files that each word is in.

daskmr run examples/inverted_index.py examples/data/text
"""

import re
from collections.abc import Iterable, Iterator
from posixpath import basename
from typing import Any

import daskmr as mr


class InvertedIndex(mr.Job):
    def read(self, inputs: Any, **options: Any) -> Any:
        return mr.read_lines(inputs, **options)  # lines that know their file

    def mapper(self, line: mr.Line) -> Iterator[tuple[str, str]]:
        for word in re.findall(r"\w+", line.text.lower()):
            yield word, basename(line.path)

    def combiner(self, word: str, files: Iterable[str]) -> Iterator[tuple[str, str]]:
        for file in set(files):
            yield word, file

    def reducer(self, word: str, files: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
        yield word, sorted(set(files))
