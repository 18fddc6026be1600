"""Merging partitions in order of record time, so that no --label-wait ends while its label lies unread."""

import math
from collections.abc import Callable

import numpy as np

from stream_perc.core.arrays import Longs
from stream_perc.core.records import NO_TIME, Records
from stream_perc.join.clock import MAX_TIME, MAX_WAIT
from stream_perc.kafka.interface import Fetched, Offsets, Partition
from stream_perc.service.record_buffers import PartitionBuffer, concat

_LOOKAHEAD = 31
"""A record's date is judged against this many after it, so half as many odd ones in a row do no harm."""


def due_times(times: Longs, slack: int) -> Longs:
    """When each of a partition's records is due: its time, but never before the record ahead of it.

    One with no valid time, or dated more than `slack` after the median of those that follow, is due at once,
    so that it holds none of them up.
    """
    due, valid = np.full(len(times), NO_TIME), (times > -MAX_TIME) & (times < MAX_TIME)
    times, slack = times[valid], min(slack, MAX_WAIT)
    if len(times) > 1:
        earliest_later = np.minimum.accumulate(times[:0:-1])[::-1]
        suspects = np.flatnonzero(times[:-1] > earliest_later + slack)
        following = np.minimum(suspects[:, None] + np.arange(1, _LOOKAHEAD + 1), len(times) - 1)
        median = np.partition(times[following], _LOOKAHEAD // 2, axis=1)[:, _LOOKAHEAD // 2]
        times[suspects[times[suspects] > median + slack]] = NO_TIME
    due[valid] = times
    return np.maximum.accumulate(due)


class _TimedBuffer(PartitionBuffer):
    def __init__(self, start: int, slack: int) -> None:
        super().__init__(start)
        self.slack = slack
        self.times = np.zeros(0, np.int64)

    def watermark(self, due: Longs) -> float:
        """No unread record is due before this. The last few read cannot be judged until more follow."""
        judged = max(len(due) - _LOOKAHEAD, 1 if self.full else 0)
        return int(due[judged - 1]) if judged else -math.inf

    def release(self, count: int) -> Records:
        self.times = self.times[count:]
        return self.pop(int(self.records.offset[count]) if count < self.records.size else self.position)


class TimeMerger:
    """Holds a record back for as long as another partition may have an earlier one unread."""

    def __init__(self, offsets: Offsets, topic: str, wait: int, times: Callable[[Records], Longs]) -> None:
        # At equal times, events go before labels.
        ranked = sorted(offsets, key=lambda partition: (partition.topic != topic, partition.number))
        # A label that goes early does no harm. An event that does moves the clock, and may end a wait.
        self._buffers = {p: _TimedBuffer(offsets[p], wait if p.topic == topic else 0) for p in ranked}
        self._times, self._ends = times, offsets

    @property
    def holding(self) -> bool:
        return any(buffer.start < buffer.position for buffer in self._buffers.values())

    def full(self) -> set[Partition]:
        return {partition for partition, buffer in self._buffers.items() if buffer.full}

    def add(self, part: Fetched) -> None:
        buffer = self._buffers[part.partition]
        buffer.add(part.records, part.position)
        if part.records.size:
            buffer.times = np.concatenate([buffer.times, self._times(part.records)])

    def release(self, ends: Offsets) -> tuple[Records, Offsets]:
        """The records up to the watermark, and the offsets after them.

        `ends` must have been asked for after the last `add`. A partition that is read to its end holds no
        other back. Among many live partitions, one has nearly always just grown; so once all have reached the
        ends of the call before, what lay below those goes too.
        """
        buffers, earlier, self._ends = self._buffers, self._ends, ends
        due = {p: due_times(buffer.times, buffer.slack) for p, buffer in buffers.items()}
        behind = (buffer.watermark(due[p]) for p, buffer in buffers.items() if buffer.position < ends[p])
        watermark = min(behind, default=math.inf)
        reached = all(buffer.position >= earlier[p] for p, buffer in buffers.items())
        parts, keys = [], []
        for p, buffer in buffers.items():
            count = np.count_nonzero((due[p] <= watermark) | (reached & (buffer.records.offset < earlier[p])))
            keys.append(due[p][:count])
            parts.append(buffer.release(int(count)))
        records = concat(parts).take(np.argsort(np.concatenate(keys), kind="stable"))
        return records, {p: buffer.start for p, buffer in buffers.items()}
