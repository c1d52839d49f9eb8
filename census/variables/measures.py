"""The named measures of `measures.toml`, and what may be summed."""

import re
import tomllib
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from .products import ACS, DECENNIAL, Product, needs_table


class Kind(StrEnum):
    COUNT = "count"
    """Whole numbers from zero up; any other cell is an error."""
    AMOUNT = "amount"
    """Additive, and may have decimals: land area."""
    PRESUMED_COUNT = "presumed count"
    """Nothing says that it is a statistic, so it is summed as long as its cells are whole numbers."""
    UNKNOWN = "unknown"
    """As likely a median or a percent as a count."""
    STATISTIC = "statistic"


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    label: str
    within: str | None = None
    statistic: bool = False

    @property
    def kind(self) -> Kind:
        return Kind.STATISTIC if self.statistic else Kind.COUNT


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("measures.toml").read_text(encoding="utf-8"))


@cache
def named_measures() -> dict[str, Measure]:
    return {name: Measure(name, **fields) for name, fields in _table()["measures"].items()}


def title_of(name: str) -> str:
    return named_measures()[name].title if name in named_measures() else name


def is_part_of(part: str, whole: str) -> bool:
    """Whether every unit that one named measure counts is also counted by the other."""
    within = named_measures()[part].within if part in named_measures() else None
    return within is not None and (within == whole or is_part_of(within, whole))


def _census_year(product: Product) -> int | None:
    """A test census, such as that of 2018, has the tables of the census that it prepares."""
    return round(product.year, -1) if product.year and product.program == DECENNIAL else product.year


def variables_of(measure: str, product: Product) -> list[list[str]]:
    """The ways to get a measure from a product, best first; each is a list of variables to add."""
    product = replace(product, year=_census_year(product))
    for entry in _table()["products"]:
        if product.agrees_with(Product(entry["program"], None, entry.get("year"))) and (
            product.dataset is None or product.dataset in entry["datasets"]
        ):
            return [terms.split(" + ") for terms in entry.get(measure, [])]
    return []


@lru_cache(maxsize=1 << 14)
def words(text: str) -> str:
    """`forSale`, `FOR_SALE` and `For sale:` are all `for sale`."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\[\d+\]", "", text))
    return " ".join(re.findall(r"[^\W_]+|%", text.lower()))


def label_parts(label: str) -> list[str]:
    """The steps of a Bureau label, without the word for its column and the headings in capitals."""
    steps = [step for step in re.split(r"!!|; | - ", label) if words(step)]
    plain = [words(step) for step in steps if not (step.isupper() and len(steps) > 1)]
    return [step for step in plain if step not in ("estimate", "number", "count")]


_STATISTIC_LABEL = re.compile(
    r"\b(median|mean|average|rates?|density|per capita|index|quartile|quintile|ratios?(?! of income))\b"
    r"|^percent|^margin of error|^annotation|persons per"
)
_STATISTIC_NAME = re.compile(
    r"\b(med(?!ic|ia\b|ium)[a-z]*|mean|avg|average|pct[a-z]*|perc[a-z]*|per|share|rates?|ratio|dens[a-z]*"
    r"|index|gini|rank|year|moe|margin|(intpt)?(lat|lon|long|latitude|longitude))\d*\b|%|(pct|rate)$"
)
_STATISTIC_CODE = re.compile(r"HD02_\w+|\w+_\d{3,4}(PE|PM|M|P)|\w+_M\d{3}|HC0[234]_VC\d+|\w+_MOE_\w+")
_DOUBTFUL_NAME = re.compile(r"(estimate|value|mhi)|[a-z ]*\b(income|rent|price|value|age|size)")
_AMOUNT = re.compile(
    r"\b(area in square|land area|water area|aland|awater|arealand|areawatr|sqmi|sq mi)\d*\b"
)


def kind_of(column: str, label: str, variable: str | None, table_id: str | None, product: Product) -> Kind:
    """Whether a column that is no named measure may be summed, by its label, else its code, else its name."""
    table = (variable or table_id or "").partition(".")[0]
    listed = _table()["statistics"].get(
        ACS if product.program == ACS else str(_census_year(product) or 2010), ""
    )
    own = {variable, re.sub(r"(?<=\d)[A-Z]+$", "", table)}
    if _STATISTIC_CODE.fullmatch(column.upper()) or own & {*listed.split()}:
        return Kind.STATISTIC
    steps = [words(step) for step in re.split(r"!!|; | - ", label)]
    if any(_STATISTIC_LABEL.search(step) for step in steps) or "(percent)" in label.lower():
        return Kind.STATISTIC
    if not variable and not needs_table(column):
        if _STATISTIC_NAME.search(words(column)) and label != column:
            return Kind.STATISTIC
        if _DOUBTFUL_NAME.fullmatch(words(column)) and not label:
            return Kind.UNKNOWN
    if _AMOUNT.search(words(label or column)):
        return Kind.AMOUNT
    if variable and (product.program == DECENNIAL or re.fullmatch(r"[BCK]\d{5,6}[A-Z]*", table)):
        return Kind.PRESUMED_COUNT if table.startswith(("GCT", "QT")) else Kind.COUNT
    # The lines of profiles and subject tables mix counts with medians, and move from year to year.
    return Kind.UNKNOWN if not label and (variable or needs_table(column)) else Kind.PRESUMED_COUNT
