"""The commonest features as the columns of a dense vector, and a ring of recent examples in that form."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, grown
from stream_perc.core.elementary import SQUASH_ABOVE, squash
from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.kernel_types import Index, LabelledRows
from stream_perc.core.state import Array, Stateful
from stream_perc.features.running_scaler import MAX_VALUE, RunningScaler
from stream_perc.learners.forgetting import ClassMap

MAX_COLUMNS, MIN_FREQUENCY, CANDIDATES = 256, 0.01, 8192
"""A column is a number or level that MIN_FREQUENCY of the rows have, among the first CANDIDATES features."""
WINDOW = 8192
BLOCK = 64
"""Rows are made dense this many at a time, for members whose tables fill the processor's cache."""
ABSENT = -1e200


class WindowArrays(NamedTuple):
    column_of: Ints
    """By feature, or -1. The last stands for all that are no candidates."""
    centre: Floats
    gain: Floats
    values: Floats
    """In raw units. The example that came n-th is in row n mod WINDOW."""
    labels: Ints
    n_seen: Longs
    raw: Floats
    """The block's rows, each after a place for the features that are no column, which saves testing each."""
    scaled: Floats
    """The same, scaled and squashed, with 0 for what is absent and the bias first."""


class DenseWindow(Stateful):
    """The choice of columns and their scale change only in `review`, or as features are forgotten.

    Unused rows hold zeros.
    """

    schema = {
        "features": Array(np.int64, "columns", within=(0, CANDIDATES)),
        "centre": Array(float, "columns"),
        "gain": Array(float, "columns"),
        "values": Array(float, None, "columns", trim=True),
        "labels": Array(np.int32, None, trim=True, within=(0, "classes")),
        "n_seen": Array(np.int64, 1, within=(0, None)),
    }

    def __init__(self) -> None:
        self.features, self.centre, self.gain = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        self.values, self.labels, self.n_seen = np.zeros((0, 0)), np.zeros(0, np.int32), np.zeros(1, np.int64)
        self.rebuild()

    def rebuild(self) -> None:
        self.width = len(self.features)
        self._column_of = np.full(CANDIDATES + 1, -1, np.int32)
        self._column_of[self.features] = np.arange(self.width)
        self._reserve(0)

    def arrays(self, room: int = 0) -> WindowArrays:
        """With room for this many more examples."""
        self._reserve(room)
        block = np.empty((BLOCK, self.width + 1)), np.empty((BLOCK, self.width + 1))
        ring = self.values, self.labels, self.n_seen
        return WindowArrays(self._column_of, self.centre, self.gain, *ring, *block)

    def latest(self, most: int) -> Longs:
        """The rows that hold the latest examples, oldest first."""
        n_seen = int(self.n_seen[0])
        return np.arange(max(0, n_seen - min(most, WINDOW)), n_seen) & (WINDOW - 1)

    def keep(self, most: int) -> None:
        self._keep_rows(self.latest(most))

    def forget_features(self, features: Longs) -> Longs:
        """Returns the columns that go."""
        columns = np.flatnonzero(np.isin(self.features, features))
        if len(columns):
            kept = np.delete(np.arange(self.width), columns)
            self.features, self.centre, self.gain = self.features[kept], self.centre[kept], self.gain[kept]
            self.values = self.values.take(kept, axis=1)
            self.rebuild()
        return columns

    def remap_classes(self, class_map: ClassMap) -> None:
        self.labels, rows = class_map.labels(self.labels), self.latest(WINDOW)
        self._keep_rows(rows[self.labels[rows] >= 0])

    def review(self, scaler: RunningScaler) -> None:
        frequencies = scaler.frequencies(CANDIDATES)
        new = np.flatnonzero((frequencies >= MIN_FREQUENCY) & (self._column_of[: len(frequencies)] < 0))
        if len(new) and self.width < MAX_COLUMNS:
            new = new[np.argsort(-frequencies[new], kind="stable")][: MAX_COLUMNS - self.width]
            self.features, used = np.concatenate([self.features, new]), self.values[: self.n_seen[0]]
            self.values = np.pad(used[:WINDOW], [(0, 0), (0, len(new))], constant_values=ABSENT)
            self.rebuild()
        centre, gain = scaler.centre_and_gain(len(frequencies))
        self.centre, self.gain = centre[self.features], gain[self.features]

    def _keep_rows(self, rows: Longs) -> None:
        self.values, self.labels, self.n_seen[0] = self.values[rows], self.labels[rows], len(rows)

    def _reserve(self, room: int) -> None:
        size = int(self.n_seen[0]) + room
        size = WINDOW if size > WINDOW // 4 else size  # A wide window is dear to copy.
        self.values, self.labels = grown(self.values, size), grown(self.labels, size)


@subroutine
def load_block(window: WindowArrays, examples: LabelledRows, start: int, most_labels: int) -> int:
    """Make the next rows dense, in `window.raw` and `window.scaled`, and return how many."""
    size = 0
    while size < min(BLOCK, len(examples.labels) - start) and most_labels:
        i, raw = start + size, window.raw[size]
        for a in range(len(raw)):
            raw[a] = ABSENT
        for k in range(np.uint64(examples.indptr[i]), np.uint64(examples.indptr[i + 1])):
            place = np.uint32(window.column_of[np.uint32(min(examples.indices[k], CANDIDATES))] + 1)
            raw[place] = min(max(examples.data[k], -MAX_VALUE), MAX_VALUE)
        scale_columns(window, raw[1:], window.scaled[size])
        most_labels -= examples.labels[i] >= 0
        size += 1
    return size


@inline_subroutine
def append_to_window(window: WindowArrays, r: int, label: Index) -> None:
    """Keep row r of the block."""
    row = np.uint64(window.n_seen[0] & (WINDOW - 1))
    window.labels[row] = label
    window.n_seen[0] += 1
    for a in range(len(window.gain)):
        window.values[row, a] = window.raw[r, a + 1]


@inline_subroutine
def scale_columns(window: WindowArrays, raw: Floats, out: Floats) -> None:
    """Put raw values in the form of `window.scaled`."""
    scaled, centre, gain, outliers = out[1:], window.centre, window.gain, 0
    out[0] = 1.0
    for a in range(len(raw)):
        z = (raw[a] - centre[a]) * gain[a]
        scaled[a] = z = z if raw[a] != ABSENT else 0.0
        outliers += abs(z) > SQUASH_ABOVE
    # Squashing is seldom needed, and has a loop of its own so that the first takes no roots.
    for a in range(len(raw) if outliers else 0):
        scaled[a] = squash(scaled[a])
