"""Learners whose tables grow as new features and classes come."""

from abc import abstractmethod

import numpy as np

from stream_perc.core.arrays import Floats, grown
from stream_perc.core.examples import Examples
from stream_perc.learners.base import Learner

UNSEEN = -1e30
"""The score of a class that the learner has not seen."""

MAX_CELLS = 1 << 23
"""The most features times classes in one table. Features past that weigh nothing."""


class ClassIncrementalLearner(Learner):
    """Cuts a batch where a class first comes, so that kernels see a fixed number of classes."""

    classes = 2

    @abstractmethod
    def step(self, batch: Examples) -> Floats:
        """As `run`, for labels below `self.classes`, and with that many columns."""

    def add_classes(self, classes: int) -> None:
        """Make room for more classes, in any table that is by class."""

    def ensure_classes(self, classes: int) -> None:
        if classes > self.classes:
            self.add_classes(classes)
            self.classes = classes

    def run(self, batch: Examples) -> Floats:
        if batch.classes == self.classes:
            return self.step(batch)
        scores = np.full((batch.rows.size, max(batch.classes, self.classes)), UNSEEN)
        highest = np.maximum.accumulate(batch.labels)
        start = 0
        while start < len(scores):
            stop = int(np.searchsorted(highest, self.classes))
            scores[start:stop, : self.classes] = self.step(batch.take(slice(start, stop)))
            if stop < len(scores):
                first = batch.take(slice(stop, stop + 1))
                scores[stop, : self.classes] = self.step(first._replace(labels=np.full(1, -1, np.int32)))
                self.ensure_classes(int(highest[stop]) + 1)
                self.step(first)
            start = stop + 1
        return scores


def class_capacity(classes: int) -> int:
    """Past 16 classes, up to a quarter more, so that not every new one copies the tables."""
    step = 1 if classes <= 16 else 1 << classes.bit_length() - 3
    return -(-classes // step) * step


def grown_table(table: Floats, features: int, classes: int) -> Floats:
    """A table by feature and class with room for these, as far as MAX_CELLS allows."""
    most = MAX_CELLS // class_capacity(classes)
    return grown(table[:most], min(features, most), class_capacity(classes))[:most]
