"""Every kernel, and the types of arrays that jobs give it. `scripts/list_kernel_types.py` records those."""

from __future__ import annotations

import pkgutil
import re
import tomllib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from daskmr.columns.kernels.native import Kernel

TYPES_FILE = Path(__file__).with_name("types.toml")


def all_kernels() -> dict[str, Callable[..., int]]:
    """The function of each kernel in this folder, by a name such as `spans.find`."""
    found = {}
    for module in pkgutil.iter_modules([str(TYPES_FILE.parent)]):
        for value in vars(import_module(f"{__package__}.{module.name}")).values():
            if isinstance(value, Kernel):
                function = vars(value)["__wrapped__"]
                found[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return dict(sorted(found.items()))


def recorded_types() -> dict[str, list[str]]:
    """For each kernel, the codes that `native.stored_name` gives to its arguments."""
    return tomllib.loads(TYPES_FILE.read_text())


def types_of(codes: str) -> tuple[Any, ...]:
    return tuple(None if code == "n" else np.dtype(code).type for code in re.findall(r"n|\w\d", codes))
