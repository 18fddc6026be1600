"""The pocket algorithm (Gallant, 1990): run a perceptron, and predict with the best weights it has had.

Weights are judged by their errors on a sample of the latest examples. While the sample holds every example
this is the textbook rule: after each one, swap if the current weights make fewer errors than the pocket's.
From then on, only weights on a promising run of right answers are judged.
"""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Longs, Rows, grown, trimmed
from stream_perc.core.examples import Examples
from stream_perc.core.jit import inline_kernel, kernel, noalloc_kernel
from stream_perc.core.state import State
from stream_perc.learners.linear.perceptron import Weights, rival_of, score, update

SAMPLE = 2048
ENTRIES = 2**19
"""The sample holds at most this many examples, and this many non-zeros. A wider row is only learned."""

_OLDEST, _SEEN, _WRITTEN, _ERRORS, _POCKET_ERRORS, _RUN, _BAR, _CHANGED = range(8)
_UNJUDGED = -1


class _Sample(NamedTuple):
    """A ring of examples. Example n is in slot n % SAMPLE, and its vector is row 2·slot."""

    indptr: Longs
    indices: Ints
    data: Floats
    written: Longs
    """How many entries had been written before each example's."""
    labels: Ints
    wrong: Flags
    pocket_wrong: Flags
    counts: Longs


class _Contest(NamedTuple):
    current: Floats
    pocket: Floats
    differs: Flags
    changed: Ints
    """The features in which the two may differ, so that a swap copies only those."""


@inline_kernel
def _admit(sample: _Sample, rows: Rows, i: int) -> int:
    """Store row i, dropping the oldest examples to make room, and return its slot."""
    counts, size = sample.counts, rows.indptr[i + 1] - rows.indptr[i]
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
def _judge(weights: Floats, sample: _Sample, scratch: Floats) -> None:
    rows, errors = Rows(sample.indptr, sample.indices, sample.data), 0
    for n in range(sample.counts[_OLDEST], sample.counts[_SEEN]):
        slot = n % SAMPLE
        score(weights, rows, 2 * slot, scratch, 0)
        sample.wrong[slot] = rival_of(scratch, 0, sample.labels[slot]) >= 0
        errors += sample.wrong[slot]
    sample.counts[_ERRORS] = errors


@noalloc_kernel
def _swap(contest: _Contest, sample: _Sample) -> None:
    for n in range(sample.counts[_CHANGED]):
        j = contest.changed[n]
        contest.differs[j] = False
        for c in range(min(contest.current.shape[1], contest.pocket.shape[1])):
            contest.pocket[j, c] = contest.current[j, c]
    for slot in range(SAMPLE):
        sample.pocket_wrong[slot] = sample.wrong[slot]
    sample.counts[_CHANGED], sample.counts[_POCKET_ERRORS] = 0, sample.counts[_ERRORS]


@kernel
def _run(contest: _Contest, sample: _Sample, rows: Rows, labels: Ints, scores: Floats) -> None:
    counts, scratch = sample.counts, np.empty((1, scores.shape[1]))
    for i in range(len(labels)):
        score(contest.pocket, rows, i, scores, i)
        if labels[i] < 0:
            continue
        if rows.indptr[i + 1] - rows.indptr[i] <= ENTRIES:
            slot = _admit(sample, rows, i)
            sample.labels[slot], sample.wrong[slot] = labels[i], False
            sample.pocket_wrong[slot] = rival_of(scores, i, labels[i]) >= 0
            counts[_POCKET_ERRORS] += sample.pocket_wrong[slot]
        counts[_RUN] += 1

        score(contest.current, rows, i, scratch, 0)
        rival = rival_of(scratch, 0, labels[i])
        if rival >= 0:
            update(contest.current, rows, i, labels[i], rival, 1.0)
            counts[_ERRORS], counts[_RUN] = _UNJUDGED, 0
            for k in range(rows.indptr[i], rows.indptr[i + 1]):
                if not contest.differs[rows.indices[k]]:
                    contest.differs[rows.indices[k]] = True
                    contest.changed[counts[_CHANGED]] = rows.indices[k]
                    counts[_CHANGED] += 1

        # The run to beat rises with every candidate and sinks with time, which bounds the work.
        if counts[_SEEN] % (SAMPLE // 2) == 0:
            counts[_BAR] = counts[_BAR] * 3 // 4
        if counts[_ERRORS] == _UNJUDGED and (counts[_OLDEST] == 0 or counts[_RUN] > counts[_BAR]):
            _judge(contest.current, sample, scratch)
            counts[_BAR] = counts[_RUN] + counts[_RUN] // 8
        if _UNJUDGED < counts[_ERRORS] < counts[_POCKET_ERRORS]:
            _swap(contest, sample)


class Pocket:
    def __init__(self) -> None:
        self._sample = _Sample(
            indptr=np.zeros(2 * SAMPLE, np.int64),
            indices=np.zeros(ENTRIES, np.int32),
            data=np.zeros(ENTRIES),
            written=np.zeros(SAMPLE, np.int64),
            labels=np.zeros(SAMPLE, np.int32),
            wrong=np.zeros(SAMPLE, np.bool_),
            pocket_wrong=np.zeros(SAMPLE, np.bool_),
            counts=np.zeros(8, np.int64),
        )
        self._hold(Weights(), Weights())

    def run(self, batch: Examples) -> Floats:
        scores = np.empty((batch.rows.size, batch.classes))
        _run(self._contest(batch), self._sample, batch.rows, batch.labels, scores)
        return scores

    def weights(self) -> Floats | None:
        return self._pocket.columns()

    def adopt(self, columns: Floats) -> None:
        self._hold(Weights.by_class(columns), Weights.by_class(columns))
        _judge(self._current.array, self._sample, np.empty((1, columns.shape[1])))
        _swap(_Contest(self._current.array, self._pocket.array, self._differs, self._changed), self._sample)

    def state(self) -> State:
        sample = self._sample._replace(counts=self._sample.counts[:_CHANGED])
        arrays = {name: trimmed(array) for name, array in sample._asdict().items()}
        return {"current": self._current.used(), "pocket": self._pocket.used(), "sample": arrays}

    def restore(self, state: State) -> None:
        for name, array in state["sample"].items():
            getattr(self._sample, name)[: len(array)] = array
        self._hold(Weights(state["current"]), Weights(state["pocket"]))

    def _hold(self, current: Weights, pocket: Weights) -> None:
        self._current, self._pocket = current, pocket
        width = max(len(current.array), len(pocket.array))
        self._differs = (grown(current.array, width)[:width] != grown(pocket.array, width)[:width]).any(
            axis=1
        )
        self._changed = np.flatnonzero(self._differs).astype(np.int32)
        self._sample.counts[_CHANGED] = len(self._changed)

    def _contest(self, batch: Examples) -> _Contest:
        width = len(batch.kinds)
        self._differs, self._changed = grown(self._differs, width), grown(self._changed, width)
        current, pocket = self._current.covering(batch), self._pocket.covering(batch)
        return _Contest(current, pocket, self._differs, self._changed)
