"""The pocket algorithm."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Longs, Rows, grown
from stream_perc.core.examples import Examples
from stream_perc.core.jit import inline_kernel, kernel, noalloc_kernel
from stream_perc.core.state import Array, Group, Named, require
from stream_perc.learners.forgetting import ClassMap
from stream_perc.learners.linear.perceptron import (
    Perceptron,
    StoredWeights,
    Weights,
    forget_rows,
    rival_of,
    score,
    update,
)

SAMPLE = 2048
ENTRIES = 2**19
"""The sample holds at most this many examples, and this many non-zeros. A wider row is only learned."""

_OLDEST, _SEEN, _WRITTEN, _ERRORS, _POCKET_ERRORS, _RUN, _BAR = range(7)
"""_RUN counts the right answers since the last update, and must pass _BAR for the weights to be judged."""
_UNJUDGED = -1


class _SampleRing(NamedTuple):
    """A ring of examples. Example n is in slot n % SAMPLE, and its vector is row 2·slot.

    It is not an `ExampleBuffer`, since the kernel adds, drops and reads examples after each row.
    """

    indptr: Longs
    indices: Ints
    data: Floats
    written: Longs
    """How many entries had been written before each example's."""
    labels: Ints
    wrong: Flags
    pocket_wrong: Flags


class _WeightPair(NamedTuple):
    current: Floats
    pocket: Floats
    differs: Flags
    changed: Ints
    """The features in which the two may differ, so that a swap copies only those."""
    n_changed: Longs
    """One number: how many of `changed` are in use."""


@inline_kernel
def _append(sample: _SampleRing, counts: Longs, rows: Rows, i: int) -> int:
    """Store row i, dropping the oldest examples to make room, and return its slot."""
    size = rows.indptr[i + 1] - rows.indptr[i]
    if counts[_WRITTEN] % ENTRIES + size > ENTRIES:
        counts[_WRITTEN] += ENTRIES - counts[_WRITTEN] % ENTRIES
    while counts[_OLDEST] < counts[_SEEN]:
        oldest = counts[_OLDEST] % SAMPLE
        fits = counts[_WRITTEN] + size - sample.written[oldest] <= ENTRIES
        if fits and counts[_SEEN] - counts[_OLDEST] < SAMPLE:
            break
        counts[_POCKET_ERRORS] -= sample.pocket_wrong[oldest]
        if counts[_ERRORS] != _UNJUDGED:
            counts[_ERRORS] -= sample.wrong[oldest]
        counts[_OLDEST] += 1
    slot, start = counts[_SEEN] % SAMPLE, counts[_WRITTEN] % ENTRIES
    for k in range(size):
        sample.indices[start + k] = rows.indices[rows.indptr[i] + k]
        sample.data[start + k] = rows.data[rows.indptr[i] + k]
    sample.indptr[2 * slot], sample.indptr[2 * slot + 1] = start, start + size
    sample.written[slot] = counts[_WRITTEN]
    counts[_WRITTEN] += size
    counts[_SEEN] += 1
    return int(slot)


@noalloc_kernel
def _count_errors(weights: Floats, sample: _SampleRing, counts: Longs, scratch: Floats) -> None:
    rows, errors = Rows(sample.indptr, sample.indices, sample.data), 0
    for n in range(counts[_OLDEST], counts[_SEEN]):
        slot = n % SAMPLE
        score(weights, rows, 2 * slot, scratch, 0)
        sample.wrong[slot] = rival_of(scratch, 0, sample.labels[slot]) >= 0
        errors += sample.wrong[slot]
    counts[_ERRORS] = errors


@noalloc_kernel
def _swap(pair: _WeightPair, sample: _SampleRing, counts: Longs) -> None:
    for n in range(pair.n_changed[0]):
        j = pair.changed[n]
        pair.differs[j] = False
        for c in range(min(pair.current.shape[1], pair.pocket.shape[1])):
            pair.pocket[j, c] = pair.current[j, c]
    for slot in range(SAMPLE):
        sample.pocket_wrong[slot] = sample.wrong[slot]
    pair.n_changed[0], counts[_POCKET_ERRORS] = 0, counts[_ERRORS]


@kernel
def _run(
    pair: _WeightPair, sample: _SampleRing, counts: Longs, rows: Rows, labels: Ints, scores: Floats
) -> None:
    scratch = np.empty((1, scores.shape[1]))
    for i in range(len(labels)):
        score(pair.pocket, rows, i, scores, i)
        if labels[i] < 0:
            continue
        if rows.indptr[i + 1] - rows.indptr[i] <= ENTRIES:
            slot = _append(sample, counts, rows, i)
            sample.labels[slot], sample.wrong[slot] = labels[i], False
            sample.pocket_wrong[slot] = rival_of(scores, i, labels[i]) >= 0
            counts[_POCKET_ERRORS] += sample.pocket_wrong[slot]
        counts[_RUN] += 1

        score(pair.current, rows, i, scratch, 0)
        rival = rival_of(scratch, 0, labels[i])
        if rival >= 0:
            update(pair.current, rows, i, labels[i], rival, 1.0)
            counts[_ERRORS], counts[_RUN] = _UNJUDGED, 0
            for k in range(rows.indptr[i], rows.indptr[i + 1]):
                if not pair.differs[rows.indices[k]]:
                    pair.differs[rows.indices[k]] = True
                    pair.changed[pair.n_changed[0]] = rows.indices[k]
                    pair.n_changed[0] += 1

        # The run to beat rises with every candidate and sinks with time, which bounds the work.
        if counts[_SEEN] % (SAMPLE // 2) == 0:
            counts[_BAR] = counts[_BAR] * 3 // 4
        if counts[_ERRORS] == _UNJUDGED and (counts[_OLDEST] == 0 or counts[_RUN] > counts[_BAR]):
            _count_errors(pair.current, sample, counts, scratch)
            counts[_BAR] = counts[_RUN] + counts[_RUN] // 8
        if _UNJUDGED < counts[_ERRORS] < counts[_POCKET_ERRORS]:
            _swap(pair, sample, counts)


class Pocket(Perceptron):
    """Runs a perceptron, and predicts with the best weights that it has had (Gallant, 1990).

    Weights are judged by their errors on a sample of the latest examples. While the sample holds every
    example this is the textbook rule: after each one, swap if the current weights make fewer errors than the
    pocket's. From then on, only weights on a long run of right answers are judged.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier("pocket"), metrics.Accuracy())
    Accuracy: 87.75%
    """

    schema = {
        "current": StoredWeights(at="table"),
        "pocket": StoredWeights(at="_pocket"),
        "counts": Named("oldest", "seen", "written", "errors", "pocket_errors", "run", "bar", at="_counts"),
        "sample": Group(
            _SampleRing,
            {
                "indptr": Array(np.int64, 2 * SAMPLE, trim=True, within=(0, ENTRIES + 1)),
                "indices": Array(np.int32, ENTRIES, trim=True, within=(0, None)),
                "data": Array(float, ENTRIES, trim=True),
                "written": Array(np.int64, SAMPLE, trim=True),
                "labels": Array(np.int32, SAMPLE, trim=True, within=(0, None)),
                "wrong": Array(bool, SAMPLE, trim=True),
                "pocket_wrong": Array(bool, SAMPLE, trim=True),
            },
            at="_sample",
        ),
    }

    def __init__(self) -> None:
        super().__init__()
        self._sample = _SampleRing(
            indptr=np.zeros(2 * SAMPLE, np.int64),
            indices=np.zeros(ENTRIES, np.int32),
            data=np.zeros(ENTRIES),
            written=np.zeros(SAMPLE, np.int64),
            labels=np.zeros(SAMPLE, np.int32),
            wrong=np.zeros(SAMPLE, np.bool_),
            pocket_wrong=np.zeros(SAMPLE, np.bool_),
        )
        self._counts, self._pocket = np.zeros(7, np.int64), Weights()
        self._differs, self._changed = np.zeros(0, np.bool_), np.zeros(0, np.int32)
        self._n_changed = np.zeros(1, np.int64)

    def run(self, batch: Examples) -> Floats:
        scores, width = np.empty((batch.size, batch.classes)), len(batch.kinds)
        self._differs, self._changed = grown(self._differs, width), grown(self._changed, width)
        current, pocket = self.table.covering(batch), self._pocket.covering(batch)
        pair = _WeightPair(current, pocket, self._differs, self._changed, self._n_changed)
        _run(pair, self._sample, self._counts, batch.rows, batch.labels, scores)
        return scores

    def weights(self) -> Floats | None:
        return self._pocket.columns()

    def adopt(self, columns: Floats) -> None:
        self.table, self._pocket = Weights.by_class(columns), Weights.by_class(columns)
        self._judge_again()

    def forget_features(self, features: Longs, into_bias: Longs) -> None:
        super().forget_features(features, into_bias)
        forget_rows(self._pocket.array, features, into_bias)
        forgotten = np.isin(self._sample.indices, features, kind="table")
        self._sample.indices[forgotten] = self._sample.data[forgotten] = 0
        self._judge_again()

    def remap_classes(self, class_map: ClassMap) -> None:
        """The sample's remaining examples close up towards the newest. Their entries stay where they are."""
        super().remap_classes(class_map)
        self._pocket, sample, seen = self._pocket.remapped(class_map), self._sample, self._counts[_SEEN]
        labels, slots = class_map.labels(sample.labels), np.arange(self._counts[_OLDEST], seen) % SAMPLE
        kept = slots[labels[slots] >= 0]
        self._counts[_OLDEST] = seen - len(kept)
        sample.labels[:] = np.maximum(labels, 0)
        for column in sample.indptr.reshape(SAMPLE, 2), sample.written, sample.labels:
            column[slots[len(slots) - len(kept) :]] = column[kept]
        self._judge_again()

    def rebuild(self) -> None:
        require(0 <= self._counts[_SEEN] - self._counts[_OLDEST] <= SAMPLE, "counts: do not fit the sample")
        require(self.table.classes == self._pocket.classes, "pocket: does not have the current classes")
        require(self._sample.labels.max() < self.table.classes, "sample: has too many classes")
        self.table.array = grown(self.table.array, self._sample.indices.max() + 1)
        self._find_changes()

    def _judge_again(self) -> None:
        """Count the errors of both weights on the sample, when any of the three has been changed."""
        sample, counts, width = self._sample, self._counts, self._sample.indices.max() + 1
        scratch = np.empty((1, self.table.classes))
        for weights in self.table, self._pocket:
            weights.array = grown(weights.array, width)
        self._find_changes()
        _count_errors(self._pocket.array, sample, counts, scratch)
        sample.pocket_wrong[:], counts[_POCKET_ERRORS] = sample.wrong, counts[_ERRORS]
        _count_errors(self.table.array, sample, counts, scratch)

    def _find_changes(self) -> None:
        width = max(len(self.table.array), len(self._pocket.array))
        current, pocket = (grown(weights.array, width)[:width] for weights in (self.table, self._pocket))
        self._differs = (current != pocket).any(axis=1)
        self._changed = np.flatnonzero(self._differs).astype(np.int32)
        self._n_changed[0] = len(self._changed)
