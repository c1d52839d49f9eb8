"""One request to the Census Bureau's API. The key appears in no message and no traceback."""

import json
import time
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode, urljoin, urlsplit
from urllib.request import HTTPRedirectHandler, build_opener

import daskmr as mr

KEY_VARIABLE = "CENSUS_API_KEY"
_BAD_KEY = (
    f"the API did not accept the key in {KEY_VARIABLE}. A new key works once its e-mail link is opened."
)
_TIMEOUT_SECONDS = 120
_LARGEST_REPLY = 1 << 26
_BUSY = (429, 502, 503, 504)
#: Seconds before each further try, unless the server says how long to wait.
_WAITS = (1, 4, 15)
_LONGEST_WAIT = 60


class _Refused(Exception):
    pass


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would take the key along, and may end at a web page that looks like a success."""

    def redirect_request(self, *args: Any) -> None:
        return None


def get_rows(url: str, query: Mapping[str, str], key: str, needed: list[str]) -> list[dict[str, object]]:
    """The rows of a reply, which must have the `needed` columns."""
    try:
        return _rows(_fetch(url, urlencode({**query, "key": key}, safe=",:*")), needed)
    except _Refused as refusal:
        message = f"{url}: {refusal}".replace(key, "***").replace(quote_plus(key), "***")
    raise mr.JobError(message[:600])


def _fetch(url: str, query: str) -> bytes:
    waits = iter(_WAITS)
    while True:
        try:
            with build_opener(_NoRedirects).open(f"{url}?{query}", timeout=_TIMEOUT_SECONDS) as reply:
                if "X-DataWebAPI-KeyError" in reply.headers:
                    raise _Refused(_BAD_KEY)
                return reply.read(_LARGEST_REPLY)
        except HTTPError as error:
            with error:
                if error.code not in _BUSY or (wait := next(waits, None)) is None:
                    raise _Refused(_explained(url, error)) from None
                asked = error.headers.get("Retry-After", "")
            time.sleep(min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else wait)
        except (OSError, HTTPException, ValueError) as error:
            raise _Refused(f"the request failed: {getattr(error, 'reason', error)}.") from None


def _explained(url: str, error: HTTPError) -> str:
    target = urlsplit(urljoin(url, error.headers.get("Location", "")))._replace(query="", fragment="")
    is_redirect = 300 <= error.code < 400
    if "X-DataWebAPI-KeyError" in error.headers or (is_redirect and "key" in target.path.rpartition("/")[2]):
        return _BAD_KEY
    if is_redirect:
        return (
            f"the server redirects to {target.geturl()}, which is not followed, as the key would go along. "
            "The API may be down for maintenance, or a proxy may want a login. If it moved, pass --api-url."
        )
    if error.code == 404:
        return "the API has no such data set. That year may not be published yet."
    if error.code in _BUSY:
        return f"the API answered {error.code} to each of {len(_WAITS) + 1} tries. It is busy or down."
    said = " ".join(error.read(1 << 16).decode(errors="replace").split())
    return f"the API answered {error.code}. {'' if said.startswith('<') else said}"


def _rows(reply: bytes, needed: list[str]) -> list[dict[str, object]]:
    try:
        rows = json.loads(reply)
    except ValueError:
        if not reply:
            raise _Refused("the reply is empty: that table has no such areas.") from None
        what = "a web page" if reply.lstrip().startswith(b"<") else "cut short or not JSON"
        raise _Refused(f"the reply is {what}, not a table. Check {KEY_VARIABLE}, or try again.") from None
    is_table = isinstance(rows, list) and all(isinstance(r, list) and len(r) == len(rows[0]) for r in rows)
    if not is_table or len(rows) < 2 or any(name not in rows[0] for name in needed):
        raise _Refused("the reply is not the table that was asked for.")
    return [{name: row[rows[0].index(name)] for name in needed} for row in rows[1:]]
