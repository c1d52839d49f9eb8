"""Machine operations that Numba lacks, written as LLVM so that they compile for any processor.

A kernel calls these without the `builder`. Positions are 64-bit, and the caller knows the bytes to be there.
"""

from __future__ import annotations

import sys
from typing import Any

from daskmr.columns.kernels.native import intrinsic

#: Bytes that must follow a text, so that a kernel may load a whole vector at any position in it.
PADDING = 128


def _ir() -> Any:
    from llvmlite import ir

    return ir


def _at(builder: Any, array: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), kind.as_pointer())


def _in_order(builder: Any, word: Any, byteorder: str) -> Any:
    return word if byteorder == sys.byteorder else builder.bswap(word)


@intrinsic("uint64")
def load_little_endian(builder: Any, data: Any, position: Any) -> Any:
    """Eight bytes from any position."""
    return _in_order(builder, builder.load(_at(builder, data, position, position.type), align=1), "little")


@intrinsic("uint64")
def load_big_endian(builder: Any, data: Any, position: Any) -> Any:
    return _in_order(builder, builder.load(_at(builder, data, position, position.type), align=1), "big")


@intrinsic("void")
def store_little_endian(builder: Any, data: Any, position: Any, word: Any) -> None:
    builder.store(_in_order(builder, word, "little"), _at(builder, data, position, word.type), align=1)


def _compared(builder: Any, test: str, data: Any, position: Any, byte: Any, lowest: Any = None) -> Any:
    ir = _ir()
    vector, lanes = ir.VectorType(ir.IntType(8), 64), ir.VectorType(ir.IntType(32), 64)

    def repeated(value: Any) -> Any:
        narrow = value if value.type == vector.element else builder.trunc(value, vector.element)
        one = builder.insert_element(vector(None), narrow, lanes.element(0))
        return builder.shuffle_vector(one, one, lanes(None))

    chunk = builder.load(_at(builder, data, position, vector), align=1)
    found = builder.icmp_unsigned(
        test, chunk if lowest is None else builder.sub(chunk, repeated(lowest)), repeated(byte)
    )
    mask = builder.bitcast(found, position.type)
    return mask if sys.byteorder == "little" else builder.bitreverse(mask)


@intrinsic("uint64")
def equal_mask(builder: Any, data: Any, position: Any, byte: Any) -> Any:
    """One bit for each of 64 bytes, set where it is `byte`."""
    return _compared(builder, "==", data, position, byte)


@intrinsic("uint64")
def below_mask(builder: Any, data: Any, position: Any, byte: Any) -> Any:
    """One bit for each of 64 bytes, set where it is less than `byte`."""
    return _compared(builder, "<", data, position, byte)


@intrinsic("uint64")
def range_mask(builder: Any, data: Any, position: Any, lowest: Any, count: Any) -> Any:
    """One bit for each of 64 bytes, set where it is one of the `count` from `lowest` on."""
    return _compared(builder, "<", data, position, count, lowest)


@intrinsic("void")
def prefetch(builder: Any, array: Any, index: Any) -> None:
    """Start fetching an element into the cache."""
    ir = _ir()
    pointer, number = _at(builder, array, index, ir.IntType(8)), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [pointer, number(0), number(3), number(1)])  # for reading, into every level, data


@intrinsic("void")
def copy_bytes(builder: Any, target: Any, to: Any, source: Any, start: Any, length: Any) -> None:
    """`target[to:to + length] = source[start:start + length]`, as one `memcpy`."""
    from numba.core import cgutils

    cgutils.raw_memcpy(builder, builder.gep(target, [to]), builder.gep(source, [start]), length, 1)


@intrinsic("void")
def copy_32_bytes(builder: Any, target: Any, to: Any, source: Any, start: Any) -> None:
    vector = _ir().VectorType(_ir().IntType(8), 32)
    builder.store(
        builder.load(_at(builder, source, start, vector), align=1), _at(builder, target, to, vector), align=1
    )


@intrinsic("void")
def copy_up_to_32_bytes(builder: Any, target: Any, to: Any, source: Any, start: Any, length: Any) -> None:
    """`copy_bytes` for a short length, with no branch. It reads and rewrites 32 bytes of the target."""
    ir = _ir()
    vector, flags = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(1), 32)
    bits = builder.sub(builder.shl(length.type(1), length), length.type(1))
    bits = builder.trunc(bits, ir.IntType(32))
    mask = builder.bitcast(bits if sys.byteorder == "little" else builder.bitreverse(bits), flags)
    chunk, pointer = (
        builder.load(_at(builder, source, start, vector), align=1),
        _at(builder, target, to, vector),
    )
    builder.store(builder.select(mask, chunk, builder.load(pointer, align=1)), pointer, align=1)


@intrinsic("int64")
def trailing_zeros(builder: Any, word: Any) -> Any:
    return builder.cttz(word, _ir().IntType(1)(0))


@intrinsic("int64")
def leading_zeros(builder: Any, word: Any) -> Any:
    return builder.ctlz(word, _ir().IntType(1)(0))


@intrinsic("int64")
def count_ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)
