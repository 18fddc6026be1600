"""Counts of the perceptron's updates, and whether they have come to an end."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.label_windows import LONGEST, RARE, rarer_needed
from stream_perc.core.arrays import Flags, Ints, Longs
from stream_perc.core.jit import noalloc_kernel, subroutine
from stream_perc.core.state import Array, Named, Stateful, Value

ENOUGH = 30
"""A stretch of labels says little until this many are of the rarer class."""
STRAY = 10
"""A class with fewer examples than this may be a mistyped label, and has no share to speak of."""
TOLERATED = 50
"""With a rare class a window is long, and one update would withdraw `converged` for all of the next. So it
stands through this many updates a window: the perceptron can take dozens to recover from one."""

_COUNT, _UPDATES, _STREAK, _SETTLED_STREAK, _SETTLED_AT, _SETTLED_UPDATES, _SETTLED_RARER = range(7)


class CleanRun(NamedTuple):
    """The latest run without an update that filled a window."""

    length: int
    labels_since: int = 0
    updates_since: int = 0


class UpdateCounts(Stateful):
    schema = {
        "counts": Named(
            *("count", "updates", "streak"),
            *("settled_streak", "settled_at", "settled_updates", "settled_rarer"),
            at="_counts",
        ),
        "max_square": Value(float),
        "by_class": Array(np.int64, "counted"),
        "streak_by_class": Array(np.int64, "counted", at="_streak_by_class"),
        "missed": Array(bool, "counted", at="_missed"),
    }

    def __init__(self, window: int) -> None:
        self._needed = window, max(rarer_needed(window), ENOUGH)
        self._counts = np.zeros(7, np.int64)
        """The last four are of a clean run that has ended and still stands: its length, or else 0, and the
        counts of examples, updates and the rarer class at its end."""
        self.max_square = 0.0
        """The largest ‖x‖²."""
        self.by_class = np.zeros(0, np.int64)
        self._streak_by_class = np.zeros(0, np.int64)
        self._missed = np.zeros(0, np.bool_)
        """Whether each class's latest example needed an update."""

    @property
    def count(self) -> int:
        return int(self._counts[_COUNT])

    @property
    def updates(self) -> int:
        return int(self._counts[_UPDATES])

    @property
    def streak(self) -> int:
        """Examples since the last update."""
        return int(self._counts[_STREAK])

    @property
    def rarer(self) -> int:
        """Examples of any class but the commonest."""
        return self.count - int(self.by_class.max(initial=0))

    @property
    def rare(self) -> bool:
        return RARE * self.rarer < self.count

    def add_classes(self, classes: int) -> None:
        more = 0, classes - len(self.by_class)
        self.by_class, self._missed = np.pad(self.by_class, more), np.pad(self._missed, more)
        self._streak_by_class = np.pad(self._streak_by_class, more)

    def observe(self, labels: Ints, rival: Ints, max_square: float) -> None:
        """`max_square` is these examples' largest ‖x‖²."""
        tables = self.by_class, self._streak_by_class, self._missed
        _count(self._counts, *tables, labels, rival, self._needed)
        self.max_square = max(self.max_square, max_square)

    def clean_run(self) -> CleanRun | None:
        """The run by which the perceptron has converged, if it has."""
        if _is_clean_window(self.by_class, self._streak_by_class, self._missed, self._needed):
            return CleanRun(self.streak)
        length, at, updates = self._counts[_SETTLED_STREAK:_SETTLED_RARER].tolist()
        return CleanRun(length, self.count - at, self.updates - updates) if length else None

    def window_of(self, classes: Iterable[int]) -> int:
        """The length of a window for the rarest of these classes, at the share that it has had so far.

        What two classes need of the rarer is divided among more, so that many even classes are not rare.
        """
        window, established = self._needed[0], self.by_class[self.by_class >= STRAY]
        fewest = min((int(self.by_class[c]) for c in classes if self.by_class[c] >= STRAY), default=0)
        needed = 2 * rarer_needed(window) * self.count // (len(established) * fewest) if fewest else 0
        return min(max(needed, window), LONGEST * window)


@noalloc_kernel
def _count(
    counts: Longs,
    by_class: Longs,
    streak_by_class: Longs,
    missed: Flags,
    labels: Ints,
    rival: Ints,
    needed: tuple[int, int],
) -> None:
    """`needed` is the length of a window, and its labels of the rarer class."""
    count, updates, start = counts[_COUNT], counts[_UPDATES], -counts[_STREAK]
    for i in range(len(labels)):
        label, updated = np.uint32(labels[i]), bool(rival[i] >= 0)
        if (i - start >= needed[0] or counts[_SETTLED_STREAK] > 0) and updated:
            if i - start >= needed[0]:
                _tally(streak_by_class, labels, start, i, updates > counts[_UPDATES])
                if _is_clean_window(by_class, streak_by_class, missed, needed):
                    counts[_SETTLED_STREAK] = (i - start) * (RARE * _rarer(streak_by_class) < i - start)
                    counts[_SETTLED_AT], counts[_SETTLED_UPDATES] = count + i, updates
                    counts[_SETTLED_RARER] = _rarer(by_class)
            labels_since, rarer_since = (
                count + i - counts[_SETTLED_AT],
                _rarer(by_class) - counts[_SETTLED_RARER],
            )
            windows = min(labels_since / needed[0], rarer_since / needed[1])
            if updates - counts[_SETTLED_UPDATES] >= TOLERATED * (1 + windows):
                counts[_SETTLED_STREAK] = 0
        by_class[label] += 1
        missed[label] = updated
        updates, start = updates + updated, i + 1 if updated else start
    _tally(streak_by_class, labels, start, len(labels), updates > counts[_UPDATES])
    counts[_COUNT], counts[_UPDATES], counts[_STREAK] = count + len(labels), updates, len(labels) - start


@subroutine
def _tally(streak_by_class: Longs, labels: Ints, start: int, stop: int, afresh: bool) -> None:
    """Add the labels of the streak that are in this batch."""
    for c in range(len(streak_by_class) if afresh else 0):
        streak_by_class[c] = 0
    for i in range(max(start, 0), stop):
        streak_by_class[np.uint32(labels[i])] += 1


@subroutine
def _rarer(by_class: Longs) -> int:
    total = most = 0
    for count in by_class:
        total, most = total + count, max(most, count)
    return total - most


@noalloc_kernel
def _is_clean_window(by_class: Longs, streak_by_class: Longs, missed: Flags, needed: tuple[int, int]) -> bool:
    """One class of many can be absent from a whole window, so one that was missed when last seen holds it up.

    A class seen only once does not: it may be a mistyped label, and a first example is always missed.
    """
    streak, unlearned = 0, False
    for c in range(len(by_class)):
        streak, unlearned = streak + streak_by_class[c], unlearned or (missed[c] and by_class[c] > 1)
    return streak >= needed[0] and _rarer(streak_by_class) >= needed[1] and not unlearned
