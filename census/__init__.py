"""US Census files on daskmr: the right ranking from whatever file the Bureau gave you.

`read` gives a lazy Bag of `Area` records. `for_sale`, `rank`, `convert`, `describe` and `download` are the
twins of the `daskmr census` commands.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import Download, download
    from .areas import Area
    from .conversion import Extract, convert
    from .coverage import Coverage
    from .description import Description, describe
    from .entries import Entry
    from .houses_for_sale import for_sale
    from .ranking import rank
    from .reading import read
    from .results import Ranking

# Every `daskmr` command imports this package, so Arrow and Dask wait until a name is used.
_HOMES = {
    "Area": "areas",
    "Coverage": "coverage",
    "Description": "description",
    "Download": "api",
    "Entry": "entries",
    "Extract": "conversion",
    "Ranking": "results",
    "convert": "conversion",
    "describe": "description",
    "download": "api",
    "for_sale": "houses_for_sale",
    "rank": "ranking",
    "read": "reading",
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
