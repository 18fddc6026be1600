"""What an ensemble knows of classes that come only to other partitions.

Averaged weights cannot tell apart two classes that never meet in one partition. So partitions also pass on
their latest examples, and a global learner in each learns from everyone's.
"""

import numpy as np

from stream_perc.core.arrays import Flags, Floats, grown
from stream_perc.core.buffers import ExampleBuffer
from stream_perc.core.elementary import log, softmax
from stream_perc.core.examples import STORED_COLUMNS, Examples
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Group, Part, Stateful
from stream_perc.learners.forgetting import ClassMap
from stream_perc.learners.linear.logistic import Logistic

MAX_ROWS, MAX_ENTRIES = 512, 1 << 13
"""They are sent with every model update, so they are few."""


class RecentExamples(ExampleBuffer):
    """The latest labelled rows, as many as MAX_ROWS and MAX_ENTRIES allow."""

    schema = {"examples": Group(Examples.of, STORED_COLUMNS, at="latest")}
    _untrimmed = 0

    def add(self, batch: Examples) -> None:
        labelled = np.flatnonzero(batch.labels >= 0)[-MAX_ROWS:]
        if not len(labelled):
            return
        rows = batch.rows.take(labelled)
        self.append(Examples.of(rows, batch.labels[labelled]))
        self._untrimmed += rows.size + len(rows.data)
        if self._untrimmed > 16 * MAX_ENTRIES:  # Trimming merges the parts, which is dear for every batch.
            self._trim()

    @property
    def latest(self) -> Examples:
        self._trim()
        return self.held

    @latest.setter
    def latest(self, examples: Examples) -> None:
        self.held = examples

    def _trim(self) -> None:
        self.drop_oldest(self.size - MAX_ROWS)
        indptr, self._untrimmed = self.held.rows.indptr, 0
        self.keep(np.arange(np.searchsorted(indptr, indptr[-1] - MAX_ENTRIES), self.size))


class GlobalLearner(Stateful):
    schema = {
        "learner": Part(),
        "class_counts": Array(float, "classes"),
        "foreign": Array(np.bool_, "classes"),
    }

    def __init__(self) -> None:
        self.learner, self.class_counts = Logistic(), np.zeros(2)
        self.foreign = np.zeros(2, np.bool_)
        """The classes that the group has, and this partition next to none of."""

    def add_classes(self, classes: int) -> None:
        self.learner.ensure_classes(classes)
        self.class_counts = grown(self.class_counts, classes)[:classes]
        self.foreign = grown(self.foreign, classes)[:classes]

    def remap_classes(self, class_map: ClassMap) -> None:
        """A merged class is foreign if all its parts were."""
        self.learner.remap_classes(class_map.mapping)
        self.class_counts = class_map.summed(self.class_counts)
        self.foreign = class_map.summed(self.foreign) & ~class_map.summed(~self.foreign)

    def learn(self, batch: Examples, own_counts: Floats) -> None:
        self.learner.run(batch)
        self.class_counts += np.bincount(batch.labels, minlength=len(self.class_counts))
        expected = self.class_counts / max(self.class_counts.sum(), 1) * own_counts.sum()
        self.foreign = (self.class_counts > 0) & ((own_counts == 0) | (4 * own_counts + 8 < expected))

    def score_foreign_classes(self, batch: Examples, scores: Floats) -> None:
        """Give foreign classes this learner's probability, and share the rest as the scores do."""
        if self.foreign.any():
            global_scores = self.learner.step(batch._replace(labels=np.full(len(scores), -1, np.int32)))
            _merge(scores, global_scores, self.foreign, np.empty((2, len(self.foreign))))


@noalloc_kernel
def _merge(scores: Floats, global_scores: Floats, foreign: Flags, work: Floats) -> None:
    local, overall = work[0], work[1]
    for i in range(len(scores)):
        softmax(scores, i, local)
        softmax(global_scores, i, overall)
        had = left = 1e-300
        for c in range(len(foreign)):
            if not foreign[c]:
                had, left = had + local[c], left + overall[c]
        for c in range(len(foreign)):
            scores[i, c] = log((overall[c] if foreign[c] else local[c] / had * left) + 1e-300)
