"""`--set NAME=VALUE`: the fields of a dataclass job, from the command line."""

from __future__ import annotations

import dataclasses
import datetime as dt
import enum
import types
import typing
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import click

from daskmr.base.redaction import secrets_in

_COLLECTIONS = (list, tuple, set, frozenset)


class _UnfitError(ValueError):
    """Says what a field takes, and unlike Python's own errors does not quote what it was given."""


def values_for(job: type, settings: Sequence[str]) -> dict[str, object]:
    """The arguments that some settings give, each of its field's type.

    No error repeats a value, since that may be a password.
    """
    fields, values = _fields(job), {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        name = name.replace("-", "_")
        if not equals or name not in fields:
            known = (
                f"The fields are {', '.join(fields)}."
                if fields
                else "The job is not a dataclass with fields."
            )
            problem = (
                f"there is no field {name!r}"
                if name.isidentifier() and text.strip("=")
                else "it takes NAME=VALUE"
            )
            raise click.BadParameter(f"{problem}. {known}", param_hint="--set")
        try:
            values[name] = _parsed(text, fields[name][1])
        except (ValueError, ArithmeticError, click.BadParameter) as error:
            advice = f": {error}" if isinstance(error, _UnfitError) else ""
            raise click.BadParameter(
                f"{name} takes {_named(fields[name][1])}{advice}", param_hint="--set"
            ) from None
    for name, (field, _) in fields.items():
        if name not in values and _default(field) is dataclasses.MISSING:
            raise click.UsageError(f"{job.__name__} needs --set {name}=VALUE")
    return values


def described(job: type) -> Iterator[tuple[str, str]]:
    """A row of help for each field. `field(metadata={"help": ...})` adds to it."""
    for name, (field, kind) in _fields(job).items():
        value = _default(field)
        shown = "..." if any(secrets_in(value, name)) else repr(value)
        default = "[required]" if value is dataclasses.MISSING else f"[default: {shown}]"
        yield f"--set {name}={_named(kind)}", f"{field.metadata.get('help', '')} {default}".strip()


def _fields(job: type) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    if not dataclasses.is_dataclass(job):
        return {}
    try:
        hints = typing.get_type_hints(job)
    except NameError as error:
        raise click.UsageError(f"the types of {job.__name__}'s fields cannot be looked up: {error}") from None
    return {field.name: (field, hints[field.name]) for field in dataclasses.fields(job) if field.init}


def _default(field: dataclasses.Field[Any]) -> object:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _named(kind: Any) -> str:
    return kind.__name__ if type(kind) in (type, enum.EnumType) else str(kind).replace("typing.", "")


def _parsed(text: str, kind: Any) -> object:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        if type(None) in arguments and text in ("", "None"):
            return None
        *earlier, last = (one for one in arguments if one is not type(None))
        for one in earlier:
            try:
                return _parsed(text, one)
            except (ValueError, ArithmeticError, click.BadParameter):
                continue
        return _parsed(text, last)
    if origin in _COLLECTIONS:
        items = [item.strip() for item in text.split(",")] if text else []
        kinds = arguments if origin is tuple and arguments and ... not in arguments else None
        pairs = zip(items, kinds or [arguments[0] if arguments else str] * len(items), strict=True)
        return origin(_parsed(*pair) for pair in pairs)
    if origin is typing.Literal:
        return _chosen(text, {str(one): one for one in arguments})
    if isinstance(kind, enum.EnumType):
        return _chosen(text, dict(kind.__members__))
    if kind is bool:
        return click.BOOL(text)
    if kind in (dt.date, dt.datetime, dt.time):
        return kind.fromisoformat(text)
    if kind in (str, Any):
        return text
    if kind in (int, float, Decimal) or (isinstance(kind, type) and issubclass(kind, PurePath)):
        return kind(text)
    raise _UnfitError("no value of that type can be given as text")


def _chosen(text: str, choices: dict[str, object]) -> object:
    if text not in choices:
        raise _UnfitError(f"one of {', '.join(choices)}")
    return choices[text]
