"""Witnesses that are looked for only if a report asks.

Where a window's updates far outnumber the features, they all but surely hold a witness (Cover, 1965). On such
a stream it is enough to set them aside.
"""

from typing import Any

import numpy as np

from stream_perc.certificate.case_buffer import CaseBuffer, Cases
from stream_perc.certificate.witness import first_found, suspects
from stream_perc.certificate.working_set import CAPACITY
from stream_perc.core.arrays import Bytes
from stream_perc.core.state import State

WIDEST = 256
_WORK = 200_000_000


def plentiful(cases: Cases, most: int) -> bool:
    """Whether the updates among `most` of these examples of two classes, or all if fewer, are that many."""
    features, size = int(cases.raw.indices.max(initial=0)) + 1, len(cases.labels)
    updates = int(np.count_nonzero(cases.rival >= 0)) * most // max(size, most)
    return features <= WIDEST and updates >= 32 + 4 * features


class DeferredWitness:
    def __init__(self) -> None:
        self._ready, self._coming = CaseBuffer(), CaseBuffer()
        self.filled_at = 0
        """The count of examples when the updates that are ready had all come; 0 if there are none."""
        self._witness: list[dict[str, Any]] | None = None

    def collect(self, cases: Cases) -> None:
        updates = np.flatnonzero(cases.rival >= 0)
        narrow = updates[cases.raw.indptr[updates + 1] - cases.raw.indptr[updates] <= WIDEST]
        if len(narrow := narrow[: CAPACITY - self._coming.size]):
            self._coming.extend_with(cases, narrow)

    def close(self, count: int) -> bool:
        """End a window. Returns whether its updates were plentiful, and so replace the last."""
        if enough := plentiful(self._coming.cases, CAPACITY):
            self._ready, self._coming, self.filled_at, self._witness = self._coming, self._ready, count, None
        self._coming.clear()
        return enough

    def witness(self, kinds: Bytes) -> list[dict[str, Any]]:
        if self._witness is None:
            cases = self._ready.cases
            self._witness = first_found(cases, suspects(cases, 2), kinds, _WORK).witness
        return self._witness

    def state(self) -> State:
        return {"shelves": [self._ready.state(), self._coming.state()], "filled_at": self.filled_at}

    def restore(self, state: State) -> None:
        for shelf, stored in zip((self._ready, self._coming), state["shelves"], strict=True):
            shelf.restore(stored)
        self.filled_at = state["filled_at"]
