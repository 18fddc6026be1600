"""When each name of a table has come, and which names to forget when the table is nearly full.

Time is counted in periods of so many events. A name's span runs from the first period in which it came to the
last. Those go first that have been idle for the most times their span, so a customer who comes once a month
outlives ids that each lasted a minute, however many of those there are.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from stream_perc.core.arrays import Flags, Ints, Longs, grown
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Stateful, Value
from stream_perc.decode.name_table import NameTable

Room: TypeAlias = tuple[int, int]
"""A count of names, and of their bytes."""

WATCHED, SPARE, CROWDED = 1 / 16, 3 / 4, 7 / 8
"""Shares of the room. Below the first, nothing is recorded. Past the last, names go, down to the second."""
_WORTHWHILE = 1 / 64
"""Forgetting reads all of the model, so it waits until it can free this share of the room."""
_PAUSE = 8
"""For the same reason, an attempt that frees too little is not made again for this many periods."""
_ASSUMED_SPAN = 8
"""That of the names which are there when the record begins. They get so many periods to come again."""
_LONGEST_SPAN = 256
"""A name may go once it has been idle for longer than its span, or than this."""
_NONE = np.zeros(0, np.int64)


def spare_room(room: Room) -> Room:
    """As much as may be filled without bringing on any forgetting."""
    return int(SPARE * room[0]), int(SPARE * room[1])


class Usage(Stateful):
    schema = {
        "period": Value(int, at="_period"),
        "paused_until": Value(int, at="_paused_until"),
        "first": Array(np.int32, "used", trim=True, at="_first"),
        "last": Array(np.int32, "used", trim=True, at="_last"),
    }

    def __init__(self) -> None:
        self._period = 0
        """The one under way; 0 until the record begins."""
        self._paused_until = 0
        self._first, self._last = np.zeros(0, np.int32), np.zeros(0, np.int32)
        """By number, the periods in which its name came; 0 if it is free."""

    @property
    def watching(self) -> bool:
        return self._period > 0

    def touch(self, numbers: Ints, size: int) -> None:
        """These names have just come. All are numbered below `size`."""
        if self.watching:
            self._cover(size)
            _touch(self._first, self._last, numbers, self._period)

    def forget(self, numbers: Longs) -> None:
        numbers = numbers[numbers < len(self._last)]
        self._first[numbers] = self._last[numbers] = 0

    def end_period(
        self, names: NameTable, room: Room, held: Callable[[], Flags] | None = None, kept: Longs = _NONE
    ) -> Longs:
        """The numbers to forget, rising. Those that are `kept` never go.

        Nor do those that are `held` elsewhere, unless so many are idle that they would crowd out the rest.
        """
        share = max(names.count / room[0], names.text_size / room[1])
        if not self.watching:
            if share > WATCHED:
                self._begin(names.named())
            return _NONE
        due = share > CROWDED and self._period >= self._paused_until
        chosen = self._choose(names, room, held, kept) if due else _NONE
        self._period += 1
        return chosen

    def _begin(self, named: Flags) -> None:
        self._first = named.astype(np.int32)
        self._last, self._period = self._first * (1 + _ASSUMED_SPAN), 2 + _ASSUMED_SPAN

    def _choose(self, names: NameTable, room: Room, held: Callable[[], Flags] | None, kept: Longs) -> Longs:
        self._cover(names.size)
        last, sizes = self._last[: names.size], names.spans().length
        idle, span = self._period - last, last - self._first[: names.size] + 1
        may_go = (idle > np.minimum(span, _LONGEST_SPAN)) & (sizes >= 0)
        may_go[kept] = False

        def share(which: Flags) -> float:
            return max(np.count_nonzero(which) / room[0], int(sizes[which].sum()) / room[1])

        if share(may_go) < _WORTHWHILE:
            return _NONE
        if held and share(spared := may_go & held()) <= 1 / 2:
            may_go &= ~spared
        if share(may_go) < CROWDED - SPARE:
            self._paused_until = self._period + _PAUSE
        # Of equals, the highest number goes first: names that came late tend to be rare.
        order = np.flatnonzero(may_go)[::-1]
        order = order[np.argsort(-idle[order] / span[order], kind="stable")]
        most, most_bytes = spare_room(room)
        freed_before = np.cumsum(sizes[order]) - sizes[order]
        for_bytes = int(np.searchsorted(freed_before, names.text_size - most_bytes))
        return np.sort(order[: max(names.count - most, for_bytes)])

    def _cover(self, size: int) -> None:
        self._first, self._last = grown(self._first, size), grown(self._last, size)


@noalloc_kernel
def _touch(first: Ints, last: Ints, numbers: Ints, period: int) -> None:
    for number in numbers:
        j = np.uint32(number)
        if last[j] != period:
            first[j], last[j] = first[j] or period, period
