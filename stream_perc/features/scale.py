"""The fixed feature map under which the perceptron learns and its certificate is stated.

Feature 0 of a scaled vector is the bias, raw feature j becomes 2j + 1, and 2j + 2 is 1 where a centred
feature j is missing. Every raw value (missing read as 0) is a linear function of these, and a vector is
only ever shrunk as a whole, so whatever separates the raw examples separates the scaled ones.

A number that first varies after the fit takes its first deviation as its scale. If the next few show that
to be far off, it moves to 2j + 2 under a better one. Earlier vectors stay as they were, and the raw value is
still linear in the two places, provided that the second has never marked it missing.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.arrays import NUMBER, Batch, Bytes, Flags, Floats, Ints, Rows, State, grown, trimmed
from stream_perc.jit import bare, helper, hot, inline

DENSE = 0.75
"""A number is centred if at least this share of the fitted examples have it."""
OUTLIER = 100.0
"""A value this many typical deviations from the median has no say in the scale."""
WILD = 1e30
"""One deviation above this, or below its inverse, is a glitch rather than a scale."""
TRIAL = 16
"""A scale taken from one deviation is judged on this many more."""
_SETTLED, _MOVED, _MARKED = 0, -1, -2
_TINY = 2.0**-600
_ONE = np.uint64(1)


class Map(NamedTuple):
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
    standard: bool
    unit: bool
    bias: bool


_BY_FEATURE = "centre", "gain", "trial", "exponents"


class Scale:
    """`standard`, `none` or `unit`. Only `standard` has anything to fit."""

    def __init__(self, mode: str, bias: bool) -> None:
        longest = {"standard": 3.0, "unit": 1.0, "none": math.inf}[mode]
        none = np.zeros(0, np.int32)
        empty = np.zeros(0), np.zeros(0), none, none, none
        self.map = Map(*empty, longest, mode == "standard", mode == "unit", bias)

    def fit(self, examples: Batch) -> None:
        """Forget the scale, and take it from these examples."""
        rows = examples.rows.take(np.arange(examples.rows.size))
        numeric = examples.kinds[rows.feature] == NUMBER
        feature, value = rows.feature[numeric], rows.value[numeric]
        dense = (np.bincount(feature, minlength=len(examples.kinds)) >= DENSE * rows.size) & self.map.bias
        centre, gain = _moments(feature, value, dense)
        centred = np.flatnonzero(dense).astype(np.int32)
        trial, exponents = np.zeros((2, len(gain)), np.int32)
        self.map = Map(centre, gain, centred, trial, exponents, 1e150, *self.map[-3:])
        scaled, _ = self.apply(examples._replace(labels=np.full(rows.size, -1, np.int32)))
        row = np.repeat(np.arange(rows.size), np.diff(scaled.bounds))
        typical = math.sqrt(np.quantile(np.bincount(row, scaled.value**2, rows.size), 0.5, method="lower"))
        self.map = self.map._replace(longest=3 * max(typical, 1.0))

    def apply(self, batch: Batch) -> tuple[Rows, Floats]:
        """The scaled rows, and how much each was shrunk. A labelled row fixes any scale still unset."""
        self._cover(len(batch.kinds))
        rows = batch.rows
        room = rows.bounds[-1] - rows.bounds[0] + rows.size * (1 + len(self.map.centred))
        scaled = Rows(np.zeros(rows.size + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        shrink = np.empty(rows.size)
        _apply(self.map, rows, batch.labels, batch.kinds, scaled, shrink)
        used = scaled.bounds[-1]
        return Rows(scaled.bounds, scaled.feature[:used], scaled.value[:used]), shrink

    def spreads(self, width: int) -> Floats:
        """The size of one scaled unit of each feature, in raw units."""
        self._cover(width)
        gain = self.map.gain[:width]
        return 1 / np.where(gain > 0, gain, 1.0)

    def to_raw(self, scaled: Floats) -> tuple[Floats, Floats, Floats]:
        """From weights on scaled features to the weights, weights when missing, and bias in raw units."""
        width = max(len(scaled) // 2, int(self.map.centred.max(initial=-1)) + 1)
        scaled = grown(scaled, 2 * width + 1)[: 2 * width + 1]
        spreads, moved = self.spreads(width)[:, None], self.map.trial[:width, None] == _MOVED
        weights = np.where(moved, scaled[2::2], scaled[1::2]) / spreads
        shift = weights * self.map.centre[:width, None]
        missing = np.where(moved, 0.0, scaled[2::2] + shift)
        return weights, missing, scaled[0] - shift[self.map.centred].sum(axis=0)

    def from_raw(self, weights: Floats, missing: Floats, bias: Floats, kinds: Bytes) -> Floats:
        """The inverse of `to_raw`, but for numbers with no scale yet and absences with no indicator."""
        width, centred = len(kinds), self.map.centred
        weights, missing = grown(weights, width)[:width], grown(missing, width)[:width]
        scaled = np.zeros((2 * width + 1, len(bias)))
        scaled[1::2] = weights * self.spreads(width)[:, None]
        if self.map.standard:
            scaled[1::2][(kinds == NUMBER) & (self.map.gain[:width] == 0)] = 0
        shift = weights[centred] * self.map.centre[centred, None]
        scaled[2 * centred + 2] = missing[centred] - shift
        moved = np.flatnonzero(self.map.trial[:width] == _MOVED)
        scaled[2 * moved + 2], scaled[2 * moved + 1] = scaled[2 * moved + 1], 0
        scaled[0] = (bias + shift.sum(axis=0)) * self.map.bias
        return scaled

    def state(self) -> State:
        return self.map._asdict() | {name: trimmed(getattr(self.map, name)) for name in _BY_FEATURE}

    def restore(self, state: State) -> None:
        self.map = self.map._replace(**state)

    def _cover(self, width: int) -> None:
        for name in _BY_FEATURE:
            if len(array := getattr(self.map, name)) < width:
                self.map = self.map._replace(**{name: grown(array, width)})


def _moments(feature: Ints, value: Floats, dense: Flags) -> tuple[Floats, Floats]:
    """Each feature's mean (0 unless dense) and one over its deviation from that, without its outliers."""
    width = len(dense)
    middle = np.where(dense, _medians(feature, value, width), 0.0)
    away = value / 2 - middle[feature] / 2  # halved, so that it cannot overflow
    varies = away != 0
    typical = _medians(feature[varies], np.abs(away[varies]), width)
    few = np.bincount(feature[varies], minlength=width) < 3
    typical[(typical < 1e-100) | few & ((typical > WILD) | (typical < 1 / WILD))] = 0
    kept = (np.abs(away) / OUTLIER <= typical[feature]) & (typical[feature] > 0)
    feature, away = feature[kept], away[kept] / typical[feature[kept]]
    count = np.maximum(np.bincount(feature, minlength=width), 1)
    mean = np.bincount(feature, away, width) / count * dense
    spread = np.sqrt(np.bincount(feature, (away - mean[feature]) ** 2, width) / count) * typical
    return middle + 2 * mean * typical, np.divide(0.5, spread, out=np.zeros(width), where=spread > 0)


def _medians(feature: Ints, value: Floats, width: int) -> Floats:
    """Each feature's middle value, the smaller in size of two; 0 if it has none."""
    ordered = value[np.lexsort((value, feature))]
    count = np.bincount(feature, minlength=width)
    present = np.flatnonzero(count)
    first = (np.cumsum(count) - count)[present]
    low, high = ordered[first + (count[present] - 1) // 2], ordered[first + count[present] // 2]
    medians = np.zeros(width)
    medians[present] = np.where(np.abs(low) <= np.abs(high), low, high)
    return medians


@bare
def _apply(scale: Map, rows: Rows, labels: Ints, kinds: Bytes, out: Rows, shrink: Floats) -> None:
    i = 0
    while i < len(labels):
        shrink[i] = scale_row(scale, rows, i, labels[i] >= 0, kinds, out)
        i = _likewise(scale, rows, i + 1, kinds, out, shrink)


@hot
def _likewise(scale: Map, rows: Rows, first: int, kinds: Bytes, out: Rows, shrink: Floats) -> int:
    """Scale the rows from `first` on that raise no question, and return the first that might.

    They have just the features of the row before, all settled and none missing, and need no shrinking.
    """
    bias, model = np.uint64(scale.bias), np.uint64(rows.bounds[first - 1])
    width, unscaled = np.uint64(rows.bounds[first]) - model, False
    if scale.unit or first == len(shrink) or out.bounds[first] - out.bounds[first - 1] != bias + width:
        return first
    for k in range(model, model + width if rows.bounds[first + 1] - rows.bounds[first] == width else model):
        j = np.uint32(rows.feature[k])
        if rows.feature[k + width] != j or (scale.trial[j] != _SETTLED and scale.trial[j] != _MARKED):
            return first
        unscaled |= scale.gain[j] == 0
    for i in range(np.uint64(first), np.uint64(len(shrink))):
        start, at, squares, odd = np.uint64(rows.bounds[i]), np.uint64(out.bounds[i]), float(bias), 0
        if np.uint64(rows.bounds[i + _ONE]) != start + width:
            return int(np.int64(i))
        if bias:
            out.feature[at], out.value[at] = 0, 1.0
        for k in range(width):
            j = np.uint32(rows.feature[model + k])
            z = (rows.value[start + k] - scale.centre[j]) * (
                scale.gain[j] or 1.0 if unscaled else scale.gain[j]
            )
            out.feature[at + bias + k], out.value[at + bias + k] = 2 * j + 1, z
            squares += z * z
            odd |= rows.feature[start + k] ^ rows.feature[model + k]
        for k in range(width if unscaled and scale.standard else np.uint64(0)):
            j = np.uint32(rows.feature[model + k])
            odd |= scale.gain[j] == 0 and kinds[j] == NUMBER and out.value[at + bias + k] != 0
        if odd or not squares < scale.longest * scale.longest:
            return int(np.int64(i))
        out.bounds[i + _ONE], shrink[i] = at + bias + width, 1.0
    return len(shrink)


@inline
def scale_row(scale: Map, rows: Rows, i: int, learning: bool, kinds: Bytes, out: Rows) -> float:
    """Write row i of `out`, whose start is set, and return its shrink factor."""
    start, factor, squares, unsettled = out.bounds[i], 1.0, 0.0, False
    for _ in range(2):
        at, expected, squares = start, 0, 0.0
        if scale.bias:
            out.feature[at], out.value[at] = 0, factor
            at += 1
        for k in range(rows.bounds[i], rows.bounds[i + 1]):
            j = rows.feature[k]
            while expected < len(scale.centred) and scale.centred[expected] <= j:
                if scale.centred[expected] < j:
                    _absent(scale, scale.centred[expected], learning, factor, out, at)
                    at += 1
                expected += 1
            u = np.uint32(j)  # unsigned positions spare the test for a negative one
            gain, trial = scale.gain[u], scale.trial[u]
            if gain == 0:
                gain, away = 1.0, abs(rows.value[k] - scale.centre[j])
                if scale.standard and kinds[j] == NUMBER and 1 / WILD <= away <= WILD:
                    gain, unsettled = 1 / away, True
            unsettled |= trial > 0
            out.feature[np.uint64(at)] = 2 * j + 1 + (trial == _MOVED)
            out.value[np.uint64(at)] = (rows.value[np.uint64(k)] * factor - scale.centre[u] * factor) * gain
            at += 1
        for e in range(expected, len(scale.centred)):
            _absent(scale, scale.centred[e], learning, factor, out, at)
            at += 1
        out.bounds[i + 1] = at
        for k in range(start, at):
            squares += out.value[k] * out.value[k]
        if squares < math.inf:
            break
        factor = _TINY  # it overflowed: again, smaller by an exact power of two
    if unsettled and learning:
        for k in range(rows.bounds[i], rows.bounds[i + 1]):
            j = rows.feature[k]
            if kinds[j] == NUMBER:
                _settle(scale, j, abs(rows.value[k] - scale.centre[j]))
    if factor == 1 and not scale.unit and squares <= scale.longest * scale.longest:
        return 1.0
    return factor * _resize(out.value, start, out.bounds[i + 1], scale.longest)


@inline
def _absent(scale: Map, j: int, learning: bool, factor: float, out: Rows, at: int) -> None:
    """Write that centred feature j is missing: its indicator, or if that place is taken, the value 0."""
    out.feature[at], out.value[at] = 2 * j + 2, factor
    if scale.trial[j] == _MOVED:
        out.value[at] = -scale.centre[j] * factor * scale.gain[j]
    elif learning:
        scale.trial[j] = _MARKED


@inline
def _settle(scale: Map, j: int, away: float) -> None:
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
            scale.gain[j], scale.trial[j] = math.ldexp(scale.gain[j], -usual), _MOVED


@helper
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
