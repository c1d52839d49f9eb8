"""The hash table of a map task: a state for each key, handed on whenever they fill a buffer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import pyarrow as pa

from daskmr.base import context, counters
from daskmr.base.errors import JobError, blame, preview, summarize
from daskmr.columns.batches import AnyBatch
from daskmr.columns.numbering import Numbering
from daskmr.columns.texts import CodedTexts, PackedTexts, Texts
from daskmr.columns.vector import Numbers, Vector
from daskmr.columns.vectors import Constant
from daskmr.columns.word_table import WordTable
from daskmr.execution.aggregate.collecting import HeldRows
from daskmr.execution.aggregate.protocol import Aggregator, GroupError, Grouping, UnfitValuesError
from daskmr.execution.keying import Keyed

#: If keys are mostly distinct after this many values, keeping the values together will hardly pay.
_TRIAL_VALUES, _KEPT_FROM = 2**17, 3
#: Any other table is given up if it fills with fewer values than this for each key.
_COMBINED_FROM = 1.2
_FEW_WORDS = 1_000


class Table:
    """What goes in and out is counted as a combiner's if it `is_combiner`."""

    def __init__(
        self, step: str, aggregator: Aggregator, *, any_key: bool = False, is_combiner: bool = False
    ) -> None:
        self._aggregator, self._any_key, self._is_combiner = aggregator, any_key, is_combiner
        self._step, self._limit = step, context.current().buffer_bytes // 2
        #: False once each value is a group of its own.
        self._finds_groups = True
        self._clear()

    def _clear(self) -> None:
        self._accumulator, self._numbering = self._aggregator.start(), Numbering(any_key=self._any_key)
        self._keys, self._values = HeldRows(), 0
        #: For as long as it only counts texts, the word kernel does that.
        self._words: WordTable | None = None

    def states(self, keyed: Iterable[Keyed]) -> Iterator[tuple[Aggregator, Vector, Vector]]:
        """Keys and their states, after the aggregator that made those. Each key's are in input order."""
        for keys, values in keyed:
            while (prepared := self._prepared(values)) is None:
                yield from self._drained()
                self._aggregator, self._finds_groups = cast(Aggregator, self._aggregator.fallback), True
                self._clear()
            self._add(keys, prepared)
            size = self._keys.count + len(self._words or ())
            is_full = self._nbytes() > self._limit
            if self._aggregator.keeps_values:
                self._finds_groups &= (
                    self._values < _TRIAL_VALUES or self._values > _KEPT_FROM * size or self._is_combiner
                )
            elif is_full and size > _TRIAL_VALUES:
                self._finds_groups = self._values > _COMBINED_FROM * size
            if is_full or not self._finds_groups:
                yield from self._drained()
        yield from self._drained()

    def _prepared(self, values: AnyBatch) -> Any:
        try:
            with blamed(self._step, self._all_keys):
                return self._accumulator.prepare(values)
        except UnfitValuesError:
            return None

    def _all_keys(self) -> Vector:
        return self._keys.joined()[1]

    def _nbytes(self) -> int:
        counted = self._words.nbytes if self._words else 0
        return counted + self._numbering.nbytes + self._keys.nbytes + self._accumulator.nbytes

    def _add(self, keys: Vector, prepared: Any) -> None:
        self._values += len(keys)
        are_ones = isinstance(prepared, Constant) and prepared.kind is int and prepared.value == 1
        is_count = are_ones and self._aggregator.adds_terms and self._finds_groups and not self._keys.count
        if (
            is_count
            and isinstance(keys, Texts)
            and not isinstance(keys, CodedTexts)
            and (self._words or len(keys) > _FEW_WORDS)
        ):
            self._words = self._words or WordTable()
            self._words.add_spans(keys.data, len(keys), keys.most_bytes, *keys.spacing)
            return
        self._take_words(are_last=False)
        self._update(keys, prepared, are_distinct=not self._finds_groups)

    def _take_words(self, *, are_last: bool) -> None:
        if self._words:
            (words, counts), self._words = self._words.drain(), None
            self._update(PackedTexts(words.view(pa.large_string())), Numbers(counts), are_distinct=are_last)

    def _update(self, keys: Vector, prepared: Any, *, are_distinct: bool) -> None:
        if are_distinct:
            grouping = Grouping.of_each(len(keys))
            self._keys.add(grouping.firsts, keys.compact())
        else:
            numbers, firsts = self._numbering.number(keys)
            grouping = Grouping(numbers, len(self._numbering), firsts)
            self._keys.add(firsts, keys.gather(firsts))
        with blamed(self._step, self._all_keys):
            self._accumulator.update(grouping, prepared)

    def _drained(self) -> Iterator[tuple[Aggregator, Vector, Vector]]:
        self._take_words(are_last=True)
        if self._values:
            with blamed(self._step, self._all_keys):
                keys, (groups, states), values = self._all_keys(), self._accumulator.rows(), self._values
            self._clear()
            if self._is_combiner:
                counters.count(counters.COMBINE_INPUT, values)
                counters.count(counters.COMBINE_OUTPUT, len(states))
            else:  # the counters are to say that every value reached the reducer
                counters.count(counters.REDUCE_INPUT, values - len(states))
            yield self._aggregator, keys if groups is None else keys.gather(groups), states


@contextmanager
def blamed(step: str, keys: Callable[[], Vector] | None) -> Iterator[None]:
    """Name the step in an accumulator's error. `keys` gives that of each group, unless a Bag is one group."""
    try:
        yield
    except GroupError as failure:
        assert failure.__cause__ is not None
        key = [f"key: {preview(keys().take(np.array([failure.group])).tolist()[0])}"] if keys else []
        raise blame(failure.role, failure.__cause__, [*key, *failure.details]) from failure.__cause__
    except JobError:
        raise
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        if keys is None:
            raise blame(step, error) from error
        raise JobError(f"{step}: the values cannot be folded: {summarize(error)}") from error
