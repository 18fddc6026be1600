"""The time as the records tell it, which a stray date cannot move."""

import numpy as np

from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.records import NO_TIME
from stream_perc.join.entries import Record

DAY = 86_400_000
WITNESSES = 4
"""This many events in a row must agree on a leap in time before it is believed."""
FEW = 100
DECADE = 3653 * DAY
MOST_WITNESSES = 1000
MAX_TIME = 10**14
"""The year 5138. A time this far from 1970 is a sentinel or in the wrong unit, and counts as none."""
MAX_WAIT = 2**60
"""No wait this long ends, and adding it to a valid time cannot overflow."""

CLOCK = np.dtype(
    [
        (name, np.int64)
        for name in (
            "wait",
            "latest",  # the latest time that is believed
            "doubts",  # events in a row whose times were not believed
            "doubted",  # the last of those times
        )
    ]
)


@inline_subroutine
def valid(time: int) -> bool:
    """False for NO_TIME too. A stored clock or entry may hold any time, so each is tested at its use."""
    return -MAX_TIME < time < MAX_TIME


@subroutine
def tick(clock: Record, time: int, is_event: bool, waiting: int) -> int:
    """Take in a record's time, and give the moment by which it may end waits, or NO_TIME.

    A leap is a step of over a month either way, or, when many events wait, one forward that would end a
    quarter of their waits. Labels cannot bear one out: without the time field they carry the broker's time.
    For a leap of over a decade, the events that agree must also be as many as those that wait from before it.
    """
    if not valid(time):
        return NO_TIME
    latest, far = clock["latest"], max(clock["wait"], 31 * DAY)
    ahead = clock["wait"] // 4 if waiting > FEW else far
    if valid(latest) and latest - far <= time <= latest + ahead:
        clock["latest"] = max(latest, time)
    elif not is_event:
        return NO_TIME
    else:
        agrees = time - far <= clock["doubted"] <= time + far
        clock["doubts"], clock["doubted"] = (clock["doubts"] + 1 if agrees else 1), time
        if valid(latest):
            earlier = waiting + 1 - clock["doubts"] if abs(time - latest) > max(far, DECADE) else 0
            if clock["doubts"] < min(max(earlier, WITNESSES), MOST_WITNESSES):
                return NO_TIME
        clock["latest"] = time
    if is_event:
        clock["doubts"] = 0
    return time


@subroutine
def misdated(clock: Record, time: int) -> bool:
    """Whether a waiting event has no time, or one that the stream has not borne out."""
    settled = valid(clock["latest"]) and clock["doubts"] == 0
    return settled and (not valid(time) or time > clock["latest"] + clock["wait"] // 4)
