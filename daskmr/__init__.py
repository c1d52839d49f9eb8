"""MapReduce for Python on Dask.

Bags go in and Bags come out. daskmr adds what Hadoop guarantees and Dask lacks:

- a sorted shuffle of any size, under `map_reduce`, `Job`, `fold_by_key`, `sort` and `join`;
- exact counters, from `increment` in any function of any Bag;
- output that is whole or absent, from the writers.

Only `compute`, the writers and `Job.run` run anything. Dask alone schedules, retries and moves tasks.
"""

from typing import TYPE_CHECKING, Any

from daskmr import collector as _collector
from daskmr.version import __version__ as __version__

if TYPE_CHECKING:
    from daskmr.api import *  # noqa: F403

#: The public names in each module. They load on first use, since a job needs few of them.
_NAMES = {
    "bag": "Bag Item from_dask_bag from_sequence from_splits",
    "cache.per_worker": "per_worker",
    "counters": "increment",
    "data.keys": "Descending",
    "errors": "ClusterError InputError JobError OutputBusyError OutputError OutputExistsError UserCodeError "
    "Place",
    "formats": "columnar",
    "formats.text.blocks": "Line",
    "job": "Job",
    "operators.count_words": "count_words",
    "operators.dataframes": "from_dask_dataframe from_pandas to_dask_dataframe",
    "operators.keyed": "distinct fold_by_key join top_by_key",
    "operators.map_batches": "map_batches",
    "operators.map_reduce": "map_reduce",
    "operators.reduce_batches": "reduce_batches",
    "operators.sort": "sort",
    "readers": "read_csv read_jsonl read_lines read_parquet read_text",
    "run.compute": "compute",
    "run.options": "RunOptions",
    "run.result": "Result",
    "storage.files": "InputFile",
    "storage.listing": "list_files",
    "storage.splits": "pack_splits",
    "tasks.aggregate": "folds",
    "tasks.aggregate.folds": "Fold",
    "writers": "write_csv write_jsonl write_parquet write_text",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'daskmr' has no attribute {name!r}")
    with _collector.collector_paused():
        globals()[name] = getattr(__import__(f"daskmr.{_MODULES[name]}", fromlist=[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]
