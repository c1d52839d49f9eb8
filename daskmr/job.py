"""`Job`: a mapper and a reducer as a class."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Unpack

from dask.bag import Bag

from daskmr.operators.map_reduce import Code, Step
from daskmr.operators.read_text import read_text
from daskmr.operators.write_text import write_text
from daskmr.run.options import RunOptions
from daskmr.run.result import Result
from daskmr.run.session import compute
from daskmr.storage.location import PathLike, Paths

_METHODS = ("mapper", "reducer", "combiner", "partitioner", "sort_values", "setup", "teardown")


class Job:
    """One round of map and reduce. Define the methods that you need; all are optional.

    - `mapper(self, record)` yields `(key, value)` pairs. Without it, the records are pairs already.
    - `combiner(self, key, values)` yields pairs with the same key, and runs any number of times.
    - `reducer(self, key, values)` yields the output. Without it, the sorted pairs are the output.
    - `setup(self)` and `teardown(self)` run once in each map and reduce task, and may yield too.
    - `sort_values(self, value)` gives the order of a key's values.
    - `partitioner(self, key, reducers)` gives a key's reducer.

    Each task works on its own deep copy of the job, so state in `self` never leaks between tasks.

    >>> import dask.bag as db
    >>> class WordCount(Job):
    ...     def mapper(self, line):
    ...         for word in line.split():
    ...             yield word, 1
    ...
    ...     def reducer(self, word, counts):
    ...         yield word, sum(counts)
    ...
    ...     combiner = reducer
    >>> WordCount()(db.from_sequence(["to be or", "not to be"])).compute(scheduler="sync")
    [('be', 2), ('not', 1), ('or', 1), ('to', 2)]
    """

    #: None for output in key order, a number for Hadoop's hash partitioning, or 0 to only map.
    reducers: int | None = None
    #: Whether keys go from largest to smallest.
    descending: bool = False

    def read(self, inputs: Paths, **options: Any) -> Bag:
        """The job's input records: lines of UTF-8 text. Override it to use another reader or encoding."""
        return read_text(inputs, **options)

    def __call__(self, bag: Bag) -> Bag:
        """The job's output for a Bag of records, as a lazy Bag."""
        job = copy.copy(self)  # so that setting a parameter later does not change this Bag
        return Step(type(self).__name__, job._task_code, self.reducers, self.descending).apply(
            bag, self._code()
        )

    def run(
        self,
        inputs: Paths | Bag,
        output: PathLike | None = None,
        *,
        overwrite: bool = False,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Read, map, reduce, and commit part files to `output`. With no output, return the records."""
        storage = {"storage_options": options["storage_options"]} if options.get("storage_options") else {}
        records = self(inputs if isinstance(inputs, Bag) else self.read(inputs, **storage))
        if output is None:
            return compute(records, **options)
        return write_text(records, output, overwrite=overwrite, **options)

    def _code(self) -> Code:
        methods: list[Callable[..., Any] | None] = [getattr(self, name, None) for name in _METHODS]
        return Code(*methods)

    def _task_code(self) -> Code:
        # A frozenset cannot change, so large side data in one is shared and not copied.
        shared = {id(value): value for value in vars(self).values() if isinstance(value, frozenset)}
        return copy.deepcopy(self, shared)._code()
