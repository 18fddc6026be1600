"""The commonest numbers, read many at a time with no branch, so that the compiler can use vector registers.

A short decimal is `-123.456` or `-123`, with no padding, up to 7 digits before the point and 14 in all. To
`scalars.read_scalar`, which reads whatever is declined here, it is a plain scalar of the same value.
"""

import math
from typing import Any

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.swar import load_word, unsigned

_BLOCK = 256
_MINUS, _POINT = ord("-"), unsigned(ord(".") ^ ord("0"))
_ONE, _BYTE, _WIDTH = unsigned(1), unsigned(0xFF), unsigned(8)
_ZEROS, _PAST_NINE, _TOPS = (unsigned(0x0101010101010101 * byte) for byte in (ord("0"), 0x80 - 10, 0x80))
_PAIRS, _FOURS = unsigned(0x00FF00FF00FF00FF), unsigned(0x0000FFFF0000FFFF)


def short_decimals(text: Bytes, before: Longs, ends: Longs) -> Floats:
    """The value of the padded text between each position `before` and its end, or NaN if it is not short."""
    values, (low, high) = np.empty(len(ends)), np.empty((2, _BLOCK), unsigned)
    _read(text, before, ends, values, low, high, np.empty(_BLOCK, np.int64))
    return values


@noalloc_kernel
def _read(text: Bytes, before: Longs, ends: Longs, values: Floats, low: Any, high: Any, first: Longs) -> None:
    """Scattered loads would keep a loop from being vectorised, so they have one of their own."""
    for done in range(0, len(values), _BLOCK):
        befores, stops, some = before[done:], ends[done:], values[done : done + _BLOCK]
        for k in range(len(some)):
            first[k] = at = befores[k] + 1 + (text[unsigned(befores[k] + 1)] == _MINUS)
            low[k], high[k] = load_word(text, at), load_word(text, at + 8)
        for k in range(len(some)):
            value = _value(low[k], high[k], stops[k] - first[k])
            some[k] = value if first[k] == befores[k] + 1 else 0.0 - value


@inline_subroutine
def _not_digits(word: Any) -> Any:
    """The top bit of each byte that is over 9, and perhaps of later ones."""
    return (word + _PAST_NINE | word) & _TOPS


@inline_subroutine
def _join(word: Any) -> int:
    """The number with these eight digits. Each product joins neighbours: into pairs, fours, and then one."""
    word = word * unsigned(10 << 8 | 1) >> unsigned(8) & _PAIRS
    word = word * unsigned(100 << 16 | 1) >> unsigned(16) & _FOURS
    return int(np.int64(word * unsigned(10_000 << 32 | 1) >> unsigned(32)))


@inline_subroutine
def _bytes_below(count: int) -> Any:
    half = unsigned(4 * min(max(count, 0), 8))
    return (_ONE << half << half) - _ONE


@inline_subroutine
def _value(low: Any, high: Any, size: int) -> float:
    """Of the first `size` of these sixteen bytes. Those after them count as zeros after the point."""
    inside = _bytes_below(size)
    low, high = (low ^ _ZEROS) & inside, (high ^ _ZEROS) & _bytes_below(size - 8)
    other = _not_digits(low) >> unsigned(7)
    point = other if other else inside + _ONE  # the lowest bit of its byte; a whole number has it at its end
    low ^= other * _POINT
    one_point = (other & other - _ONE | low & other * _BYTE | _not_digits(high)) == 0
    digit_before = (point > _ONE) & ((low & _BYTE != 0) | (point == _ONE << _WIDTH))
    digit_after = (other == 0) | (other << _WIDTH & inside != 0) | (size > 8)
    whole_part = point - _ONE
    scaled = _join((low & whole_part) << _WIDTH | low & ~whole_part) * 10**8 + _join(high)
    is_short = one_point & digit_before & digit_after & (size < 16)
    # Both numbers are exact as floats, so their quotient is correctly rounded.
    return scaled / (_join(point) * 1e8 if is_short else math.nan)
