"""Whether a curved boundary would do better: a contest between learners on a sample of recent examples."""

import numpy as np

from stream_perc.certificate.case_buffer import picked
from stream_perc.certificate.constraints import renumbered
from stream_perc.certificate.nearest_neighbour import WIDEST, missed_by_nearest
from stream_perc.certificate.sliding_window import Segment, SlidingWindow
from stream_perc.certificate.verdict import Contest
from stream_perc.core.arrays import Bytes, Flags, Rows
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.state import State
from stream_perc.learners.base import Learner
from stream_perc.learners.kernel import KernelLearner
from stream_perc.learners.linear.arow import Arow
from stream_perc.learners.linear.logistic import Logistic

SAMPLE = 2000
MAX_ENTRIES = 200_000


class NonlinearityTest:
    """Keeps the latest run of examples, and holds the contest only when it is asked for."""

    def __init__(self) -> None:
        self._trail = SlidingWindow(SAMPLE, MAX_ENTRIES, columns=1)
        self._contests: dict[int, Contest] = {}

    def observe(self, batch: Examples) -> None:
        if batch.rows.size:
            self._trail.extend(Segment(batch.rows, (batch.labels,)))

    def contest(self, kinds: Bytes) -> Contest:
        """On the last whole sample, or on the one under way until one is whole."""
        trail = self._trail
        if not trail.whole or trail.turns not in self._contests:
            self._contests = {trail.turns: _hold(trail.latest(), kinds)}
        return self._contests[trail.turns]

    def state(self) -> State:
        return {"samples": [[*run.rows, *run.columns] for run in self._trail.runs()]}

    def restore(self, state: State) -> None:
        self._trail.restore(*(Segment(Rows(*rows), (labels,)) for *rows, labels in state["samples"]))


def _hold(sample: Segment, kinds: Bytes) -> Contest:
    """New learners take the sample shuffled, so that they can gain from its shape and not from its order."""
    size = sample.size
    order = np.argsort((np.arange(size) + 1) ** 3 * 48271 % 1_000_003, kind="stable")
    rows = picked(sample.rows, order)
    features = np.sort(renumbered(rows)[1])
    rows = rows._replace(indices=np.searchsorted(features, rows.indices).astype(np.int32))
    _, first, inverse = np.unique(sample.columns[0][order], return_index=True, return_inverse=True)
    labels = np.argsort(np.argsort(first))[inverse].astype(np.int32)
    batch = Examples(rows, labels, max(len(first), 2), kinds[features], Origins.numbered(size))

    def wrong(learner: Learner) -> Flags:
        """The first quarter is for learning only."""
        return np.asarray(learner.run(batch).argmax(axis=1) != labels)[size // 4 :]

    kernel, linear = wrong(KernelLearner("rbf")), min(wrong(Arow()), wrong(Logistic()), key=np.count_nonzero)
    if len(features) <= WIDEST:
        kernel = min(kernel, missed_by_nearest(batch)[size // 4 :], key=np.count_nonzero)
    counts = (int(np.count_nonzero(flags)) for flags in (kernel & ~linear, linear & ~kernel, kernel & linear))
    return Contest(len(kernel), *counts)
