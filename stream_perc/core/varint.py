"""The zigzag integers of Avro and of Kafka's records."""

import numpy as np

from stream_perc.core.arrays import Bytes
from stream_perc.core.jit import subroutine


@subroutine
def varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A number and the position after it, which is past `end` if the number is cut short."""
    bits = shift = 0
    while at < end and shift < 64:
        byte = int(np.int64(data[at]))
        bits |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return (bits >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(bits & 1), at
        shift += 7
    return 0, end + 1
