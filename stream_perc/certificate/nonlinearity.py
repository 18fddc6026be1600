"""Whether a curved boundary would do better: a comparison of learners on a sample of recent examples."""

import numpy as np

from stream_perc.certificate.constraints import renumbered
from stream_perc.certificate.nearest_neighbour import WIDEST, missed_by_nearest
from stream_perc.certificate.sliding_window import SlidingWindow
from stream_perc.certificate.verdict import Comparison
from stream_perc.core.arrays import Bytes, Flags
from stream_perc.core.buffers import ExampleBuffer
from stream_perc.core.examples import Examples
from stream_perc.core.state import Part, Stateful
from stream_perc.learners.base import Learner
from stream_perc.learners.kernel import KernelLearner
from stream_perc.learners.linear.arow import Arow
from stream_perc.learners.linear.logistic import Logistic

SAMPLE = 2000
MAX_ENTRIES = 200_000
"""The sample is small because a report trains new learners on it."""


class NonlinearityTest(Stateful):
    """Keeps the latest examples, and compares the learners only when it is asked to."""

    schema = {"window": Part(at="_window")}

    def __init__(self) -> None:
        self._window = SlidingWindow(ExampleBuffer(), SAMPLE, MAX_ENTRIES)
        self._cached: dict[int, Comparison] = {}

    def observe(self, batch: Examples) -> None:
        if batch.size:  # Without their origins, which hold on to the records' bytes.
            self._window.extend(Examples.of(batch.rows, batch.labels), batch.rows.indptr)

    def compare(self, kinds: Bytes) -> Comparison:
        """On the last complete sample, or on the one under way until one is complete."""
        window = self._window
        if not window.last_size or window.completed not in self._cached:
            self._cached = {window.completed: _compare(window.latest(), kinds)}
        return self._cached[window.completed]


def _compare(sample: Examples, kinds: Bytes) -> Comparison:
    """New learners take the sample shuffled, so that they can gain from its shape and not from its order."""
    size = sample.size
    order = np.argsort((np.arange(size) + 1) ** 3 * 48271 % 1_000_003, kind="stable")
    rows = sample.rows.take(order)
    features = np.sort(renumbered(rows)[1])
    rows = rows._replace(indices=np.searchsorted(features, rows.indices).astype(np.int32))
    _, first, inverse = np.unique(sample.labels[order], return_index=True, return_inverse=True)
    labels = np.argsort(np.argsort(first))[inverse].astype(np.int32)
    batch = Examples.of(rows, labels)._replace(kinds=kinds[features])

    def wrong(learner: Learner) -> Flags:
        """The first quarter is for learning only."""
        return np.asarray(learner.run(batch).argmax(axis=1) != labels)[size // 4 :]

    kernel, linear = wrong(KernelLearner("rbf")), min(wrong(Arow()), wrong(Logistic()), key=np.count_nonzero)
    if len(features) <= WIDEST:
        kernel = min(kernel, missed_by_nearest(batch)[size // 4 :], key=np.count_nonzero)
    counts = (int(np.count_nonzero(flags)) for flags in (kernel & ~linear, linear & ~kernel, kernel & linear))
    return Comparison(len(kernel), *counts)
