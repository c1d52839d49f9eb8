"""`translate`: a user's function as a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from daskmr.expressions.compiler.calls import Iterated, Value
from daskmr.expressions.compiler.names import Resolver
from daskmr.expressions.compiler.program import OUTPUT, Assign, Body, Collect, Emit, If, Known, Program
from daskmr.expressions.compiler.source import Sources
from daskmr.expressions.compiler.statements import Translator
from daskmr.expressions.operations.table import SYNTAX, TRUTH
from daskmr.expressions.shapes import OTHER, Flow, Shape, class_of

#: How a function is called, and what its program emits.
#: - "value" and "test" take a record, and emit the result or whether that is true.
#: - "items" is "value" where the result is only looped over, so that an iterator may become a list.
#: - "mapper" and "pair mapper" take a record, and emit each record or pair that is yielded or returned.
#: - "reducer" is the same for a key and a list that stands for the iterator of its values.
#: - "fold" takes a state and a record, and emits the result.
Usage = Literal["value", "test", "items", "mapper", "pair mapper", "reducer", "fold"]


def translate(
    function: Callable[..., Any],
    usage: Usage,
    sources: Sources,
    unready: object = None,
    shapes: Sequence[Shape] = (),
) -> Program:
    """Raises UntranslatableError. `unready` is a job whose `setup` has not run.

    `shapes` are those that the arguments are expected to have.
    """
    translator = Translator(sources, Resolver(unready))
    program = _program(translator, function, usage, shapes)
    if translator.guesses and not _are_right(translator.guesses, program, usage, shapes):
        return _program(Translator(sources, Resolver(unready), trusts_shapes=False), function, usage, shapes)
    return program


def _are_right(
    guesses: Sequence[tuple[str, type]], program: Program, usage: Usage, shapes: Sequence[Shape]
) -> bool:
    """A later round of a loop or a fold may bring another class, whose methods read other things."""
    first, *others = [*shapes, OTHER, OTHER][: len(program.parameters)]
    flow = Flow(program, [first, *others])
    if usage == "fold":
        flow = Flow(program, [first | flow.output, *others])
    return all(
        one == "plain" or class_of(one) is kind for name, kind in guesses for one in flow.ever.get(name, ())
    )


def _program(
    translator: Translator, function: Callable[..., Any], usage: Usage, shapes: Sequence[Shape]
) -> Program:
    names = [translator.new_name() for _ in range(2 if usage in ("reducer", "fold") else 1)]
    arguments: list[Value] = [*names]
    translator.shapes.update(zip(names, shapes, strict=False))
    translator.hints, translator.follows_lengths = shapes, usage == "fold"
    if usage == "reducer":
        arguments[1] = Iterated(names[1], counts=False)
    yields = usage in ("mapper", "pair mapper", "reducer")
    result = translator.call(Known(function), arguments, {}, is_read_through=yields or usage == "items")
    body, sink = translator.body, OUTPUT
    if not yields:
        result = translator.read_through(result) if usage == "items" else result
        body.append(
            Emit(OUTPUT, translator.apply(TRUTH, result) if usage == "test" else translator.operand(result))
        )
    elif (
        isinstance(result, Iterated)
        and body
        and isinstance(last := body[-1], Collect)
        and last.target == result.variable
    ):
        body[-1:], sink = last.body, last.target  # a generator emits straight to the output
    else:
        returned = translator.apply(SYNTAX["returned records"], translator.read_through(result))
        with translator.each_of(translator.lists(returned)) as record:
            translator.body.append(Emit(OUTPUT, record))
    _send_to_output(body, sink, translator.new_name() if usage == "pair mapper" else None)
    _drop_dead_branches(body)
    return Program(names, body, translator.resolver.bindings)


def _drop_dead_branches(body: Body) -> None:
    for position, statement in reversed(list(enumerate(body))):
        for inner in ("body", "otherwise"):
            _drop_dead_branches(getattr(statement, inner, []))
        if isinstance(statement, If) and isinstance(statement.test, Known):
            body[position : position + 1] = statement.body if statement.test.value else statement.otherwise


def _send_to_output(body: Body, sink: str, pair: str | None) -> None:
    """With `pair`, each value is first checked to be one, and put in the variable of that name."""
    for position, statement in reversed(list(enumerate(body))):
        if isinstance(statement, Emit) and statement.sink == sink:
            check = [Assign(pair, SYNTAX["pair"], [statement.value])] if pair else []
            body[position : position + 1] = [*check, Emit(OUTPUT, pair or statement.value)]
        for inner in ("body", "otherwise"):
            _send_to_output(getattr(statement, inner, []), sink, pair)
