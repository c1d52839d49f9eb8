"""The name of an area, from whatever its row, or a row inside it, was called."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

from ..text import decode
from .counties import county_names
from .levels import BLOCK, BLOCK_GROUP, COUNTY, NATION, STATE, TRACT, Level
from .states import find_state, states

_SEPARATOR = re.compile(r"\s*[,;]\s+")
_BELOW_COUNTY = re.compile(r"(census tract|tract|block|bna)\b|[\d.]+$", re.IGNORECASE)


def tidy(raw: bytes) -> str:
    """One line of composed Unicode, with accents mended where UTF-8 was encoded twice ("DoÃ±a Ana")."""
    text = decode(raw)
    if not text.isascii():
        with suppress(UnicodeError):
            text = text.encode("latin-1").decode()
        text = unicodedata.normalize("NFC", text)
    if not text.isprintable():
        text = "".join(letter if unicodedata.category(letter) != "Cc" else " " for letter in text)
    return " ".join(text.split())


def state_of(level: Level, code: str) -> str:
    """The code of the state that an area lies in; empty for the nation, metro areas and their like."""
    return code[:2] if level.is_in_state else ""


def area_names(level: Level, codes: Iterable[str], given: Iterable[tuple[bytes | None, bool]]) -> list[str]:
    """`area_name` of areas in code order. Each is `given` a raw name, and whether that is its own."""
    names, are_blocks = [], level == BLOCK
    shared, ending = None, ""
    for code, (raw, own) in zip(codes, given, strict=True):
        raw = raw or b""
        start = f"Block {code[11:]}, " if are_blocks else ""
        if start and (not raw or raw.startswith(start.encode())):
            # The names of a block group's blocks differ only at the start, so the rest is worked out once.
            if (rest := (code[:12], raw[len(start) :])) != shared:
                shared, ending = rest, area_name(level, code, tidy(raw), own=own).removeprefix(start)
            names.append(start + ending)
        else:
            names.append(area_name(level, code, tidy(raw), own=own))
    return names


def area_name(level: Level, code: str, given: str, *, own: bool) -> str:
    """Name an area. `given` is from its own row, or else from the row of some area inside it."""
    if level == NATION:
        return "United States"
    known = states().get(state_of(level, code))
    state = known.name if known else f"State {code[:2]}"
    if level == STATE:
        return state
    if level.depth is None:
        name = given or f"{level.name} {code}"
        return f"{name}, {state}" if known and state not in name else name
    pieces = _SEPARATOR.split(given) if given else []
    ends_in_state = len(pieces) > 1 and find_state(pieces[-1]) == known
    if own and level != COUNTY and ends_in_state and len(pieces) > 2:
        return given
    county = given if own and level == COUNTY else ""
    if ends_in_state:
        county = pieces[-2]
    return ", ".join([*_below_county(level, code), _county_name(code[:5], county), state])


def _county_name(code: str, given: str) -> str:
    listed = county_names().get(code)
    if not given or _BELOW_COUNTY.match(given):
        return listed or f"County {code}"
    # Shapefiles say "Autauga" for "Autauga County".
    return listed if listed and listed.lower().startswith(f"{given.lower()} ") else given


def _below_county(level: Level, code: str) -> list[str]:
    """The Bureau's names for these areas are their codes, spelled out."""
    if level == COUNTY:
        return []
    number, suffix = code[5:9].lstrip("0") or "0", code[9:11]
    tract = f"Census Tract {number}" + ("" if suffix == "00" else f".{suffix}")
    if level == TRACT:
        return [tract]
    group = [f"Block Group {code[11]}", tract]
    return {BLOCK_GROUP: group, BLOCK: [f"Block {code[11:]}", *group]}[level]
