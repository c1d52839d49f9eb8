"""US Census files on daskmr: the right ranking from whatever file the Bureau gave you.

`read` gives a lazy Bag of `Area` records. `for_sale`, `rank`, `convert`, `describe` and `download` are the
twins of the `daskmr census` commands.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .jobs.convert import Extract, convert
    from .jobs.describe import Description, describe
    from .jobs.download import Download, download
    from .jobs.for_sale import for_sale
    from .jobs.rank import rank
    from .report.coverage import Coverage
    from .report.entries import Entry
    from .report.ranking import Ranking
    from .rollup.areas import Area
    from .rollup.reading import read

# Every `daskmr` command imports this package, so Arrow and Dask wait until a name is used.
_HOMES = {
    "Area": "rollup.areas",
    "Coverage": "report.coverage",
    "Description": "jobs.describe",
    "Download": "jobs.download",
    "Entry": "report.entries",
    "Extract": "jobs.convert",
    "Ranking": "report.ranking",
    "convert": "jobs.convert",
    "describe": "jobs.describe",
    "download": "jobs.download",
    "for_sale": "jobs.for_sale",
    "rank": "jobs.rank",
    "read": "rollup.reading",
}
__all__ = [
    "Area",
    "Coverage",
    "Description",
    "Download",
    "Entry",
    "Extract",
    "Ranking",
    "convert",
    "describe",
    "download",
    "for_sale",
    "rank",
    "read",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
