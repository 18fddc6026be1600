"""The header of a record batch, in version 2 of Kafka's message format."""

import numpy as np

HEADER = np.dtype(
    [
        ("first_offset", ">i8"),
        ("length", ">i4"),
        ("leader_epoch", ">i4"),
        ("magic", "i1"),
        ("crc", ">u4"),
        ("attributes", ">i2"),
        ("last_offset_delta", ">i4"),
        ("first_time", ">i8"),
        ("latest_time", ">i8"),
        ("producer", ">i8"),
        ("producer_epoch", ">i2"),
        ("first_sequence", ">i4"),
        ("count", ">i4"),
    ]
)
HEADER_SIZE = HEADER.itemsize
MAGIC = 2
LENGTH_AT, LENGTH_FROM, MAGIC_AT, CRC_FROM = 8, 12, 16, 21
"""Where two fields lie, and from which byte the length counts and the checksum is taken."""

CODEC, APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20
"""Bits of `attributes`."""
