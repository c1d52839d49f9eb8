"""`Bag`: Dask's Bag, with each method as a step of a plan."""

from __future__ import annotations

import builtins
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, Generic, TypeVar

import dask.bag as db
from dask.base import is_dask_collection
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.typing import Graph, no_default
from dask.utils import parse_bytes, system_encoding

from daskmr.api.bag import keyed
from daskmr.api.bag.arguments import bound_call, takes_items
from daskmr.api.bag.collection import Collection, catchable_errors, run_options
from daskmr.api.bag.item import Item
from daskmr.api.bag.sequences import sequence_step
from daskmr.base.errors import extra_needed
from daskmr.columns.batches import records_of
from daskmr.columns.snapshots import snapshot
from daskmr.execution import in_order
from daskmr.execution.aggregate.best import Best, Ranking
from daskmr.execution.aggregate.collecting import Collecting
from daskmr.execution.aggregate.protocol import Aggregator
from daskmr.execution.aggregate.python_fold import Binary
from daskmr.execution.aggregate.summaries import Truth, Variance
from daskmr.execution.aggregate.sums import Count, Mean, Sum
from daskmr.execution.calls import Call, zipped
from daskmr.execution.join.matching import Matching
from daskmr.execution.keying import Keying
from daskmr.execution.per_partition import PerPartition
from daskmr.execution.per_record import each_item
from daskmr.execution.reduction import Reduction
from daskmr.expressions.compiler.names import NotSetYet
from daskmr.expressions.udf import Udf
from daskmr.io.formats.text.named_files import NamedFileWriter, name_files
from daskmr.io.storage.location import Location, Paths, StorageOptions
from daskmr.io.storage.partitions import Records, batches_of
from daskmr.plan.dask_graphs import dask_name, foreign_step, graph_of, step_of
from daskmr.plan.nodes import Aggregate, Filter, Flatten, Join, Limit, Map, MapPartitions, Sort, Summary
from daskmr.plan.steps import Foreign, Gather, Regroup, Step, Transform, Write, name_of
from daskmr.runtime.compute import PendingOutput
from daskmr.runtime.dask_tasks import DaskTasks
from daskmr.runtime.persisting import first_records, stored_partitions

T = TypeVar("T")
U = TypeVar("U")
#: A function of a record, or the index or name of a field, or a list of those.
KeyLike = Any

_FAN_IN = 8


class Bag(Collection, db.Bag, Generic[T]):
    """Records in partitions, and the plan that makes them. Building one runs nothing.

    It has the methods of `dask.bag.Bag`, and each gives plain Python's answer however the input is split.

    >>> from daskmr import from_sequence
    >>> words = from_sequence(["to be or", "not to be"]).map(str.split).flatten()
    >>> words.frequencies().topk(2, key=1).compute(scheduler="sync")
    [('be', 2), ('to', 2)]
    """

    def __init__(self, dsk: Graph, name: builtins.str, npartitions: int) -> None:
        self.step = foreign_step(db.Bag(dsk, name, npartitions))

    def _then(self, step: Step) -> Bag[Any]:
        """A Bag of this one's class, with other records."""
        return self.of(step)

    # What Dask reads.

    @property
    def name(self) -> builtins.str:  # type: ignore[override]
        return self.step.keys[0][0] if isinstance(self.step, Foreign) else dask_name(self.step)  # type: ignore[index, return-value]

    @property
    def npartitions(self) -> int:  # type: ignore[override]
        return self.step.npartitions

    @property
    def dask(self) -> HighLevelGraph:  # type: ignore[override]
        if isinstance(self.step, Foreign) and isinstance(self.step.graph, HighLevelGraph):
            return self.step.graph
        return graph_of(self.step, self.name, self.__dask_keys__(), DaskTasks)

    def __dask_keys__(self) -> list[Any]:
        name = self.name
        return [(name, number) for number in range(self.npartitions)]

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.dask, self.name, self.npartitions)

    def __repr__(self) -> builtins.str:
        return f"daskmr.Bag<{self.step.name}, npartitions={self.npartitions}>"

    __str__ = __repr__

    def to_delayed(self, optimize_graph: bool = True) -> list[Delayed]:
        """A Delayed for each partition. They keep the plan, so shared steps still run once."""
        graph, name = self.dask, self.name
        return [Delayed(key, graph, layer=name) for key in self.__dask_keys__()]

    # One record at a time. An error names the record and where it was read, and obeys `max_bad_records`.

    def map(self, func: Callable[..., U], *args: Any, **kwargs: Any) -> Bag[U]:
        """`func(record, *args, **kwargs)`. An argument may be an Item, or a Bag that is partitioned alike."""
        call, bags, values = bound_call(func, args, kwargs)
        source = self.step
        if bags:
            source = Transform(
                name="zip",
                inputs=(source, *bags),
                aligned=1 + len(bags),
                function=zipped,
                needs_whole_partitions=True,
                call=(),
            )
        return self._mapped("map", call, (source, *values), name_of(func, "lambda"))

    def starmap(self, func: Callable[..., U], **kwargs: Any) -> Bag[U]:
        """`func(*record, **kwargs)`."""
        call, bags, values = bound_call(func, (), kwargs, starred=True)
        if bags:
            raise TypeError("starmap takes no Bag as an argument. Use map.")
        return self._mapped("starmap", call, (self.step, *values), name_of(func, "lambda"))

    def filter(self, predicate: Callable[[T], object] | None) -> Bag[T]:
        """The records for which `predicate` is true."""
        return self._filtered("filter", predicate, keeps=True)

    def remove(self, predicate: Callable[[T], object] | None) -> Bag[T]:
        """The records for which `predicate` is false."""
        return self._filtered("remove", predicate, keeps=False)

    def pluck(self, key: Any, default: Any = no_default) -> Bag[Any]:
        """`record[key]`, or for a list of keys a tuple. With a `default`, a missing one is no error."""
        take = Udf(keyed.field_getter(key, default))
        return self._then(
            Map(name="pluck", inputs=(self.step,), title=f"pluck({key!r})", udf=take, call=(key, default))
        )

    def flatten(self) -> Bag[Any]:
        """The items of each record."""
        items = Udf(each_item, "mapper")
        return self._then(Flatten(name="flatten", inputs=(self.step,), title="flatten", udf=items, call=()))

    def _mapped(
        self, method: builtins.str, call: Call, inputs: tuple[Step, ...], name: builtins.str
    ) -> Bag[Any]:
        udf = Udf(call.of_record([NotSetYet] * len(inputs)), wraps=call.function)
        bound = call if inputs[1:] else None
        return self._then(
            Map(name=name, inputs=inputs, title=f"{method}({name})", udf=udf, bound=bound, call=(call,))
        )

    def _filtered(
        self, method: builtins.str, predicate: Callable[[T], object] | None, *, keeps: bool
    ) -> Bag[T]:
        test = predicate or bool
        title = f"{method}({name_of(test, 'lambda')})"
        return self._then(
            Filter(
                name=method,
                inputs=(self.step,),
                title=title,
                udf=Udf(test, "test"),
                keeps=keeps,
                call=(test,),
            )
        )

    def map_partitions(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Bag[Any]:
        """`func(partition, *args, **kwargs)`. A partition is a list, or if it is very large a sequence."""
        name = kwargs.pop("token", None) or name_of(func, "lambda")
        call, bags, values = bound_call(func, args, kwargs)
        aligned, inputs, title = 1 + len(bags), (self.step, *bags, *values), f"map_partitions({name})"
        if not bags:
            udf = Udf(call.of_record([NotSetYet] * len(inputs)), "partition", wraps=func)
            return self._then(
                MapPartitions(name=name, inputs=inputs, title=title, udf=udf, bound=call, call=(call,))
            )
        operation = PerPartition(title, call, aligned)
        return self._then(
            Transform(
                name=name,
                inputs=inputs,
                aligned=aligned,
                function=operation,
                needs_whole_partitions=True,
                call=(operation,),
            )
        )

    # By key. These shuffle, so they take any number of keys, and give them in order across many partitions.

    def foldby(
        self,
        key: KeyLike,
        binop: Binary,
        initial: Any = no_default,
        combine: Binary | None = None,
        combine_initial: Any = no_default,
        split_every: int | None = None,
    ) -> Bag[tuple[Any, Any]]:
        """`(key, functools.reduce(binop, records, initial))` for each key, from a fresh copy of `initial`.

        With `combine`, each partition is folded before the shuffle, and `combine` joins the results.

        >>> from operator import add
        >>> from daskmr import from_sequence
        >>> from_sequence([1, 2, 3, 4]).foldby(lambda n: n % 2, add, 0, add).compute(scheduler="sync")
        [(0, 6), (1, 4)]
        """
        fold = keyed.user_fold(
            "foldby", binop, keyed.starter(initial), combine, keyed.starter(combine_initial)
        )
        call = key, binop, initial, combine, combine_initial
        return self._then(
            Aggregate(
                name="foldby",
                inputs=(self.step,),
                keying=keyed.keying("foldby", key),
                aggregator=fold,
                call=call,
            )
        )

    def frequencies(self, split_every: int | None = None, sort: bool = False) -> Bag[tuple[T, int]]:
        """`(record, count)` for each distinct record. With `sort`, the most frequent come first."""
        keying = Keying("frequencies", "record")
        step: Step = Aggregate(
            name="frequencies", inputs=(self.step,), keying=keying, aggregator=Count(), call=(split_every,)
        )
        if sort:
            step = Sort(name="sort", inputs=(step,), keying=keyed.keying("sort", 1), reverse=True, call=())
        return self._then(step)

    def groupby(
        self,
        grouper: KeyLike,
        method: None = None,
        npartitions: int | None = None,
        blocksize: int = 2**20,
        max_branch: int | None = None,
        shuffle: builtins.str | None = None,
    ) -> Bag[tuple[Any, list[T]]]:
        """`(key, list of its records)`. One key's list must fit in memory."""
        keying, call = keyed.keying("groupby", grouper), (grouper, npartitions, max_branch)
        return self._then(
            Aggregate(
                name="groupby",
                inputs=(self.step,),
                keying=keying,
                aggregator=Collecting(),
                ranges=npartitions,
                call=call,
            )
        )

    def distinct(self, key: KeyLike = None) -> Bag[T]:
        """The first of each set of equal records, or of records with equal keys."""
        return self._then(keyed.distinct(self.step, key, any_key=True, call=(key,)))

    def join(self, other: Any, on_self: KeyLike, on_other: KeyLike = None) -> Bag[tuple[Any, T]]:
        """`(other record, own record)` wherever their keys are equal, in this Bag's order.

        Either side may be of any size.
        """
        if not (is_dask_collection(other) or isinstance(other, Iterable)):
            raise TypeError(f"join takes a Bag, a Delayed or an iterable, not {type(other).__name__}")
        right = step_of(other) if is_dask_collection(other) else _step_of_iterable(other)
        on_other = on_self if on_other is None else on_other
        matching = Matching(
            keyed.keying("join", on_self, "left key"), keyed.keying("join", on_other, "right key")
        )
        return self._then(
            Join(
                name="join",
                inputs=(self.step, right),
                matching=matching,
                order="left",
                call=(on_self, on_other),
            )
        )

    # One value from all the records.

    def topk(self, k: int, key: KeyLike = None, split_every: int | None = None) -> Bag[T]:
        """The k largest records, largest first. Ties keep input order, and NaN is an error."""
        rank = None if key is None else keyed.getter(key)
        if callable(key) and takes_items(key):
            rank = Call(key, starred=True).of_record(())
        top = Best(
            Ranking(max(k, 0)), "topk", rank and Udf(rank, role="key", wraps=key if callable(key) else None)
        )
        return self._then(self._summarized("topk", top, split_every, (k, key), passes_rows_on=True))

    def fold(
        self,
        binop: Binary,
        combine: Binary | None = None,
        initial: Any = no_default,
        split_every: int | None = None,
        out_type: type = db.Item,
    ) -> Any:
        """`functools.reduce(binop, records, initial)`. With `combine`, partitions are folded side by side."""
        fold = keyed.user_fold(
            "fold", binop, None if initial is no_default else partial(snapshot, initial), combine
        )
        return self._as(out_type, self._summarized("fold", fold, split_every, (binop, combine, initial)))

    def reduction(
        self,
        perpartition: Callable[[Any], Any],
        aggregate: Callable[[Any], Any],
        split_every: int | None = None,
        out_type: type = db.Item,
        name: builtins.str | None = None,
    ) -> Any:
        """`aggregate` of what `perpartition` gives for each partition that has records."""
        reduction, name = Reduction(perpartition, aggregate), name or name_of(aggregate, "reduction")
        both: dict[builtins.str, Any] = {"name": name, "call": (perpartition, aggregate, split_every)}
        results = Transform(inputs=(self.step,), function=reduction.of, needs_whole_partitions=True, **both)
        step = Gather(
            inputs=(results,),
            merge=reduction.merge,
            finish=reduction.finish,
            fan_in=_fan_in(split_every),
            **both,
        )
        return self._as(out_type, step)

    def count(self, split_every: int | None = None) -> Item[int]:
        return Item.of(self._summarized("count", Count(), split_every))

    def sum(self, split_every: int | None = None) -> Item[Any]:
        """The exact sum. With a float among the records it is a float, rounded once."""
        return Item.of(self._summarized("sum", Sum("sum"), split_every))

    def mean(self) -> Item[Any]:
        """The exact sum over the count, rounded once."""
        return Item.of(self._summarized("mean", Mean("mean")))

    def var(self, ddof: int = 0) -> Item[float]:
        """The exact variance, rounded once."""
        return Item.of(self._summarized("var", Variance(ddof), call=(ddof,)))

    def std(self, ddof: int = 0) -> Item[float]:
        return self.var(ddof).apply(math.sqrt)

    def max(self, split_every: int | None = None) -> Item[T]:
        """The first of the largest records. NaN is an error."""
        return Item.of(self._summarized("max", Best(Ranking(), "max", is_single=True), split_every))

    def min(self, split_every: int | None = None) -> Item[T]:
        """The first of the smallest records. NaN is an error."""
        return Item.of(
            self._summarized("min", Best(Ranking(greatest=False), "min", is_single=True), split_every)
        )

    def any(self, split_every: int | None = None) -> Item[bool]:
        return Item.of(self._summarized("any", Truth(every=False), split_every))

    def all(self, split_every: int | None = None) -> Item[bool]:
        return Item.of(self._summarized("all", Truth(every=True), split_every))

    def _summarized(
        self,
        name: builtins.str,
        aggregator: Aggregator,
        split_every: int | None = None,
        call: tuple[object, ...] = (),
        *,
        passes_rows_on: bool = False,
    ) -> Step:
        return Summary(
            name=name,
            inputs=(self.step,),
            aggregator=aggregator,
            fan_in=_fan_in(split_every),
            passes_rows_on=passes_rows_on,
            call=(*call, split_every),
        )

    def _as(self, out_type: type, step: Step) -> Bag[Any] | Item[Any]:
        return Item.of(step) if issubclass(out_type, db.Item) else self._then(step)

    # By position.

    def take(self, k: int, npartitions: int = -1, compute: bool = True, warn: bool = True) -> Any:
        """The first k records, of the whole Bag or of its first `npartitions`. It reads little more."""
        if npartitions > self.npartitions:
            raise ValueError(f"only {self.npartitions} partitions, take received {npartitions}")
        limit = None if npartitions < 0 else npartitions
        if not compute:
            heads = self._then(
                Limit(name="take", inputs=(self.step,), count=k, partitions=limit, call=(k, limit))
            )
            return self._then(Limit(name="take", inputs=(heads._regrouped(1).step,), count=k, call=(k,)))
        with catchable_errors():
            records = first_records(self.step, k, limit, {})
        if warn and len(records) < k:
            warnings.warn(f"take: {k:,} records were asked for, and there are {len(records):,}", stacklevel=2)
        return tuple(records)

    def random_sample(self, prob: float, random_state: int | Random | None = None) -> Bag[T]:
        """Keep each record with probability `prob`. One seed gives one sample, however the input is split."""
        if not 0 <= prob <= 1:
            raise ValueError("prob must be a number in the interval [0, 1]")
        seed = (random_state if isinstance(random_state, Random) else Random(random_state)).getrandbits(128)
        lengths = Transform(
            name="count",
            inputs=(self.step,),
            function=in_order.length,
            reads_records=False,
            needs_whole_partitions=True,
            call=(),
        )
        starts = Gather(
            name="random_sample", inputs=(lengths,), merge=in_order.starts, is_barrier=True, call=()
        )
        return self._then(
            Transform(
                name="random_sample",
                inputs=(self.step, starts),
                function=partial(in_order.sampled, prob, seed),
                reads_records=False,
                needs_whole_partitions=True,
                passes_rows_on=True,
                call=(prob, seed),
            )
        )

    def accumulate(self, binop: Binary, initial: Any = no_default) -> Bag[Any]:
        """`itertools.accumulate`. One task does all of it."""
        function = partial(in_order.accumulated, binop, [] if initial is no_default else [initial])
        whole = self._regrouped(1).step
        running = Transform(name="accumulate", inputs=(whole,), function=function, call=(binop, initial))
        return self._then(running).repartition(self.npartitions)

    def repartition(
        self, npartitions: int | None = None, partition_size: int | builtins.str | None = None
    ) -> Bag[T]:
        """The same records in the same order. With `partition_size`, the Bag is persisted to measure it."""
        if npartitions is not None and partition_size is None:
            if npartitions < 1:
                raise ValueError(f"npartitions must be at least 1, not {npartitions}")
            return self if npartitions == self.npartitions else self._regrouped(npartitions)
        if npartitions is not None or partition_size is None:
            raise ValueError(
                "Please provide exactly one ``npartitions`` or ``partition_size`` keyword arguments"
            )
        kept = self.persist()
        sizes = kept.of(Transform(name="sizeof", inputs=(kept.step,), function=_size)).compute()
        count = max(-(-sum(sizes) // parse_bytes(partition_size)), 1)
        return self._then(Regroup(name="repartition", inputs=(kept.step,), count=count, weights=sizes))

    def _regrouped(self, count: int) -> Bag[T]:
        """In `count` partitions, whatever the input has become by the time that it is read."""
        return self._then(Regroup(name="repartition", inputs=(self.step,), count=count, call=(count,)))

    # Running it.

    def __iter__(self) -> Iterator[T]:
        """Run it, and give the records a batch at a time. They need not fit in memory."""
        with catchable_errors():
            partitions, lease = stored_partitions(self.step, {})
        return (record for partition in map(lease, partitions) for record in _records_in(partition))

    def to_textfiles(
        self,
        path: Paths,
        name_function: Callable[[int], builtins.str] | None = None,
        compression: builtins.str | None = "infer",
        encoding: builtins.str | None = system_encoding,
        compute: bool = True,
        storage_options: StorageOptions = None,
        last_endline: bool = True,
        **kwargs: Any,
    ) -> list[builtins.str] | list[PendingOutput]:
        """Write each partition to a file that is named as Dask names it. All are put in place, or none.

        They replace an earlier run's files, and nothing else in the folder is touched.
        """
        folder, names, replaced = name_files(
            "to_textfiles", path, name_function, self.npartitions, storage_options
        )
        write = NamedFileWriter(names, compression, encoding, last_endline)
        step = partial(Write, name="to_textfiles", location=folder, overwrite=replaced, write=write)
        return self._write_named(step, folder, names, compute, kwargs)

    def to_avro(
        self,
        filename: Paths,
        schema: dict[builtins.str, Any],
        name_function: Callable[[int], builtins.str] | None = None,
        storage_options: StorageOptions = None,
        codec: builtins.str = "null",
        sync_interval: int = 16000,
        metadata: dict[builtins.str, builtins.str] | None = None,
        compute: bool = True,
        **kwargs: Any,
    ) -> list[builtins.str] | list[PendingOutput]:
        """Like `to_textfiles`, for dicts. One with other fields or types than `schema` is an error."""
        with extra_needed("to_avro", "avro"):
            from daskmr.io.formats.binary.avro_writer import AvroWriter

        folder, names, replaced = name_files(
            "to_avro", filename, name_function, self.npartitions, storage_options
        )
        write = AvroWriter(names, schema, codec, sync_interval, metadata)
        step = partial(Write, name="to_avro", location=folder, overwrite=replaced, write=write)
        return self._write_named(step, folder, names, compute, kwargs)

    def _write_named(
        self,
        step: Callable[..., Write],
        folder: Location,
        names: list[builtins.str],
        compute: bool,
        options: dict[builtins.str, Any],
    ) -> list[builtins.str] | list[PendingOutput]:
        pending = PendingOutput(step(inputs=(self._regrouped(len(names)).step,)))
        if not compute:
            return [pending]
        with catchable_errors():
            pending.compute(**run_options(options))
        return [(folder / name).path for name in names]


def _step_of_iterable(records: Iterable[Any]) -> Step:
    held = list(records)
    return replace(sequence_step(held, npartitions=1), call=(held,))


def _fan_in(split_every: int | None) -> int | None:
    return None if split_every is False else max(split_every or _FAN_IN, 2)


def _records_in(partition: object) -> Iterable[Any]:
    """As in Dask, a partition that is one value is one record."""
    return partition if isinstance(partition, Iterable) and not isinstance(partition, str) else [partition]


def _size(partition: Records, number: int) -> list[int]:
    return [sum(sizeof(records_of(batch)) for batch in batches_of(partition))]
