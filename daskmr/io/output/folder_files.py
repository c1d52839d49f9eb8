"""One task's tables as files, one in each folder, in bounded memory and with few files open."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import IO

import pyarrow as pa

from daskmr.base import context
from daskmr.columns.tables import concat, gathered, of_step, weight_of
from daskmr.io.formats.encoder import Append, Encoder
from daskmr.io.formats.folders import by_folder
from daskmr.io.storage.compression import compressed

#: From a suffix and a folder to the stream of a part file.
Opener = Callable[[str, str], AbstractContextManager[IO[bytes]]]
#: Rows, after the folder that they go to.
InFolder = tuple[str, pa.Table]

_WRITE_BYTES = 64 * 2**20
_MAX_OPEN_FILES = 64


def _most_held() -> int:
    return min(context.current().buffer_bytes // 2, _WRITE_BYTES)


def in_folders(encoder: Encoder, tables: Iterable[pa.Table]) -> Iterator[InFolder]:
    if not encoder.partition_by:
        yield from (("", table) for table in tables)
        return
    for several in gathered(tables, _most_held() // 4):
        with of_step(encoder.step):
            rows = list(by_folder(concat(several), encoder.partition_by))
        yield from rows


def write_files(encoder: Encoder, schema: pa.Schema, rows: Iterable[InFolder], opener: Opener) -> None:
    """Without `partition_by` there is one file, even for no rows."""
    limit = _most_held() if encoder.wants_large_writes or encoder.partition_by else 0
    held: defaultdict[str, list[pa.Table]] = defaultdict(list, {} if encoder.partition_by else {"": []})
    weight = 0
    with _OpenFiles(encoder, schema, opener) as files:
        for folder, table in rows:
            held[folder].append(table)
            weight += weight_of(table)
            if weight > limit:
                for full in list(held):
                    files.write(full, held.pop(full), last=False)
                weight = 0
        for folder in list(held):
            files.write(folder, held.pop(folder), last=True)


class _OpenFiles(ExitStack):
    """A file for each folder. A folder past the limit of open ones gets a new file for each write."""

    def __init__(self, encoder: Encoder, schema: pa.Schema, opener: Opener) -> None:
        super().__init__()
        self._encoder, self._schema, self._opener = encoder, schema, opener
        self._open_files: dict[str, Append] = {}
        self._made: Counter[str] = Counter()

    def write(self, folder: str, tables: list[pa.Table], *, last: bool) -> None:
        with ExitStack() as briefly:
            append = self._open_files.get(folder)
            if append is None and (last or len(self._open_files) == _MAX_OPEN_FILES):
                append = self._open(briefly, folder)
            elif append is None:
                append = self._open_files[folder] = self._open(self, folder)
            if tables:
                append(tables)

    def _open(self, stack: ExitStack, folder: str) -> Append:
        encoder, earlier = self._encoder, self._made[folder]
        self._made[folder] += 1
        suffix = f"_{earlier:05}" * bool(earlier) + encoder.extension + encoder.codec_suffix
        file = stack.enter_context(self._opener(suffix, folder))
        stream = stack.enter_context(compressed(file, encoder.codec_suffix))
        return stack.enter_context(encoder.open(stream, self._schema))
