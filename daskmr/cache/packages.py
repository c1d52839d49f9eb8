"""The versions of the installed packages that some code uses."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

# The engine stores its columns with these.
_ALWAYS = ("numpy", "pyarrow")
_OURS = {"daskmr", "daskmr_census"}


def distributions_of(modules: Iterable[str]) -> tuple[str, ...]:
    """The distributions that hold some top-level modules, and all that those require.

    Raises a `LookupError` with the name of a module that belongs to none.
    """
    names = set(modules) - sys.stdlib_module_names - _OURS - set(_ALWAYS)
    owners = metadata.packages_distributions() if names else {}  # which reads every package's list of files
    waiting = [distribution for name in names for distribution in owners[name]]
    found = set(_ALWAYS)
    while waiting:
        name = re.sub(r"[-_.]+", "-", waiting.pop()).lower()
        if name not in found and (distribution := _installed(name)):
            found.add(name)
            required = (one for one in distribution.requires or () if not re.search(r"extra\s*==", one))
            waiting += (re.split(r"[^\w.-]", one)[0] for one in required)
    return tuple(sorted(found))


def versions(distributions: Iterable[str]) -> str:
    """A digest of Python, daskmr and these distributions, as they are installed on this machine."""
    digest = hashlib.sha256(f"{sys.version_info[:3]} {_own_source()}".encode())
    for name in distributions:
        # The list of files has their digests, and so tells two builds with one version number apart.
        one = _installed(name)
        lines = [one.version, *(one.read_text("RECORD") or "").splitlines()] if one else []
        digest.update(repr([name, *(line for line in lines if not re.match(r"\.\./|.*,,$", line))]).encode())
    return digest.hexdigest()


def _installed(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


@cache
def _own_source() -> str:
    """Entries hold daskmr's own objects, so they are of one daskmr, also between its releases."""
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
