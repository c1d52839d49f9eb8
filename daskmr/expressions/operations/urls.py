"""`urlparse` and `urlsplit` for addresses of the plainest form, and `os.path` for paths with slashes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.shared import LateObjects
from daskmr.columns.texts import Texts
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Fields, none_at, replaced
from daskmr.expressions.operations import patterns, text
from daskmr.expressions.operations.dispatch import Partly, Result

_ADDRESS = re.compile(
    r"(?:([a-z]+)://(([-.0-9_a-z]*)(?::[0-9]*)?))?"
    r"((?:/(?!/)[!\"$-:<->@-~]*)?)(?:\?([!\"$-~]*))?(?:#([!-~]*))?\Z"
)
#: In the order of the pattern's groups.
PARTS = ("scheme", "netloc", "hostname", "path", "query", "fragment")


class Addresses(LateObjects):
    def __init__(self, parse: Callable[[str], Any], whole: Texts, parts: Vector) -> None:
        self.kind, self._parse, self._whole, self.parts_found = type(parse("")), parse, whole, parts

    def __len__(self) -> int:
        return len(self._whole)

    def made(self) -> list[Any]:
        return list(map(self._parse, self._whole.tolist()))

    def take(self, rows: Array) -> Addresses:
        return Addresses(self._parse, self._whole.take(rows), self.parts_found.take(rows))

    def layout(self) -> Hashable:
        return Addresses, self.kind


def parser(parse: Callable[[str], Any]) -> Callable[..., Result]:
    def kernel(urls: Texts, /) -> Result:
        found = patterns.all_groups(_ADDRESS, urls)
        return found and Partly(Addresses(parse, urls, found.vector), found.unsure)

    return kernel


def part(name: str) -> Callable[..., Result]:
    def kernel(addresses: Addresses, /) -> Result:
        assert isinstance(addresses.parts_found, Fields)
        found = addresses.parts_found.item(PARTS.index(name))
        assert isinstance(found, Texts)
        return replaced(found, found.sizes == 0, none_at) if name == "hostname" else found

    return kernel


def basename(paths: Texts, /) -> Texts | None:
    slashes = text.find(paths, "/", last=True)
    return (
        paths.between(np.where(slashes < 0, paths.starts, slashes + 1), paths.ends) if os.sep == "/" else None
    )


def splitext(paths: Texts, /) -> Result:
    if (names := basename(paths)) is None:
        return None
    dots = text.find(names, ".", last=True)
    cuts = np.where(dots < 0, paths.ends, dots)
    halves = Fields(tuple, [paths.between(paths.starts, cuts), paths.between(cuts, paths.ends)])
    return Partly(halves, (dots >= 0) & (names.data.take(names.starts) == ord(".")))
