"""Text taken eight bytes at a time, as the lanes of one unsigned integer, with no branch for each byte.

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
"""An index of this type is spared the check for counting from the end, which tells in tight loops."""

ZEROS, _PAST_NINE, _TOPS = (unsigned(0x0101010101010101 * byte) for byte in (ord("0"), 0x80 - 10, 0x80))
_PAIRS, _FOURS = unsigned(0x00FF00FF00FF00FF), unsigned(0x0000FFFF0000FFFF)
_TENS = np.array([10**k for k in range(9)], unsigned)
_ODD = unsigned(0x9E3779B97F4A7C15)


def padded(*parts: Bytes) -> Bytes:
    return np.concatenate([*parts, np.zeros(PADDING, np.uint8)])


def _zeros_below(bits: Any) -> int:
    return (int(bits) & -int(bits) or 1 << 64).bit_length() - 1


_count_zeros: Any = _zeros_below if numba.config.DISABLE_JIT else trailing_zeros


@inline_subroutine
def lowest(bits: Any) -> int:
    """The place of the lowest set bit, or 64."""
    return int(np.int64(_count_zeros(bits)))


@inline_subroutine
def eight(text: Bytes, at: int) -> Any:
    """The compiler makes one load of this."""
    word = unsigned(0)
    for k in range(8):
        word |= unsigned(text[unsigned(at + k)]) << unsigned(8 * k)
    return word


@inline_subroutine
def _first(word: Any, count: int) -> Any:
    """Only so many bytes, moved to the top. It takes two shifts, since one by 64 is undefined."""
    half = unsigned(32 - 4 * count)
    return word << half << half


@inline_subroutine
def copy_padded(text: Bytes, start: int, end: int, target: Bytes, at: int) -> None:
    """Up to seven bytes after the copy are overwritten."""
    for done in range(0, end - start, 8):
        word = eight(text, start + done)
        for k in range(8):
            target[unsigned(at + done + k)] = word >> unsigned(8 * k) & unsigned(0xFF)


@inline_subroutine
def not_digits(word: Any) -> Any:
    """The top bit of each byte that is over 9, and perhaps of later ones."""
    return (word + _PAST_NINE | word) & _TOPS


@inline_subroutine
def join(word: Any) -> int:
    """The number with these eight digits. Each product joins neighbours: into pairs, fours, and then one."""
    word = word * unsigned(10 << 8 | 1) >> unsigned(8) & _PAIRS
    word = word * unsigned(100 << 16 | 1) >> unsigned(16) & _FOURS
    return int(np.int64(word * unsigned(10_000 << 32 | 1) >> unsigned(32)))


@inline_subroutine
def leading_digits(word: Any, most: int) -> tuple[int, int]:
    """The number that these bytes begin with, and how many digits it has."""
    word ^= ZEROS
    count = min(lowest(not_digits(word)) >> 3, most)
    return join(_first(word, count)), count


@inline_subroutine
def digits(text: Bytes, at: int, end: int, before: int) -> tuple[int, int]:
    """The number that `before` and the digits from `at` spell together, modulo 2⁶⁴, and where they stop."""
    value, count = unsigned(np.int64(before)), 8
    while count == 8:
        part, count = leading_digits(eight(text, at), end - at)
        value, at = value * _TENS[unsigned(count)] + unsigned(part), at + count
    return int(np.int64(value)), at


@inline_subroutine
def mix(code: int, word: Any) -> int:
    """A hash with one more integer in it."""
    product = (unsigned(np.int64(code)) ^ unsigned(word)) * _ODD
    return int(np.int64(product ^ product >> unsigned(32)))


@inline_subroutine
def digest(code: int, text: Bytes, start: int, end: int) -> int:
    """A hash with a text in it. It is quicker than that of `names`, but cannot be continued."""
    code = mix(code, end - start)
    while end - start > 8:
        code, start = mix(code, eight(text, start)), start + 8
    return mix(code, _first(eight(text, start), end - start))


def cuts(marked: Flags) -> Longs:
    """-1, and then the marked places, so that the text's parts lie between neighbours.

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
            found[unsigned(count)] = 64 * k + lowest(bits)
            bits, count = bits & bits - unsigned(1), count + 1
