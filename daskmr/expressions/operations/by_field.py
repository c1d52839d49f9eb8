"""A comprehension over the fields of a row, as in `{k: f(v) for k, v in row.items()}`.

It runs once for each column, so the key is a constant and the values never leave their columns.
"""

from __future__ import annotations

from daskmr.columns.hashed import Views
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Constant, Dicts, Fields, pairs
from daskmr.expressions.operations.containers import dict_display
from daskmr.expressions.operations.dispatch import Result

#: With fewer rows, a round for each field costs more than one round for all.
_FEW_ROWS = 200


def rounds(view: Views, /) -> Result:
    dicts = view.dicts
    if not (isinstance(dicts, Dicts) and dicts.keys and len(dicts) >= _FEW_ROWS):
        return None
    keys: list[Vector] = [Constant(name, len(dicts)) for name in dicts.keys]
    if view.name == "keys":
        return Fields(list, keys)
    return Fields(list, dicts.items if view.name == "values" else list(map(pairs, keys, dicts.items)))


def dict_of_pairs(whole: Fields, /) -> Result:
    found = [pair.items for pair in whole.items if isinstance(pair, Fields) and pair.width == 2]
    return dict_display(*(one for pair in found for one in pair)) if len(found) == whole.width else None
