"""The time field, as milliseconds since 1970."""

from datetime import UTC, datetime, timedelta

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Longs, Spans
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.swar import padded
from stream_perc.decode.scalars import read_scalar, trim
from stream_perc.decode.tape import NUMERIC, REAL, number

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_SECONDS_BELOW = 1e11
"""The year 5138 in seconds, and 1973 in milliseconds. Each finer unit begins a thousand times higher."""


def read_times(texts: Spans, fallback: Longs) -> tuple[Longs, list[int]]:
    """Each time, or the fallback where there is none; and the positions of those that cannot be read."""
    times, done = fallback.copy(), texts.length < 0
    _read_counts(
        texts._replace(data=padded(texts.data)), np.empty(512, np.uint8), np.empty(2, np.int64), times, done
    )
    unreadable, data, rest = [], texts.data.data, np.flatnonzero(~done)
    for i, start, length in zip(
        rest.tolist(), texts.start[rest].tolist(), texts.length[rest].tolist(), strict=True
    ):
        try:
            moment = datetime.fromisoformat(
                str(data[start : start + length], "utf-8").strip().upper().removesuffix(" UTC")
            )
            times[i] = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND
        except ValueError:
            unreadable.append(i)
    return times, unreadable


@noalloc_kernel
def _read_counts(texts: Spans, spare: Bytes, words: Longs, times: Longs, done: Flags) -> None:
    for i in range(len(times)):
        start, end = trim(texts.data, texts.start[i], texts.start[i] + max(texts.length[i], 0))
        if (
            start == end
            or not read_scalar(texts.data, start, end, spare, words, 0)
            or words[0] & 7 != NUMERIC
        ):
            continue
        value = number(words, 0)
        if abs(value) < _SECONDS_BELOW:
            times[i], done[i] = np.rint(value * 1000), True
        elif abs(value) < 9e18:
            unit = (
                1
                if abs(value) < _SECONDS_BELOW * 1e3
                else 1000
                if abs(value) < _SECONDS_BELOW * 1e6
                else 10**6
            )
            times[i], done[i] = (np.int64(value) if words[0] == REAL else words[1]) // unit, True
