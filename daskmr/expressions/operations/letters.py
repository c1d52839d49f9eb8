"""The methods of `str` that go by what each character is: cases, classes, tables and encodings."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from daskmr.columns import strings
from daskmr.columns.buffers import Array
from daskmr.columns.kernels import spans
from daskmr.columns.texts import Bytes, Texts, new_bytes
from daskmr.columns.vector import Numbers
from daskmr.expressions.operations.characters import NOT_ASCII, WideCharacters, are_many, length, not_ascii
from daskmr.expressions.operations.dispatch import Partly, Result
from daskmr.expressions.operations.text import ASCII, classified, has_any

#: The first code points of two, three and four bytes, none of which has a case.
_CASELESS = np.array([0x80, 0x800, 0x10000], np.uint32)
_WIDE_BYTES = (np.arange(256) >= NOT_ASCII).view(np.uint8)
#: Encodings in which ASCII is itself.
_AS_ASCII = ("utf-8", "utf8", "ascii", "latin-1", "latin1")
_HANDLERS = ("strict", "ignore", "replace")


def case_changer(change: Callable[[str], str], first_letter: str) -> Callable[..., Result]:
    def is_irregular(character: str) -> bool:
        """Whether its size changes, or it is the one letter whose small form depends on its neighbours."""
        return character == "Σ" or len(change(character).encode()) != len(character.encode())

    def kernel(text: Texts, /) -> Result:
        unsure = not_ascii(text)
        wide = WideCharacters(text) if are_many(unsure) else None
        text = wide.text if wide else text.tight()
        data = np.empty_like(text.data)
        spans.flip_case(text.data, len(data), ord(first_letter), data)
        if wide:
            irregular = wide.each(is_irregular).view(np.bool_)
            codes, unsure = wide.codes.copy(), wide.rows_of(irregular)
            codes[irregular] = _CASELESS.take(np.searchsorted(_CASELESS, codes[irregular], "right") - 1)
            changed = change(codes.tobytes().decode("utf-32-le"))
            data[wide.places] = np.frombuffer(changed.encode(), np.uint8)
        return Partly(Texts(data, text.starts, text.ends, text.is_ascii), unsure)

    return kernel


def _class_of(test: Callable[[str], bool], passes_with: str, character: str) -> int:
    """1 if it passes the test alone, and 2 if it makes a text fail that would have passed."""
    return test(character) + 2 * (not test(passes_with + character))


@cache
def _classes(test: Callable[[str], bool], passes_with: str) -> Array:
    """The class of each byte. One past ASCII has that bit set, and stands for the class in its lowest two."""
    bits = [_class_of(test, passes_with, one) for one in ASCII]
    return np.array(bits + [NOT_ASCII + code % 4 for code in range(128)], np.uint8)


def character_test(test: Callable[[str], bool], passes_with: str) -> Callable[..., Result]:
    """Such as `isdigit` and `islower`. `passes_with` is a text that passes."""

    def classes_of(text: Texts) -> Array:
        return classified(text, _classes(test, passes_with))

    def kernel(text: Texts, /) -> Result:
        classes = classes_of(text)
        if not text.is_ascii and len(rows := np.flatnonzero(classes >= NOT_ASCII)):
            wide = WideCharacters(text.take(rows))
            stand_ins = wide.each(partial(_class_of, test, passes_with)) + NOT_ASCII
            classes[rows] = classes_of(wide.filled(stand_ins)) - NOT_ASCII
        return Numbers(classes == 1)

    return kernel


def translate(text: Texts, table: dict, /) -> Result:  # type: ignore[type-arg]
    """With a table that only deletes ASCII characters, or replaces one by another."""
    if not all(type(code) is int and 0 <= code < NOT_ASCII for code in table):
        return None
    try:
        made = [one.translate(table).encode("ascii") for one in ASCII]
    except (TypeError, ValueError):
        return None
    if max(map(len, made)) > 1:
        return None
    bytes_made = np.array([*(one[0] if one else spans.DELETED for one in made), *range(128, 256)], np.uint8)
    data, offsets = new_bytes(int(text.sizes.sum())), np.empty(len(text) + 1, np.int64)
    spans.translate(*text.spans, bytes_made, data, offsets)
    return Texts(data, offsets[:-1], offsets[1:], text.is_ascii)


def is_ascii(text: Texts, /) -> Result:
    return Numbers(length(text).values == text.sizes)


def capitalizer(*, each_word: bool) -> Callable[..., Result]:
    def kernel(texts: Texts, /) -> Result:
        offsets, data = texts.packed()
        is_letter = (data | 32) - np.uint8(ord("a")) < 26
        begins = np.roll(~is_letter, 1) if each_word else np.zeros(len(data), np.bool_)
        begins[offsets] = True
        data |= is_letter.view(np.uint8) * np.uint8(32)
        data -= (is_letter & begins).view(np.uint8) * np.uint8(32)
        return Partly(Texts(data, offsets[:-1], offsets[1:], texts.is_ascii), not_ascii(texts))

    return kernel


def normalize(form: str, text: Texts, /) -> Result:
    return Partly(text, not_ascii(text)) if form in ("NFC", "NFD", "NFKC", "NFKD") else None


def encode(text: Texts, /, encoding: str = "utf-8", errors: str = "strict") -> Result:
    if encoding.lower() not in _AS_ASCII or errors not in _HANDLERS:
        return None
    return Partly(Bytes(strings.of(*text.packed())), None if "utf" in encoding.lower() else not_ascii(text))


def decode(data: Bytes, /, encoding: str = "utf-8", errors: str = "strict") -> Result:
    if encoding.lower() not in _AS_ASCII or errors not in _HANDLERS:
        return None
    text = Texts.from_arrow(data.array)
    return Partly(text, None if text.is_ascii else has_any(text, _WIDE_BYTES))
