"""`-reducer aggregate`: a mapper prints `FUNCTION:ID`, TAB and a value, and gets one result for each key.

The three integer functions fold their values as they go. For the others the value is part of the sort key
and the row counts how often it came, so even a key with more distinct values than fit in memory is streamed.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmr import context, counters
from daskmr.data import columns
from daskmr.data.columns import Array, Strings
from daskmr.data.sort_keys import encode_column
from daskmr.errors import UserCodeError, preview
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import KEY, VALUE
from daskmr.shuffle.runs import bufferfuls
from daskmr.streaming.lines import Records
from daskmr.streaming.routing import route_of
from daskmr.streaming.step import Step
from daskmr.tasks.accumulators import EXACT_SCALE, Grouping, exact_total, extreme, total

_FUNCTION, _NUMBER = "function", "number"
_INTEGER = r"^[+-]?[0-9]+$"
_DOUBLE = r"^\s*[+-]?(NaN|Infinity|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?[dDfF]?)\s*$"


class _Function(NamedTuple):
    #: From the distinct values and the numbers of some sorted rows to a state for each key.
    states: Callable[[Strings, Array, Grouping], list[Any]]
    #: The state of a key that lies in two blocks.
    merge: Callable[[Any, Any], Any]
    report: Callable[[Any], bytes]


def java_double(number: float) -> bytes:
    """A float as Java prints it.

    >>> [java_double(number) for number in (2.0, 10000001.0, 0.0001, -math.inf)]
    [b'2.0', b'1.0000001E7', b'1.0E-4', b'-Infinity']
    """
    if not math.isfinite(number):
        return str(Decimal(number)).encode()
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    mantissa, _, exponent = f"{Decimal(repr(number)).normalize():e}".partition("e")
    return f"{mantissa}{'' if '.' in mantissa else '.0'}E{int(exponent)}".encode()


def _double_sums(values: Strings, times: Array, keys: Grouping) -> list[Any]:
    """Each key's finite values, summed exactly so that no order matters, and the sum of its others."""
    text = pc.replace_substring_regex(values, r"[\s+]*([^\s]*[^\sdDfF])[dDfF]?\s*", r"\1", max_replacements=1)
    doubles = columns.numbers_of(text.view(pa.large_string()).cast(pa.float64()), np.float64)
    finite, each = np.isfinite(doubles), np.arange(len(doubles))
    exact = exact_total(np.where(finite, doubles, 0), Grouping(each, each)) * times.astype(object)
    others = np.bincount(keys.codes, np.where(finite, 0, doubles))
    return list(zip(total(exact, keys).tolist(), others.tolist(), strict=True))


def _double_report(state: tuple[int, float]) -> bytes:
    exact, other = state
    try:
        return java_double(other or float(Fraction(exact, 2**EXACT_SCALE)))
    except OverflowError:
        return java_double(math.inf if exact > 0 else -math.inf)


def _frequencies(values: Strings, times: Array, keys: Grouping) -> list[Any]:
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


def _integers(values: Strings, numbers: Array, keys: Grouping) -> list[Any]:
    return numbers.tolist()  # such a key has only one row


def _sizes(keys: Grouping) -> Array:
    return np.bincount(keys.codes)


_FUNCTIONS = {
    "LongValueSum": _Function(_integers, operator.add, b"%d".__mod__),
    "LongValueMax": _Function(_integers, max, b"%d".__mod__),
    "LongValueMin": _Function(_integers, min, b"%d".__mod__),
    "DoubleValueSum": _Function(_double_sums, lambda a, b: (a[0] + b[0], a[1] + b[1]), _double_report),
    "ValueHistogram": _Function(_frequencies, operator.add, _histogram_report),
    "UniqValueCount": _Function(lambda _, __, keys: _sizes(keys).tolist(), operator.add, b"%d".__mod__),
    "StringValueMin": _Function(lambda values, _, keys: values.take(keys.firsts).to_pylist(), min, bytes),
    "StringValueMax": _Function(
        lambda values, _, keys: values.take(keys.firsts + _sizes(keys) - 1).to_pylist(), max, bytes
    ),
}
_BY_CODE = list(_FUNCTIONS.values())
_SUM, _MAX, _MIN, _DOUBLE_SUM, _HISTOGRAM = range(5)


def tallied(step: Step, mapped: Iterable[Records]) -> Iterator[Block]:
    """The map side: one row for each distinct sort key of each bufferful."""
    rows = (_folded(_rows(step, records), Grouping.by_hashing) for records in mapped)
    for buffer in bufferfuls(rows, context.current().buffer_bytes // 3):  # hashing takes the rest
        block = _folded(buffer, Grouping.by_hashing)
        counters.count(counters.COMBINE_OUTPUT, len(block))
        yield Block.of(block.keys, **block.columns, **route_of(step, block.columns[KEY]))


def _rows(step: Step, records: Records) -> Block:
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
    named = {KEY: keys, VALUE: values, _FUNCTION: codes, _NUMBER: columns.numbers_of(parsed, np.int64)}
    return Block.of(columns.join(*order, encode_column(keys), values), **named)


def _as_mask(booleans: Any) -> Array:
    return columns.numbers_of(booleans.cast(pa.uint8()), np.bool_)


def _folded(block: Block, group: Callable[[Strings], Grouping]) -> Block:
    """One row for each sort key."""
    grouping, numbers = group(block.keys), block.columns[_NUMBER]
    folded = block.take(grouping.firsts)
    result = total(numbers, grouping)
    for code, pick in ((_MAX, np.maximum), (_MIN, np.minimum)):
        if (chosen := folded.columns[_FUNCTION] == code).any():
            result[chosen] = extreme(pick, numbers, grouping)[chosen]
    folded.columns[_NUMBER] = result
    return folded


def reported(blocks: Iterable[Block]) -> Iterator[Records]:
    """The reduce side: each key's ID and result."""
    last: list[tuple[bytes, _Function, Any]] = []
    for block in _distinct_rows(blocks):
        keys = _states(block)
        if last and last[0][0] == keys[0][0]:
            key, function, state = last.pop()
            keys[0] = key, function, function.merge(state, keys[0][2])
        done, last = last + keys[:-1], keys[-1:]
        if done:
            yield _reports(done)
    if last:
        yield _reports(last)


def _distinct_rows(blocks: Iterable[Block]) -> Iterator[Block]:
    unfinished: list[Block] = []
    for block in blocks:
        counters.count(counters.REDUCE_INPUT, len(block))
        rows = _folded(Block.concat([*unfinished, block]), Grouping.of_sorted)
        unfinished = [rows.slice(len(rows) - 1, len(rows))]
        if len(rows) > 1:
            yield rows.slice(0, len(rows) - 1)
    yield from unfinished


def _states(block: Block) -> list[tuple[bytes, _Function, Any]]:
    """Each key of a sorted block, with its function and its state so far."""
    codes, firsts = block.columns[_FUNCTION], columns.run_starts(block.columns[KEY])
    states = {}
    for code in np.unique(codes).tolist():
        rows = block.take(np.flatnonzero(codes == code))
        keys = Grouping.of_sorted(rows.columns[KEY])
        states[code] = iter(_BY_CODE[code].states(rows.columns[VALUE], rows.columns[_NUMBER], keys))
    names = columns.take(block.columns[KEY], firsts).to_pylist()
    pairs = zip(names, codes[firsts].tolist(), strict=True)
    return [(name, _BY_CODE[code], next(states[code])) for name, code in pairs]


def _reports(keys: list[tuple[bytes, _Function, Any]]) -> Records:
    counters.count(counters.REDUCE_GROUPS, len(keys))
    return Records(
        columns.pack([key.partition(b":")[2] for key, _, _ in keys]),
        columns.pack([function.report(state) for _, function, state in keys]),
    )
