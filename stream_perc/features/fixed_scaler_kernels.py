"""The compiled loops that put rows through the fixed feature map, which `fixed_scaler.py` describes."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs, Rows
from stream_perc.core.examples import NUMBER
from stream_perc.core.jit import inline_kernel, inline_subroutine, noalloc_kernel, subroutine

WILD = 1e30
"""One deviation above this, or below its inverse, is a glitch rather than a scale."""
TRIAL = 16
"""A scale taken from one deviation is judged on this many more."""
_SETTLED, MOVED, _MARKED = 0, -1, -2
_TINY = 2.0**-600
"""Shrinks a row whose squared length overflows. A power of two rounds nothing."""
_ONE = np.uint64(1)


class FeatureMap(NamedTuple):
    centre: Floats
    gain: Floats
    """One over the spread; 0 until the feature has varied."""
    centred: Ints
    """The centred features, rising."""
    trial: Ints
    """The deviations still to judge a feature's scale on; or that it has moved, or been marked missing."""
    exponents: Ints
    """The sum of those deviations' binary exponents, once scaled."""
    longest: float
    """A longer row is shrunk to this length."""
    standard: bool
    unit: bool
    bias: bool


class ScaledRows(NamedTuple):
    rows: Rows
    shrink: Floats
    """The factor by which each row was shrunk."""
    squares: Floats
    """Each row's squared length."""

    def take(self, which: Longs) -> "ScaledRows":
        return ScaledRows(self.rows.take(which), self.shrink[which], self.squares[which])


@noalloc_kernel
def map_rows(scale: FeatureMap, rows: Rows, labels: Ints, kinds: Bytes, mapped: ScaledRows) -> None:
    out, i = mapped.rows, 0
    while i < len(labels):
        mapped.shrink[i], mapped.squares[i] = scale_row(scale, rows, i, labels[i] >= 0, kinds, out)
        i = _scale_same_features(scale, rows, i + 1, kinds, mapped)


@inline_subroutine
def _scale_same_features(scale: FeatureMap, rows: Rows, first: int, kinds: Bytes, mapped: ScaledRows) -> int:
    """Scale the rows from `first` on that need none of `scale_row`'s checks, and return the first that may.

    They have just the features of the row before, all settled and none missing, and need no shrinking.
    This takes an eighth off the time of `learn_many`.
    """
    out, shrink, _ = mapped
    bias, template = np.uint64(scale.bias), np.uint64(rows.indptr[first - 1])
    width, unscaled = np.uint64(rows.indptr[first]) - template, False
    if scale.unit or first == len(shrink) or out.indptr[first] - out.indptr[first - 1] != bias + width:
        return first
    for k in range(
        template, template + width if rows.indptr[first + 1] - rows.indptr[first] == width else template
    ):
        j = np.uint32(rows.indices[k])
        if rows.indices[k + width] != j or (scale.trial[j] != _SETTLED and scale.trial[j] != _MARKED):
            return first
        unscaled |= scale.gain[j] == 0
    for i in range(np.uint64(first), np.uint64(len(shrink))):
        start, at, squares, differs = np.uint64(rows.indptr[i]), np.uint64(out.indptr[i]), float(bias), 0
        if np.uint64(rows.indptr[i + _ONE]) != start + width:
            return int(np.int64(i))
        if bias:
            out.indices[at], out.data[at] = 0, 1.0
        for k in range(width):
            j = np.uint32(rows.indices[template + k])
            z = (rows.data[start + k] - scale.centre[j]) * (
                scale.gain[j] or 1.0 if unscaled else scale.gain[j]
            )
            out.indices[at + bias + k], out.data[at + bias + k] = 2 * j + 1, z
            squares += z * z
            differs |= rows.indices[start + k] ^ rows.indices[template + k]
        for k in range(width if unscaled and scale.standard else np.uint64(0)):
            j = np.uint32(rows.indices[template + k])
            differs |= scale.gain[j] == 0 and kinds[j] == NUMBER and out.data[at + bias + k] != 0
        if differs or not squares < scale.longest * scale.longest:
            return int(np.int64(i))
        out.indptr[i + _ONE], shrink[i], mapped.squares[i] = at + bias + width, 1.0, squares
    return len(shrink)


@inline_kernel
def scale_row(
    scale: FeatureMap, rows: Rows, i: int, learning: bool, kinds: Bytes, out: Rows
) -> tuple[float, float]:
    """Write row i of `out`, whose start is set, and return its shrink factor and squared length."""
    start, factor, squares, unsettled = out.indptr[i], 1.0, 0.0, False
    for _ in range(2):
        at, expected = start, 0
        if scale.bias:
            out.indices[at], out.data[at] = 0, factor
            at += 1
        for k in range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])):
            j = np.uint32(rows.indices[k])  # unsigned positions spare the test for a negative one
            while expected < len(scale.centred) and scale.centred[np.uint64(expected)] <= j:
                if scale.centred[np.uint64(expected)] < j:
                    _absent(scale, scale.centred[expected], learning, factor, out, at)
                    at += 1
                expected += 1
            gain, trial = scale.gain[j], scale.trial[j]
            if gain == 0:
                gain, away = 1.0, abs(rows.data[k] - scale.centre[j])
                if scale.standard and kinds[j] == NUMBER and 1 / WILD <= away <= WILD:
                    gain, unsettled = 1 / away, True
            unsettled |= trial > 0
            out.indices[np.uint64(at)] = 2 * j + 1 + (trial == MOVED)
            out.data[np.uint64(at)] = (rows.data[k] * factor - scale.centre[j] * factor) * gain
            at += 1
        for e in range(expected, len(scale.centred)):
            _absent(scale, scale.centred[e], learning, factor, out, at)
            at += 1
        out.indptr[i + 1] = at
        squares = _square(out.data, start, at)
        if squares < math.inf:
            break
        factor = _TINY
    if unsettled and learning:
        for k in range(rows.indptr[i], rows.indptr[i + 1]):
            j = rows.indices[k]
            if kinds[j] == NUMBER:
                _settle(scale, j, abs(rows.data[k] - scale.centre[j]))
    if factor == 1 and not scale.unit and squares <= scale.longest * scale.longest:
        return 1.0, squares
    factor *= _resize(out.data, start, out.indptr[i + 1], scale.longest)
    return factor, _square(out.data, start, out.indptr[i + 1])


@inline_subroutine
def _square(value: Floats, start: int, stop: int) -> float:
    total = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        total += value[k] * value[k]
    return total


@inline_kernel
def _absent(scale: FeatureMap, j: int, learning: bool, factor: float, out: Rows, at: int) -> None:
    """Write that centred feature j is missing: its indicator, or if that place is taken, the value 0."""
    out.indices[at], out.data[at] = 2 * j + 2, factor
    if scale.trial[j] == MOVED:
        out.data[at] = -scale.centre[j] * factor * scale.gain[j]
    elif learning:
        scale.trial[j] = _MARKED


@inline_kernel
def _settle(scale: FeatureMap, j: int, away: float) -> None:
    """Take a deviation towards a late number's scale. Exponents give a mean that an outlier barely moves."""
    if not 1 / WILD <= away <= WILD:
        return
    if scale.gain[j] == 0:
        scale.gain[j] = 1 / away
        if scale.trial[j] == _SETTLED:
            scale.trial[j] = TRIAL
    elif scale.trial[j] > 0:
        scale.exponents[j] += math.frexp(away * scale.gain[j])[1]
        scale.trial[j] -= 1
        usual = int(scale.exponents[j]) // TRIAL + 1
        if scale.trial[j] == _SETTLED and abs(usual) > 2:
            scale.gain[j], scale.trial[j] = math.ldexp(scale.gain[j], -usual), MOVED


@subroutine
def _resize(value: Floats, start: int, stop: int, length: float) -> float:
    """Give a vector this length, if it has any, and return the factor."""
    largest, squares = 0.0, 0.0
    for k in range(start, stop):
        largest = max(largest, abs(value[k]))
    if largest == 0:
        return 1.0
    for k in range(start, stop):
        value[k] /= largest
        squares += value[k] * value[k]
    factor = length / math.sqrt(squares)
    for k in range(start, stop):
        value[k] *= factor
    return factor / largest
