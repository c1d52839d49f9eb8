"""Arrow's wide decimals as int64."""

from __future__ import annotations

from daskmr.columns.kernels.native import PlainKernel, Pointer


@PlainKernel
def narrow(wide: Pointer, words: int, rows: int, values: Pointer) -> int:
    """Copy each row's lowest word. Returns no less than the largest size, or -1 if one needs more words."""
    sizes = misfits = 0
    for row in range(rows):
        low = values[row] = wide[row * words]
        sign = low >> 63
        sizes |= (low ^ sign) - sign
        for word in range(1, words):
            misfits |= wide[row * words + word] ^ sign
    return -1 if misfits or sizes >> 63 else sizes
