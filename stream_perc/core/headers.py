"""Records' headers. They stay as Kafka stores them, a count and then pairs, until one is asked for."""

from collections.abc import Mapping

import numpy as np

from stream_perc.core.arrays import Bytes, Spans
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.varint import varint


def header_values(headers: Spans, name: str) -> Spans:
    """Each record's last header of this name, or a null. Damaged headers count as none."""
    values = Spans(headers.data, np.zeros(headers.size, np.int64), np.full(headers.size, -1, np.int64))
    _find(headers, np.frombuffer(bytearray(name.encode()), np.uint8), values)
    return values


def encode_headers(headers: Mapping[str, Spans], size: int) -> Spans:
    """For `size` records, which each have a header of every name."""
    if not headers:
        return Spans(np.zeros(1, np.uint8), np.zeros(size, np.int64), np.ones(size, np.int64))
    encoded = []
    for i in range(size):
        out = bytearray()
        _append_varint(out, len(headers))
        for name, values in headers.items():
            for text in name.encode(), values.at(i):
                _append_varint(out, -1 if text is None else len(text))
                out += text or b""
        encoded.append(bytes(out))
    return Spans.of(encoded)


def _append_varint(out: bytearray, number: int) -> None:
    bits = number << 1 ^ number >> 63
    while bits > 0x7F:
        out.append(bits & 0x7F | 0x80)
        bits >>= 7
    out.append(bits)


@noalloc_kernel
def _find(headers: Spans, name: Bytes, values: Spans) -> None:
    data = headers.data
    for i in range(len(headers.start)):
        end = headers.start[i] + headers.length[i]
        count, at = varint(data, headers.start[i], end)
        start, found = 0, -1
        while count > 0:
            length, at = varint(data, at, end)
            if not 0 <= length < end - at:
                break
            same = 0
            while length == len(name) and same < length and data[at + same] == name[same]:
                same += 1
            wanted = same == length == len(name)
            length, at = varint(data, at + length, end)
            if at > end or not -1 <= length <= end - at:
                break
            if wanted:
                start, found = at, length
            at += max(length, 0)
            count -= 1
        if count == 0:
            values.start[i], values.length[i] = start, found
