"""`json.loads`. The whole text is checked, but only the fields that a function reads become values."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.kernels import json_tape
from daskmr.columns.kernels.json_tape import AFTER, END, KIND, NODE, START
from daskmr.columns.packing import pack
from daskmr.columns.texts import Texts
from daskmr.columns.vector import MAX_BYTES, Numbers, Vector
from daskmr.columns.vectors import Constant, Lists, failure, merge, none_at, replaced
from daskmr.expressions.operations import numbers
from daskmr.expressions.operations.dispatch import Partly, PureFunction, Result
from daskmr.expressions.operations.text import needle_of

_PARSERS = {
    json_tape.INT: PureFunction("int", int, [numbers.parse_int]),
    json_tape.FLOAT: PureFunction("float", float, [numbers.parse_float]),
}
_CONSTANTS = {json_tape.TRUE: True, json_tape.FALSE: False, json_tape.NULL: None}
_DECODE = json.JSONDecoder().raw_decode


@dataclass(frozen=True, eq=False)
class Documents:
    """Some texts of JSON, and the tape of their nodes."""

    source: Texts
    tape: Array

    def values(self, nodes: Array) -> Vector:
        kinds = self.tape[KIND:].take(nodes)
        if len(nodes) and kinds.min() == kinds.max():
            return self._of_kind(kinds[0], nodes)
        groups = [(kind, (kinds == kind).nonzero()[0]) for kind in np.bincount(kinds).nonzero()[0].tolist()]
        return merge(len(nodes), [(rows, self._of_kind(kind, nodes.take(rows))) for kind, rows in groups])

    def found(self, nodes: Array, otherwise: Vector) -> Vector:
        """The values of the nodes that are not -1."""
        return replaced(otherwise, nodes >= 0, lambda rows: self.values(nodes.take(rows)))

    def texts(self, nodes: Array, margin: int = 0) -> Texts:
        starts, ends = (self.tape[entry:].take(nodes).astype(np.int64) for entry in (START, END))
        return self.source.between(starts + margin, ends - margin)

    def decoded(self, nodes: Array) -> list[Any]:
        return [value for value, _ in map(_DECODE, self.texts(nodes).tolist())]

    def _of_kind(self, kind: int, nodes: Array) -> Vector:
        if kind in _CONSTANTS:
            return Constant(_CONSTANTS[kind], len(nodes))
        if kind in _PARSERS:
            return _PARSERS[kind](self.texts(nodes))
        if kind == json_tape.STRING:
            return self.texts(nodes, 1)
        if kind == json_tape.OBJECT:
            return JsonObjects(self, nodes)
        if kind == json_tape.ESCAPED_STRING:
            return pack(self.decoded(nodes))
        room = int((self.tape[AFTER:].take(nodes) - nodes).sum()) // NODE
        offsets, children = np.empty(len(nodes) + 1, np.int64), np.empty(room, np.int64)
        count = json_tape.elements(self.tape, nodes, len(nodes), offsets, children)
        return Lists.of(self.values(children[:count]), offsets)


class JsonObjects(Vector):
    """Dicts that are still text."""

    kind = dict

    def __init__(self, documents: Documents, nodes: Array) -> None:
        self.documents, self.nodes = documents, nodes

    def __len__(self) -> int:
        return len(self.nodes)

    def take(self, rows: Array) -> Vector:
        return JsonObjects(self.documents, self.nodes.take(rows))

    def tolist(self) -> list[Any]:
        return self.documents.decoded(self.nodes)

    def compact(self) -> Vector:
        return pack(self.tolist())

    def layout(self) -> Hashable:
        return self.documents

    def merged(self, size: int, pieces: Sequence[tuple[Array, Self]]) -> Vector:
        nodes = np.empty(size, np.int64)
        for rows, piece in pieces:
            nodes[rows] = piece.nodes
        return JsonObjects(self.documents, nodes)

    def members(self, key: str) -> Array:
        """The node of each object's value for a key, or -1."""
        found, documents = np.empty(len(self), np.int64), self.documents
        json_tape.member(documents.source.data, documents.tape, self.nodes, len(self), *needle_of(key), found)
        return found


def loads(text: Texts, /) -> Partly | None:
    size, roots = int(text.sizes.sum()) + len(text), np.empty(len(text), np.int64)
    if max(size, len(text.data)) > MAX_BYTES:
        return None
    specials = np.empty(len(text.data) // 8, np.uint8)
    for nodes in (size // 10 + 4096, 2 * size + 128):
        tape = np.empty(nodes * NODE, np.int32)
        if json_tape.scan(*text.spans, len(text.data), specials, tape, len(tape), roots) >= 0:
            break
    return Partly(Documents(text, tape).found(roots, none_at(roots)), roots < 0)


def field(objects: JsonObjects, key: str, /) -> Result:
    return objects.documents.found(objects.members(key), Constant(failure(KeyError), len(objects)))


def get(objects: JsonObjects, key: str, default: Vector | None = None, /) -> Result:
    return objects.documents.found(
        objects.members(key), none_at(objects.nodes) if default is None else default
    )


def contains(objects: JsonObjects, key: str, /) -> Result:
    return Numbers(objects.members(key) >= 0)


def truth(objects: JsonObjects, /) -> Result:
    return Numbers(objects.documents.tape[AFTER:].take(objects.nodes) > objects.nodes + NODE)
