"""The partition of a key, as Kafka's Java client chooses it."""

import numpy as np

from stream_perc.core.arrays import Ints, Spans
from stream_perc.core.jit import kernel

_SEED, _MULTIPLIER, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def partitions_of(keys: Spans, count: int) -> Ints:
    """MurmurHash2 of each key, modulo `count`. Records without a key take the partitions in turn."""
    partitions = np.empty(keys.size, np.int32)
    _murmur2(keys, count, partitions)
    return partitions


@kernel
def _murmur2(keys: Spans, count: int, partitions: Ints) -> None:
    data = keys.data
    for i in range(len(partitions)):
        at, left = keys.start[i], keys.length[i]
        if left < 0:
            partitions[i] = i % count
            continue
        state = _SEED ^ left
        while left > 0:
            word = np.int64(0)
            for k in range(min(left, 4)):
                word |= np.int64(data[at + k]) << (8 * k)
            if left >= 4:
                word = word * _MULTIPLIER & _WORD
                state = (state * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _WORD
            else:
                state = (state ^ word) * _MULTIPLIER & _WORD
            at += 4
            left -= 4
        state = (state ^ state >> 13) * _MULTIPLIER & _WORD
        partitions[i] = ((state ^ state >> 15) & 0x7FFFFFFF) % count
