"""pandas frames to and from records and Arrow, with no value changed.

pandas itself makes floats of an integer column that has a gap, and so rounds those past 2**53. Here such a
column gets a nullable type, and a column that no type holds exactly keeps its Python objects.
"""

from __future__ import annotations

import datetime as dt
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmr.data.arrays import MisfitError, array_of, is_missing, own_fields
from daskmr.errors import JobError

_TYPED = (int, float, str, dt.datetime, dt.timedelta, np.number, np.bool_)


def frame_of(records: list[Any]) -> Any:
    """Records as a data frame. Pairs give the columns `key` and `value`.

    >>> frame_of([("a", 2**53 + 1), ("b", None)])["value"].tolist()
    [9007199254740993, <NA>]
    """
    import pandas as pd

    kinds = set(map(type, records))
    fields: dict[Any, Any]
    if kinds <= {tuple} and set(map(len, records)) <= {2}:
        fields = {"key": [key for key, _ in records], "value": [value for _, value in records]}
    elif all(own_fields(record) is not None for record in records):
        rows = [own_fields(record) or {} for record in records]
        fields = {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}
    elif all(issubclass(kind, tuple) for kind in kinds):
        fields = dict(enumerate(map(list, zip_longest(*records))))
    else:
        fields = {"value": records}
    series = {name: _series_of_values(values) for name, values in fields.items()}
    return pd.DataFrame(series, index=pd.RangeIndex(len(records)))


def frame_of_table(table: Any) -> Any:
    """An Arrow record batch or table as a data frame, with NumPy's types wherever those are exact."""
    import pandas as pd

    series = dict(zip(table.schema.names, map(_series_of_array, table.columns), strict=True))
    return pd.DataFrame(series, index=pd.RangeIndex(table.num_rows))


def _series_of_values(values: list[Any]) -> Any:
    if all(issubclass(kind, _TYPED) or is_missing(kind) for kind in set(map(type, values))):
        with suppress(MisfitError):
            array = array_of(values)
            if not pa.types.is_decimal(array.type):  # ints past 64 bits stay ints
                return _series_of_array(array)
    return _objects(values)


def _series_of_array(array: Any) -> Any:
    import pandas as pd

    kind = array.type
    if pa.types.is_nested(kind):
        return _objects(array.to_pylist())
    if array.null_count and pa.types.is_floating(kind) and pc.any(pc.is_nan(array)).as_py():
        return array.to_pandas(types_mapper=pd.ArrowDtype)  # the one type that tells NaN from missing
    if array.null_count and (kind == pa.bool_() or pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        nullable = pd.array(np.empty(0, kind.to_pandas_dtype())).dtype
        return array.to_pandas(types_mapper={kind: nullable}.get)
    return array.to_pandas()


def _objects(values: list[Any]) -> Any:
    import pandas as pd

    return pd.Series(np.fromiter(values, object, len(values)), dtype=object)


def fields_of_frame(frame: Any) -> dict[str, Any]:
    """A frame's columns, as Arrow arrays or as lists. Its index comes first, unless it only numbers rows."""
    index = frame.index
    named = [(_name(name), series) for name, series in frame.items()]
    if index.names != [None] or (len(index) and index.dtype.kind not in "iu"):
        columns = dict(named)
        for level, name in reversed(list(enumerate(index.names))):
            default = "index" if index.nlevels == 1 else f"level_{level}"
            name, values = default if name is None else _name(name), index.get_level_values(level)
            if not (name in columns and values.tolist() == columns[name].tolist()):  # set_index(drop=False)
                named.insert(0, (name, values))
    fields = {name: values_of_series(series) for name, series in named}
    if len(fields) < len(named):
        names = [name for name, _ in named]
        raise JobError(f"the frame has two columns named {max(names, key=names.count)!r}")
    return fields


def _name(label: Any) -> str:
    return "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def values_of_series(series: Any) -> Any:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind == "f":
        return pa.array(series.to_numpy())  # given the series, Arrow would make nulls of NaN
    if dtype != np.dtype(object):
        with suppress(pa.ArrowException):
            array = pa.array(series)
            if not isinstance(array.type, pa.BaseExtensionType):  # a period would read as its ordinal
                return array
    values = series.tolist()
    if {str, float} <= set(map(type, values)):  # pandas marks missing text with NaN
        return [None if isinstance(value, float) and value != value else value for value in values]
    return values
