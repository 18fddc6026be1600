"""The work that the tracker may do, which depends on the examples and never on the clock."""

from dataclasses import dataclass

from stream_perc.core.arrays import Longs
from stream_perc.core.jit import noalloc_kernel

ADVANCE = 500_000
"""The earnings of this many examples may be spent ahead, since a margin moves most early in a stream."""
MAX_ADVANCE = 4_000_000_000
"""A few seconds of work."""


@dataclass
class WorkBudget:
    """In multiplications or their like."""

    count: int = 0
    earned: int = 0
    spent: int = 0

    def earn(self, indptr: Longs, classes: int) -> None:
        """For the examples whose rows have this `indptr`."""
        self.earned += _earnings(indptr) * (1 if classes == 2 else min(classes, 5))
        self.count += len(indptr) - 1

    def spend(self, work: int) -> None:
        """No more than one advance can be saved up."""
        self.spent = max(self.spent, self.earned - self._advance()) + work

    def left(self) -> float:
        """The share of the advance that is unspent. It may be below 0, or above 1."""
        return 1 + (self.earned - self.spent) / self._advance()

    def _advance(self) -> int:
        return min(ADVANCE * self.earned // self.count, MAX_ADVANCE)


@noalloc_kernel
def _earnings(indptr: Longs) -> int:
    """A wide example earns more for each entry, since a solver's step costs up to the width squared."""
    total = 0
    for i in range(len(indptr) - 1):
        entries = int(indptr[i + 1] - indptr[i])
        total += 200 + entries * min(4 + (entries >> 2), 64)
    return total
