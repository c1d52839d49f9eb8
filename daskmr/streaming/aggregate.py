"""`-reducer aggregate`: a mapper prints `FUNCTION:ID`, TAB and a value, and gets one result for each key.

The three integer functions fold their values as they go. For the others the value is part of the sort key
and the row counts how often it came, so even a key with more distinct values than fit in memory is streamed.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Context, Decimal
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskmr import context, counters
from daskmr.data import arrow_compute as pc
from daskmr.data import columns
from daskmr.data.columns import Array
from daskmr.data.sort_keys import encode_column
from daskmr.errors import UserCodeError, preview
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import KEY, VALUE
from daskmr.shuffle.runs import bufferfuls
from daskmr.streaming.lines import Records
from daskmr.streaming.step import StreamingStep
from daskmr.tasks.accumulators import ExactSum, Grouping, exact_total, extreme, merge_adjacent, merged, total

# A row's columns beside its key and value: its function's code, and the sum and extremes of its numbers.
_FUNCTION, _TOTAL, _LARGEST, _SMALLEST = "function", "0", "1", "2"
_MERGES = total, partial(extreme, np.maximum), partial(extreme, np.minimum)
_INTEGER = r"^[+-]?[0-9]+$"
_DOUBLE = r"^\s*[+-]?(NaN|Infinity|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?[dDfF]?)\s*$"


class _Function(NamedTuple):
    #: From sorted rows, one for each distinct value, to a state for each key.
    states: Callable[[Block, Grouping], list[Any]]
    #: The state of a key that lies in two blocks.
    merge: Callable[[Any, Any], Any]
    report: Callable[[Any], bytes]


def java_double(number: float) -> bytes:
    """A float as Java prints it.

    >>> [java_double(number) for number in (2.0, 10000001.0, 0.0001, -math.inf)]
    [b'2.0', b'1.0000001E7', b'1.0E-4', b'-Infinity']
    """
    if not math.isfinite(number):
        return str(Decimal.from_float(number)).encode()
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    mantissa, _, exponent = f"{Decimal(repr(number)).normalize(Context(prec=17)):e}".partition("e")
    return f"{mantissa}{'' if '.' in mantissa else '.0'}E{int(exponent)}".encode()


def _double_sums(rows: Block, keys: Grouping) -> list[ExactSum]:
    """Exact, so that no order matters."""
    values, times = rows.columns[VALUE], rows.columns[_TOTAL]
    text = pc.replace_substring_regex(values, r"[\s+]*([^\s]*[^\sdDfF])[dDfF]?\s*", r"\1", max_replacements=1)
    doubles = columns.numbers_of(text.view(pa.large_string()).cast(pa.float64()), np.float64)
    finite, each = np.isfinite(doubles), np.arange(len(doubles))
    exact = exact_total(np.where(finite, doubles, 0), Grouping(each, each)) * times.astype(object)
    others = np.bincount(keys.codes, np.where(finite, 0, doubles))
    return list(map(ExactSum, total(exact, keys).tolist(), others.tolist()))


def _frequencies(rows: Block, keys: Grouping) -> list[Counter[int]]:
    times = rows.columns[_TOTAL]
    return [Counter(times[start:end].tolist()) for start, end in pairwise([*keys.firsts, len(times)])]


def _histogram_report(seen: Counter[int]) -> bytes:
    """`seen` says how many values came each number of times."""
    ascending, values = sorted(seen), seen.total()
    up_to = accumulate(seen[times] for times in ascending)
    median = next(times for times, rank in zip(ascending, up_to, strict=True) if rank > values // 2)
    mean, squares = sum(times * seen[times] for times in ascending) / values, 0.0
    for times in ascending:
        for _ in range(seen[times]):  # one at a time, to round as Hadoop does
            squares += (times - mean) * (times - mean)
    spread = java_double(mean), java_double(math.sqrt(squares / values))
    return b"%d\t%d\t%d\t%d\t%b\t%b" % (values, ascending[0], median, ascending[-1], *spread)


def _integers(column: str, rows: Block, keys: Grouping) -> list[int]:
    return rows.columns[column].tolist()  # such a key has only one row


def _value_counts(rows: Block, keys: Grouping) -> list[int]:
    return np.bincount(keys.codes).tolist()


def _first_values(rows: Block, keys: Grouping) -> list[bytes]:
    return columns.take(rows.columns[VALUE], keys.firsts).to_pylist()


def _last_values(rows: Block, keys: Grouping) -> list[bytes]:
    return columns.take(rows.columns[VALUE], keys.firsts + np.bincount(keys.codes) - 1).to_pylist()


_FUNCTIONS = {
    "LongValueSum": _Function(partial(_integers, _TOTAL), operator.add, b"%d".__mod__),
    "LongValueMax": _Function(partial(_integers, _LARGEST), max, b"%d".__mod__),
    "LongValueMin": _Function(partial(_integers, _SMALLEST), min, b"%d".__mod__),
    "DoubleValueSum": _Function(_double_sums, operator.add, lambda exact: java_double(exact.divided_by(1))),
    "ValueHistogram": _Function(_frequencies, operator.add, _histogram_report),
    "UniqValueCount": _Function(_value_counts, operator.add, b"%d".__mod__),
    "StringValueMin": _Function(_first_values, min, bytes),
    "StringValueMax": _Function(_last_values, max, bytes),
}
_BY_CODE = list(_FUNCTIONS.values())
_SUM, _MAX, _MIN, _DOUBLE_SUM, _HISTOGRAM = range(5)


def tallied(step: StreamingStep, mapped: Iterable[Records]) -> Iterator[Block]:
    """The map side: one row for each distinct sort key of each bufferful."""
    rows = (_folded(_rows(step, records)) for records in mapped)
    for buffer in bufferfuls(rows, context.current().buffer_bytes // 3):  # hashing takes the rest
        block = _folded(buffer)
        counters.count(counters.COMBINE_OUTPUT, len(block))
        yield step.routing.routed(block.keys, block.columns[KEY], block.columns)


def _folded(block: Block) -> Block:
    return merged(block, Grouping.by_hashing(block.keys), _MERGES)


def _rows(step: StreamingStep, records: Records) -> Block:
    keys, values = records
    counters.count(counters.COMBINE_INPUT, len(keys))
    codes = np.full(len(keys), -1, np.int64)
    for code, name in enumerate(_FUNCTIONS):
        codes[_as_mask(pc.starts_with(keys, f"{name}:"))] = code

    def require(wanted: Array, met: Array, problem: str) -> None:
        for row in np.flatnonzero(wanted & ~met)[:1]:
            line = b"\t".join([keys[row].as_py(), records.values[row].as_py()]).decode(errors="replace")
            where = f" for {split}" if (split := context.current().split) else ""
            raise UserCodeError(f"aggregate: the mapper printed {preview(line)}{where}, {problem}")

    require(codes < 0, codes >= 0, f"but a key is FUNCTION:ID, with one of {', '.join(_FUNCTIONS)}")
    if (doubles := codes == _DOUBLE_SUM).any():
        require(doubles, _as_mask(pc.match_substring_regex(values, _DOUBLE)), "whose value is not a number")
    integers = codes <= _MIN
    numbers = pc.if_else(integers, values, b"1")
    if (histograms := codes == _HISTOGRAM).any():  # whose value may end in a TAB and how often it came
        weighted = histograms & _as_mask(pc.match_substring(values, "\t"))
        numbers = pc.if_else(weighted, pc.replace_substring_regex(values, r"^.*\t", ""), numbers)
        values = pc.if_else(weighted, pc.replace_substring_regex(values, r"\t[^\t]*$", ""), values)
    require(
        codes >= 0, _as_mask(pc.match_substring_regex(numbers, _INTEGER)), "where a whole number is needed"
    )
    try:
        parsed = pc.ascii_ltrim(numbers.view(pa.large_string()), "+").cast(pa.int64())
    except pa.ArrowInvalid as error:
        raise UserCodeError(f"aggregate: the mapper printed a number past 64 bits: {error}") from None
    values = pc.if_else(integers, b"", values)
    order = [step.comparator.sort_keys(keys)] if step.comparator else []
    states = dict.fromkeys((_TOTAL, _LARGEST, _SMALLEST), columns.numbers_of(parsed, np.int64))
    named = {KEY: keys, VALUE: values, _FUNCTION: codes, **states}
    return Block.of(columns.join(*order, encode_column(keys), values), **named)


def _as_mask(booleans: pa.BooleanArray) -> Array:
    return columns.numbers_of(booleans.cast(pa.uint8()), np.bool_)


def reported(blocks: Iterable[Block]) -> Iterator[Records]:
    """The reduce side: each key's ID and result. Rows are merged by value, and then by key."""
    states = map(_states, merge_adjacent(blocks, _MERGES))
    for block in merge_adjacent(states, [_merge_states]):
        yield Records(
            columns.pack([key.partition(b":")[2] for key in block.keys.to_pylist()]),
            columns.pack([function.report(state) for function, state in block.columns["0"]]),
        )


def _states(block: Block) -> Block:
    """Each key of a sorted block, with its function and its state so far."""
    codes, firsts = block.columns[_FUNCTION], columns.run_starts(block.columns[KEY])
    states = {}
    for code in np.unique(codes).tolist():
        rows = block.take(np.flatnonzero(codes == code))
        states[code] = iter(_BY_CODE[code].states(rows, Grouping.of_sorted(rows.columns[KEY])))
    pairs = columns.objects([(_BY_CODE[code], next(states[code])) for code in codes[firsts].tolist()])
    return Block(columns.take(block.columns[KEY], firsts), {"0": pairs}, block.weight)


def _merge_states(pairs: Array, keys: Grouping) -> Array:
    """Only a key that lay in two blocks has a second row."""
    result = pairs[keys.firsts]
    for row in np.delete(np.arange(len(pairs)), keys.firsts):
        key, (function, state) = keys.codes[row], pairs[row]
        result[key] = function, function.merge(result[key][1], state)
    return result
