"""Running standardisation that one wild value cannot spoil."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Longs, grown
from stream_perc.core.examples import NUMBER, WORD
from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.kernel_types import ALL, KNOWN, Index, LabelledRows, SparseVector
from stream_perc.core.state import Array, Stateful

CENTRE, GAIN, COUNT, KIND, FIRST, SAMPLES, MEAN, VARIANCE, LAST, STREAK = range(10)
"""The columns of the table, in their stored order. A feature's standard value is (x - CENTRE)·GAIN.

It has been in COUNT labelled rows, the first of them row FIRST. MEAN and VARIANCE are of SAMPLES values.
"""

MAX_VALUE = 1e140
"""Values are held within this, so that their squares are finite."""
MAX_DEVIATIONS = 8.0
"""The most deviations by which one value counts."""
WARM_UP = 64
"""For this many values of a number, its scale may move at each. After that, at one in 16."""
SETTLED = 4096
"""After this many values of a number, one in seven is enough to follow it."""


class ScalerArrays(NamedTuple):
    table: Floats
    n_seen: Longs


class RunningScaler(Stateful):
    """Centres and scales numbers that most events have, only scales the rest, and leaves levels alone."""

    schema = {"table": Array(float, None, STREAK + 1, trim=True), "n_seen": Array(np.int64, 1)}

    def __init__(self) -> None:
        self.table = np.zeros((0, STREAK + 1))
        self.n_seen = np.zeros(1, np.int64)

    def arrays(self, features: int) -> ScalerArrays:
        self.table = grown(self.table, features)
        return ScalerArrays(self.table, self.n_seen)

    def centre_and_gain(self, features: int) -> tuple[Floats, Floats]:
        """Of the first features."""
        table = self.arrays(features).table[:features]
        return table[:, CENTRE], table[:, GAIN]

    def forget_features(self, features: Longs) -> None:
        self.table[features[features < len(self.table)]] = 0

    def frequencies(self, most: int) -> Floats:
        """About what share of rows have each of the first features; 0 for words and for what never varies.

        It errs low for a feature that has just appeared, since any feature is in the row that it came with.
        """
        table = self.table[:most]
        rows_since = self.n_seen[0] - table[:, FIRST] + np.minimum(table[:, FIRST], 400)
        varies = (table[:, GAIN] > 0) | ((self.n_seen[0] == 1) & (table[:, CENTRE] != 0))
        counts = table[:, COUNT] * (varies & (table[:, KIND] != WORD))
        return np.asarray(counts / np.maximum(rows_since, 1))

    def assume_weights(self, weight: Floats) -> None:
        """Give unknown features a gain under which raw weights of these sizes are moderate."""
        _, gain = self.centre_and_gain(len(weight))
        unknown = (self.table[: len(weight), COUNT] == 0) & (weight > 0)
        gain[unknown] = np.maximum(1, weight[unknown] / MAX_DEVIATIONS)


@inline_subroutine
def standardise(scaler: ScalerArrays, examples: LabelledRows, i: int, out: SparseVector) -> None:
    """Row i in the scale that the labelled rows before it gave. If it has a label, it then moves the scale.

    A feature j that has not yet come with a label is written as ~j.
    """
    table, n_seen = scaler
    learn, start = examples.labels[i] >= 0, examples.indptr[i]
    n_seen[0] += learn
    feature, value = examples.indices[start:], examples.data[start:]
    out.size[ALL] = out.size[KNOWN] = examples.indptr[i + 1] - start
    sampled = n_seen[0] % 7 == 0
    for k in range(out.size[ALL]):
        j, x = np.uint32(feature[k]), min(max(value[k], -MAX_VALUE), MAX_VALUE)
        unknown = table[j, COUNT] == 0 and table[j, GAIN] == 0
        out.indices[k], out.data[k] = j, (x - table[j, CENTRE]) * table[j, GAIN]
        if unknown:
            out.indices[k], out.data[k] = ~feature[k], np.sign(x)
            out.size[KNOWN] -= 1
        if not learn:
            continue
        if table[j, COUNT] == 0:
            table[j, FIRST], table[j, KIND] = n_seen[0] - 1, examples.kinds[j]
        table[j, COUNT] += 1
        if table[j, KIND] != NUMBER:
            table[j, GAIN] += unknown
        elif table[j, SAMPLES] < SETTLED or sampled:
            _observe(table, j, x)
            if table[j, SAMPLES] < WARM_UP or int(table[j, SAMPLES]) % 16 == 0:
                _rescale(table, j, n_seen[0])


@subroutine
def _observe(table: Floats, j: Index, x: float) -> None:
    """Welford's update, with the deviation held within MAX_DEVIATIONS."""
    variance, step = table[j, VARIANCE], (x - table[j, LAST]) ** 2
    table[j, LAST] = x
    if step > 0:
        # A run of steps far above or below the spread shows that a wild value set it: start again.
        wild = step > 1e4 * variance or (step < 1e-3 * variance and table[j, SAMPLES] < WARM_UP)
        table[j, STREAK] = table[j, STREAK] + 1 if wild else 0.0
    if table[j, STREAK] > 5 or table[j, SAMPLES] == 0:
        table[j, SAMPLES], table[j, MEAN], table[j, VARIANCE], table[j, STREAK] = 1.0, x, 0.0, 0.0
        return
    deviation = x - table[j, MEAN]
    if variance == 0:
        table[j, SAMPLES] = min(table[j, SAMPLES], 8.0)
    elif deviation * deviation > MAX_DEVIATIONS * MAX_DEVIATIONS * variance:
        deviation = math.copysign(MAX_DEVIATIONS * math.sqrt(variance), deviation)
    table[j, SAMPLES] += 1
    share = 1 / table[j, SAMPLES]
    table[j, MEAN] += share * deviation
    table[j, VARIANCE] = (1 - share) * (variance + share * deviation * deviation)


@subroutine
def _rescale(table: Floats, j: Index, n_seen: int) -> None:
    """Move the scale only when it is clearly off, since every move disturbs the weights."""
    count, first, mean, variance = table[j, COUNT], table[j, FIRST], table[j, MEAN], table[j, VARIANCE]
    rows_since = n_seen - first + min(first, 32.0)
    if variance == 0 and count == rows_since:
        table[j, CENTRE], table[j, GAIN] = mean, 0.0
        return
    centred = variance > 0 and count > (0.5 if table[j, CENTRE] != 0 else 0.7) * rows_since
    centre = mean if centred else 0.0
    spread = math.sqrt(variance if centred else variance + mean * mean)
    if spread > 0 and (
        abs(centre - table[j, CENTRE]) > 0.3 * spread or not 0.7 < spread * table[j, GAIN] < 1.4
    ):
        table[j, CENTRE], table[j, GAIN] = centre, 1 / spread
