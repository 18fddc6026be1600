"""JSON in free layout: an array of events, or events one after another. They are cut apart, not parsed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Longs, Spans
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.records import Records
from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.files.chunk import Chunk

_FEED, _SPACE, _QUOTE, _COMMA, _COLON, _OPEN_LIST, _ESCAPE, _CLOSE_LIST, _OPEN, _CLOSE = b'\n ",:[\\]{}'
_WINDOW = 1 << 16
"""Bytes scanned in one call, and so the most values that it can find."""


class _Scan(NamedTuple):
    """The scanner's state between two pieces of the file."""

    start: int = -1
    """Where the value under way began; -1 between values."""
    start_line: int = 1
    line: int = 1
    depth: int = 0
    lists: int = 0
    """How many of the open brackets are square."""
    previous: int = 0
    """The last byte outside strings that was not white space."""
    in_array: bool = False
    in_string: bool = False
    escaped: bool = False


@noalloc_kernel
def _cut(data: Bytes, at: int, scan: _Scan, found: Longs) -> tuple[int, _Scan]:
    """Scan `data` from `at`, and write each finished value's start, end and line to a row of `found`.

    A broken value must not swallow those after it. So a line feed ends a string, and a brace that can only
    be the next event's ends the value.
    """
    start, start_line, line, depth, lists, previous, in_array, in_string, escaped = scan
    count = 0
    for i in range(at, len(data)):
        byte = int(data[i])
        line += byte == _FEED
        if in_string:
            in_string = byte != _FEED and (escaped or byte != _QUOTE)
            escaped = in_string and not escaped and byte == _ESCAPE
            continue
        if start >= 0:
            if depth:
                ended = byte == _OPEN and lists == 0 and previous != _COLON
            else:
                closed = previous in (_CLOSE, _CLOSE_LIST)
                ended = closed or byte == _FEED or (in_array and byte in (_COMMA, _CLOSE_LIST))
            if ended:
                found[count, 0], found[count, 1], found[count, 2] = start, i, start_line
                count, start, depth, lists = count + 1, -1, 0, 0
        if byte <= _SPACE:
            continue
        previous = byte
        if start < 0:
            if byte == (_CLOSE_LIST if in_array else _OPEN_LIST):
                in_array = not in_array
                continue
            if byte == _COMMA:
                continue
            start, start_line = i, line
        in_string = byte == _QUOTE
        if byte in (_OPEN, _OPEN_LIST):
            depth, lists = depth + 1, lists + (byte == _OPEN_LIST)
        elif byte in (_CLOSE, _CLOSE_LIST) and depth:
            depth, lists = depth - 1, max(0, lists - (byte == _CLOSE_LIST))
    return count, _Scan(start, start_line, line, depth, lists, previous, in_array, in_string, escaped)


def read_document(pieces: Iterable[bytes]) -> Iterator[Chunk]:
    scan, partial, first = _Scan(), bytearray(), 1
    found = np.empty((_WINDOW, 3), np.int64)
    for piece in pieces:
        data = np.frombuffer(partial + piece, np.uint8)
        parts = []
        for at in range(len(partial), len(data), len(found)):
            count, scan = _cut(data[: at + len(found)], at, scan, found)
            parts.append(found[:count].copy())
        partial = bytearray(data[scan.start :][: MAX_BYTES + 1] if scan.start >= 0 else b"")
        scan = scan._replace(start=min(scan.start, 0))
        if count := sum(map(len, parts)):
            starts, ends, lines = np.concatenate(parts).T.copy()
            yield Chunk(Records.of(Spans(data, starts, ends - starts), first), lines)
            first += count
    if partial:
        yield Chunk(Records.of(Spans.of([bytes(partial)]), first), np.array([scan.start_line]))
