"""Machine operations that Numba lacks, written as LLVM so that they compile for any processor."""

from __future__ import annotations

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
#: Hadoop's word separators: space, TAB, LF, CR and form feed.
SEPARATORS = b" \t\n\r\f"


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    pointer = _address(context, builder, signature.args[0], *arguments)
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def _loader(byteorder: str) -> Any:
    def load(typing_context: Any, data: Any, position: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            word = _load(context, builder, signature, arguments, _WORD)
            return word if byteorder == sys.byteorder else builder.bswap(word)

        return types.uint64(data, types.int64), generate

    return intrinsic(load)


#: Eight bytes from any position of a byte array, which the caller knows to be that long.
load_little_endian = _loader("little")
load_big_endian = _loader("big")


@intrinsic
def separator_mask(typing_context: Any, data: Any, position: Any) -> Any:
    """One bit for each of 64 bytes, set where the byte separates words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_BYTE, 64)
        chunk = _load(context, builder, signature, arguments, vector)
        found = None
        for separator in SEPARATORS:
            equal = builder.icmp_unsigned("==", chunk, ir.Constant(vector, [separator] * 64))
            found = equal if found is None else builder.or_(found, equal)
        mask = builder.bitcast(found, _WORD)
        return mask if sys.byteorder == "little" else builder.bitreverse(mask)

    return types.uint64(data, types.int64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start fetching an element into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(
            _address(context, builder, signature.args[0], *arguments), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])  # for reading, into every level, data
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@intrinsic
def copy_bytes(typing_context: Any, target: Any, to: Any, source: Any, start: Any, length: Any) -> Any:
    """`target[to:to + length] = source[start:start + length]`, as one `memcpy`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ends = [_address(context, builder, signature.args[at], *arguments[at : at + 2]) for at in (0, 2)]
        cgutils.raw_memcpy(builder, *ends, arguments[4], 1)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64, types.int64), generate


def _bit_counter(emit: Any) -> Any:
    def count(typing_context: Any, word: Any) -> Any:
        return types.int64(types.uint64), lambda context, builder, signature, words: emit(builder, *words)

    return intrinsic(count)


trailing_zeros = _bit_counter(lambda builder, word: builder.cttz(word, cgutils.false_bit))
leading_zeros = _bit_counter(lambda builder, word: builder.ctlz(word, cgutils.false_bit))
count_ones = _bit_counter(lambda builder, word: builder.ctpop(word))
