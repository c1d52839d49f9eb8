"""Finding the class that `job.py[:Class]` names."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
import uuid
from types import ModuleType
from typing import Any

from daskmr.errors import JobError, blame


def load_class(target: str, base: type) -> Any:
    """The named subclass of `base` in a file, or its only one."""
    path, colon, name = target.rpartition(":")
    if not (colon and name.isidentifier()):
        path, name = target, ""
    module = load_module(path)
    found = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type)
        and issubclass(value, base)
        and (name or value.__module__ == module.__name__)
    }
    if name in found:
        return found[name]
    # A class that another one extends is a helper, and not the job.
    leaves = {
        kind for kind in found.values() if not any(kind in other.__mro__[1:] for other in found.values())
    }
    if not name and len(leaves) == 1:
        return leaves.pop()
    if name or not found:
        raise JobError(f"{path}: there is no subclass of {base.__name__}{name and f' named {name}'} in it")
    raise JobError(
        f"{path}: it has several jobs ({', '.join(found)}). Name one, as in {path}:{next(iter(found))}"
    )


def load_module(path: str) -> ModuleType:
    """Import a file as Python would run it, beside its own modules, but not as `__main__`."""
    if not os.path.isfile(path):
        raise JobError(f"{path}: no such file")
    path = os.path.abspath(path)
    sys.path.insert(0, os.path.dirname(path))
    name = f"job_{uuid.uuid4().hex[:8]}"  # the file may be called anything, even "re.py"
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, path))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except JobError:
        raise
    except Exception as error:
        raise blame(f"importing {path}", error) from error
    return module


def load_job(target: str) -> Any:
    """An instance of the `Job` in a file."""
    from daskmr.job import Job

    kind = load_class(target, Job)
    try:
        return kind()
    except Exception as error:
        raise blame(
            f"{kind.__name__}()",
            error,
            ["A job that is run from a file needs a default for every parameter."],
        ) from error
