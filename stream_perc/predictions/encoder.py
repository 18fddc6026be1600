"""Predictions as JSON. orjson writes the numbers and strings, and a kernel puts the pieces in order."""

import functools
import json
from typing import NamedTuple, Self

import numpy as np
import orjson

from stream_perc.core.arrays import Bytes, Ints, Longs, Spans
from stream_perc.core.examples import Origins
from stream_perc.core.jit import noalloc_kernel, subroutine
from stream_perc.core.records import NO_TIME
from stream_perc.decode.events import Events
from stream_perc.features.labels import text_of
from stream_perc.predictions.decisions import Predictions

_FIXED = (
    b'{"id":',
    b',"prediction":',
    b',"probabilities":{',
    b'},"score":',
    b',"version":',
    b',"partition":',
    b',"offset":',
    b',"timestamp":',
    b"null",
)
_ID, _PREDICTION, _PROBABILITIES, _SCORE, _VERSION, _PARTITION, _OFFSET, _TIMESTAMP, _NULL = range(
    len(_FIXED)
)
_CLASSES = len(_FIXED)
"""After the fixed words, each class has two: as a value, and as a key."""
_QUOTE, _COMMA, _COLON, _BACKSLASH, _MINUS, _ZERO, _LAST, _CLOSE, _NEWLINE = b'",:\\-0]}\n'
_WHOLE_NUMBERS = 6 * 20
"""Room for a prediction's whole numbers, a made-up id's among them."""


class _Columns(NamedTuple):
    predicted: Ints
    likeliest: Ints
    probabilities: Bytes
    scores: Bytes
    """Both are JSON arrays of numbers."""
    versions: Longs
    timestamps: Longs
    copied: Spans


class EventMetadata(NamedTuple):
    """What predictions repeat of their events. The rest of a batch need not be kept for them."""

    origins: Origins
    timestamp: Longs
    copied: Spans | None

    @classmethod
    def of(cls, events: Events) -> Self:
        return cls(events.origins, events.timestamp, events.copied)


def encode(metadata: EventMetadata, predictions: Predictions) -> Spans:
    """One JSON object for each prediction, end to end, with a newline after each."""
    positions, decisions, size = predictions.positions, predictions.decisions, len(predictions.positions)
    words, origins = _words(json.dumps(predictions.names)), _escaped(metadata.origins.take(positions))
    columns = _Columns(
        decisions.predicted,
        decisions.likeliest,
        _spelled(decisions.probabilities.ravel()),
        _spelled(decisions.score),
        predictions.versions,
        metadata.timestamp[positions],
        Spans.nulls(size) if metadata.copied is None else metadata.copied.take(positions),
    )
    each = sum(map(len, _FIXED)) + _WHOLE_NUMBERS + (decisions.likeliest.shape[1] + 1) * words.length.max()
    texts = np.abs(origins.ids.length).sum() + np.abs(columns.copied.length).sum()
    room = size * each + texts + len(columns.probabilities) + len(columns.scores)
    out = Spans(np.empty(room, np.uint8), np.empty(size, np.int64), np.empty(size, np.int64))
    return out._replace(data=out.data[: _write(words, origins, columns, out)])


@functools.lru_cache(8)
def _words(names: str) -> Spans:
    """The classes' names come as a JSON list, since Python takes 1, 1.0 and true for one key."""
    pairs = ((json.dumps(name), json.dumps(text_of(name)) + ":") for name in json.loads(names))
    return Spans.of([*_FIXED, *(text.encode() for pair in pairs for text in pair)])


def _spelled(numbers: np.ndarray) -> Bytes:
    """orjson reads the array as it is, in half the time that a list of floats would take."""
    return np.frombuffer(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)


def _escaped(origins: Origins) -> Origins:
    """The same origins, in which no id needs more than quotes around it."""
    if _plain(origins):
        return origins
    pairs = zip(origins.ids.tolist(), origins.literal.tolist(), strict=True)
    ids = [text if literal or text is None else orjson.dumps(text.decode())[1:-1] for text, literal in pairs]
    return origins._replace(ids=Spans.of(ids))


@noalloc_kernel
def _plain(origins: Origins) -> bool:
    ids = origins.ids
    for i in range(len(ids.start)):
        if not origins.literal[i]:
            for k in range(ids.start[i], ids.start[i] + ids.length[i]):
                if ids.data[k] < 32 or ids.data[k] == _QUOTE or ids.data[k] == _BACKSLASH:
                    return False
    return True


@subroutine
def _put(out: Bytes, at: int, data: Bytes, start: int, length: int) -> int:
    # Unsigned positions spare the test for a negative index, which would keep this from being vectorised.
    for k in range(length):
        out[np.uint64(at + k)] = data[np.uint64(start + k)]
    return at + max(length, 0)


@subroutine
def _put_whole(out: Bytes, at: int, number: int | np.int64) -> int:
    if number < 0:
        out[at] = _MINUS
        at, number = at + 1, -number
    end, power = at + 1, 10
    while end - at < 19 and number >= power:
        end, power = end + 1, power * 10
    rest, ten = np.uint64(number), np.uint64(10)
    for k in range(end - 1, at - 1, -1):
        out[np.uint64(k)] = _ZERO + np.uint8(rest % ten)
        rest //= ten
    return end


@subroutine
def _put_next(out: Bytes, at: int, numbers: Bytes, start: int) -> int:
    """Copy the number that begins at `start` in a JSON array, and return its length."""
    for k in range(len(numbers) - start):
        byte = numbers[np.uint64(start + k)]
        if byte == _COMMA or byte == _LAST:  # noqa: SIM109
            return k
        out[np.uint64(at + k)] = byte
    return 0


@noalloc_kernel
def _write(words: Spans, origins: Origins, columns: _Columns, spans: Spans) -> int:
    text, starts, lengths = words
    out, ids, copied = spans.data, origins.ids, columns.copied
    at, probability, score = 0, 1, 1

    def word(at: int, n: int) -> int:
        return _put(out, at, text, starts[n], lengths[n])

    def byte(at: int, value: int) -> int:
        out[at] = value
        return at + 1

    for i in range(len(spans.start)):
        spans.start[i], partition, offset = at, origins.partition[i], origins.offset[i]
        quoted = partition >= 0 if ids.length[i] < 0 else not origins.literal[i]
        at = word(at, _ID)
        if quoted:
            at = byte(at, _QUOTE)
        if ids.length[i] >= 0:
            at = _put(out, at, ids.data, ids.start[i], ids.length[i])
        else:
            if partition >= 0:
                at = byte(_put_whole(out, at, np.int64(partition)), _COLON)
            at = _put_whole(out, at, offset)
        if quoted:
            at = byte(at, _QUOTE)

        at = word(at, _PREDICTION)
        at = word(at, _CLASSES + 2 * columns.predicted[i] if columns.predicted[i] >= 0 else _NULL)
        at = word(at, _PROBABILITIES)
        for rank in range(columns.likeliest.shape[1]):
            if rank:
                at = byte(at, _COMMA)
            at = word(at, _CLASSES + 2 * columns.likeliest[i, rank] + 1)
            length = _put_next(out, at, columns.probabilities, probability)
            at, probability = at + length, probability + length + 1
        at = word(at, _SCORE)
        length = _put_next(out, at, columns.scores, score)
        at, score = at + length, score + length + 1
        at = _put_whole(out, word(at, _VERSION), columns.versions[i])

        if partition >= 0:
            at = _put_whole(out, word(at, _PARTITION), np.int64(partition))
            at = word(_put_whole(out, word(at, _OFFSET), offset), _TIMESTAMP)
            at = (
                word(at, _NULL)
                if columns.timestamps[i] == NO_TIME
                else _put_whole(out, at, columns.timestamps[i])
            )
        at = byte(_put(out, at, copied.data, copied.start[i], copied.length[i]), _CLOSE)
        spans.length[i] = at - spans.start[i]
        at = byte(at, _NEWLINE)
    return at
