"""Running a kernel's source as Python, where Numba cannot be loaded. It is slow, but the job gets its answer.

Numbers are NumPy's 64-bit scalars, which wrap around as the machine's do.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

_WIDENED = {"i": np.int64, "u": np.uint64, "b": np.bool_}


class _Pointer:
    """An address and a type of element. Like a compiled kernel's, it checks no bounds."""

    def __init__(self, address: int, kind: type[np.generic]) -> None:
        dtype = np.dtype(kind)
        self._address, self._size = address, dtype.itemsize
        self._items = ctypes.cast(address, ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype)))
        self._loaded: Any = (
            np.int64 if dtype.kind == "u" and dtype.itemsize < 8 else _WIDENED.get(dtype.kind, kind)
        )
        self._stored = float if dtype.kind == "f" else int

    def __getitem__(self, index: int) -> Any:
        return self._loaded(self._items[int(index)])

    def __setitem__(self, index: int, value: Any) -> None:
        self._items[int(index)] = self._stored(value)

    def at(self, index: int) -> int:
        return self._address + int(index) * self._size


def interpreted(function: Callable[..., int], types: Sequence[Any]) -> Callable[..., int]:
    """Takes ints and addresses, as the compiled kernel does."""
    run = _as_python(function)

    def call(*values: int) -> int:
        arguments = [
            _Pointer(value, kind) if kind else np.int64(value)
            for value, kind in zip(values, types, strict=True)
        ]
        with np.errstate(all="ignore"):
            return int(run(*arguments))

    return call


@cache
def _as_python(function: Any) -> Callable[..., Any]:
    if hasattr(function, "returns"):
        return _INTRINSICS[function.__name__]
    names = {
        name: _as_python(value) if hasattr(value, "for_numba") else value
        for name, value in function.__globals__.items()
        if name in function.__code__.co_names or name == "__builtins__"
    }
    return FunctionType(function.__code__, names | {"U64": _unsigned})


def _unsigned(number: Any) -> np.uint64:
    return np.uint64(int(number) % 2**64)


def _load(data: _Pointer, position: int, order: Any) -> np.uint64:
    return np.uint64(int.from_bytes(ctypes.string_at(data.at(position), 8), order))


def _store(data: _Pointer, position: int, word: Any) -> None:
    ctypes.memmove(data.at(position), int(_unsigned(word)).to_bytes(8, "little"), 8)


def _range_mask(data: _Pointer, position: int, lowest: Any, count: Any) -> np.uint64:
    found = np.frombuffer(ctypes.string_at(data.at(position), 64), np.uint8) - np.uint8(lowest) < count
    return np.packbits(found, bitorder="little").view("<u8")[0]


def _copy(target: _Pointer, to: int, source: _Pointer, start: int, length: int = 32) -> None:
    ctypes.memmove(target.at(to), source.at(start), int(length))


def _trailing_zeros(word: Any) -> int:
    return (int(word) & -int(word)).bit_length() - 1 if word else 64


#: What each function of `intrinsics.py` does.
_INTRINSICS: dict[str, Callable[..., Any]] = {
    "load_little_endian": lambda data, position: _load(data, position, "little"),
    "load_big_endian": lambda data, position: _load(data, position, "big"),
    "store_little_endian": _store,
    "equal_mask": lambda data, position, byte: _range_mask(data, position, byte, 1),
    "below_mask": lambda data, position, byte: _range_mask(data, position, 0, byte),
    "range_mask": _range_mask,
    "call_c": lambda address, *floats: ctypes.CFUNCTYPE(*[ctypes.c_double] * (len(floats) + 1))(int(address))(
        *floats
    ),
    "prefetch": lambda array, index: None,
    "copy_bytes": _copy,
    "copy_32_bytes": _copy,
    "copy_up_to_32_bytes": _copy,
    "trailing_zeros": _trailing_zeros,
    "leading_zeros": lambda word: 64 - int(_unsigned(word)).bit_length(),
    "count_ones": lambda word: int(_unsigned(word)).bit_count(),
}
