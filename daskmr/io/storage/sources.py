"""What a reader gives the plan: files that are listed anew for each run, and their splits."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from daskmr.columns.bounds import Bounds
from daskmr.io.storage.files import InputFile

Found = TypeVar("Found")


class Lookback(NamedTuple):
    """For a format in which a split cannot be read until something is known of the splits before it."""

    #: Looks at the split before one that starts in the middle of a file, in a task of its own.
    scan: Callable[[Any], Any]
    #: From the numbers of those splits and what each scan found, to the `state` that each is read with.
    states: Callable[[Sequence[int], Sequence[Any]], Mapping[int, Any]]


class Parts(Protocol):
    """The smallest pieces of a table that can be read alone, such as row groups."""

    def kept(self, columns: Sequence[str], is_dropped: Callable[[Mapping[str, Bounds]], bool]) -> Parts:
        """Those that the bounds of some columns do not show to be dropped."""

    def recut(self, count: int) -> Sequence[Any]:
        """In about this many splits."""

    def in_place_of(self, splits: Sequence[Any]) -> Sequence[Any]:
        """The same number of splits, each with those of its parts that are kept."""

    def size(self, columns: Sequence[str]) -> tuple[int, int]: ...

    def counts(self) -> Mapping[str, int]:
        """How many there are of each thing that `explain` may say was skipped."""


@dataclass(frozen=True, eq=False)
class Listing:
    """One version of an input, cut into splits. There is a task for each."""

    #: `read(split)` yields a split's batches.
    read: Callable[..., Iterable[Any]]
    splits: Sequence[Any]
    files: Sequence[InputFile] = ()
    #: The columns that are read, if the records are the rows of a table.
    schema: pa.Schema | None = None
    lookback: Lookback | None = None
    #: How many records there are and about how many bytes they take, if that is known without reading them.
    size: tuple[int, int] | None = None
    #: For a table that can be read in part.
    parts: Parts | None = None
    #: Gives about this many other splits of the same records. It is None if the user chose their size.
    recut: Callable[[int], Sequence[Any]] | None = None
    #: Names this version of the input.
    identifier: str = field(default_factory=lambda: uuid.uuid4().hex)


class InputSource(Generic[Found]):
    """An input that may change between runs. `find` lists it, and `cut` makes splits of what was found."""

    def __init__(self, find: Callable[[], Found], cut: Callable[[Found], Listing]) -> None:
        self._find, self._cut = find, cut
        found = find()
        self._latest = found, cut(found)

    @classmethod
    def fixed(cls, listing: Listing) -> InputSource[None]:
        return InputSource(lambda: None, lambda _: listing)

    @property
    def latest(self) -> Listing:
        """The input as it was last seen."""
        return self._latest[1]

    def listing(self) -> Listing:
        """The input as it is now."""
        if (found := self._find()) != self._latest[0]:
            self._latest = found, self._cut(found)
        return self.latest
