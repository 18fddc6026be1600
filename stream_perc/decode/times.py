"""The time field, as milliseconds since 1970."""

from datetime import UTC, datetime, timedelta

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Longs, Spans
from stream_perc.core.jit import noalloc_kernel
from stream_perc.decode.rewritten_records import to_list
from stream_perc.decode.scalars import NO_SCALAR, read_scalar, trim
from stream_perc.decode.tape import NUMERIC, REAL, number

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_SECONDS_BELOW = 1e11
"""The year 5138 in seconds, and 1973 in milliseconds. Each finer unit begins a thousand times higher."""


def read_times(texts: Spans, fallback: Longs) -> tuple[Longs, list[int]]:
    """Each time, or the fallback where there is none; and the positions of those that cannot be read."""
    times, done = fallback.copy(), texts.length < 0
    _read_epochs(texts, np.empty(512, np.uint8), np.empty(2, np.int64), times, done)
    unreadable, rest = [], np.flatnonzero(~done)
    for i, text in zip(rest.tolist(), to_list(texts.take(rest)), strict=True):
        try:
            moment = datetime.fromisoformat(text.decode().strip().upper().removesuffix(" UTC"))
            times[i] = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND
        except ValueError:
            unreadable.append(i)
    return times, unreadable


@noalloc_kernel
def _read_epochs(texts: Spans, scratch: Bytes, words: Longs, times: Longs, done: Flags) -> None:
    """Read the times that are counts of s, ms, µs or ns, and mark them `done`."""
    for i in range(len(times)):
        start, end = trim(texts.data, texts.start[i], texts.start[i] + max(texts.length[i], 0))
        is_scalar = start < end and read_scalar(texts.data, start, end, scratch, words, 0) != NO_SCALAR
        if not is_scalar or words[0] & 7 != NUMERIC:
            continue
        value = number(words, 0)
        size = abs(value)
        if size < _SECONDS_BELOW:
            times[i], done[i] = np.rint(value * 1000), True
        elif size < 9e18:
            unit = 1 if size < _SECONDS_BELOW * 1e3 else 1000 if size < _SECONDS_BELOW * 1e6 else 10**6
            times[i], done[i] = (np.int64(value) if words[0] == REAL else words[1]) // unit, True
