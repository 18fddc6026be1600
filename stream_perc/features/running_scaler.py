"""Running standardisation that wild values cannot spoil, and that follows a change of unit or of mean.

A number that has nearly always had one value is *quiet*. That value is its centre, and it is scaled by its
other values alone, as a sparse number is. So it cannot come to act as a second bias, which would be lost
on the day that the field goes live.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Floats, Ints, Longs, grown
from stream_perc.core.elementary import LN2, exp
from stream_perc.core.examples import NUMBER, WORD
from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.kernel_types import ALL, KNOWN, Index, LabelledRows, SparseVector
from stream_perc.core.state import Array, Stateful

CENTRE, GAIN, COUNT, KIND, FIRST, SAMPLES, MEAN, VARIANCE, LAST, STREAK = range(10)
"""The columns of the table, in their stored order. A feature's standard value is (x - CENTRE)·GAIN.

It has been in COUNT labelled rows, the first of them row FIRST. MEAN and VARIANCE are of SAMPLES values.
"""
QUIET = NUMBER - 1
"""The KIND of a quiet number."""

Tests: TypeAlias = NDArray[np.float32]
TOKENS, STEPS, USUAL_STEP, STEP_CUSUM, MEAN_SHIFT, REPEATS = range(6)
"""The columns of the change tests, which only numbers have. One stays quiet while it has TOKENS.

USUAL_STEP is the mean log size of about its last STEPS changes, and MEAN_SHIFT a fading mean of its deviation
in standard units. Its value has not changed in the last REPEATS samples.
"""

MAX_VALUE = 1e140
"""Values are held within this, so that their squares are finite."""
MAX_DEVIATIONS = 8.0
"""The most deviations by which one value counts."""
WILD_DEVIATIONS = 1000.0
"""After the warm-up, a value this far out is taken for a glitch, and does not count at all."""
WARM_UP = 64
"""For this many values of a number, its scale may move at each. After that, at one in 16."""
CONSTANT_SAMPLES = 8.0
"""The values from before a number first varied count as at most this many."""
SETTLED = 4096
"""After this many values of a number, one in seven is enough to follow it."""
STEP_SLACK, STEP_SUSPECT, STEP_ALARM = 1.5, 32.0, 1000.0
"""In log units: a new unit shows after some 1,200 steps that are 10 times off, or 80 a million times off."""
MEAN_MEMORY, MAX_MEAN_SHIFT = 1024, 3.0
"""In deviations. A steady trend keeps √3 ahead of its mean, and up to 2.5 just after it has SETTLED."""
MIN_STEPS = 32
"""The usual step is trusted once it is the mean of this many."""
TEST_EVERY = 5
"""To save time, only one sample in this many is tested, until a change is suspected."""
QUIET_SHARE, MAX_TOKENS = 1 / 64, 512
"""A token bucket lets this share of a quiet number's values differ, and a burst of this many."""
MAX_REPEATS = 256
"""Further repeats of one value are not counted, so a field that is stuck for weeks keeps its scale."""
STUCK = 2048
"""After this many repeats, a number that varied only in its first rows, as in a test, is quiet again."""


class ScalerArrays(NamedTuple):
    table: Floats
    tests: Tests
    n_seen: Longs


class RunningScaler(Stateful):
    """Centres and scales numbers that most events have, only scales the rest, and leaves levels alone."""

    schema = {
        "table": Array(float, None, STREAK + 1, trim=True),
        "tests": Array(np.float32, None, REPEATS + 1, trim=True),
        "n_seen": Array(np.int64, 1),
    }

    def __init__(self) -> None:
        self.table = np.zeros((0, STREAK + 1))
        self.tests = np.zeros((0, REPEATS + 1), np.float32)
        self.n_seen = np.zeros(1, np.int64)

    def arrays(self, features: int) -> ScalerArrays:
        self.table, self.tests = grown(self.table, features), grown(self.tests, features)
        return ScalerArrays(self.table, self.tests, self.n_seen)

    def centre_and_gain(self, features: int) -> tuple[Floats, Floats]:
        """Of the first features."""
        table = self.arrays(features).table[:features]
        return table[:, CENTRE], table[:, GAIN]

    def forget_features(self, features: Longs) -> None:
        for array in self.table, self.tests:
            array[features[features < len(array)]] = 0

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
    table, tests, n_seen = scaler
    learn, start = examples.labels[i] >= 0, examples.indptr[i]
    n_seen[0] += learn
    feature, value = examples.indices[start:], examples.data[start:]
    out.size[ALL] = out.size[KNOWN] = examples.indptr[i + 1] - start
    sampled, due = n_seen[0] % 7 == 0, False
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
        if table[j, KIND] > NUMBER:
            table[j, GAIN] += unknown
        else:
            due |= table[j, SAMPLES] < SETTLED
    if due or (learn and sampled):
        _learn_numbers(table, tests, feature[: out.size[ALL]], value, n_seen[0], sampled)


@inline_subroutine
def damp(table: Floats, examples: LabelledRows, i: int, out: Floats) -> None:
    """For each entry of row i, before it is learned: 1, or less for a quiet number, and 0 at its centre."""
    feature, value = examples.indices[examples.indptr[i] :], examples.data[examples.indptr[i] :]
    for k in range(examples.indptr[i + 1] - examples.indptr[i]):
        j, out[k] = np.uint32(feature[k]), 1.0
        if table[j, KIND] == QUIET:
            out[k] = _damping(table, j) if value[k] != table[j, CENTRE] else 0.0


@subroutine
def _learn_numbers(
    table: Floats, tests: Tests, feature: Ints, value: Floats, n_seen: int, sampled: bool
) -> None:
    for k in range(len(feature)):
        j = np.uint32(feature[k])
        if table[j, KIND] > NUMBER or not (sampled or table[j, SAMPLES] < SETTLED):
            continue
        x = min(max(value[k], -MAX_VALUE), MAX_VALUE)
        if table[j, COUNT] == 1:
            table[j, KIND], table[j, CENTRE], tests[j, TOKENS] = QUIET, x if n_seen == 1 else 0.0, QUIET_SHARE
        counted = (
            table[j, KIND] != QUIET or not _stays_quiet(table, tests, j, x, n_seen) or x != table[j, CENTRE]
        )
        if counted:
            _observe(table, tests, j, x, n_seen)
        if table[j, KIND] != QUIET:
            if table[j, SAMPLES] < WARM_UP or int(table[j, SAMPLES]) % 16 == 0:
                _rescale(table, j, n_seen)
        elif counted or int(table[j, COUNT]) % 64 == 0:
            _rescale_quiet(table, j)


@inline_subroutine
def _observe(table: Floats, tests: Tests, j: Index, x: float, n_seen: int) -> None:
    """Welford's update, with the deviation held within MAX_DEVIATIONS. After a change, it starts again."""
    variance, deviation, step = table[j, VARIANCE], x - table[j, MEAN], (x - table[j, LAST]) ** 2
    table[j, LAST] = x
    if table[j, SAMPLES] == 0 or _has_changed(table, tests, j, step, n_seen):
        table[j, SAMPLES], table[j, MEAN], table[j, VARIANCE], table[j, STREAK] = 1.0, x, 0.0, 0.0
        tests[j, STEPS] = tests[j, STEP_CUSUM] = tests[j, MEAN_SHIFT] = 0
        return
    tests[j, REPEATS] = (tests[j, REPEATS] + 1) * (step == 0)
    if tests[j, REPEATS] >= MAX_REPEATS and table[j, KIND] != QUIET:
        if tests[j, REPEATS] == STUCK:
            _fall_quiet(table, tests, j, n_seen)
        return
    if variance == 0 and table[j, KIND] != QUIET:
        table[j, SAMPLES] = min(table[j, SAMPLES], CONSTANT_SAMPLES)
    elif deviation * deviation > MAX_DEVIATIONS * MAX_DEVIATIONS * variance > 0:
        if deviation * deviation > WILD_DEVIATIONS**2 * variance and table[j, SAMPLES] >= WARM_UP:
            return
        deviation = math.copysign(MAX_DEVIATIONS * math.sqrt(variance), deviation)
    table[j, SAMPLES] += 1
    share = 1 / table[j, SAMPLES]
    table[j, MEAN] += share * deviation
    table[j, VARIANCE] = (1 - share) * (variance + share * deviation * deviation)
    if (
        table[j, SAMPLES] == SETTLED
    ):  # Its samples are now further apart, so a slow series takes longer steps.
        tests[j, STEPS] = 0


@inline_subroutine
def _has_changed(table: Floats, tests: Tests, j: Index, step: float, n_seen: int) -> bool:
    """Whether the statistics no longer describe the number. `step` is its latest change, squared."""
    x, mean, variance, samples = table[j, LAST], table[j, MEAN], table[j, VARIANCE], table[j, SAMPLES]
    if step > 0:
        # A short run of steps far above or below the spread shows that a wild value set it.
        wild = step > 1e4 * variance or (step < 1e-3 * variance and samples < WARM_UP)
        table[j, STREAK] = table[j, STREAK] + 1 if wild else 0.0
    if table[j, STREAK] > 5:
        return True
    if n_seen % TEST_EVERY and samples >= WARM_UP and abs(tests[j, STEP_CUSUM]) < STEP_SUSPECT:
        return False
    if samples >= SETTLED and variance > 0 and n_seen % TEST_EVERY == 0:
        z = min(max((x - mean) / math.sqrt(variance), -MAX_DEVIATIONS), MAX_DEVIATIONS)
        tests[j, MEAN_SHIFT] += (z - tests[j, MEAN_SHIFT]) * (TEST_EVERY / MEAN_MEMORY)
    size = _log_root(x * x) - _log_root(variance + mean * mean)
    new_unit = step > 0 and _has_new_unit(tests, j, _log_root(step), size)
    return bool(new_unit or abs(tests[j, MEAN_SHIFT]) > MAX_MEAN_SHIFT)


@inline_subroutine
def _has_new_unit(tests: Tests, j: Index, log_step: float, log_size: float) -> bool:
    """A two-sided CUSUM of steps that are off their usual size, where the value is off the same way.

    The spread is no guide: the steps of a slow series, or of one with a long tail, are always far below it.
    `log_size` is that of the value over the root mean square, which soon catches up with larger values.
    """
    excess, cusum = log_step - tests[j, USUAL_STEP], 0.0
    if tests[j, STEPS] >= MIN_STEPS:
        total = tests[j, STEP_CUSUM] + max(excess, 0.0) * (log_size > 0) + min(max(excess, log_size), 0.0)
        cusum = max(abs(total) - STEP_SLACK, 0.0)
        tests[j, STEP_CUSUM] = math.copysign(cusum, total)
    if cusum < STEP_SUSPECT:  # A change must not become usual before it is found.
        tests[j, STEPS] = min(tests[j, STEPS] + 1, SETTLED)
        tests[j, USUAL_STEP] += excess / tests[j, STEPS]
    return cusum > STEP_ALARM


@inline_subroutine
def _log_root(square: float) -> float:
    """ln √square to within 0.03, since a float's bits rise as its logarithm does."""
    return float((np.float64(square).view(np.int64) * 2.0**-52 - 1023) * (LN2 / 2))


@inline_subroutine
def _stays_quiet(table: Floats, tests: Tests, j: Index, x: float, n_seen: int) -> bool:
    """If not, its statistics take in the centre, which they had left out."""
    centre = table[j, CENTRE]
    tests[j, TOKENS] = (
        min(tests[j, TOKENS] + QUIET_SHARE, MAX_TOKENS) if x == centre else tests[j, TOKENS] - 1
    )
    if tests[j, TOKENS] > 0 and _is_present_enough(table, j, centre, n_seen):
        return True
    others, away = table[j, SAMPLES], table[j, MEAN] - centre
    table[j, SAMPLES] += min(table[j, COUNT] - 1 - others, CONSTANT_SAMPLES)
    share = others / max(table[j, SAMPLES], 1)
    table[j, MEAN] = centre + share * away
    table[j, VARIANCE] = share * (table[j, VARIANCE] + (1 - share) * away * away)
    table[j, KIND], table[j, LAST], tests[j, REPEATS] = NUMBER, table[j, LAST] if others else centre, 0
    return False


@subroutine
def _fall_quiet(table: Floats, tests: Tests, j: Index, n_seen: int) -> None:
    """If it varied only in its first rows. Those count as one other value, a usual step away."""
    x, early = table[j, LAST], tests[j, STEPS] > 0 and table[j, SAMPLES] < MAX_REPEATS + 2 * WARM_UP
    if early and _is_present_enough(table, j, x, n_seen):
        table[j, KIND], table[j, CENTRE], tests[j, TOKENS] = QUIET, x, STUCK * QUIET_SHARE
        table[j, SAMPLES], table[j, MEAN], table[j, VARIANCE] = 1.0, x + exp(tests[j, USUAL_STEP]), 0.0


@inline_subroutine
def _is_present_enough(table: Floats, j: Index, centre: float, n_seen: int) -> bool:
    """To be quiet. An absence is another value too, though it may pass for 0 in half the rows."""
    return bool(n_seen - table[j, FIRST] - table[j, COUNT] <= (table[j, COUNT] if centre == 0 else 0))


@subroutine
def _damping(table: Floats, j: Index) -> float:
    """The prior deviation of a quiet number's weight, which rises to 1 by the time that its tokens are spent.

    At 1 from the start, a dozen fields that go live would pull a rare class's probability towards a half.
    """
    return math.sqrt(min(table[j, SAMPLES] * (1 / MAX_TOKENS + 1 / (QUIET_SHARE * table[j, COUNT])), 1.0))


@subroutine
def _rescale_quiet(table: Floats, j: Index) -> None:
    spread = math.sqrt(table[j, VARIANCE] + (table[j, MEAN] - table[j, CENTRE]) ** 2)
    if table[j, SAMPLES] and spread > 0 and not 0.7 < spread * table[j, GAIN] / _damping(table, j) < 1.4:
        table[j, GAIN] = _damping(table, j) / spread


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
