"""US Census files on daskmr: the right ranking from whatever file the Bureau gave you.

`read` gives a lazy Bag of `Area` records. `for_sale`, `rank`, `table`, `compare`, `convert`, `describe` and
`download` are the twins of the `daskmr census` commands.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import daskmr

if TYPE_CHECKING:
    from .jobs.compare import compare
    from .jobs.convert import convert
    from .jobs.describe import describe
    from .jobs.download import Download, download
    from .jobs.for_sale import for_sale
    from .jobs.rank import rank
    from .jobs.table import table
    from .report.area_table import AreaTable
    from .report.comparison import Change, Comparison
    from .report.coverage import Coverage
    from .report.description import Description
    from .report.entries import RankedArea
    from .report.extract import Extract
    from .report.ranking import Ranking
    from .rollup.areas import Area
    from .rollup.reading import read

daskmr.pure(sys.modules[__name__])

# Every `daskmr` command imports this package, so Arrow and Dask wait until a name is used.
_HOMES = {
    "Area": "rollup.areas",
    "AreaTable": "report.area_table",
    "Change": "report.comparison",
    "Comparison": "report.comparison",
    "Coverage": "report.coverage",
    "Description": "report.description",
    "Download": "jobs.download",
    "RankedArea": "report.entries",
    "Extract": "report.extract",
    "Ranking": "report.ranking",
    "compare": "jobs.compare",
    "convert": "jobs.convert",
    "describe": "jobs.describe",
    "download": "jobs.download",
    "for_sale": "jobs.for_sale",
    "rank": "jobs.rank",
    "read": "rollup.reading",
    "table": "jobs.table",
}
__all__ = [
    "Area",
    "AreaTable",
    "Change",
    "Comparison",
    "Coverage",
    "Description",
    "Download",
    "Extract",
    "RankedArea",
    "Ranking",
    "compare",
    "convert",
    "describe",
    "download",
    "for_sale",
    "rank",
    "read",
    "table",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
