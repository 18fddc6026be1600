"""Files with one record a line."""

import json
from collections.abc import Iterable, Iterator

import numpy as np

from stream_perc.core.arrays import Longs, Spans
from stream_perc.core.records import Records
from stream_perc.core.swar import cuts
from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.decode.rewritten_records import replaced
from stream_perc.files.chunk import Chunk
from stream_perc.files.stream import blocks

_DECODER = json.JSONDecoder()


def split(block: bytearray) -> Spans:
    """A block's lines, without their line feeds."""
    data = np.frombuffer(block, np.uint8)
    feeds = cuts(data == ord("\n"))
    return Spans(data, feeds[:-1] + 1, np.diff(feeds) - 1)


def _filled_lines(pieces: Iterable[bytes]) -> Iterator[tuple[Spans, Longs]]:
    """Runs of the lines that are not blank, with their numbers from 1."""
    first = 1
    for block in blocks(pieces):
        lines = split(block)
        initial = lines.data[lines.start]
        for i in np.flatnonzero((initial <= ord(" ")) & (lines.length > 0)).tolist():
            initial[i] = ((lines.at(i) or b"").lstrip() or b" ")[0]
        filled = (initial != ord(" ")) & (lines.length > 0)
        if len(kept := np.flatnonzero(filled)):
            yield lines.take(kept), kept + first
        first += lines.size


def read_json_lines(pieces: Iterable[bytes]) -> Iterator[Chunk]:
    first = 1
    for values, lines in _records(_filled_lines(pieces)):
        if values.size:
            yield Chunk(Records.of(values, first), lines)
            first += values.size


def _records(runs: Iterable[tuple[Spans, Longs]]) -> Iterator[tuple[Spans, Longs]]:
    """The lines, but those that together make one object as one. A broken line never swallows the next."""
    partial, partial_lines = Spans.nulls(0), np.zeros(0, np.int64)
    for values, lines in runs:
        if partial.size:
            values, lines = Spans.concat([partial, values]), np.concatenate([partial_lines, lines])
        opens = values.data[values.start] == ord("{")
        unclosed = opens & (values.data[values.start + values.length - 1] != ord("}"))
        kept, whole, rest = np.ones(values.size, np.bool_), {}, values.size
        if unclosed.any():
            starts = np.append(np.flatnonzero(opens), values.size)
            for i in np.flatnonzero(unclosed & ~np.append(opens[1:], False)).tolist():
                stop = int(starts[np.searchsorted(starts, i, side="right")])
                group = [line or b"" for line in values.take(slice(i, stop)).tolist()]
                if count := _lines_of_object(group):
                    whole[i], kept[i + 1 : i + count] = b"\n".join(group[:count]), False
                elif stop == values.size and sum(map(len, group)) <= MAX_BYTES:
                    rest, kept[i:] = i, False
            partial, partial_lines = Spans.of(values.take(slice(rest, None)).tolist()), lines[rest:]
            values, lines = replaced(values, whole).take(np.flatnonzero(kept)), lines[kept]
        yield values, lines
    yield partial, partial_lines


def _lines_of_object(lines: list[bytes]) -> int:
    """How many of these lines the object that they begin with takes; 0 if there is no whole one."""
    text = b"\n".join(lines).decode(errors="replace")
    try:
        return text.count("\n", 0, _DECODER.raw_decode(text)[1]) + 1
    except (ValueError, RecursionError):
        return 0
