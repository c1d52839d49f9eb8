"""Objects of the user's classes as columns."""

import dataclasses
import enum
import functools
import pickle
from collections import namedtuple
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pytest

from daskmr.columns.arrays import array_of
from daskmr.columns.arrow import to_arrow
from daskmr.columns.classes import Attribute, traits_of
from daskmr.columns.instances import Instances
from daskmr.columns.needs import ALL, projected
from daskmr.columns.numbering import Numbering
from daskmr.columns.packing import pack
from daskmr.columns.plain import is_plain
from daskmr.columns.vector import Objects
from daskmr.columns.vectors import concat

T = TypeVar("T")
Old = namedtuple("Old", "a b")


class Typed(NamedTuple):
    a: int
    b: str = ""

    @property
    def twice(self):
        return 2 * self.a


class Extended(Old):
    def shown(self):
        return self.b


@dataclasses.dataclass
class Mutable(Generic[T]):
    a: int
    b: T


@dataclasses.dataclass(frozen=True, order=True)
class Frozen:
    a: int
    b: str


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    a: int
    b: str


class Equal:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __eq__(self, other):
        return vars(self) == vars(other)

    def __hash__(self):
        return hash(self.a)


class Known:
    def __init__(self, a, b):
        self.a, self.b = a, b


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


KINDS = [Old, Typed, Extended, Mutable, Frozen, Slotted, Equal]


def some(kind):
    return [kind(number % 7, "xyz"[number % 3]) for number in range(50)]


@pytest.mark.parametrize("kind", KINDS)
def test_objects_come_back_from_columns(kind):
    vector = pack(values := some(kind))
    assert isinstance(vector, Instances)
    stored = pickle.loads(pickle.dumps(concat([vector.gather(np.arange(20)), vector.slice(20, 50)])))
    assert stored.tolist() == values
    assert set(map(type, stored.tolist())) == {kind}


def test_objects_that_copies_would_not_stand_for_stay_objects():
    shared, odd, linked = [Mutable(1, "")] * 50, some(Mutable), some(Mutable)
    odd[7].extra = 1
    for one in linked:
        one.b = Known(one, None)
    for values in (some(Known), shared, odd, linked):
        vector = pack(values)
        assert isinstance(vector, Objects)
        assert all(one is other for one, other in zip(vector.tolist(), values, strict=True))


@pytest.mark.parametrize(
    "members",
    [
        *({name: lambda *given: None} for name in ("__setattr__", "__getattr__", "__del__", "__reduce__")),
        {"total": functools.cached_property(len)},
        {"__eq__": functools.partial(max)},
    ],
)
def test_a_class_with_a_hook_is_refused(members):
    assert traits_of(type("Plain", (), {"__module__": __name__})) is not None
    hooked = type("Hooked", (), {"__module__": __name__, **members})
    assert traits_of(hooked) is None
    assert traits_of(type("Child", (hooked,), {"__module__": __name__})) is None


def test_a_class_with_a_metaclass_or_a_built_in_base_is_refused():
    assert traits_of(type("Meta", (type,), {})("Own", (), {"__module__": __name__})) is None
    for base in (dict, int, Exception, functools.partial, np.ndarray, tuple):
        assert traits_of(type("Own", (base,), {"__module__": __name__})) is None


def test_objects_are_plain_if_no_operation_can_run_their_code():
    assert is_plain([Old(1, [2]), Typed(1), Frozen(1, Colour.RED), Slotted(1, ""), Mutable(1, {})])
    assert not any(is_plain([one]) for one in (Equal(1, 2), Known(1, 2), Old(1, Known(1, 2))))


@pytest.mark.parametrize("kind", [Old, Typed, Frozen, Slotted, lambda a, b: list(Colour)[a == 1]])
def test_keys_are_numbered_as_a_dict_would(kind):
    batches = [some(kind), [(1, "y"), kind(1.0, "y"), kind(9, "")], some(kind)[::-1]]
    numbering, seen = Numbering(any_key=True), {}
    for keys in batches:
        numbers, firsts = numbering.number(pack(keys))
        new = [row for row, key in enumerate(keys) if key not in seen and key not in keys[:row]]
        assert sorted(firsts.tolist()) == new
        for key, number in zip(keys, numbers.tolist(), strict=True):
            assert seen.setdefault(key, number) == number
    assert len(set(seen.values())) == len(seen)


@pytest.mark.parametrize("kind", [Typed, Frozen])
def test_only_needed_fields_are_kept_unless_a_property_is_read(kind):
    vector = pack(some(kind))
    assert projected(vector, {Attribute("a"): ALL}).tolist() == [kind(one.a, None) for one in some(kind)]
    assert projected(vector, {Attribute("twice"): ALL}).tolist() == some(kind)


@pytest.mark.parametrize("kind", [Old, Mutable, Slotted])
def test_objects_are_structs_in_arrow(kind):
    assert to_arrow(pack(some(kind))).equals(array_of(some(kind), None))
