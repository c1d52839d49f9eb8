"""Every public name, which `daskmr` loads from here when one is first used."""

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
from daskmr.formats.text.reader import Line
from daskmr.job import Job
from daskmr.operators import folds
from daskmr.operators.dataframes import from_dask_dataframe, from_pandas, to_dask_dataframe
from daskmr.operators.fold_by_key import fold_by_key
from daskmr.operators.folds import Fold
from daskmr.operators.joining import join
from daskmr.operators.map_batches import map_batches
from daskmr.operators.map_reduce import map_reduce
from daskmr.operators.read_csv import read_csv
from daskmr.operators.read_jsonl import read_jsonl
from daskmr.operators.read_parquet import read_parquet
from daskmr.operators.read_text import read_lines, read_text
from daskmr.operators.selecting import distinct, top_by_key
from daskmr.operators.sorting import sort
from daskmr.operators.sources import from_splits
from daskmr.operators.words import count_words
from daskmr.operators.write_tables import write_csv, write_jsonl, write_parquet
from daskmr.operators.write_text import write_text
from daskmr.run.options import RunOptions
from daskmr.run.result import Result
from daskmr.run.session import compute
from daskmr.storage.files import InputFile
from daskmr.storage.listing import list_files

__all__ = [
    "ClusterError",
    "Descending",
    "Fold",
    "InputError",
    "InputFile",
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
    "compute",
    "count_words",
    "distinct",
    "fold_by_key",
    "folds",
    "from_dask_dataframe",
    "from_pandas",
    "from_splits",
    "increment",
    "join",
    "list_files",
    "map_batches",
    "map_reduce",
    "read_csv",
    "read_jsonl",
    "read_lines",
    "read_parquet",
    "read_text",
    "sort",
    "to_dask_dataframe",
    "top_by_key",
    "write_csv",
    "write_jsonl",
    "write_parquet",
    "write_text",
]
