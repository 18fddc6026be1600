"""Time as a verdict counts it: in windows that hold enough labels of the rarer class.

The rarer class is every label but the commonest of late. So with many classes it is most of the stream, and a
stray label or a class that has died out holds nothing up.
"""

import numpy as np

from stream_perc.core.arrays import Flags, Ints, Longs
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Named, Stateful

RARE = 20
"""A class is rare if it has less than one label in this many."""
MOST_RARER = 100
"""A window needs no more of the rarer class than this, which gives its error to a tenth or so."""
LONGEST = 100
"""A window ends at this many times its length at the latest, or it would never end on one class alone."""
REMEMBERED = 512
"""How many of the rarer labels' places are kept: those of five windows."""
MAX_LEAD = 256
"""A class that takes over the stream is the commonest after this many labels."""

_COUNT, _RARER, _COMMONEST, _LEAD = range(4)


def rarer_needed(window: int) -> int:
    """How many labels of the rarer class a window of this length must hold."""
    return min(-(-window // RARE), MOST_RARER)


class LabelWindows(Stateful):
    schema = {
        "counts": Named("count", "rarer", "commonest", "lead", at="_counts"),
        "positions": Array(np.int64, REMEMBERED, trim=True, at="_positions"),
    }

    def __init__(self, window: int) -> None:
        self._window, self._counts = window, np.zeros(4, np.int64)
        self._positions = np.zeros(REMEMBERED, np.int64)
        """How many labels came before each of the rarer class, as a ring."""

    def observe(self, labels: Ints) -> Flags:
        """Returns which are of the rarer class."""
        rarer = np.empty(len(labels), np.bool_)
        _mark_rarer(self._counts, self._positions, labels, rarer)
        return rarer

    def length(self, windows: int) -> int:
        """How many of the latest labels it takes to fill so many windows. It may be more than have come."""
        count, rarer = self._counts[:2].tolist()
        shortest, first = windows * self._window, rarer - windows * rarer_needed(self._window)
        since = count - int(self._positions[first % REMEMBERED]) if first >= 0 else LONGEST * shortest
        return min(max(since, shortest), LONGEST * shortest)


@noalloc_kernel
def _mark_rarer(counts: Longs, positions: Longs, labels: Ints, rarer: Flags) -> None:
    """The commonest class is found by Boyer and Moore's majority vote, with a limit on its lead."""
    count, seen, commonest, lead = counts[_COUNT], counts[_RARER], counts[_COMMONEST], counts[_LEAD]
    for i in range(len(labels)):
        other = np.int64(labels[i] != commonest)
        rarer[i] = other
        positions[np.uint64(seen) % np.uint64(REMEMBERED)] = count + i
        seen += other
        commonest = commonest if lead else np.int64(labels[i])
        lead = min(abs(lead + 1 - 2 * other), MAX_LEAD)
    counts[_COUNT], counts[_RARER], counts[_COMMONEST], counts[_LEAD] = (
        count + len(labels),
        seen,
        commonest,
        lead,
    )
