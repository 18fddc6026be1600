"""Counts of the perceptron's updates, and of what has come since the last one."""

import numpy as np

from stream_perc.core.arrays import Flags, Ints, Longs
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Stateful, Value

ENOUGH = 30
"""A stretch without an update says little until it holds this many examples each of two classes."""


class UpdateCounts(Stateful):
    schema = {
        **dict.fromkeys(("count", "updates", "streak"), Value(int)),
        "max_square": Value(float),
        "by_class": Array(np.int64, "counted"),
        "streak_by_class": Array(np.int64, "counted", at="_streak_by_class"),
        "missed": Array(bool, "counted", at="_missed"),
    }

    def __init__(self) -> None:
        self.count = self.updates = 0
        self.streak = 0
        """Examples since the last update."""
        self.max_square = 0.0
        """The largest ‖x‖²."""
        self.by_class = np.zeros(0, np.int64)
        self._streak_by_class = np.zeros(0, np.int64)
        self._missed = np.zeros(0, np.bool_)
        """Whether each class's latest example needed an update."""

    def add_classes(self, classes: int) -> None:
        more = 0, classes - len(self.by_class)
        self.by_class, self._missed = np.pad(self.by_class, more), np.pad(self._missed, more)
        self._streak_by_class = np.pad(self._streak_by_class, more)

    def observe(self, labels: Ints, rival: Ints, max_square: float) -> None:
        """`max_square` is these examples' largest ‖x‖²."""
        updates, streak = _count(labels, rival, self.by_class, self._streak_by_class, self._missed)
        self.count, self.updates = self.count + len(labels), self.updates + updates
        self.streak = streak if updates else self.streak + streak
        self.max_square = max(self.max_square, max_square)

    def converged(self, window: int) -> bool:
        """A rare class can be absent from a whole window, so one that was missed when last seen holds it up.

        A class seen only once does not: it may be a mistyped label, and a first example is always missed.
        """
        unlearned = self._missed & (self.by_class > 1)
        return bool(
            self.streak >= window and (self._streak_by_class >= ENOUGH).sum() >= 2 and not unlearned.any()
        )


@noalloc_kernel
def _count(
    labels: Ints, rival: Ints, by_class: Longs, streak_by_class: Longs, missed: Flags
) -> tuple[int, int]:
    """Returns the number of updates, and of examples after the last."""
    updates = after = 0
    for i in range(len(labels)):
        label, updated = np.uint32(labels[i]), bool(rival[i] >= 0)
        by_class[label] += 1
        missed[label] = updated
        updates, after = updates + updated, i + 1 if updated else after
    for c in range(len(streak_by_class) if updates else 0):
        streak_by_class[c] = 0
    for i in range(after, len(labels)):
        streak_by_class[np.uint32(labels[i])] += 1
    return updates, len(labels) - after
