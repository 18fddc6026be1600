"""Witnesses that are looked for only if a report asks.

Where a window's updates far outnumber the features, they all but surely hold a witness (Cover, 1965). On such
a stream it is enough to set them aside.
"""

import numpy as np

from stream_perc.certificate.case_buffer import CaseBuffer, Cases
from stream_perc.certificate.witness import Search, candidate_sets, first_found
from stream_perc.certificate.working_set import CAPACITY
from stream_perc.core.arrays import Bytes, Flags
from stream_perc.core.state import Part, Stateful, Value
from stream_perc.features.vocabulary import having

WIDEST = 256
"""With more features, the search would take too long to leave to a report."""
_WORK = 200_000_000


def has_enough_updates(cases: Cases, limit: int) -> bool:
    """Whether the updates among at most `limit` of these two-class examples far outnumber the features."""
    features, size = int(cases.raw.indices.max(initial=0)) + 1, cases.size
    updates = int(np.count_nonzero(cases.rival >= 0)) * limit // max(size, limit)
    return features <= WIDEST and updates >= 32 + 4 * features


class DeferredWitness(Stateful):
    schema = {"ready": Part(at="_ready"), "pending": Part(at="_pending"), "filled_at": Value(int)}

    def __init__(self) -> None:
        self._ready, self._pending = CaseBuffer(), CaseBuffer()
        self.filled_at = 0
        """The count of examples when the updates that are ready had all come; 0 if there are none."""
        self._found: Search | None = None

    def collect(self, cases: Cases) -> None:
        updates = np.flatnonzero(cases.rival >= 0)
        narrow = updates[cases.raw.indptr[updates + 1] - cases.raw.indptr[updates] <= WIDEST]
        if len(narrow := narrow[: CAPACITY - self._pending.size]):
            self._pending.append(cases.take(narrow))

    def close(self, count: int) -> bool:
        """End a window. Returns whether its updates were enough, and so replace the last."""
        if enough := has_enough_updates(self._pending.held, CAPACITY):
            self._ready.held, self.filled_at, self._found = self._pending.held, count, None
        self._pending.clear()
        return enough

    def forget_features(self, scaled: Flags) -> None:
        for buffer in self._ready, self._pending:
            buffer.keep(np.flatnonzero(~having(buffer.held.scaled, scaled)))
        self._found = None

    def search(self, kinds: Bytes) -> Search:
        if self._found is None:
            cases = self._ready.held
            self._found = first_found(cases, candidate_sets(cases, 2), kinds, _WORK)
        return self._found
