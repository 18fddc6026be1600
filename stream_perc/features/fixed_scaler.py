"""The fixed feature map under which the perceptron learns and its certificate is stated.

Feature 0 of a scaled vector is the bias, raw feature j becomes 2j + 1, and 2j + 2 is 1 where a centred
feature j is missing. Every raw value (missing read as 0) is a linear function of these, and a vector is
only ever shrunk as a whole, so whatever separates the raw examples separates the scaled ones.

A number that first varies after the fit takes its first deviation as its scale. If the next few show that
to be far off, it moves to 2j + 2 under a better one. Earlier vectors stay as they were, and the raw value is
still linear in the two places, provided that the second has never marked it missing.
"""

import math

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Floats, Ints, Longs, Rows, grown
from stream_perc.core.examples import NUMBER, Examples
from stream_perc.core.state import Array, Group, Stateful, Value
from stream_perc.features.fixed_scaler_kernels import MOVED, WILD, FeatureMap, ScaledRows, map_rows

DENSE = 0.75
"""A number is centred if at least this share of the fitted examples have it."""
OUTLIER = 100.0
"""A value this many typical deviations from the median has no say in the scale."""
FAR_OFF, COMMON = 200.0, 32
"""Outliers left out, the spreads of two samples of this many values hardly differ by such a factor."""
_BY_FEATURE = "centre", "gain", "trial", "exponents"
_STORED_MAP = {
    "centre": Array(float, None, trim=True),
    "gain": Array(float, None, trim=True),
    "centred": Array(np.int32, None, within=(0, None)),
    "trial": Array(np.int32, None, trim=True),
    "exponents": Array(np.int32, None, trim=True),
    "longest": Value(float),
    **dict.fromkeys(("standard", "unit", "bias"), Value(bool)),
}


class FixedScaler(Stateful):
    """`standard`, `none` or `unit`. Only `standard` has anything to fit."""

    schema = {"map": Group(FeatureMap, _STORED_MAP)}

    def __init__(self, mode: str, bias: bool) -> None:
        longest = {"standard": 3.0, "unit": 1.0, "none": math.inf}[mode]
        none = np.zeros(0, np.int32)
        empty = np.zeros(0), np.zeros(0), none, none, none
        self.map = FeatureMap(*empty, longest, mode == "standard", mode == "unit", bias)

    def fit(self, examples: Examples) -> None:
        """Forget the scale, and take it from these examples."""
        rows = examples.rows.take(np.arange(examples.rows.size))
        numeric = examples.kinds[rows.indices] == NUMBER
        feature, value = rows.indices[numeric], rows.data[numeric]
        dense = (np.bincount(feature, minlength=len(examples.kinds)) >= DENSE * rows.size) & self.map.bias
        centre, gain = _moments(feature, value, dense)
        centred = np.flatnonzero(dense).astype(np.int32)
        trial, exponents = np.zeros((2, len(gain)), np.int32)
        self.map = FeatureMap(centre, gain, centred, trial, exponents, 1e150, *self.map[-3:])
        squares = self.apply(examples._replace(labels=np.full(rows.size, -1, np.int32))).squares
        typical = math.sqrt(np.sort(squares)[(rows.size - 1) // 2])
        self.map = self.map._replace(longest=3 * max(typical, 1.0))

    def is_far_off(self, examples: Examples) -> bool:
        """Whether a fit to these examples would give a common number a wholly different scale."""
        other = FixedScaler("standard", self.map.bias)
        other.fit(examples)
        width = len(other.map.gain)
        self._cover(width)
        low, high = np.sort([self.map.gain[:width], other.map.gain], axis=0)
        common = np.bincount(examples.rows.indices, minlength=width) >= COMMON
        settled = (low > 0) & (self.map.trial[:width] <= 0)
        return bool((common & settled & (high / FAR_OFF > low)).any())

    def apply(self, batch: Examples) -> ScaledRows:
        """The scaled rows. A labelled row fixes any scale still unset."""
        self._cover(len(batch.kinds))
        rows = batch.rows
        room = rows.indptr[-1] - rows.indptr[0] + rows.size * (1 + len(self.map.centred))
        scaled = Rows(np.zeros(rows.size + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        mapped = ScaledRows(scaled, np.empty(rows.size), np.empty(rows.size))
        map_rows(self.map, rows, batch.labels, batch.kinds, mapped)
        used = scaled.indptr[-1]
        return ScaledRows(Rows(scaled.indptr, scaled.indices[:used], scaled.data[:used]), *mapped[1:])

    def forget_features(self, features: Longs) -> None:
        for array in (getattr(self.map, name) for name in _BY_FEATURE):
            array[features[features < len(array)]] = 0
        self.map = self.map._replace(centred=self.map.centred[~np.isin(self.map.centred, features)])

    def indicators(self, features: Longs) -> Longs:
        """The scaled features that are 1 while these are missing."""
        centred = np.intersect1d(features, self.map.centred)
        return np.asarray(2 * centred[self.map.trial[centred] != MOVED] + 2)

    def spreads(self, width: int) -> Floats:
        """The size of one scaled unit of each feature, in raw units."""
        self._cover(width)
        gain = self.map.gain[:width]
        return 1 / np.where(gain > 0, gain, 1.0)

    def to_raw(self, scaled: Floats) -> tuple[Floats, Floats, Floats]:
        """From weights on scaled features to the weights, weights when missing, and bias in raw units."""
        width = max(len(scaled) // 2, int(self.map.centred.max(initial=-1)) + 1)
        scaled = grown(scaled, 2 * width + 1)[: 2 * width + 1]
        spreads, moved = self.spreads(width)[:, None], self.map.trial[:width, None] == MOVED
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
        moved = np.flatnonzero(self.map.trial[:width] == MOVED)
        scaled[2 * moved + 2], scaled[2 * moved + 1] = scaled[2 * moved + 1], 0
        scaled[0] = (bias + shift.sum(axis=0)) * self.map.bias
        return scaled

    def rebuild(self) -> None:
        self._cover(self.map.centred.max(initial=-1) + 1)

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
