"""What a pool knows of classes that come only to other partitions.

Averaged weights cannot tell apart two classes that never meet in one partition. So partitions also pass on
their latest examples, and a learner of their own, the guide, learns from everyone's.
"""

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Rows, grown
from stream_perc.core.elementary import log, softmax
from stream_perc.core.examples import Examples
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import State
from stream_perc.learners.growing import Stored
from stream_perc.learners.linear.logistic import Logistic

ROWS = 512
ENTRIES = 1 << 13


class RecentExamples(Stored):
    """The latest labelled rows, as many as ROWS and ENTRIES allow."""

    def __init__(self) -> None:
        self._parts: list[tuple[Rows, Ints]] = [(Rows.dense(np.zeros((0, 0))), np.zeros(0, np.int32))]

    def add(self, batch: Examples) -> None:
        labelled = np.flatnonzero(batch.labels >= 0)[-ROWS:]
        self._parts.append((batch.rows.take(labelled), batch.labels[labelled]))
        if len(self._parts) > 16 or len(self._parts[-1][0].data) > 16 * ENTRIES:
            self.latest()

    def latest(self) -> tuple[Rows, Ints]:
        rows = Rows.concat([rows for rows, _ in self._parts])
        labels = np.concatenate([labels for _, labels in self._parts])
        first = max(rows.size - ROWS, int(np.searchsorted(rows.indptr, rows.indptr[-1] - ENTRIES)))
        self._parts = [(rows.take(np.arange(first, rows.size)), labels[first:])]
        return self._parts[0]

    def state(self) -> State:
        rows, labels = self.latest()
        return {"rows": list(rows), "labels": labels}

    def restore(self, state: State) -> None:
        self._parts = [(Rows(*state["rows"]), state["labels"])]


class GlobalLearner(Stored):
    stored = ("learner", "heard", "foreign")

    def __init__(self) -> None:
        self.learner = Logistic()
        self.heard = np.zeros(2)
        self.foreign = np.zeros(2, np.bool_)
        """The classes that the group has, and this partition next to none of."""

    def widen(self, classes: int) -> None:
        self.learner.admit(classes)
        self.heard = grown(self.heard, classes)[:classes]
        self.foreign = grown(self.foreign, classes)[:classes]

    def overhear(self, batch: Examples, counts: Floats) -> None:
        """`counts` are this partition's own, by class."""
        self.learner.run(batch)
        self.heard += np.bincount(batch.labels, minlength=len(self.heard))
        expected = self.heard / max(self.heard.sum(), 1) * counts.sum()
        self.foreign = (self.heard > 0) & ((counts == 0) | (4 * counts + 8 < expected))

    def advise(self, batch: Examples, scores: Floats) -> None:
        """Give foreign classes the guide's probability, and share the rest as the scores do."""
        if self.foreign.any():
            advice = self.learner.step(batch._replace(labels=np.full(len(scores), -1, np.int32)))
            _advise(scores, advice, self.foreign, np.empty((2, len(self.foreign))))


@noalloc_kernel
def _advise(scores: Floats, advice: Floats, foreign: Flags, work: Floats) -> None:
    own, advised = work[0], work[1]
    for i in range(len(scores)):
        softmax(scores, i, own)
        softmax(advice, i, advised)
        had = left = 1e-300
        for c in range(len(foreign)):
            if not foreign[c]:
                had, left = had + own[c], left + advised[c]
        for c in range(len(foreign)):
            scores[i, c] = log((advised[c] if foreign[c] else own[c] / had * left) + 1e-300)
