"""When a new label becomes a class, and when an idle class is retired. Time is a count of labels."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags, Ints, Longs
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Stateful, Value

MAX_CLASSES = 1000

SIGHTINGS = 3
"""On a settled stream a label must come this often to be a class. Among many junk ones, some come twice."""
MAX_CANDIDATES = 2048
EARLY, EARLY_PER_CLASS = 128, 32
"""A stream is young for this many labels, and so many more for each class that has recurred."""
MAX_SINGLETONS = 256
"""Classes of one label, beyond one for each that has recurred. A thousand even classes stay below this."""
LATELY = 10_000
"""Classes keep coming if one that came within this many labels has recurred."""

IDLE = np.array([2**10, 2**10, 2**14, 2**18, 2**20])
"""The labels after which a class is idle, by how many it has had: none, one, two, three, or more."""
IDLE_WHEN_CROWDED = 2**14
"""The most, once over half of the room for classes is taken."""
REVIEW = 256
"""Idle classes are looked for at multiples of this many labels."""
RETIRED_SHARE = 0.1
"""They are retired once they are this share of all, since the certificate then starts over."""
NEVER = 2**62

_COUNT, _FIRST, _LAST = range(3)


class Candidate(NamedTuple):
    """A label that is not a class."""

    key: str
    text: str
    sightings: int
    last: int


@noalloc_kernel
def _count(table: Longs, clock: int, codes: Ints) -> None:
    for i in range(len(codes)):
        if 0 <= codes[i] < len(table):
            table[codes[i], _COUNT] += 1
            table[codes[i], _LAST] = clock + i + 1


class ClassUsage(Stateful):
    """Classes go by their codes. A protected class is never idle."""

    schema = {
        "clock": Value(int),
        "table": Array(np.int64, None, 3, at="_table"),
        "candidates": Value(list[Candidate], at="_candidate_list"),
    }

    def __init__(self) -> None:
        self.clock, self._table = 0, np.zeros((0, 3), np.int64)
        self.candidates: dict[str, Candidate] = {}
        """The latest last."""

    @property
    def counts(self) -> Longs:
        return self._table[:, _COUNT]

    def count(self, codes: Ints) -> None:
        """A code that is no class's only moves the clock."""
        _count(self._table, self.clock, codes)
        self.clock += len(codes)

    def add(self, key: str) -> None:
        """A class with the next code."""
        earlier = self.candidates.pop(key, None)
        self._table = np.vstack([self._table, [earlier.sightings if earlier else 0, self.clock, self.clock]])

    def admits(self, key: str) -> bool:
        """Whether a label that comes now, and is not a class, is to become one."""
        if len(self._table) < 2 or self._sightings(key) + 1 >= SIGHTINGS:
            return True
        first, recurred = self._table[:, _FIRST], self.counts > 1
        classes, singletons = int(recurred.sum()), int((~recurred).sum())
        if self.clock < EARLY + EARLY_PER_CLASS * classes + singletons:
            return singletons < MAX_SINGLETONS + classes
        # Of the classes that came lately, and not while the stream was young, each that recurs admits one.
        late = (first > self.clock - LATELY) & (first >= EARLY + EARLY_PER_CLASS * np.arange(len(first)))
        late[:2] = False
        return bool((late & ~recurred).sum() < (late & recurred).sum())

    def hold(self, key: str, text: str, sightings: int = 1) -> None:
        sightings += self._sightings(key)
        self.candidates.pop(key, None)
        self.candidates[key] = Candidate(key, text[:80], sightings, self.clock)
        if len(self.candidates) > MAX_CANDIDATES:
            del self.candidates[next(iter(self.candidates))]

    def expect(self, key: str) -> None:
        """Admit this label as soon as it comes. It is in no warning, since it has not come yet."""
        self.candidates[key] = Candidate(key, key, SIGHTINGS - 1, -NEVER)

    def idle(self) -> Flags:
        idle: Flags = self._idle_at() <= self.clock
        return idle

    def next_review(self, protected: Flags) -> int:
        """The first count of labels at which `to_retire` could name any, unless a class is added."""
        if len(self._table) <= 2:
            return NEVER
        soonest = np.sort(np.where(protected, NEVER, self._idle_at()))[self._fewest_retired - 1]
        return -(-max(int(soonest), self.clock + 1) // REVIEW) * REVIEW

    def to_retire(self, protected: Flags) -> Flags:
        """The two commonest classes stay, since a rare class may be idle for long."""
        idle = self.idle() & ~protected
        idle[np.lexsort([-self._table[:, _LAST], -self.counts, idle])[:2]] = False
        return idle if idle.sum() >= self._fewest_retired else np.zeros_like(idle)

    def recode(self, codes: Ints) -> None:
        """Old code k becomes `codes[k]`, or goes if that is negative."""
        kept, old = codes >= 0, self._table
        self._table = np.tile([0, NEVER, 0], (int(codes.max(initial=-1)) + 1, 1))
        for column, combine in enumerate((np.add, np.minimum, np.maximum)):
            combine.at(self._table[:, column], codes[kept], old[kept, column])

    def _sightings(self, key: str) -> int:
        return self.candidates[key].sightings if key in self.candidates else 0

    def _idle_at(self) -> Longs:
        # Among many classes each comes less often.
        wait = IDLE[np.minimum(self.counts, len(IDLE) - 1)] + EARLY_PER_CLASS * (self.counts > 1).sum()
        crowded = len(self._table) > MAX_CLASSES // 2
        at: Longs = self._table[:, _LAST] + np.minimum(wait, IDLE_WHEN_CROWDED if crowded else NEVER)
        return at

    @property
    def _fewest_retired(self) -> int:
        return max(int(RETIRED_SHARE * len(self._table)), 1)

    @property
    def _candidate_list(self) -> list[Candidate]:
        return list(self.candidates.values())

    @_candidate_list.setter
    def _candidate_list(self, candidates: list[Candidate]) -> None:
        self.candidates = {candidate.key: candidate for candidate in candidates}
