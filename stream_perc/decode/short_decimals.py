"""The commonest numbers, read many at a time with no branch, so that the compiler can use vector registers.

A short decimal is `-123.456` or `-123`, with no padding, up to 7 digits before the point and 14 in all. To
`strings.read_scalar`, which reads whatever is declined here, it is a plain scalar of the same value.
"""

import math
from typing import Any

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.swar import ZEROS, eight, join, not_digits, unsigned

_AT_ONCE = 256
_MINUS, _POINT = ord("-"), unsigned(ord(".") ^ ord("0"))
_ONE, _BYTE, _WIDTH = unsigned(1), unsigned(0xFF), unsigned(8)


def short_decimals(text: Bytes, before: Longs, ends: Longs) -> Floats:
    """The value of the padded text between each place `before` and its end, or NaN if it is not short."""
    values, (low, high) = np.empty(len(ends)), np.empty((2, _AT_ONCE), unsigned)
    _read(text, before, ends, values, low, high, np.empty(_AT_ONCE, np.int64))
    return values


@noalloc_kernel
def _read(text: Bytes, before: Longs, ends: Longs, values: Floats, low: Any, high: Any, first: Longs) -> None:
    """Scattered loads would keep a loop from being vectorised, so they have one of their own."""
    for done in range(0, len(values), _AT_ONCE):
        befores, stops, some = before[done:], ends[done:], values[done : done + _AT_ONCE]
        for k in range(len(some)):
            first[k] = at = befores[k] + 1 + (text[unsigned(befores[k] + 1)] == _MINUS)
            low[k], high[k] = eight(text, at), eight(text, at + 8)
        for k in range(len(some)):
            value = _value(low[k], high[k], stops[k] - first[k])
            some[k] = value if first[k] == befores[k] + 1 else 0.0 - value


@inline_subroutine
def _bytes_below(count: int) -> Any:
    half = unsigned(4 * min(max(count, 0), 8))
    return (_ONE << half << half) - _ONE


@inline_subroutine
def _value(low: Any, high: Any, size: int) -> float:
    """Of the first `size` of these sixteen bytes. Those after them count as zeros after the point."""
    inside = _bytes_below(size)
    low, high = (low ^ ZEROS) & inside, (high ^ ZEROS) & _bytes_below(size - 8)
    other = not_digits(low) >> unsigned(7)
    point = other if other else inside + _ONE  # the lowest bit of its byte; a whole number has it at its end
    low ^= other * _POINT
    one_point = (other & other - _ONE | low & other * _BYTE | not_digits(high)) == 0
    digit_before = (point > _ONE) & ((low & _BYTE != 0) | (point == _ONE << _WIDTH))
    digit_after = (other == 0) | (other << _WIDTH & inside != 0) | (size > 8)
    whole_part = point - _ONE
    scaled = join((low & whole_part) << _WIDTH | low & ~whole_part) * 10**8 + join(high)
    is_short = one_point & digit_before & digit_after & (size < 16)
    # Both numbers are exact as floats, so their quotient is correctly rounded.
    return scaled / (join(point) * 1e8 if is_short else math.nan)
