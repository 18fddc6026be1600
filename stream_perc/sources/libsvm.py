"""LIBSVM files: a label, then `index:value` pairs, then perhaps a `#` and a comment."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_perc.arrays import Bytes, Floats, Longs, Spans
from stream_perc.events.batch import Rejection
from stream_perc.events.rejections import MAX_BYTES, TOO_LARGE, rejection
from stream_perc.events.scan import cuts, digits, eight, leading_digits, padded, unsigned
from stream_perc.events.short import short_decimals
from stream_perc.events.strings import NO_SCALAR, read_scalar
from stream_perc.events.tables import SparseTable
from stream_perc.events.tape import NULL, NUMERIC, number
from stream_perc.jit import bare, hot
from stream_perc.sources.chunk import Chunk
from stream_perc.sources.lines import filled_lines

_SPACE, _HASH, _COLON, _Q, _I, _D = b" #:qid"
_MOST_DIGITS = 18
_SOUND, _UNSORTED, _MALFORMED, _TOO_LARGE = range(4)
_NOT_PAIRS = Rejection("malformed", "the row is not a label and then index:number pairs")
_REPEATED = Rejection("malformed", "the row gives an index twice")


class _Words(NamedTuple):
    """The words of a block of lines. Two spaces in a row have an empty one between them."""

    gaps: Longs
    """Word k lies between the places k and k + 1."""
    indexes: Longs
    """Its index if it is a pair, and otherwise -1."""
    colon: Longs
    value: Floats
    """A pair's value if it is a short decimal, and otherwise NaN."""


class _Parsed(NamedTuple):
    labels: Spans
    bounds: Longs
    state: Longs
    spare: Bytes
    scalar: Longs
    """With `spare`, room to read one number in."""


def read_libsvm(pieces: Iterable[bytes]) -> Iterator[Chunk]:
    first = 1
    for lines, numbers in filled_lines(pieces, comment=b"#"):
        yield Chunk(_table(lines, first), numbers)
        first += lines.size


def _words(text: Bytes, gaps: Longs) -> _Words:
    index, colon = np.empty((2, len(gaps) - 1), np.int64)
    _read_indexes(text, gaps, index, colon)
    return _Words(gaps, index, colon, short_decimals(text, colon, gaps[1:]))


def _table(lines: Spans, first: int) -> SparseTable:
    gaps, lines = cuts(lines.data <= _SPACE), lines._replace(data=padded(lines.data))
    size, words = lines.size, _words(lines.data, gaps)
    labels, scratch = (
        Spans.nulls(size)._replace(data=lines.data),
        (np.empty(1024, np.uint8), np.empty(2, np.int64)),
    )
    parsed = _Parsed(labels, np.zeros(size + 1, np.int64), np.empty(size, np.int64), *scratch)
    _parse(lines, words, parsed)
    bounds, rejections = parsed.bounds, {}
    for i in np.flatnonzero(parsed.state).tolist():
        if parsed.state[i] != _UNSORTED:
            rejections[i] = _NOT_PAIRS if parsed.state[i] == _MALFORMED else rejection(TOO_LARGE)
        elif len(set(words.indexes[bounds[i] : bounds[i + 1]].tolist())) < bounds[i + 1] - bounds[i]:
            rejections[i] = _REPEATED
    index, value = words.indexes[: bounds[-1]], words.value[: bounds[-1]]
    return SparseTable(parsed.labels, bounds, index, value, np.arange(first, first + size), rejections)


@bare
def _read_indexes(text: Bytes, gaps: Longs, index: Longs, colon: Longs) -> None:
    """The middle loop has no load from the text, and so is vectorised. The last mends its long indexes."""
    for k in range(len(index)):
        index[k] = np.int64(eight(text, gaps[k] + 1))
    longest = 0
    for k in range(len(index)):
        word = unsigned(index[k])
        whole, count = leading_digits(word, 7)
        follower = np.int64(word >> unsigned(8 * count) & unsigned(0xFF))
        index[k], colon[k] = whole if (count > 0) & (follower == _COLON) else -1, gaps[k] + 1 + count
        longest = max(longest, count)
    for k in range(len(index) if longest == 7 else 0):
        whole, at = digits(text, gaps[k] + 1, gaps[k + 1], 0)
        if 0 < at - gaps[k] - 1 <= _MOST_DIGITS and text[at] == _COLON:
            index[k], colon[k] = whole, at


@hot
def _is_query(word: Bytes) -> bool:
    """`qid:N` groups rows for ranking, and is no feature."""
    return bool(len(word) > 4 and word[0] == _Q and word[1] == _I and word[2] == _D and word[3] == _COLON)


@bare
def _parse(lines: Spans, words: _Words, parsed: _Parsed) -> None:
    """Move the pairs of the sound lines to the front of `words`."""
    text, gaps, count, k = lines.data, words.gaps, 0, 0
    for i in range(len(lines.start)):
        stop, last = lines.start[i] + lines.length[i], -1
        state = _SOUND if lines.length[i] <= MAX_BYTES else _TOO_LARGE
        while gaps[k] + 1 < lines.start[i] or (gaps[k + 1] == gaps[k] + 1 < stop):
            k += 1
        if words.indexes[k] < 0 and text[gaps[k] + 1] != _HASH:
            parsed.labels.start[i], parsed.labels.length[i] = gaps[k] + 1, gaps[k + 1] - gaps[k] - 1
            k += 1
        while gaps[unsigned(k)] < stop and state <= _UNSORTED:
            index, value = words.indexes[unsigned(k)], words.value[unsigned(k)]
            if index < 0 or math.isnan(value):
                if text[gaps[k] + 1] == _HASH:
                    break
                is_sound, value = _other_word(text, words, k, parsed)
                state = state if is_sound else _MALFORMED
            if not math.isnan(value):
                words.indexes[unsigned(count)], words.value[unsigned(count)] = index, value
                count, state, last = count + 1, _UNSORTED if index <= last else state, index
            k += 1
        count = count if state <= _UNSORTED else parsed.bounds[i]
        parsed.bounds[i + 1], parsed.state[i] = count, state


@hot
def _other_word(text: Bytes, words: _Words, k: int, parsed: _Parsed) -> tuple[bool, float]:
    """Whether a word may follow the label, and its value, or NaN if it has none."""
    start, end, scalar = words.colon[k] + 1, words.gaps[k + 1], parsed.scalar
    if words.indexes[k] < 0:
        word = text[words.gaps[k] + 1 : end]
        return len(word) == 0 or _is_query(word), math.nan
    if start == end or read_scalar(text, start, end, parsed.spare, scalar, 0) == NO_SCALAR:
        return False, math.nan
    return (True, number(scalar, 0)) if scalar[0] & 7 == NUMERIC else (scalar[0] == NULL, math.nan)
