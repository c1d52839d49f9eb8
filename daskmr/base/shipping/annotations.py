"""Reading and pickling annotations, so that user code has on a worker those that it has in the driver.

From Python 3.14 they are evaluated at their first use, and may use names that exist only for a type checker.
cloudpickle fails on such a function, leaves out the annotations of every class, and cannot send an alias
that a `type` statement made.
"""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import cloudpickle

from daskmr.base.dask_internals import class_namespace
from daskmr.base.shipping.local_modules import is_local

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    signature_of = partial(inspect.signature, annotation_format=Format.STRING)

    def annotations_of(owner: Any) -> dict[str, Any]:
        """A name that is not defined gives a `ForwardRef`. If Python can give none, there are none."""
        try:
            return get_annotations(owner, format=Format.FORWARDREF)
        except TypeError:  # such as `"Node" | None`, which does no harm until something reads it
            return {}

else:
    signature_of, annotations_of = inspect.signature, inspect.get_annotations


def _reduce_alias(alias: Any) -> Any:
    name, module = alias.__name__, sys.modules.get(alias.__module__)
    is_own = alias.__module__ == "__main__" or is_local(alias.__module__, module)
    if not is_own and getattr(module, name, None) is alias:
        return name
    # Its value may refer to the alias itself, so that is set afterwards.
    names, value = {"__name__": alias.__module__}, {}
    with suppress(Exception):  # a value that cannot be evaluated here cannot be there either
        value["_value"] = alias.__value__
    parameters = ", ".join(parameter.__name__ for parameter in alias.__type_params__)
    return (
        _new_alias,
        (name, parameters and f"[{parameters}]", names),
        (names, value),
        None,
        None,
        _fill_alias,
    )


def _new_alias(name: str, parameters: str, names: dict[str, Any]) -> Any:
    """Only the statement makes an alias whose value is looked up later."""
    exec(f"type {name}{parameters} = _value", names)
    return names[name]


def _fill_alias(alias: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    state[0].update(state[1])


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    # By default a reference would take along all the globals that it may be looked up in.
    typing.ForwardRef: lambda one: (
        partial(typing.ForwardRef, module=one.__forward_module__),
        (one.__forward_arg__,),
    ),
    typing.ParamSpec: lambda one: (typing.ParamSpec, (one.__name__,)),
    typing.ParamSpecArgs: lambda one: (typing.ParamSpecArgs, (one.__origin__,)),
    typing.ParamSpecKwargs: lambda one: (typing.ParamSpecKwargs, (one.__origin__,)),
    typing.TypeVarTuple: lambda one: (typing.TypeVarTuple, (one.__name__,)),
}
if sys.version_info >= (3, 12):
    _REDUCERS[typing.TypeAliasType] = _reduce_alias


class AnnotationPickler(cloudpickle.Pickler):
    """cloudpickle's, with annotations and slots as they are in this process."""

    dispatch_table = cloudpickle.Pickler.dispatch_table.new_child(_REDUCERS)

    def reducer_override(self, value: Any) -> Any:
        try:
            reduced = super().reducer_override(value)
        except Exception:  # evaluating a function's annotations may raise anything
            if type(value) is not FunctionType:
                raise
            return super().reducer_override(_with_evaluated_annotations(value))
        is_class_by_value = isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 6
        if is_class_by_value and (annotations := annotations_of(value)):
            attributes, _ = reduced[2]
            attributes["__annotations__"] = annotations
        if is_class_by_value and _declares_slots(value):
            # Or the copy's objects would have a `__dict__`, and could not be unpickled as the original's.
            class_namespace(reduced[1])["__slots__"] = vars(value)["__slots__"]
        return reduced


def _declares_slots(kind: type) -> bool:
    """`NamedTuple` gives a class its slots, and refuses one that comes with them."""
    is_named_tuple = NamedTuple in vars(kind).get("__orig_bases__", ())
    return "__slots__" in vars(kind) and not is_named_tuple and not issubclass(kind, Enum)


def _with_evaluated_annotations(function: FunctionType) -> FunctionType:
    """A copy, so that the user's function stays as it is."""
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    for name in ("__qualname__", "__module__", "__doc__", "__kwdefaults__", "__dict__"):
        setattr(copy, name, getattr(function, name))
    copy.__annotations__ = annotations_of(function)
    return copy
