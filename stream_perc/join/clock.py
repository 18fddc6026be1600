"""The watermark: the latest event time, which a few wrong dates cannot move."""

import numpy as np

from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.records import NO_TIME
from stream_perc.join.entries import Record

DAY = 86_400_000
CONFIRMATIONS = 4
"""This many events in a row must agree on a leap in time before the watermark follows it."""
FEW_WAITING = 100
DECADE = 3653 * DAY
MAX_CONFIRMATIONS = 1000
MAX_TIME = 10**14
"""The year 5138. A time this far from 1970 is a sentinel or in the wrong unit, and counts as none."""
MAX_WAIT = 2**60
"""No wait this long ends, and adding it to a valid time cannot overflow."""

CLOCK = np.dtype(
    [
        (name, np.int64)
        for name in (
            "wait",
            "watermark",  # the latest time that was accepted
            "outliers",  # events in a row whose times were not accepted
            "last_outlier",  # the last of those times
        )
    ]
)


@inline_subroutine
def valid(time: int) -> bool:
    """False for NO_TIME too. A stored clock or entry may hold any time, so each is tested at its use."""
    return -MAX_TIME < time < MAX_TIME


@subroutine
def advance_watermark(clock: Record, time: int, is_event: bool, waiting: int) -> int:
    """Take in a record's time. Returns the time up to which it ends waits, or NO_TIME.

    A leap is a step of over a month either way, or, when many events wait, one forward that would end a
    quarter of their waits. Labels cannot confirm one: without the time field they carry the broker's time.
    For a leap of over a decade, the events that agree must also be as many as those that wait from before it.
    """
    if not valid(time):
        return NO_TIME
    watermark, far = clock["watermark"], max(clock["wait"], 31 * DAY)
    ahead = clock["wait"] // 4 if waiting > FEW_WAITING else far
    if valid(watermark) and watermark - far <= time <= watermark + ahead:
        clock["watermark"] = max(watermark, time)
    elif not is_event:
        return NO_TIME
    else:
        agrees = time - far <= clock["last_outlier"] <= time + far
        clock["outliers"], clock["last_outlier"] = (clock["outliers"] + 1 if agrees else 1), time
        if valid(watermark):
            earlier = waiting + 1 - clock["outliers"] if abs(time - watermark) > max(far, DECADE) else 0
            if clock["outliers"] < min(max(earlier, CONFIRMATIONS), MAX_CONFIRMATIONS):
                return NO_TIME
        clock["watermark"] = time
    if is_event:
        clock["outliers"] = 0
    return time


@subroutine
def misdated(clock: Record, time: int) -> bool:
    """Whether a waiting event has no time, or one far ahead of the watermark."""
    settled = valid(clock["watermark"]) and clock["outliers"] == 0
    return settled and (not valid(time) or time > clock["watermark"] + clock["wait"] // 4)
