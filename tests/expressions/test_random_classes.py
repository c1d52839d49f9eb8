"""Random classes, and random functions that make, read and change their objects, against CPython."""

# ruff: noqa: E501 (rows of programs)

import random
import textwrap

import pytest
from against_python import ROUNDS, both_ways, check, define, exactly, small_batches_too  # noqa: F401

import daskmr as mr
from daskmr.expressions.compiler.program import UntranslatableError

IMPORTS = """
import collections, dataclasses, enum, functools, typing
class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)
def spread(*items, scale=1, **named):
    return scale * len(items) + sum(items) + sum(named.values())
"""
#: The first are of fields that cannot be assigned.
STYLES = ["named tuple", "subclass", "frozen", "dataclass", "slots", "plain", "plain slots", "child"]
FIELDS = ["a", "year", "count", "b"]
RECORDS = [*range(-4, 9), 2**62, 0.5, -0.0, None, "7"]


class Writer:
    """Writes the classes `C0` and `C1`, which may have methods of one name, and code that uses them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.styles = [self.random.choice(STYLES) for _ in range(2)]
        self.fields = self.random.sample(FIELDS, 2)
        self.source = IMPORTS + "".join(map(self.definition, range(2)))

    def pick(self, *options):
        return self.random.choice(options)()

    def number(self, numbers, objects, depth=2, methods=True):
        def other():
            return self.number(numbers, objects, depth - 1, methods)

        def one():
            return self.instance(numbers, objects, depth - 1) if methods else self.random.choice(objects)

        simple = [*numbers, *(f"{name}.{field}" for name in objects for field in self.fields), "1", "3"]
        if depth <= 0:
            return self.random.choice(simple)
        options = [
            lambda: self.random.choice(simple),
            lambda: f"({other()} {self.random.choice(['+', '-', '*', '//', '%'])} {other()})",
            lambda: f"({other()} if {other()} > {other()} else {other()})",
            lambda: f"Colour({other()} % 3).value",
            lambda: f"spread({other()}, *({other()},), z={other()}, **{{'scale': {other()}}})",
            lambda: f"functools.partial(max, {other()})({other()})",
            lambda: f"sum(getattr({one()}, name) for name in {tuple(self.fields)})",
        ]
        if methods:
            options += [
                lambda: f"{one()}.{self.random.choice(self.fields)}",
                lambda: f"{one()}.size",
                lambda: f"{one()}.score({self.random.choice(['', 'k=', ''])}{other()})",
                lambda: f"isinstance({one()}, C{self.random.randrange(2)})",
                lambda: f"(not {one()})",
                lambda: f"({one()} {self.random.choice(['==', '!=', '<', '>='])} {one()})",
                lambda: f"max([{one()}, {one()}], key=lambda o: o.size).score()",
            ]
        return self.pick(*options)

    def instance(self, numbers, objects, depth):
        def value():
            return self.number(numbers, objects, depth - 1)

        def one():
            return self.instance(numbers, objects, depth - 1)

        kind, (first, second) = f"C{self.random.randrange(2)}", self.fields
        if depth <= 0:
            return self.random.choice([*objects, *objects, f"{kind}({self.random.choice(numbers)})"])
        return self.pick(
            one,
            lambda: f"{kind}({value()}, {value()})",
            lambda: f"{kind}({second}={value()}, {first}={value()})",
            lambda: f"{kind}.of({value()})",
            lambda: f"({one()} if {value()} else {one()})",
            lambda: f"({one()} + {one()})",
            lambda: f"{one()}.moved({value()})",
        )

    def definition(self, number):
        style, (first, second) = self.styles[number], self.fields
        kind, declared = f"C{number}", f"{first}: int\n{second}: int = 2\n"
        initialiser = (
            f"def __init__(self, {first}, {second}=2):\n self.{first} = {first}\n self.{second} = {second}\n"
        )
        head, body = {
            "named tuple": (f"class {kind}(typing.NamedTuple):", declared),
            "subclass": (f"class {kind}(collections.namedtuple('T', {self.fields}, defaults=[2])):", ""),
            "frozen": (f"@dataclasses.dataclass(frozen=True, order=True)\nclass {kind}:", declared),
            "dataclass": (f"@dataclasses.dataclass\nclass {kind}:", declared),
            "slots": (f"@dataclasses.dataclass(slots=True, order=True)\nclass {kind}:", declared),
            "plain": (f"class {kind}:", initialiser),
            "plain slots": (f"class {kind}:", f"__slots__ = {self.fields}\n{initialiser}"),
            "child": (
                f"class Base{number}:\n{textwrap.indent(initialiser, ' ')}class {kind}(Base{number}):",
                "def __init__(self, *args, **named):\n super().__init__(*args, **named)\n",
            ),
        }[style]

        def own(*numbers, others=()):
            return self.number(numbers, ["self", *others], 1, methods=False)

        moved = f"return type(self)(self.{first} + k, self.{second})"
        if style in STYLES[:2]:
            moved = f"return self._replace({first}={own('k')})"
        elif style == "frozen":
            moved = f"return dataclasses.replace(self, {second}={own('k')})"
        elif self.random.random() < 0.5:
            moved = f"self.{first} += {own('k')}\n return self"
        body += f"@property\ndef size(self):\n return {own()}\ndef score(self, k=1):\n return {own('k', 'self.size')}\n"
        body += f"@classmethod\ndef of(cls, k):\n return cls(k, k % 3)\ndef moved(self, k):\n {moved}\n"
        body += f"def __add__(self, other):\n return {kind}({own(others=['other'])}, self.{second} + other.{second})\n"
        extras = [
            f"def __bool__(self):\n return {own()} > 1\n",
            f"def __eq__(self, other):\n return {own(others=['other'])} > 2\n",
        ]
        if style in ("dataclass", "slots"):
            extras.append(f"def __post_init__(self):\n if self.{first} > 3:\n  self.{second} = {own()}\n")
        if style not in ("frozen", "slots"):
            extras.append("def __lt__(self, other):\n return self.size < other.size\n")
        body += "def __repr__(self):\n return 'no address'\n" * (style in STYLES[-3:])
        body += "".join(extra for extra in extras if self.random.random() < 0.3)
        return f"{head}\n{textwrap.indent(body, ' ')}"

    def statement(self):
        def value():
            return self.number(["x"], ["p", "q"])

        name, field = self.random.choice("pq"), self.random.choice(self.fields)
        return self.pick(
            lambda: f"{name} = {self.instance(['x'], ['p', 'q'], 2)}",
            lambda: f"x = {value()}",
            lambda: f"if {value()}: {name} = {self.instance(['x'], ['p', 'q'], 1)}",
            lambda: f"for _ in range(x % 3): {name} = {self.instance(['x'], ['p', 'q'], 1)}",
            lambda: f"{name}.{field} {self.random.choice(['=', '+='])} {value()}",
            lambda: f"{name}.moved(x)",
        )

    def function(self):
        lines = [f"p, q = C0(x), {self.instance(['x'], [], 0)}", *(self.statement() for _ in range(2))]
        lines.append(f"return p, {self.number(['x'], ['p', 'q'])}")
        return "def f(x):\n" + textwrap.indent("\n".join(lines), " ")

    def job(self):
        first, second = self.fields
        steps = [
            f"map(lambda p: {self.instance(['1'], ['p'], 1)})",
            f"filter(lambda p: {self.number(['1'], ['p'], 1)} != 3)",
            "map(lambda p: eval('p'))",
            f"map(lambda p: (p.{first} % 3, p)).groupby(lambda pair: pair[0]).map(lambda group: group[1][-1][1])",
            "persist(scheduler='sync')",
        ]
        added = f"C0(p.{first} + 1, max(p.{second}, q.{second}))"
        ends = [
            f"records.map(lambda p: {self.number(['1'], ['p'], 1)})",
            f"mr.sort(records, key=lambda p: p.{first}).map(lambda p: {self.number(['1'], ['p'], 1)})",
            f"records.foldby(lambda p: p.{first} % 2, lambda p, q: {self.random.choice([added, 'p + q', 'p.moved(q.size)'])})",
            f"records.foldby(lambda p: p.size % 2, lambda p, q: {self.random.choice([added, 'p + q', 'p.moved(q.size)'])}, C0(0, 0))",
            f"records.foldby(lambda p: p.{second} % 2, lambda p, q: q if q.size > p.size else p)",
        ]
        chain = "".join(f".{self.random.choice(steps)}" for _ in range(2))
        return f"def f(numbers):\n records = numbers.map(lambda x: C0(x, x % 4)){chain}\n return {self.random.choice(ends)}"


@pytest.mark.parametrize("round_", range(2 * ROUNDS))
def test_functions_give_pythons_answers(round_):
    on_columns = 0
    for seed in range(25 * round_, 25 * round_ + 25):
        writer = Writer(seed)
        source = writer.source + writer.function()
        try:
            on_columns += bool(check(define(source), RECORDS)[0])
        except UntranslatableError:
            continue
        except Exception as error:
            error.add_note(f"seed {seed}:{source}")
            raise
    assert on_columns >= 5


@pytest.mark.usefixtures("small_batches_too")
@pytest.mark.parametrize("seed", range(12 * ROUNDS))
def test_jobs_give_pythons_answers(seed):
    writer = Writer(seed)
    print(source := writer.source + writer.job())
    try:
        job = define(source)(mr.from_sequence([number % 11 for number in range(150)], npartitions=2))
    except mr.JobError:
        job = define(writer.source + "f = lambda numbers: numbers.map(C0)")(mr.from_sequence(range(150)))
    both_ways(job)
