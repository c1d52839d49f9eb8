"""Every public name, for type checkers and for processes that import ahead of need."""

from daskmr.bag import Bag, Item, from_dask_bag, from_sequence, from_splits
from daskmr.cache.per_worker import per_worker
from daskmr.counters import increment
from daskmr.data.keys import Descending
from daskmr.errors import (
    ClusterError,
    InputError,
    JobError,
    OutputBusyError,
    OutputError,
    OutputExistsError,
    Place,
    UserCodeError,
)
from daskmr.formats import columnar
from daskmr.formats.text.blocks import Line
from daskmr.job import Job
from daskmr.operators.count_words import count_words
from daskmr.operators.dataframes import from_dask_dataframe, from_pandas, to_dask_dataframe
from daskmr.operators.keyed import distinct, fold_by_key, join, top_by_key
from daskmr.operators.map_batches import map_batches
from daskmr.operators.map_reduce import map_reduce
from daskmr.operators.reduce_batches import reduce_batches
from daskmr.operators.sort import sort
from daskmr.readers import read_csv, read_jsonl, read_lines, read_parquet, read_text
from daskmr.run.compute import compute
from daskmr.run.options import RunOptions
from daskmr.run.result import Result
from daskmr.storage.files import InputFile
from daskmr.storage.listing import list_files
from daskmr.storage.splits import pack_splits
from daskmr.tasks.aggregate import folds
from daskmr.tasks.aggregate.folds import Fold
from daskmr.writers import write_csv, write_jsonl, write_parquet, write_text

__all__ = [
    "Bag",
    "ClusterError",
    "Descending",
    "Fold",
    "InputError",
    "InputFile",
    "Item",
    "Job",
    "JobError",
    "Line",
    "OutputBusyError",
    "OutputError",
    "OutputExistsError",
    "Place",
    "Result",
    "RunOptions",
    "UserCodeError",
    "columnar",
    "compute",
    "count_words",
    "distinct",
    "fold_by_key",
    "folds",
    "from_dask_bag",
    "from_dask_dataframe",
    "from_pandas",
    "from_sequence",
    "from_splits",
    "increment",
    "join",
    "list_files",
    "map_batches",
    "map_reduce",
    "pack_splits",
    "per_worker",
    "read_csv",
    "read_jsonl",
    "read_lines",
    "read_parquet",
    "read_text",
    "reduce_batches",
    "sort",
    "to_dask_dataframe",
    "top_by_key",
    "write_csv",
    "write_jsonl",
    "write_parquet",
    "write_text",
]
