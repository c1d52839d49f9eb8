"""Fetch the national county table from the Census Bureau's API."""

import csv
import io
import json
import os
import tempfile
from dataclasses import dataclass
from html import escape
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, build_opener

import daskmr as mr

from ..variables.measures import named_measures, variables_of
from ..variables.products import ACS, DECENNIAL, Product

if TYPE_CHECKING:
    import pandas as pd

API_URL = "https://api.census.gov/data"
KEY_VARIABLE = "CENSUS_API_KEY"
_SIGN_UP = "https://api.census.gov/data/key_signup.html"
_CENSUS_DATASETS = {2000: "sf1", 2010: "sf1", 2020: "dhc"}
_TIMEOUT_SECONDS = 120
_LARGEST_REPLY = 1 << 26


@dataclass(frozen=True)
class Download:
    """The result of `download`."""

    path: Path
    product: Product
    counties: int

    def to_pandas(self) -> "pd.DataFrame":
        """The counties with their named measures, as `read` gives them."""
        import pandas as pd

        from ..rollup.reading import read
        from .describe import describe

        measures = describe(self.path, scheduler="sync", quiet=True).tables[0].measures
        areas = mr.compute(read(self.path, measures), scheduler="sync", quiet=True).value
        return pd.DataFrame([area.to_dict() for area in areas]).dropna(axis="columns", how="all")

    def __repr__(self) -> str:
        return f"Wrote {self.path}: {self.product}, {self.counties:,} counties."

    def _repr_html_(self) -> str:
        return f"<p>{escape(repr(self))}</p>"


def download(
    output: str | os.PathLike[str],
    *,
    year: int = 2010,
    survey: str | None = None,
    overwrite: bool = False,
    api_url: str = API_URL,
) -> Download:
    """Save every county's housing counts and population, in one request. The key is read from CENSUS_API_KEY.

    `survey` is `census`, `acs5` or `acs1`; by default the census in a census year, and else the 5-year ACS.
    The file is JSON if its name ends in `.json`, and else CSV; either states its year and product.
    """
    path, product = Path(output), _product(year, survey)
    if path.is_dir() or not path.parent.is_dir():
        raise mr.JobError(f"{path} must be the name of a file in a folder that exists.")
    if path.exists() and not overwrite:
        raise mr.JobError(f"{path} exists. Pass --overwrite to replace it.")
    if not (key := os.environ.get(KEY_VARIABLE, "").strip()):
        raise mr.JobError(
            f"the Bureau's API needs a key. Get a free one at {_SIGN_UP} and set {KEY_VARIABLE}."
        )
    if urlsplit(api_url).scheme not in ("http", "https"):
        raise mr.JobError("the API's address must begin with https:// or http://.")
    url = f"{api_url.rstrip('/')}/{year}/{'acs' if product.program == ACS else 'dec'}/{product.dataset}"
    variables = ["NAME", *_variables(product)]
    try:
        header, *counties = _table(_fetch(url, variables, key), variables)
    except _Refused as refusal:
        # Neither the request nor what the server echoed of it may show the key, in a message or a traceback.
        message = f"{url}: {refusal}".replace(key, "***").replace(quote_plus(key), "***")
    else:
        rows = [[*header, "year", "dataset"], *([*row, str(year), product.dataset] for row in counties)]
        _save(path, rows)
        return Download(path, product, len(counties))
    raise mr.JobError(message[:600])


def _product(year: int, survey: str | None) -> Product:
    survey = survey or ("census" if year in _CENSUS_DATASETS else "acs5")
    if survey == "census" and year in _CENSUS_DATASETS:
        return Product(DECENNIAL, _CENSUS_DATASETS[year], year)
    if year >= {"acs1": 2005, "acs5": 2009}.get(survey, year + 1):
        return Product(ACS, survey, year)
    raise mr.JobError(
        f"there is no {survey} table for {year}. The surveys are census (2000, 2010, 2020), acs5 (from 2009) "
        "and acs1 (from 2005)."
    )


def _variables(product: Product) -> list[str]:
    """The API's spelling of each named measure that the product's detailed tables have."""
    found: list[str] = []
    for measure in named_measures():
        ways = (terms for terms in variables_of(measure, product) if not terms[0].startswith("DP"))
        for table, line in (term.split(".") for term in next(ways, [])):
            if product.program == ACS:
                found += [f"{table}_{line:0>3}E", f"{table}_{line:0>3}M"]
            else:
                found.append(
                    f"{table}_{line:0>3}N" if product.year == 2020 else f"{table[0]}{table[1:]:0>3}{line:0>3}"
                )
    return list(dict.fromkeys(found))


class _Refused(Exception):
    pass


class _NoRedirects(HTTPRedirectHandler):
    """The API redirects only to a web page about keys, and a redirect would take the key along."""

    def redirect_request(self, *args: Any) -> None:
        return None


def _fetch(url: str, variables: list[str], key: str) -> bytes:
    query = urlencode({"get": ",".join(variables), "for": "county:*", "key": key}, safe=",:*")
    bad_key = (
        f"the API did not accept the key in {KEY_VARIABLE}. A new key works once its e-mail link is opened."
    )
    try:
        with build_opener(_NoRedirects).open(f"{url}?{query}", timeout=_TIMEOUT_SECONDS) as reply:
            if "X-DataWebAPI-KeyError" in reply.headers:
                raise _Refused(bad_key)
            return reply.read(_LARGEST_REPLY)
    except HTTPError as error:
        with error:
            if "X-DataWebAPI-KeyError" in error.headers or 300 <= error.code < 400:
                raise _Refused(bad_key) from None
            if error.code == 404:
                raise _Refused("the API has no such data set. That year may not be published yet.") from None
            said = " ".join(error.read(1 << 16).decode(errors="replace").split())
            raise _Refused(f"the API answered {error.code}. {'' if said.startswith('<') else said}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise _Refused(f"the request failed: {getattr(error, 'reason', error)}.") from None


def _table(reply: bytes, variables: list[str]) -> list[list[Any]]:
    try:
        rows = json.loads(reply)
    except ValueError:
        what = (
            "a web page" if reply.lstrip().startswith(b"<") else "cut short or not JSON" if reply else "empty"
        )
        raise _Refused(f"the reply is {what}, not a table. Check {KEY_VARIABLE}, or try again.") from None
    is_table = isinstance(rows, list) and all(isinstance(r, list) and len(r) == len(rows[0]) for r in rows)
    if not is_table or len(rows) < 2 or any(name not in rows[0] for name in (*variables, "state", "county")):
        raise _Refused("the reply is not the table of counties that was asked for.")
    return rows


def _save(path: Path, rows: list[list[Any]]) -> None:
    text = io.StringIO()
    if path.suffix.lower() == ".json":
        text.write("[" + ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "]\n")
    else:
        csv.writer(text, lineterminator="\n").writerows(rows)
    try:
        with tempfile.TemporaryDirectory(prefix=".daskmr-", dir=path.parent) as folder:
            Path(folder, "table").write_bytes(text.getvalue().encode())
            Path(folder, "table").replace(path)
    except OSError as error:
        raise mr.JobError(f"cannot write {path}: {error.strerror}.") from None
