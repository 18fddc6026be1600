"""What learners share whose tables grow with the features and the classes."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from stream_perc.core.arrays import Floats, grown, trimmed
from stream_perc.core.examples import Examples
from stream_perc.core.state import State
from stream_perc.learners.base import Learner

UNSEEN = -1e30
"""The score of a class that the learner has not met."""

CELLS = 1 << 23
"""The most features times classes in one table. Features past that weigh nothing."""


class Stored:
    """Saves and restores the attributes named in `stored`: numbers, arrays and other such parts."""

    stored: ClassVar[tuple[str, ...]] = ()
    by_feature: ClassVar[tuple[str, ...]] = ()
    """Further arrays, whose rows of zeros at the end are only spare capacity."""

    def state(self) -> State:
        parts = {name: getattr(self, name) for name in self.stored}
        state = {name: part.state() if isinstance(part, Stored) else part for name, part in parts.items()}
        return state | {name: trimmed(getattr(self, name)) for name in self.by_feature}

    def restore(self, state: State) -> None:
        for name in (*self.stored, *self.by_feature):
            part = getattr(self, name)
            if isinstance(part, Stored):
                part.restore(state[name])
            else:
                setattr(self, name, state[name].copy() if isinstance(part, np.ndarray) else state[name])


class BaseLearner(Stored, Learner):
    """Cuts a batch where a class first comes, so that kernels see a fixed number of classes."""

    classes = 2

    @abstractmethod
    def step(self, batch: Examples) -> Floats:
        """As `run`, for labels below `self.classes`, and with that many columns."""

    @abstractmethod
    def widen(self, classes: int) -> None:
        """Make room for more classes."""

    def admit(self, classes: int) -> None:
        if classes > self.classes:
            self.widen(classes)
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
                self.admit(int(highest[stop]) + 1)
                self.step(first)
            start = stop + 1
        return scores


def room_for(classes: int) -> int:
    """Past 16 classes, up to a quarter more, so that not every new one copies the tables."""
    step = 1 if classes <= 16 else 1 << classes.bit_length() - 3
    return -(-classes // step) * step


def fitted(table: Floats, features: int, classes: int) -> Floats:
    """A table by feature and class with room for these, as far as CELLS allows."""
    most = CELLS // room_for(classes)
    return grown(table[:most], min(features, most), room_for(classes))[:most]
