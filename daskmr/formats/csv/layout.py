"""The top of a CSV file: its delimiter, its column names, and where its data starts."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

from daskmr.errors import InputError, Place, preview
from daskmr.formats.csv.rows import Lines, cut_rows

_DELIMITERS = ",;\t|"
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_BLANK = re.compile(rb"[ \t,;|]*[\r\n]*")
#: How Excel lets a file name its delimiter.
_DECLARATION = re.compile(rb'"?sep=([^\w"\r\n\x80-\xff])"?[\r\n]*')
_QUOTED = re.compile(rb'(?<![^,;|\t\r\n])(?:"[^"]*")+')

SPACE_BEFORE_QUOTE = "a space comes before an opening quote, so the quote does not start the field."
TITLE_HINT = "If the file starts with a title, pass skip_rows=."


@dataclass(frozen=True)
class Layout:
    """How one file is laid out. A column with no name has the name ""."""

    codec: str
    delimiter: str
    names: Sequence[str]
    #: The header's fields as they are in the file, and its place. With `names=` there is none.
    header: Sequence[str]
    place: Place
    #: The offset of the first byte after the header.
    start: int
    #: Whether a space follows each delimiter of the header, and so belongs to the delimiter.
    spaced: bool = False

    def respelled(self, wanted: Collection[str]) -> Layout:
        """With the wanted names in place of those that differ from them only in letter case."""
        own, exact = set(self.names), set(wanted)
        spellings = {name.casefold(): name for name in wanted if name not in own}
        names = [name if name in exact else spellings.get(name.casefold(), name) for name in self.names]
        return replace(self, names=names)


@dataclass(frozen=True)
class Heading:
    """What the caller said about the top of every file."""

    delimiter: str | None
    names: Sequence[str] | None
    skip_rows: int

    def layout(self, blocks: Iterator[Lines], codec: str, errors: str, max_row_bytes: int) -> Layout | None:
        """The layout of the file with these lines, or None if it has no rows."""
        found = self._first_rows(blocks)
        if found is None:
            return None
        top, declared = found
        if top.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in top.data[:2]:
            raise InputError(
                f'{top.place}: this is not {codec} text. If it is UTF-16, pass encoding="utf-16".'
            )
        delimiter = self.delimiter or declared or self._delimiter_of(top)
        if self.names is not None:
            return Layout(codec, delimiter, self.names, (), top.place, top.offset)
        rows = next(cut_rows(chain([top], blocks), delimiter, max_row_bytes))
        if 0 in rows.faults:
            raise InputError(
                f"{top.place}: in the header, {rows.faults[0]}\n  record: {preview(rows.row(0))}"
            )
        try:
            row = rows.row(0).decode(codec, errors)
        except UnicodeDecodeError as error:
            raise InputError(f"{top.place}: {undecodable(error, codec)}") from None
        header = split_row(row, delimiter)
        spaced = len(header) > 1 and row.count(f"{delimiter} ") == row.count(delimiter)
        if spaced and f'{delimiter} "' in row:
            raise InputError(f"{top.place}: in the header, {SPACE_BEFORE_QUOTE}\n  record: {preview(row)}")
        names = [name.strip() for name in header]
        names[0] = names[0] or "column_0"  # as pandas and R write their row labels
        return Layout(codec, delimiter, names, header, top.place, top.offset + int(rows.bounds[1]), spaced)

    def _first_rows(self, blocks: Iterator[Lines]) -> tuple[Lines, str | None] | None:
        """The lines from the first that counts, and the delimiter that one before it declared."""
        to_skip, declared = self.skip_rows, None
        for data, offset, place in blocks:
            for number, line in enumerate(_LINE.finditer(data)):
                if to_skip:
                    to_skip -= bool(line.group())
                elif declaration := _DECLARATION.fullmatch(line.group()):
                    declared = declaration.group(1).decode()
                elif not _BLANK.fullmatch(line.group()):
                    at = replace(place, number=place.number + number)
                    return Lines(data[line.start() :], offset + line.start(), at), declared
        return None

    def _delimiter_of(self, top: Lines) -> str:
        first, *later = filter(None, _QUOTED.sub(b"q", top.data[: 2**16]).splitlines())
        counts = {delimiter: first.count(delimiter.encode()) for delimiter in _DELIMITERS}
        if self.names is not None:
            return next((one for one, count in counts.items() if count == len(self.names) - 1), ",")
        most = max(counts.values())
        likely = [one for one, count in counts.items() if count == most]
        if most and len(likely) > 1:
            raise InputError(
                f"{top.place}: the delimiter could be {' or '.join(map(repr, likely))}. Pass delimiter=."
            )
        for one in _DELIMITERS if later and not most else ():
            if one.encode() in later[0]:
                raise InputError(
                    f"{top.place}: the header has one field, but the next row has {one!r} in it. "
                    f'{TITLE_HINT} If it has one column, pass delimiter=",".\n'
                    f"  record: {preview(first.decode(errors='replace'))}"
                )
        return likely[0]


@lru_cache(maxsize=8)  # a job's files mostly have one header
def split_row(row: str, delimiter: str) -> Sequence[str]:
    """The fields of one row."""
    import pyarrow.csv

    data = f"{row}\n".encode()
    table = pyarrow.csv.read_csv(
        io.BytesIO(data),
        pyarrow.csv.ReadOptions(block_size=len(data) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
    )
    return tuple(table.schema.names)


def undecodable(error: UnicodeDecodeError, codec: str) -> str:
    hint = 'If the file is Latin-1 or Windows text, pass encoding="cp1252".' if codec == "utf-8" else ""
    return f"byte 0x{error.object[error.start]:02X} is not {codec.upper()}. {hint}".rstrip()
