"""A reply of the Bureau's API (an array of arrays, the first the header), or a client's list of objects."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import daskmr as mr

from ..table import SAMPLE_ROWS, Part, TableBatch, batches_of_rows, cell_text, count_as_read, text_size

_CHUNK = 1 << 20
_LONGEST_ROW = 1 << 22
_GAP = re.compile(r"[\s,]*")


def is_json(head: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*\[\s*[\[{]", head))


def _elements(file: mr.InputFile) -> Iterator[tuple[int, Any]]:
    """The elements of the outer array with their lines. A state's blocks are too many to load at once."""
    decoder = json.JSONDecoder()
    with file.open() as stream:
        # One character a byte: `_as_text` then decodes each cell as UTF-8 or Latin-1.
        source = io.TextIOWrapper(stream, "latin-1", newline="")
        text = source.read(_CHUNK)
        at, counted, line = text.index("[") + 1, 0, 1
        while True:
            at = _GAP.match(text, at).end()  # type: ignore[union-attr]
            line, counted = line + text.count("\n", counted, at), at
            if text.startswith("]", at):
                if (text[at + 1 :] + source.read(_CHUNK)).strip():
                    raise mr.InputError(f"{file.name}, line {line}: more follows the end of the JSON array.")
                return
            try:
                element, at = decoder.raw_decode(text, at)
            except json.JSONDecodeError as error:
                if len(text) - at > _LONGEST_ROW or not (more := source.read(_CHUNK)):
                    problem = f"the JSON is damaged or cut short ({error.msg})"
                    raise mr.InputError(f"{file.name}, line {line}: {problem}.") from None
                text, at, counted = text[at:] + more, 0, 0
            else:
                yield line, element


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and not cell.isascii():
        try:
            return cell.encode("latin-1").decode()
        except UnicodeError:
            return cell
    return cell


def _rows(file: mr.InputFile) -> Iterator[tuple[int, Sequence[object]]]:
    header: list[object] | None = None
    for line, element in _elements(file):
        if isinstance(element, dict):
            if header is None:
                yield line, (header := list(element))
            element = [element.get(name) for name in header]
        header = header or element
        if not isinstance(element, list) or len(element) != len(header):
            raise mr.InputError(
                f"{file.name}, line {line}: this row does not have the header's {len(header)} values."
            )
        yield line, [_as_text(cell) for cell in element]


def first_rows(file: mr.InputFile) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for _, row in islice(_rows(file), SAMPLE_ROWS)]


def parts(file: mr.InputFile, skip: int, columns: Sequence[int]) -> list[Part]:
    return [Part(4 * text_size(file), partial(_batches, file, skip, columns))]


def _batches(file: mr.InputFile, skip: int, columns: Sequence[int]) -> Iterator[TableBatch]:
    count_as_read(file)
    return batches_of_rows(islice(_rows(file), skip, None), columns, f"{file.name}, line")
