"""Reading JSON Lines: one value to a line."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from daskmr.columns.batches import Placed, Places
from daskmr.columns.limits import MAX_DEPTH, is_deeper, too_deep
from daskmr.io.formats.bad_rows import reject_row
from daskmr.io.formats.text.blocks import TextBlock
from daskmr.io.formats.text.reader import TextReader
from daskmr.io.formats.written import Outputs
from daskmr.io.storage.files import read_ahead
from daskmr.io.storage.splits import Split

_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class JsonReader:
    """Reads the values of a split. JSON has no raw line break inside a value, so lines split it exactly."""

    text: TextReader

    def __call__(self, split: Split) -> Iterator[Placed]:
        return map(parse_lines, self.text(split))


def read_with_folders(reader: JsonReader, outputs: Outputs, split: Split) -> Iterator[Placed]:
    """The values of a split, with the fields that `write_jsonl` put into the names of folders."""
    for span in read_ahead(split):
        _, folders = outputs.find(span.file)
        for batch in reader(Split([span])):
            for value in batch.values if folders else ():
                if isinstance(value, dict):
                    value.update(folders)
            yield batch


def parse_lines(block: TextBlock) -> Placed:
    """The values in a block. Its other lines are blank, or are rejected."""
    assert block.first is not None
    lines = block.records()
    try:
        parsed = list(map(_DECODER.raw_decode, lines))
        lengths = list(map(len, lines))
        if [end for _, end in parsed] == lengths:
            values = [value for value, _ in parsed]
            if max(lengths, default=0) <= 2 * MAX_DEPTH or not any(map(_is_too_deep, lines, values)):
                return Placed(values, Places(block.first, range(len(lines))))
    except (ValueError, RecursionError):
        pass  # a blank, padded or bad line
    values, kept = [], []
    for index, line in enumerate(lines):
        try:
            if line.strip():
                value = _DECODER.decode(line.removeprefix("\ufeff"))  # files joined by `cat`
                if _is_too_deep(line, value):
                    raise RecursionError
                values.append(value)
                kept.append(index)
        except (ValueError, RecursionError) as error:
            reject_row(block.place(index), line, _not_json(line, error))
    return Placed(values, Places(block.first, kept))


def _is_too_deep(line: str, value: object) -> bool:
    return line.count("[") + line.count("{") > MAX_DEPTH and is_deeper([value], MAX_DEPTH)


def _not_json(line: str, error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"not JSON that can be read: {too_deep(MAX_DEPTH)}."
    if not isinstance(error, json.JSONDecodeError):
        return f"not JSON that can be read: {error}"
    problem = f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
    if "\0" in line:
        return f'{problem} If the file is UTF-16 text, pass encoding="utf-16".'
    if line.strip().endswith(("[", "{", ",")):
        return f"{problem} JSON Lines has one whole value on each line, and this looks like part of one."
    return problem
