"""Rewriting a plan so that it runs on columns. No rewrite changes a record, a user's counter or an error."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from daskmr.formats.json.lines import JsonReader
from daskmr.formats.text.reader import TextReader
from daskmr.plan.steps import Read, Regroup, Shuffle, Step, Transform, in_order
from daskmr.storage.sources import InputSource, Listing
from daskmr.tasks import folds
from daskmr.tasks.folding import GroupFolding, LeftFold, RecordFolding, TermFold, is_neutral
from daskmr.tasks.keying import Keying
from daskmr.tasks.map_reduce import MapReduce
from daskmr.tasks.per_record import PerRecord
from daskmr.tasks.sorting import SortRecords
from daskmr.tasks.stock_folding import ColumnFolding
from daskmr.tasks.summaries import Count, Folded, Largest
from daskmr.vector.compiler.analysis import (
    OTHER,
    FoldForm,
    InputRow,
    Shape,
    fold_form,
    is_associative,
    is_whole,
    output_of,
    part_of,
    used_whole,
)
from daskmr.vector.compiler.names import NotSetYet
from daskmr.vector.compiler.program import Program, UntranslatableError
from daskmr.vector.compiler.reducers import use_of_values
from daskmr.vector.compiler.source import Sources
from daskmr.vector.compiler.translate import Usage, translate
from daskmr.vector.functions import Translation
from daskmr.vector.json_lines import JsonVectorReader
from daskmr.vector.pruning import PrunedReader
from daskmr.vector.totals import UPDATES

_BLOCK_BYTES = 2**21
_NOT_A_TOTAL = "it does more than count, add, or take the least or the greatest"


@dataclass(frozen=True)
class RewrittenPlan:
    #: The new step in the place of each old one.
    steps: Mapping[Step, Step]
    #: What `explain` says about each old step's functions.
    notes: Mapping[Step, Sequence[str]]
    #: The user's functions that are known to have no effects.
    translated: Sequence[Callable[..., Any]] = ()


def rewrite(
    last: Sequence[Step],
    *,
    vectorize: bool = True,
    keeps_rejects: bool = False,
    is_cached: bool = False,
) -> RewrittenPlan:
    """Translate the functions of a plan, combine early, and read only the columns that are used.

    With `keeps_rejects` rows are read whole, since a rejected record is kept. If the run `is_cached`, nothing
    on a map side depends on a reducer, so that editing the reducer maps nothing again.
    """
    steps = in_order(last)
    if not vectorize:
        return RewrittenPlan({step: step for step in steps}, dict.fromkeys(steps, ()))
    listings = {step: step.source.latest for step in steps if isinstance(step, Read)}
    rewriter = _Rewriter(steps, last, listings, is_cached)
    changes = {step: rewriter.changes_to(step) for step in steps}
    for step in last:
        used_whole(rewriter.shapes[step])
    new: dict[Step, Step] = {}
    for step in steps:
        if isinstance(step, Read):
            changes[step] = {
                "source": InputSource.fixed(rewriter.listing_for(step, prunes=not keeps_rejects))
            }
        inputs = tuple(new[one] for one in changes[step].pop("inputs", step.inputs))
        new[step] = (
            replace(step, inputs=inputs, **changes[step]) if changes[step] or inputs != step.inputs else step
        )
    return RewrittenPlan(new, rewriter.notes, rewriter.translated)


class _Rewriter:
    """Visits steps in order, and follows the shape of their records."""

    def __init__(
        self, steps: Sequence[Step], last: Sequence[Step], listings: Mapping[Read, Listing], is_cached: bool
    ) -> None:
        self._numbers = {step: number for number, step in enumerate(steps, 1)}
        self._readers = Counter([*last, *(one for step in steps for one in step.inputs)])
        self._flattened = {
            step.inputs[0]
            for step in steps
            if getattr(getattr(step, "function", None), "kind", "") == "flatten"
        }
        self._listings, self._is_cached = listings, is_cached
        self._sources: Sources = {}
        #: The steps whose records a translated function takes.
        self._feeding: set[Step] = set()
        self.shapes: dict[Step, Shape] = {}
        self.notes: dict[Step, list[str]] = {step: [] for step in steps}
        self.translated: list[Callable[..., Any]] = []

    def changes_to(self, step: Step) -> dict[str, Any]:
        """The fields of a step that are to be replaced."""
        self.shapes[step] = OTHER
        if isinstance(step, Read):
            self.shapes[step] = _shape_of_rows(self._listings[step])
            return {}
        first = self.shapes[step.inputs[0]] if step.inputs else OTHER
        for other in step.inputs[1:]:
            used_whole(self.shapes[other])
        if isinstance(step, Shuffle):
            return {"operation": self._operation(step, step.operation, first)}
        if isinstance(step, Transform):
            function = self._function(step, step.function, first)
            if _is_parallel_fold(step, function):
                self.notes[step.inputs[0]].append("skipped, since the fold can be split")
                return {"function": function, "inputs": step.inputs[0].inputs}
            return {"function": function}
        used_whole(first)
        if isinstance(step, Regroup):
            self.shapes[step] = first
        return {}

    def listing_for(self, step: Read, *, prunes: bool) -> Listing:
        listing = self._listings[step]
        if isinstance(listing.read, JsonReader) and step in self._feeding:
            return replace(listing, read=JsonVectorReader(_in_large_blocks(listing.read.text)))
        if isinstance(listing.read, TextReader) and step in self._feeding:
            return replace(listing, read=_in_large_blocks(listing.read))
        (row,) = self.shapes[step]
        if prunes and isinstance(row, InputRow) and not row.is_used_whole and listing.schema is not None:
            used = [field for field in listing.schema if field.name in row.fields]
            read = PrunedReader(listing.read, [field.name for field in used])
            return replace(listing, read=read, schema=pa.schema(used))
        return listing

    def _translate(
        self, step: Step, role: str, function: Callable[..., Any], usage: Usage, unready: object = None
    ) -> tuple[Translation, Program | None]:
        label = f"{self._numbers[step]}. {title_of(step)}{f': {role}' if role else ''}"
        try:
            program = translate(function, usage, self._sources, unready)
        except UntranslatableError as error:
            return self._refused(step, role, Translation(label, usage, {}), str(error)), None
        self.notes[step].append(f"{role} on columns".lstrip())
        self.translated.append(function)
        if usage != "reducer":
            self._feeding.add(step.inputs[0])
        return Translation(label, usage, self._sources), program

    def _refused(self, step: Step, role: str, translation: Translation, obstacle: str) -> Translation:
        self.notes[step].append(f"{role} in Python ({obstacle})".lstrip())
        return replace(translation, obstacle=obstacle)

    def _function(
        self, step: Transform, function: Callable[..., object], shape: Shape
    ) -> Callable[..., object]:
        owner = getattr(function, "__self__", None)
        if isinstance(function, PerRecord):
            return self._per_record(step, function, shape)
        if isinstance(owner, MapReduce):
            operation, self.shapes[step] = self._mapper(step, owner, shape, "mapper")
            return operation.map_only
        if isinstance(owner, Folded):
            return replace(owner, fold=self._fold(step, "binop", owner.fold, shape)).of
        if not isinstance(owner, Count):
            used_whole(shape)
        if isinstance(owner, Largest) and owner.key:
            return replace(owner, translation=self._translate(step, "key", owner.key, "value")[0]).of
        return function

    def _per_record(self, step: Transform, operation: PerRecord, shape: Shape) -> PerRecord:
        is_only_flattened = step in self._flattened and self._readers[step] == 1
        usages: dict[str, Usage] = {"map": "items" if is_only_flattened else "value", "flatten": "mapper"}
        function = operation.function([NotSetYet] * len(step.inputs))
        translation, program = self._translate(step, "", function, usages.get(operation.kind, "test"))
        if program and operation.call:
            self.translated.append(operation.call.function)
        output = _output(program, shape)
        self.shapes[step] = output if operation.kind in usages else shape if program else OTHER
        return replace(operation, translation=translation)

    def _mapper(
        self, step: Step, operation: MapReduce, shape: Shape, usage: Usage
    ) -> tuple[MapReduce, Shape]:
        """The operation with its mapper's translation, and the shape of what goes to the shuffle."""
        code, program = operation.code, None
        if code.mapper:
            translation, program = self._translate(
                step, "mapper", code.mapper, usage, getattr(code.setup, "__self__", None)
            )
            operation = replace(operation, mapper_translation=translation)
        if (
            code.setup or code.teardown
        ):  # which may change what the mapper does, and yield records of their own
            return operation, _output(None, shape)
        return operation, _output(program, shape) if code.mapper else shape

    def _operation(self, step: Shuffle, operation: Any, shape: Shape) -> Any:
        if isinstance(operation, MapReduce):
            return self._map_reduce(step, operation, shape)
        if not isinstance(operation, GroupFolding | RecordFolding | ColumnFolding):
            used_whole(shape)
            if isinstance(operation, SortRecords) and operation.key:
                return replace(operation, translation=self._translate(step, "key", operation.key, "value")[0])
            return operation
        keying, values = self._keying(step, operation.keying, shape)
        if isinstance(operation, ColumnFolding):
            only_counts = (
                folds.count.columnar is not None
                and operation.fold.accumulators == folds.count.columnar.accumulators
            )
            for path in (part.path for part in operation.fold.accumulators if part.path is not None):
                used_whole(part_of(values, path[0]) if path else values)
            return replace(
                operation,
                keying=keying if only_counts else operation.keying,
                counts_on_columns=only_counts and not keying.fields,
            )
        operation = replace(operation, keying=keying)
        if isinstance(operation, GroupFolding):
            return self._group_folding(step, operation, values)
        merge = operation.merge
        if step.name == "foldby" and isinstance(merge, LeftFold):
            merge = self._fold(step, "combine", merge, OTHER)
        return replace(operation, fold=self._fold(step, "binop", operation.fold, values), merge=merge)

    def _keying(self, step: Step, keying: Keying, shape: Shape) -> tuple[Keying, Shape]:
        """With the shape of the values."""
        if keying.key is None:
            used_whole(shape)
            return keying, part_of(shape, 1)
        translation, program = self._translate(step, "key", keying.key, "value")
        used_whole(_output(program, shape))
        return replace(keying, translation=translation), shape

    def _fold(self, step: Step, role: str, fold: LeftFold, records: Shape) -> LeftFold:
        translation, program = self._translate(step, role, fold.add, "fold")
        form = fold_form(program, records) if program else None
        if program and not form:
            self.notes[step].pop()
            translation = self._refused(step, role, translation, _NOT_A_TOTAL)
        if not (form and fold.start):  # a record may then end up in a state
            used_whole(records)
        is_exact = bool(
            program and form and is_associative(program, form, records) and _adds_to_ints(fold, form)
        )
        return replace(fold, translation=translation, form=form, is_associative=is_exact)

    def _group_folding(
        self, step: Step, operation: GroupFolding, values: Shape
    ) -> GroupFolding | RecordFolding:
        """A fold with no `combine` gets one if that is exact: not for a sum that may have floats in it."""
        if self._is_cached or not isinstance(operation.fold, LeftFold):
            used_whole(values)
            return replace(operation, bundles=True)
        fold = self._fold(step, "binop", operation.fold, values)
        if (
            fold.form
            and fold.start
            and not fold.form.is_tuple
            and (update := fold.form.updates[0])
            and update in ("add", "min", "max")
        ):
            start = fold.start()
            if (
                type(start) is int and fold.form.are_terms_whole
                if update == "add"
                else type(start) in (int, float)
            ):
                assert fold.translation is not None
                partial_fold = replace(fold, start=int) if update == "add" else fold
                merge = replace(
                    fold,
                    add=UPDATES[update],
                    translation=replace(fold.translation, label=f"{fold.translation.label}, merged"),
                )
                return RecordFolding(
                    operation.routing, operation.keying, partial_fold, merge, is_combiner=False
                )
        return replace(
            operation,
            fold=TermFold(fold) if fold.form and fold.start and all(fold.form.updates) else fold,
            bundles=True,
        )

    def _map_reduce(self, step: Step, operation: MapReduce, shape: Shape) -> MapReduce:
        operation, pairs = self._mapper(step, operation, shape, "pair mapper")
        used_whole(pairs)
        code, update, unready = operation.code, None, getattr(operation.code.setup, "__self__", None)
        if code.combiner and operation.combines:
            use = use_of_values(code.combiner, self._sources)
            update = use.update if use and use.is_all_it_does else None
            translation, _ = self._translate(step, "combiner", code.combiner, "reducer", unready)
            operation = replace(operation, combiner_translation=translation)
        # A partitioner and `sort_values` are called for each pair, so they would see that some are gone.
        may_merge = bool(code.reducer and not (operation.combines or code.partitioner or code.sort_values))
        if code.reducer:
            translation, program = self._translate(step, "reducer", code.reducer, "reducer", unready)
            operation = replace(operation, reducer_translation=translation)
            if may_merge and not self._is_cached and (use := use_of_values(code.reducer, self._sources)):
                # A reducer that was not translated may have other ways to look at what it loops over.
                is_exact = {"add": is_whole(part_of(pairs, 1)), "count": bool(program)}.get(use.update, True)
                update = use.update if is_exact else None
                self.notes[step] += ["combined on the map side"] * is_exact
        return replace(operation, update=update, bundles=may_merge)


def _adds_to_ints(fold: LeftFold, form: FoldForm) -> bool:
    """Ints that are added to a float are rounded one by one, so they cannot be summed first."""
    if not fold.start:
        return True
    start = fold.start()
    slots = start if form.is_tuple and type(start) is tuple else (start,)
    return all(
        type(slot) is int for slot, update in zip(slots, form.updates, strict=False) if update == "add"
    )


def _is_parallel_fold(step: Step, function: Callable[..., object]) -> bool:
    """Whether a `Bag.fold` that was to have all records in one partition can do without that."""
    owner = getattr(function, "__self__", None)
    if not (isinstance(owner, Folded) and isinstance(step.inputs[0], Regroup)):
        return False
    fold = owner.fold
    # A partition that began with NaN would have NaN for its greatest value.
    is_exact = fold.is_associative and fold.form is not None and fold.form.are_terms_whole
    return is_exact and owner.combine is fold.add and (not fold.start or is_neutral(fold.start, fold.add))


def _in_large_blocks(reader: TextReader) -> TextReader:
    """Each operation has a cost for each batch, so text for a translated function is read in larger ones."""
    return replace(reader, block_bytes=_BLOCK_BYTES, may_scale=True)


def title_of(step: Step) -> str:
    return getattr(getattr(step, "function", None), "title", step.name)


def _output(program: Program | None, shape: Shape) -> Shape:
    if program is None:
        used_whole(shape)
        return OTHER
    return output_of(program, shape)


def _shape_of_rows(listing: Listing) -> Shape:
    if listing.schema is None or not getattr(listing.read, "takes_columns", False):
        return OTHER
    whole = (pa.types.is_integer, pa.types.is_boolean, pa.types.is_string, pa.types.is_large_string)
    names = [field.name for field in listing.schema if any(test(field.type) for test in whole)]
    return frozenset({InputRow(frozenset(names), set())})
