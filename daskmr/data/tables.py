"""Records of any shape as named columns, and tables brought to one schema."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import pyarrow as pa

from daskmr.data import columns
from daskmr.data.arrays import MisfitError, array_of, cast, field_names, own_fields, widen
from daskmr.data.batches import AnyBatch, Pairs, Rows, records_of
from daskmr.data.frames import fields_of_frame
from daskmr.errors import JobError, preview

#: Columns by name. Each is an Arrow array or a list of Python values.
Fields = dict[str, Any]

#: Far above any real table. Past it, the fields' names are surely data.
MAX_COLUMNS = 50_000

_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    dt.date: pa.date32(),
    dt.datetime: pa.timestamp("us"),
}


def is_table(kind: type) -> bool:
    """Whether this is an Arrow record batch or table, or a pandas frame."""
    frame = getattr(sys.modules.get("pandas"), "DataFrame", ())  # another thread may be importing it
    return issubclass(kind, (pa.RecordBatch, pa.Table, frame))


def fields_of(batch: AnyBatch, names: Sequence[str] = ()) -> Iterator[Fields]:
    """A batch as runs of columns. `names` are for the fields that have none, as in a pair."""
    if isinstance(batch, Rows):
        yield fields_of_table(batch.table)
    elif isinstance(batch, Pairs) and all(map(_is_plain, (batch.keys, batch.values))):
        sides = [
            side if columns.is_arrow(side) else columns.to_arrow(side) for side in (batch.keys, batch.values)
        ]
        yield _named(["key", "value"], sides, names)
    else:
        records = records_of(batch)
        tables = set(filter(is_table, set(map(type, records))))
        for whole, run in groupby(records, lambda one: type(one) in tables) if tables else [(False, records)]:
            if whole:
                yield from map(fields_of_table, run)
            else:
                yield _fields_of_records(list(run), names)


def _is_plain(column: columns.Column) -> bool:
    return columns.is_arrow(column) or column.dtype != object


def fields_of_table(table: Any) -> Fields:
    """The columns of an Arrow record batch or table, or of a pandas frame."""
    if not isinstance(table, pa.RecordBatch | pa.Table):
        return fields_of_frame(table)
    return _unique(list(zip(table.schema.names, table.columns, strict=True)))


def _fields_of_records(records: list[Any], names: Sequence[str]) -> Fields:
    rows = records if set(map(type, records)) == {dict} else [row_of(record, names) for record in records]
    try:
        found = field_names(rows)
    except MisfitError as error:
        raise JobError(str(error)) from None
    if not found:
        raise JobError("a record with no fields cannot be a row of a table")
    check_width(found)
    return {name: [row.get(name) for row in rows] for name in found}


def row_of(record: Any, names: Sequence[str] = ()) -> Mapping[str, Any]:
    """A record's fields by name. A pair's tuples and a dict that is its value are spread over columns.

    >>> row_of((("NM", "Taos"), 12))
    {'key_0': 'NM', 'key_1': 'Taos', 'value': 12}
    >>> row_of(("NM", {"rows": 33}), names=["state"])
    {'state': 'NM', 'rows': 33}
    """
    if (own := own_fields(record)) is not None:
        return own
    if not isinstance(record, tuple):
        return _named(["value"], [record], names)
    if len(record) != 2:
        return _named([f"column_{number}" for number in range(len(record))], record, names)
    key, value = record
    own = own_fields(value)
    cells = [*_spread("key", key), *(_spread("value", value) if own is None else ())]
    row = _named([name for name, _ in cells], [cell for _, cell in cells], names)
    return row if own is None else _unique([*row.items(), *own.items()])


def _spread(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, tuple):
        return [(f"{name}_{number}", item) for number, item in enumerate(value)]
    return [(name, value)]


def _named(defaults: list[str], values: Sequence[Any], names: Sequence[str]) -> Fields:
    return _unique(list(zip([*names[: len(defaults)], *defaults[len(names) :]], values, strict=True)))


def _unique(named: list[tuple[str, Any]]) -> Fields:
    fields = dict(named)
    if len(fields) < len(named):
        names = [name for name, _ in named]
        raise JobError(f"two fields have the name {max(names, key=names.count)!r}")
    return fields


def check_width(names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise JobError(
            f"a table has at most {MAX_COLUMNS:,} columns, and {preview(names[-1])} is past that. "
            "If these names are data, make them the values of one field."
        )


def check_listed(fields: Iterable[str], names: Sequence[str], where: str) -> None:
    """Refuse a field that would be left out."""
    listed = set(names)
    for name in fields:
        if name not in listed:
            raise JobError(f"the field {name!r} is not in {where}, which has {preview(list(names))}")


def length_of(fields: Fields) -> int:
    return len(next(iter(fields.values()), ()))


def records_of_fields(fields: Fields) -> list[dict[str, Any]]:
    lists = [values if isinstance(values, list) else values.to_pylist() for values in fields.values()]
    return [dict(zip(fields, row, strict=True)) for row in zip(*lists, strict=True)]


def batch_of_fields(fields: Fields) -> AnyBatch:
    """Rows as Arrow where that gives the same values back, and as dicts where it might not."""
    for values in fields.values():
        if isinstance(values, list):
            kinds = set(map(type, values)) - {type(None)}
            if len(kinds) > 1 or not kinds <= {str, float, bool, bytes, dt.date}:
                return records_of_fields(fields)
    try:
        return Rows(table_of(fields))
    except JobError:
        return records_of_fields(fields)


def table_of(fields: Fields, schema: Any = None) -> Any:
    """An Arrow table with exactly these values. Fields of the schema that they lack are null."""
    if schema is None:
        return pa.table({name: _column(name, values, None) for name, values in fields.items()})
    check_listed(fields, schema.names, "the schema")
    absent = pa.nulls(length_of(fields))
    arrays = [_column(field.name, fields.get(field.name, absent), field.type) for field in schema]
    for field, array in zip(schema, arrays, strict=True):
        if array.null_count and not field.nullable:
            raise JobError(f"field {field.name!r}: a value is missing, and the schema allows no nulls")
    return pa.Table.from_arrays(arrays, schema=schema)


def _column(name: str, values: Any, kind: Any) -> Any:
    with _field(name):
        if isinstance(values, list):
            return array_of(values, kind)
        return values if kind is None else cast(values, kind)


def converted(
    step: str, convert: Callable[[Fields], Any], names: Sequence[str], batches: Iterable[AnyBatch]
) -> Iterator[Any]:
    """`convert` of each run of columns in some batches. `names` are as for `fields_of`."""
    for batch in batches:
        with of_step(step):
            tables = [convert(fields) for fields in fields_of(batch, names) if fields]
        yield from tables


def as_schema(schema: Any) -> Any:
    """An Arrow schema, from one or from a dict of names and types."""
    if isinstance(schema, Mapping):
        return pa.schema([(name, as_type(kind)) for name, kind in schema.items()])
    schema = pa.schema(schema)
    _unique(list(zip(schema.names, schema, strict=True)))
    return schema


def as_type(kind: Any) -> Any:
    """An Arrow type, from one or from the Python type of its values."""
    if isinstance(kind, pa.DataType):
        return kind
    if kind not in _TYPES:
        raise JobError(
            f"a type is one of {', '.join(one.__name__ for one in _TYPES)} or Arrow's, not {kind!r}"
        )
    return _TYPES[kind]


def conform(table: Any, schema: Any) -> Any:
    """A table or record batch as a table of a schema."""
    if isinstance(table, pa.Table) and table.schema == schema:
        return table
    return table_of(fields_of_table(table), schema)


def common_schema(schemas: Iterable[Any]) -> Any:
    """The fields of all the schemas, in order of first appearance, each wide enough for all."""
    types: dict[str, Any] = {}
    for schema, _ in groupby(schemas):
        for field in schema:
            with _field(field.name):
                types[field.name] = widen(types.get(field.name, pa.null()), field.type)
        check_width(list(types))
    return pa.schema(list(types.items()))


def concat(tables: Sequence[Any]) -> Any:
    """The rows of several tables, under their common schema."""
    schema = common_schema(table.schema for table in tables)
    return pa.concat_tables([conform(table, schema) for table in tables] or [schema.empty_table()])


def gathered(tables: Iterable[Any], size: int) -> Iterator[Any]:
    """Tables joined until each has at least `size` bytes."""
    held: list[Any] = []
    weight = 0
    for table in tables:
        held.append(table)
        weight += weight_of(table)
        if weight >= size:
            yield concat(held)
            held, weight = [], 0
    if held:
        yield concat(held)


def weight_of(table: Any) -> int:
    """A table's memory, with what each of its arrays costs however short it is."""
    return int(table.nbytes + table.num_rows + 256 * table.num_columns)


@contextmanager
def _field(name: str) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise JobError(f"field {name!r}: {error}") from None


@contextmanager
def of_step(step: str) -> Iterator[None]:
    """Name the step in an error about fields. Wrap no user code in this."""
    try:
        yield
    except JobError as error:
        raise type(error)(f"{step}: {error}") from None
