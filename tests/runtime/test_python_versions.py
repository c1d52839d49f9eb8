"""User code gives the answers of the Python that runs it: on columns, on workers and from the cache."""

import subprocess
import sys
import textwrap

import pytest

#: The first version that has the syntax, and a module that defines `f`.
MODULES = {
    "annotations that are read": (
        (3, 11),
        """
        from typing import NamedTuple, TypedDict, get_type_hints

        class Row:
            count: int
            share: float

        class Point(NamedTuple):
            x: int

        class Fields(TypedDict):
            name: str

        def f(n):
            kinds = Row.__annotations__ | Point.__annotations__ | get_type_hints(Fields)
            return [kind(n) for kind in kinds.values()]
        """,
    ),
    "typed decorator": (
        (3, 11),
        """
        from typing import Callable, Optional, ParamSpec

        P = ParamSpec("P")

        def doubled(function: Callable[P, int]) -> Callable[P, int]:
            def wrapper(*arguments: P.args, **keywords: P.kwargs) -> Optional["int"]:
                return 2 * function(*arguments, **keywords)
            return wrapper

        f = doubled(abs)
        """,
    ),
    "comprehension's variable": (
        (3, 11),
        """
        k = 5

        def f(n):
            return sum([k for k in (n, 2)]) + k + sum([n for n in (1, 2)]) + n
        """,
    ),
    "sum of floats": (
        (3, 11),
        """
        def f(n):
            return sum([0.1, n * 1e16, 1.0, -n * 1e16]), sum(k / 10 for k in range(n % 20))
        """,
    ),
    "type parameters and aliases": (
        (3, 12),
        """
        from dataclasses import dataclass

        type Json = dict[str, Json] | int
        type Twice[T] = tuple[T, T]
        type Unknown = Missing

        @dataclass(frozen=True)
        class Box[T: Json]:
            item: T

        def twice[T, *Ts, **P](item: T, unused: Unknown = None) -> Twice[T]:
            return item, item

        def f(n: Json) -> tuple[Box[int], str]:
            return Box[int](twice(n)[0]), repr(Json.__value__)
        """,
    ),
    "names for a type checker": (
        (3, 14),
        """
        import functools
        from dataclasses import dataclass
        from typing import TYPE_CHECKING, NamedTuple

        if TYPE_CHECKING:
            from numbers import Number

        @dataclass(frozen=True)
        class Node:
            item: Number
            rest: Node | None = None

            def first(self: "Node" | None):
                return self.item

        class Point(NamedTuple):
            x: Number

        @functools.cache
        def square(n: Number, *, power: int = 2) -> Number:
            return n**power

        def f(n: Number) -> tuple[Node, Point]:
            return Node(square(n), Node(n)), Point(Node(n).first())
        """,
    ),
    "names for a type checker, on columns": (
        (3, 14),
        """
        def add(a: Number, b: Number) -> Number:
            return a + b

        def f(n: Number):
            return add(*(n, n + 1))

        ranked = bag.map(lambda n: (n, -2 * n)).topk(1, key=add)
        assert ranked.compute() == [(0, 0)]
        assert "3. map(f): on columns" in bag.map(f).explain()
        """,
    ),
}
BEFORE = """
import daskmr as mr

bag = mr.read_text("numbers.txt").map(int)
"""
AFTER = """
result = mr.compute(bag.map(f), cache="cache", scheduler={address!r})
assert result.value == list(map(f, range(300))), result.value[:3]
"""


@pytest.mark.parametrize(("version", "text"), MODULES.values(), ids=MODULES)
def test_a_worker_gives_what_the_script_gives(version, text, client, tmp_path):
    if sys.version_info < version:
        pytest.skip(f"it needs Python {version[0]}.{version[1]}")
    (tmp_path / "numbers.txt").write_text("".join(f"{n}\n" for n in range(300)))
    script = BEFORE + textwrap.dedent(text) + AFTER.format(address=client.scheduler.address)
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_cache_goes_by_what_a_class_is_and_not_by_its_line(tmp_path):
    text = """
        from typing import NamedTuple

        import daskmr as mr

        class Row(NamedTuple):
            count: {kind}

        def parse(text):
            return Row.__annotations__["count"](text)

        result = mr.compute(mr.from_sequence(["1"]).map(parse), cache="cache", scheduler="sync")
        print(result.value, bool(result.counters["Cache"].get("Tasks reused")))
    """

    def run(kind, blank_lines):
        (tmp_path / "script.py").write_text("\n" * blank_lines + textwrap.dedent(text).format(kind=kind))
        return subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)

    assert [run("int", 0), run("int", 2), run("float", 2)] == ["[1] False\n", "[1] True\n", "[1.0] False\n"]
