"""`translate`: a user's function as a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from daskmr.expressions.compiler.calls import Iterated, Value
from daskmr.expressions.compiler.lengths import Lengths
from daskmr.expressions.compiler.names import Resolver
from daskmr.expressions.compiler.program import OUTPUT, Assign, Body, Collect, Emit, Known, Program
from daskmr.expressions.compiler.source import Sources
from daskmr.expressions.compiler.statements import Translator
from daskmr.expressions.operations.table import SYNTAX, TRUTH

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
    lengths: Sequence[Lengths] = (),
) -> Program:
    """Raises UntranslatableError. `unready` is a job whose `setup` has not run.

    `lengths` are those that the arguments are expected to have.
    """
    resolver = Resolver(unready)
    translator = Translator(sources, resolver)
    names = [translator.new_name() for _ in range(2 if usage in ("reducer", "fold") else 1)]
    arguments: list[Value] = [*names]
    translator.lengths.update(zip(names, lengths, strict=False))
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
    return Program(names, body, resolver.bindings)


def _send_to_output(body: Body, sink: str, pair: str | None) -> None:
    """With `pair`, each value is first checked to be one, and put in the variable of that name."""
    for position, statement in reversed(list(enumerate(body))):
        if isinstance(statement, Emit) and statement.sink == sink:
            check = [Assign(pair, SYNTAX["pair"], [statement.value])] if pair else []
            body[position : position + 1] = [*check, Emit(OUTPUT, pair or statement.value)]
        for inner in ("body", "otherwise"):
            _send_to_output(getattr(statement, inner, []), sink, pair)
