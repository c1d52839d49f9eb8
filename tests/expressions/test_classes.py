"""Functions that make and use objects of the user's classes, against CPython."""

# ruff: noqa: E501 (rows of programs)

import copy
import functools

import pyarrow.parquet as pq
import pytest
from against_python import both_ways, check, define, exactly, small_batches_too, usage_of  # noqa: F401

import daskmr as mr
from daskmr.expressions.compiler.program import UntranslatableError
from daskmr.expressions.compiler.translate import translate

CLASSES = """
import abc, collections, dataclasses, enum, functools, itertools, logging, sys
from dataclasses import InitVar, dataclass, field
from typing import ClassVar, NamedTuple

Pair = collections.namedtuple("Pair", "left right", defaults=[0])

class Trip(NamedTuple):
    city: str
    km: int
    year: float = 2.5

    @property
    def is_long(self):
        return self.km > 4

    def cost(self, rate=2, *, tip=0):
        return self.km * rate + tip

    @classmethod
    def parse(cls, x):
        return cls(str(x % 3), x)

    @staticmethod
    def double(x):
        return 2 * x

class Size(enum.Enum):
    SMALL = 0
    LARGE = 1

    @property
    def letter(self):
        return "L" if self is Size.LARGE else "S"

class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1

@dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int = 1
    UNIT: ClassVar[int] = 10

    def norm(self):
        return abs(self.x) + abs(self.y) * self.UNIT

@dataclass(slots=True)
class Box:
    name: str
    tags: list = field(default_factory=list)
    at: Point = Point(0)
    count: int = field(default=3, init=False)
    size: Size = field(default=Size.SMALL, kw_only=True)

@dataclass(frozen=True)
class Vec:
    x: float
    y: float

    def __add__(self, other):
        if not isinstance(other, Vec):
            return NotImplemented
        return type(self)(self.x + other.x, self.y + other.y)

    def __rmul__(self, k):
        return Vec(k * self.x, k * self.y)

    def __lt__(self, other):
        return self.x < other.x

    def __bool__(self):
        return self.x != 0

    def __len__(self):
        return self.y

    def __str__(self):
        return f"<{self.x}>"

    def __getitem__(self, at):
        return self.y if at else self.x

@dataclass
class Shape(abc.ABC):
    side: int

    @abc.abstractmethod
    def area(self): ...

    def describe(self):
        return f"{type(self).__name__} {self.area()}"

class Square(Shape):
    def area(self):
        return self.side**2

class Cube(Square):
    def area(self):
        return 6 * super().area()

class Tally:
    __slots__ = ("total", "count", "best")

    def __init__(self):
        self.total = self.count = self.best = 0

    def add(self, x):
        self.total += x
        self.count += 1
        if x > self.best:
            self.best = x
        return self

    def merge(self, other):
        self.total, self.count, self.best = self.total + other.total, self.count + other.count, max(self.best, other.best)
        return self

class Entry:
    def __init__(self, x, **extra):
        self.tags, self.extra = [], extra
        if x % 2:
            self.odd = True
        self.km = x

    @property
    def km(self):
        return self._metres // 1000

    @km.setter
    def km(self, x):
        self._metres = 1000 * x

class Marked(Entry):
    def __init__(self, x):
        super().__init__(x, marked=True)
        self.tags.append(x)

@dataclass(frozen=True)
class Span:
    start: int
    length: InitVar[int]
    end: int = field(init=False)

    def __post_init__(self, length):
        if length < 0:
            raise ValueError(length)
        object.__setattr__(self, "end", self.start + length)

@functools.total_ordering
class Version:
    RATES = {0: 5, 1: 7}
    seen = []

    def __init__(self, number):
        self.number = number

    def __eq__(self, other):
        return self.number == other.number

    def __lt__(self, other):
        return self.number < other.number

    def __call__(self, x):
        return self.RATES[self.number % 2] * x

class Shown(enum.Enum):
    OFF, ON = 0, 1

    def __str__(self):
        return self.name.lower()

ZERO, MISSING = Vec(0, 0), object()
ENTRIES = {n: Entry(n) for n in range(3)}
CITIES = {n: Trip("abc"[n], n) for n in range(3)}
"""
NUMBERS = list(range(-3, 12))


def on_columns(source, records=NUMBERS):
    ran, answers = check(define(CLASSES + source), records)
    assert ran == answers > 0


@pytest.mark.parametrize(
    "body",
    [
        "Pair(x), Pair(right=x, left=1).right, Pair(x, 2)[-1], Pair(x, 2)[:1], len(Pair(x)), [*Pair(x, 2)]",
        "Pair._make([x, 1]), Pair(x)._replace(right=x), Pair(x)._asdict(), Pair._fields, Pair(x)._fields",
        "Pair(x, 1) == (x, 1), Pair(x, 1) < Pair(3, 1), Pair(x) + Pair(1), str(Pair(x)), max(Pair(x), (2, 2))",
        "Trip(*('a', x)).year, Trip(**{'km': x, 'city': 'b'}), Trip.parse(x).is_long, Trip.double(x)",
        "Trip('a', x).cost(), Trip('a', x).cost(3, tip=x), Trip.cost(Trip('', x)), Trip('', x).double(x)",
        "CITIES[x % 3].city, CITIES[x % 3].cost(), CITIES[0].km, CITIES[1]._replace(km=x)",
        "Point(x).norm(), Point(x) < Point(2, 2), Point(x) == Point(1), repr(Point(y=x, x=2)), Point(x).UNIT",
        "Box('a'), Box(str(x), [x], size=Size.LARGE).size.name, Box('a', at=Point(x)).at.norm(), Box('').count",
        "dataclasses.asdict(Box('a', [Point(x)])), dataclasses.astuple(Box('a', [x], Point(x)))",
        "dataclasses.replace(Point(x), y=x), dataclasses.replace(Box('a', [x]), name='b')",
        "Size(x % 2).letter, Size(x % 2) is Size.SMALL, Size['LARGE' if x else 'SMALL'].value, Size(x)",
        "Level(x % 2) + 1, Level.HIGH > x, Size(x % 2) in {Size.LARGE}, [one.value * x for one in Size]",
        "Vec(x, 1) + Vec(2, x), 3 * Vec(x, 1), ZERO + Vec(x, x), Vec(x, 0) > Vec(1, 0), Vec(x, 2)[x % 2]",
        "Vec(x, 1) == Vec(2, 1), Vec(x, 1) != Vec(2, x), Point(1, x) >= Point(x, 3)",
        "Version(x) >= Version(2), Version(x)(3), vars(Version(x)), json.dumps(Point(x).__dict__)",
        "f'{Shown(x % 2)}', str(Shown.ON), Shown(x % 2) == Shown.ON",
        "(Entry(x) if x else None) or x, not Tally()",
        "ENTRIES[x].km, ENTRIES.get(x + 1), x in ENTRIES, isinstance(x, int | float)",
        "Trip(*('a', x, 1.5)[: x % 4]), '{left}'.format(**Pair(x)._asdict())",
        "not Vec(x, 1), len(Vec(1, x)), str(Vec(x, 1)), f'{Vec(x, 1)}!'",
        "(Square(x) if x % 2 else Cube(x)).describe(), [one.area() for one in (Square(x), Cube(x))]",
        "isinstance(Cube(x) if x else None, Shape), isinstance(x, (Point, int)), isinstance(Size(0), Size)",
        "type(x) is int, type(Point(x) if x else x) is Point, type(x).__name__, getattr(Point(x), 'y')",
        "{'a': x}.get('b' if x else 'a', MISSING) is MISSING",
        "operator.attrgetter('at.x', 'name')(Box('a', [], Point(x)))",
        "Tally().add(x).add(2), Entry(x, a=1), Marked(x), Marked(x).km, Span(1, x), (tuple(), str(), x)",
        "max([Trip('a', n) for n in range(x)], key=lambda trip: trip.cost()).km",
    ],
)
def test_expressions(body):
    on_columns(f"def f(x):\n    return {body}")


@pytest.mark.parametrize(
    "body",
    ["Trip('a', x).nothing", "Pair(x)._replace(up=1)", "Point(x) + Point(1)", "Vec(x, 1) + 1", "Shape(x)"],
)
def test_what_python_refuses_is_refused(body):
    try:
        assert check(define(CLASSES + f"def f(x):\n    return {body}"), NUMBERS)[0] == 0
    except UntranslatableError:
        with pytest.raises((AttributeError, TypeError)):
            define(CLASSES + f"def f(x):\n    return {body}")(1)


@pytest.mark.parametrize(
    "body",
    [
        "entry = Entry(x); entry.km += 1; entry.tags.append(x); setattr(entry, 'more', 1); return entry",
        "box = Box('a'); same = box; same.name += 'b'; same.tags.append(x); return box.name, box.tags",
        "pair = Pair([], []); pair.left.append(x); pair[1].append(2); return pair",
        "tally = Tally(); tally.add(x); before = tally.total; tally.add(x); return before, tally",
    ],
)
def test_changes_in_place(body):
    on_columns(f"def f(x):\n    {body}")


def test_class_patterns():
    on_columns("""
def f(x):
    match (Point(x, x % 2), Trip("a", x), x, None)[x % 4]:
        case Point(0): return "origin"
        case Point(across, y=0): return across
        case Trip(is_long=True, km=km): return -km
        case int(): return "number"
""")


def test_objects_that_python_made_are_told_apart_by_class():
    names = define(CLASSES + "f = lambda: (lambda one: (one.area(), one.side), Square, Cube)")()
    function, square, cube = names

    class Other:
        side = 1

        def area(self):
            return "other"

    hidden = square(3)
    hidden.area = lambda: "own"
    assert check(function, [square(n) for n in range(9)] + [cube(n) for n in range(9)]) == (18, 18)
    assert check(function, [cube(2), Other(), None]) == (1, 2)
    assert check(function, [hidden]) == (0, 1)


def test_a_method_with_effects_is_not_translated():
    source = "LOG = []\nclass Row(NamedTuple):\n    a: int\n    def save(self):\n        LOG.append(self)\n"
    with pytest.raises(UntranslatableError):
        translate(define(CLASSES + source + "f = lambda row: row.save()"), "value", {})


@pytest.mark.usefixtures("small_batches_too")
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("map(lambda x: (one := Version(x)).seen.append(x) or len(one.seen))", [1, 2, 3]),
        ("map(Entry).map(lambda one: (one, one)).map(lambda pair: pair[0] is pair[1])", [True] * 3),
        ("map(Entry).map(lambda one: [one, one]).flatten().frequencies().pluck(1)", [2] * 3),
        ("map(lambda x: [Tally()] * 2).flatten().map(lambda one: one.add(1).count)", [1, 2] * 3),
    ],
)
def test_what_is_shared_stays_shared(steps, expected):
    bag = define(CLASSES + f"f = lambda numbers: numbers.{steps}")(mr.from_sequence(range(3), npartitions=1))
    assert bag.compute(scheduler="sync") == expected


JOBS = {
    "through a sort and a join": """
        trips = numbers.map(Trip.parse).filter(lambda trip: trip.is_long)
        ordered = mr.sort(trips, key=lambda trip: -trip.cost()).map(lambda trip: (trip.km % 5, trip))
        boxes = numbers.filter(lambda x: x < 5).map(lambda x: (x, Box("b", [x], Point(x))))
        return mr.join(ordered, boxes).map(lambda pair: (pair[1][0].city, pair[1][1].at.norm()))
    """,
    "keys": """
        keys = numbers.map(lambda x: (Pair(x % 3), Point(x % 2), Size(x % 2), Level(x % 2), (x % 3, 0))[x % 5])
        return keys.frequencies().map(lambda pair: (repr(pair[0]), pair[1]))
    """,
    "a named tuple as a state": """
        add = lambda total, x: Pair(total.left + 1, total.right + x)
        return numbers.foldby(lambda x: x % 7, add, Pair(0), lambda a, b: Pair(a[0] + b[0], a[1] + b[1]))
    """,
    "a state that is replaced": """
        return numbers.foldby(lambda x: x % 7, lambda total, x: total._replace(left=total.left + x), Pair(0, "a"))
    """,
    "an operator as a fold": """
        return numbers.map(lambda x: Vec(x, x % 3)).foldby(lambda vec: vec.y, operator.add)
    """,
    "an object as a state": """
        return numbers.foldby(lambda x: x % 7, Tally.add, Tally(), Tally.merge)
    """,
    "objects that merge": """
        return numbers.map(lambda x: Tally().add(x)).foldby(lambda one: one.best % 7, lambda a, b: a.merge(b))
    """,
    "a dict and a list that are changed in place": """
        def add(state, x):
            state["count"] += 1
            state["range"][0] = min(state["range"][0], x)
            if x > state["most"]:
                state["most"] = x
            return state
        return numbers.foldby(lambda x: x % 7, add, {"count": 0, "range": [99, 0], "most": 0})
    """,
    "the best of some fields": """
        return numbers.foldby(lambda x: x % 7, lambda best, x: Point(x % 100, x) if x % 100 > best.x else best, Point(-1))
    """,
    "named tuples as ranks": """
        return numbers.map(lambda x: Pair(x % 13, -x)).topk(5)
    """,
    "the best record": """
        trips = numbers.map(Trip.parse)
        return trips.foldby(lambda trip: trip.city, lambda a, b: a if a.cost() >= b.cost() else b)
    """,
}


@pytest.mark.usefixtures("small_batches_too")
@pytest.mark.parametrize(
    ("made", "binop", "start", "combine"),
    [
        ("x - 900", "Tally.add", "Tally()", "Tally.merge"),
        ("x / 7", "Tally.add", "Tally().add(2.5)", None),
        ("Tally().add(x)", "Tally.merge", None, "Tally.merge"),
        ("Vec(x, x / 4)", "operator.add", "ZERO", "operator.add"),
        ("x if x % 500 else 2**70", "Tally.add", "Tally()", "Tally.merge"),
        ("x", "lambda box, x: box.tags.append(x) or box", "Box('a')", None),
        ("x", "lambda pair, x: Pair(pair.left + x, max(pair.right, x))", "Pair(10, 5)", None),
    ],
)
def test_a_fold_into_objects_gives_what_reduce_gives(made, binop, start, combine):
    make, binop, start, combine = define(f"{CLASSES}f = (lambda x: {made}), ({binop}), {start}, {combine}")
    options = {"initial": start} if start is not None else {}
    bag = (
        mr.from_sequence(range(2000), npartitions=3)
        .map(make)
        .foldby(lambda _: 0, binop, combine=combine, **options)
    )
    expected = functools.reduce(binop, map(make, range(2000)), *copy.deepcopy(options).values())
    assert exactly(bag.compute(scheduler="sync")) == exactly([(0, expected)])


@pytest.mark.parametrize(("made", "change"), [("Point(x)", "a.x += b.x"), ("(x, 1)", "a[0] += b[0]")])
def test_a_fold_that_assigns_to_a_frozen_state_fails(made, change):
    failing = job(f"""
        def add(a, b):
            {change}
            return a
        return numbers.map(lambda x: {made}).fold(add)
    """)
    with pytest.raises(mr.JobError, match="assign"):
        failing.compute(scheduler="sync")


def job(body):
    return define(CLASSES + "def f(numbers):" + body)(mr.from_sequence(range(2000), npartitions=3))


@pytest.mark.usefixtures("small_batches_too")
@pytest.mark.parametrize("name", JOBS)
def test_jobs_run_on_columns(name):
    result = both_ways(job(JOBS[name]))
    assert result.value
    assert all(fell_back == in_python == 0 for _, fell_back, in_python in usage_of(result).values())


@pytest.mark.usefixtures("small_batches_too")
@pytest.mark.parametrize("write", [mr.write_parquet, mr.write_csv, mr.write_jsonl, mr.write_text])
@pytest.mark.parametrize(
    "made",
    [
        "Trip('a', x)",
        "Pair(x, 'a')",
        "Point(x)",
        "(Pair(x % 3), Point(x))",
        "(x, Trip('a', x))",
        "{'at': Point(x), 'to': Pair(x)}",
    ],
)
def test_writers_take_objects_on_columns_as_they_take_pythons(write, made, tmp_path):
    function, written = define(f"{CLASSES}f = lambda x: {made}"), []
    for name, bag in [
        ("columns", mr.from_sequence(range(9), npartitions=1).map(function)),
        ("python", mr.from_sequence([function(x) for x in range(9)], npartitions=1)),
    ]:
        mr.compute(write(bag, tmp_path / name, compute=False), scheduler="sync", history=False)
        (part,) = (tmp_path / name).glob("part-*")
        written.append(pq.read_table(part) if write is mr.write_parquet else part.read_text())
    assert written[0] == written[1]


def test_a_cluster_and_its_cache_give_back_the_users_own_classes(client, tmp_path):
    bag, box, point = job("""
        boxes = numbers.map(lambda x: Box("a", [], Point(x))).persist(scheduler="sync")
        return mr.sort(boxes, key=lambda one: -one.at.norm()), Box, Point
    """)
    for _ in range(2):
        result = mr.compute(bag, scheduler=client, cache=tmp_path, history=False)
        assert result.value == [box("a", [], point(x)) for x in reversed(range(2000))]


def test_a_shuffle_carries_only_the_fields_that_are_read():
    ordered = job("""
        boxes = numbers.map(lambda x: Box("a" * 50, [x], Point(x)))
        return mr.sort(boxes, key=lambda box: -box.at.x).map(lambda box: box.at.norm())
    """)
    assert "keeps at.UNIT, at.x, at.y;" in ordered.explain()
    assert both_ways(ordered).value == list(range(2009, 9, -1))
