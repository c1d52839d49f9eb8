"""Keep the lines that match a pattern. With no reducers there is no shuffle, and lines keep their order.

daskmr run examples/grep.py examples/data/text
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import daskmr as mr


@dataclass
class Grep(mr.Job):
    pattern: str = r"\bharbour\b"
    reducers = 0

    def setup(self) -> None:
        self.search = re.compile(self.pattern).search

    def mapper(self, line: str) -> Iterator[str]:
        if self.search(line):
            mr.increment("Grep", "Matching lines")
            yield line
