"""Whether a plan runs any code but daskmr's own, translated functions and what is declared pure.

One that does not can be run anywhere, stopped at any point and run again, and nobody can tell. Everything
that the steps refer to is looked at, so a new kind of step needs nothing here.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Sequence
from types import BuiltinFunctionType, CellType, FunctionType, MethodType

import numpy as np
import pyarrow as pa

from daskmr.base.declared import is_declared_pure
from daskmr.expressions.operations.table import FUNCTIONS
from daskmr.expressions.udf import Udf
from daskmr.io.storage.location import Location
from daskmr.plan.steps import Foreign, Read, Step, in_order

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range, object})
_CONTAINERS = frozenset({tuple, list, dict, set, frozenset, slice, CellType, MethodType})
#: Their code does nothing but work on the objects that it is given.
_DATA_MODULES = ("collections", "datetime", "decimal", "fractions", "functools", "operator", "re")
#: Far more than a plan has, unless it holds its data.
_MOST_OBJECTS = 200_000


def is_pure(last: Sequence[Step], udfs: Sequence[Udf]) -> bool:
    """It must also keep to local files, which need no connections."""
    translated = [one for udf in udfs if udf.program and udf.label for one in (udf.function, udf.wraps)]
    jobs = [function.__self__ for function in translated if isinstance(function, MethodType)]
    seen: dict[int, object] = {id(known): known for known in (*translated, *jobs, *FUNCTIONS)}
    pending: list[object] = list(in_order(last))
    for _ in range(_MOST_OBJECTS):
        if not pending:
            return True
        thing = pending.pop()
        if type(thing) not in _SCALARS and id(thing) not in seen:
            seen[id(thing)] = thing
            if (parts := _parts(thing)) is None:
                return False
            pending += parts
    return False


def _parts(thing: object) -> Iterable[object] | None:
    """What else must be pure, or None if this is not."""
    kind = type(thing)
    if issubclass(kind, type | FunctionType | BuiltinFunctionType):
        if not _is_own(thing):
            return [] if _is_for_data(thing) else None
        return [thing.__closure__, thing.__defaults__, thing.__kwdefaults__] if kind is FunctionType else []  # type: ignore[attr-defined]
    if issubclass(kind, Step):
        return _parts_of_step(thing)  # type: ignore[arg-type]
    if isinstance(thing, Location):
        return [] if thing.is_local else None
    if issubclass(kind, np.ufunc | np.dtype | pa.Schema | pa.Field | pa.DataType):
        return []
    if isinstance(thing, Udf):
        return [thing.function]
    if isinstance(thing, np.ndarray):
        return None if thing.dtype.hasobject else []
    if kind in _CONTAINERS or _is_own(kind) or _is_for_data(kind):
        return [part for part in gc.get_referents(thing) if part is not kind]
    return None


def _parts_of_step(step: Step) -> Iterable[object] | None:
    if isinstance(step, Foreign):
        return None
    if not isinstance(step, Read):
        return [value for name, value in vars(step).items() if name != "call"]  # which no task gets
    listing = step.source.latest
    if not all(file.location.is_local for file in listing.files):
        return None
    # There may be a great many files, and their splits are all alike.
    return [listing.read, listing.lookback, listing.splits[:1] if listing.files else listing.splits]


def _is_for_data(definition: object) -> bool:
    return str(getattr(definition, "__module__", "")).lstrip("_") in _DATA_MODULES


def _is_own(definition: object) -> bool:
    module = str(getattr(definition, "__module__", ""))
    is_streaming = module.startswith("daskmr.hadoop")  # which runs the user's commands
    return is_declared_pure(definition) or (module.partition(".")[0] == "daskmr" and not is_streaming)
