"""The commonest features as a dense vector, and a window of recent examples in that form."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, grown
from stream_perc.core.elementary import STRAIGHT, squash
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import Index, LabelledRows
from stream_perc.core.state import State
from stream_perc.features.running_scaler import LARGEST, RunningScaler
from stream_perc.learners.growing import Stored

MOST = 256
CANDIDATES = 8192
"""Only this many features, the first to appear, can become columns."""
COMMON = 0.01
WINDOW = 8192
BLOCK = 64
"""The most rows in hand."""
ABSENT = -1e200


class Dense(NamedTuple):
    column: Ints
    """By feature, or -1. The last stands for all that are no candidates."""
    centre: Floats
    gain: Floats
    window: Floats
    """Raw values. The example that came n-th is in row n mod WINDOW."""
    labels: Ints
    seen: Longs
    raw: Floats
    """The rows in hand, each after a place for the features that are no column, which saves testing each."""
    standard: Floats
    """The same, scaled and squashed, with 0 for what is absent and the bias first."""


class DenseWindow(Stored):
    """The choice of columns and their scale change only in `review`."""

    stored = ("features", "centre", "gain", "window", "labels", "seen")

    def __init__(self) -> None:
        self.features = np.zeros(0, np.int64)
        self.centre = np.zeros(0)
        self.gain = np.zeros(0)
        self.window = np.zeros((0, 0))
        self.labels = np.zeros(0, np.int32)
        self.seen = np.zeros(1, np.int64)
        self._index()

    @property
    def width(self) -> int:
        return len(self.features)

    def view(self, room: int = 0) -> Dense:
        """With room for this many more examples."""
        size = min(int(self.seen[0]) + room, WINDOW)
        if size > len(self.labels):
            size = WINDOW if size > WINDOW // 4 else size  # A wide window is dear to copy.
            self.window, self.labels = grown(self.window, size), grown(self.labels, size)
        rows = np.empty((BLOCK, self.width + 1)), np.empty((BLOCK, self.width + 1))
        return Dense(self.column, self.centre, self.gain, self.window, self.labels, self.seen, *rows)

    def latest(self, most: int) -> Longs:
        """The window's rows that hold the latest examples, oldest first."""
        seen = int(self.seen[0])
        return np.arange(max(0, seen - min(most, WINDOW)), seen) & (WINDOW - 1)

    def keep(self, most: int) -> None:
        kept = self.latest(most)
        self.window[: len(kept)], self.labels[: len(kept)] = self.window[kept], self.labels[kept]
        self.seen[0] = len(kept)

    def review(self, standardiser: RunningScaler) -> None:
        shares = standardiser.shares(CANDIDATES)
        new = np.flatnonzero((shares >= COMMON) & (self.column[: len(shares)] < 0))
        if len(new) and self.width < MOST:
            new = new[np.argsort(-shares[new], kind="stable")][: MOST - self.width]
            self.features = np.concatenate([self.features, new])
            self.window = np.hstack([self.window, np.full((len(self.window), len(new)), ABSENT)])
            self._index()
        centre, gain = standardiser.scale(len(shares))
        self.centre, self.gain = centre[self.features], gain[self.features]

    def state(self) -> State:
        used = min(int(self.seen[0]), WINDOW)
        return super().state() | {"window": self.window[:used], "labels": self.labels[:used]}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._index()

    def _index(self) -> None:
        self.column = np.full(CANDIDATES + 1, -1, np.int32)
        self.column[self.features] = np.arange(self.width)


@inline_subroutine
def scatter(dense: Dense, examples: LabelledRows, i: int, r: int) -> None:
    """Take row i in hand, as row r of `dense.raw`."""
    column, raw = dense.column, dense.raw[r]
    for a in range(len(raw)):
        raw[a] = ABSENT
    for k in range(np.uint64(examples.indptr[i]), np.uint64(examples.indptr[i + 1])):
        place = np.uint32(column[np.uint32(min(examples.indices[k], CANDIDATES))] + 1)
        raw[place] = min(max(examples.data[k], -LARGEST), LARGEST)


@inline_subroutine
def remember(dense: Dense, r: int, label: Index) -> None:
    """Put a row in hand in the window."""
    row = np.uint64(dense.seen[0] & (WINDOW - 1))
    dense.labels[row] = label
    dense.seen[0] += 1
    for a in range(len(dense.gain)):
        dense.window[row, a] = dense.raw[r, a + 1]


@inline_subroutine
def recall(dense: Dense, row: Index) -> None:
    """Put a row of the window first in `dense.standard`."""
    rescale(dense, dense.window[row], dense.standard[0])


@inline_subroutine
def rescale(dense: Dense, raw: Floats, out: Floats) -> None:
    """Squashing is seldom needed, and has a loop of its own so that the first takes no roots."""
    standard, centre, gain, far = out[1:], dense.centre, dense.gain, 0
    out[0] = 1.0
    for a in range(len(raw)):
        z = (raw[a] - centre[a]) * gain[a]
        standard[a] = z = z if raw[a] != ABSENT else 0.0
        far += abs(z) > STRAIGHT
    for a in range(len(raw) if far else 0):
        standard[a] = squash(standard[a])
