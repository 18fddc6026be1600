"""Text taken eight bytes at a time, as one unsigned integer (SIMD within a register).

The first byte is the lowest. A buffer that is read this way has PADDING spare bytes after its text.
"""

from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from stream_perc.core.arrays import Bytes, Flags, Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel

PADDING = 32

unsigned = np.uint64
"""An index of this type is spared the check for counting from the end, which matters in tight loops."""

_ODD = unsigned(0x9E3779B97F4A7C15)


def padded(*parts: Bytes) -> Bytes:
    return np.concatenate([*parts, np.zeros(PADDING, np.uint8)])


def _zeros_below(bits: Any) -> int:
    return (int(bits) & -int(bits) or 1 << 64).bit_length() - 1


_count_zeros: Any = _zeros_below if numba.config.DISABLE_JIT else trailing_zeros


@inline_subroutine
def lowest_bit(bits: Any) -> int:
    """The position of the lowest set bit, or 64."""
    return int(np.int64(_count_zeros(bits)))


@inline_subroutine
def load_word(text: Bytes, at: int) -> Any:
    """The compiler makes one load of this."""
    word = unsigned(0)
    for k in range(8):
        word |= unsigned(text[unsigned(at + k)]) << unsigned(8 * k)
    return word


@inline_subroutine
def _first_bytes(word: Any, count: int) -> Any:
    """Only so many bytes, moved to the top. It takes two shifts, since one by 64 is undefined."""
    half = unsigned(32 - 4 * count)
    return word << half << half


@inline_subroutine
def mix(code: int, word: Any) -> int:
    """A hash with one more integer in it."""
    product = (unsigned(np.int64(code)) ^ unsigned(word)) * _ODD
    return int(np.int64(product ^ product >> unsigned(32)))


@inline_subroutine
def digest(code: int, text: Bytes, start: int, end: int) -> int:
    """A hash with a text in it. It is quicker than `name_table`'s, but cannot be continued."""
    code = mix(code, end - start)
    while end - start > 8:
        code, start = mix(code, load_word(text, start)), start + 8
    return mix(code, _first_bytes(load_word(text, start), end - start))


def cuts(marked: Flags) -> Longs:
    """-1, and then the marked positions, so that the text's parts lie between neighbours.

    `np.flatnonzero` takes several times as long.
    """
    packed = np.packbits(marked, bitorder="little")
    words = np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")
    found = np.empty(1 + int(np.bitwise_count(words).sum()), np.int64)
    _list_bits(words, found)
    return found


@noalloc_kernel
def _list_bits(words: Any, found: Longs) -> None:
    found[0], count = -1, 1
    for k in range(len(words)):
        bits = words[k]
        while bits:
            found[unsigned(count)] = 64 * k + lowest_bit(bits)
            bits, count = bits & bits - unsigned(1), count + 1
