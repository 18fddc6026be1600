"""LIBSVM files: a label, then `index:value` pairs, then perhaps a `#` and a comment."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Longs, Spans
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.swar import PADDING, cuts, unsigned
from stream_perc.decode.events import Rejection
from stream_perc.decode.rejections import MAX_BYTES, Fault, rejection
from stream_perc.decode.scalars import NO_SCALAR, digits, read_scalar
from stream_perc.decode.short_decimals import short_decimals
from stream_perc.decode.tables import SparseTable
from stream_perc.decode.tape import NULL, NUMERIC, copy_bytes, number
from stream_perc.files.chunk import Chunk
from stream_perc.files.stream import blocks

_SPACE, _FEED, _HASH, _COLON, _Q, _I, _D = b" \n#:qid"
_MOST_DIGITS = 18
_VALID, _UNSORTED, _MALFORMED, _TOO_LARGE = range(4)
_NOT_PAIRS = Rejection("malformed", "the row is not a label and then index:number pairs")
_REPEATED = Rejection("malformed", "the row gives an index twice")


class _Words(NamedTuple):
    """The words of a block of lines. Two spaces in a row have an empty one between them."""

    text: Bytes
    gaps: Longs
    """Word k lies between the places k and k + 1."""
    indexes: Longs
    """Its index if it is a pair, and otherwise -1."""
    colon: Longs
    value: Floats
    """A pair's value if it is a short decimal, and otherwise NaN."""


class _Parsed(NamedTuple):
    """Each row's line from 0, its state, and the boundaries of its pairs and of its label in `labels`."""

    line: Longs
    state: Longs
    bounds: Longs
    label_bounds: Longs
    labels: Bytes
    spare: Bytes
    scalar: Longs
    """With `spare`, room to read one number in."""


def read_libsvm(pieces: Iterable[bytes]) -> Iterator[Chunk]:
    row = line = 1
    for words in map(_words, blocks(pieces)):
        numbers, scratch = np.empty((4, len(words.gaps)), np.int64), np.empty(1024, np.uint8)
        parsed = _Parsed._make([*numbers, np.empty_like(words.text), scratch, np.empty(2, np.int64)])
        rows, lines = _parse(words, parsed)
        if rows:
            yield Chunk(_table(words, parsed, np.arange(row, row + rows)), parsed.line[:rows] + line)
        row, line = row + rows, line + lines


def _words(block: bytearray) -> _Words:
    block += bytes(PADDING)
    text = np.frombuffer(block, np.uint8)
    gaps = cuts(text[:-PADDING] <= _SPACE)
    index, colon = np.empty((2, len(gaps) - 1), np.int64)
    _read_indexes(text, gaps, index, colon)
    return _Words(text, gaps, index, colon, short_decimals(text, colon, gaps[1:]))


def _table(words: _Words, parsed: _Parsed, numbers: Longs) -> SparseTable:
    size, rejections = len(numbers), {}
    bounds, label_bounds = parsed.bounds[: size + 1], parsed.label_bounds[: size + 1]
    for i in np.flatnonzero(parsed.state[:size]).tolist():
        if parsed.state[i] != _UNSORTED:
            rejections[i] = _NOT_PAIRS if parsed.state[i] == _MALFORMED else rejection(Fault.TOO_LARGE)
        elif len(set(words.indexes[bounds[i] : bounds[i + 1]].tolist())) < bounds[i + 1] - bounds[i]:
            rejections[i] = _REPEATED
    lengths = np.diff(label_bounds)
    labels = Spans(parsed.labels[: label_bounds[-1]], label_bounds[:-1], np.where(lengths, lengths, -1))
    return SparseTable(
        labels, bounds, words.indexes[: bounds[-1]], words.value[: bounds[-1]], numbers, rejections
    )


@noalloc_kernel
def _read_indexes(text: Bytes, gaps: Longs, index: Longs, colon: Longs) -> None:
    for k in range(len(index)):
        whole, colon[k] = digits(text, gaps[k] + 1, gaps[k + 1], 0)
        is_pair = 0 < colon[k] - gaps[k] - 1 <= _MOST_DIGITS and text[colon[k]] == _COLON
        index[k] = whole if is_pair else -1


@inline_subroutine
def _is_query(word: Bytes) -> bool:
    """`qid:N` groups rows for ranking, and is no feature."""
    return bool(len(word) > 4 and word[0] == _Q and word[1] == _I and word[2] == _D and word[3] == _COLON)


@inline_subroutine
def _ends_line(words: _Words, k: int) -> bool:
    return bool(words.text[unsigned(words.gaps[unsigned(k + 1)])] == _FEED)


@noalloc_kernel
def _parse(words: _Words, parsed: _Parsed) -> tuple[int, int]:
    """Move the rows' pairs to the front of `words`. Returns the counts of rows and of lines."""
    gaps, k, row, line = words.gaps, 0, 0, 0
    parsed.bounds[0] = parsed.label_bounds[0] = 0
    while k < len(words.indexes):
        start = gaps[k] + 1
        while gaps[k + 1] == gaps[k] + 1 and not _ends_line(words, k):
            k += 1
        is_row = gaps[k + 1] > gaps[k] + 1 and words.text[gaps[k] + 1] != _HASH
        if is_row:
            k = _parse_row(words, k, parsed, row)
        while not _ends_line(words, k):
            k += 1
        if is_row and gaps[k + 1] - start > MAX_BYTES:
            parsed.state[row] = _TOO_LARGE
        parsed.line[row] = line
        k, row, line = k + 1, row + is_row, line + 1
    return row, line


@inline_subroutine
def _parse_row(words: _Words, first: int, parsed: _Parsed, row: int) -> int:
    """Returns the last word that was read."""
    k, count, state, last = first, parsed.bounds[row], _VALID, -1
    start, labelled = words.gaps[k] + 1, words.indexes[k] < 0
    end = words.gaps[k + 1] if labelled else start
    parsed.label_bounds[row + 1] = copy_bytes(words.text[start:end], parsed.labels, parsed.label_bounds[row])
    while True:
        index, value = words.indexes[unsigned(k)], words.value[unsigned(k)]
        if index < 0 or math.isnan(value):
            is_valid, value = (True, math.nan) if k == first and labelled else _other_word(words, k, parsed)
            if not is_valid:
                state = state if words.text[words.gaps[k] + 1] == _HASH else _MALFORMED
                break
        if not math.isnan(value):
            words.indexes[unsigned(count)], words.value[unsigned(count)] = index, value
            count, state, last = count + 1, _UNSORTED if index <= last else state, index
        if _ends_line(words, k):
            break
        k += 1
    parsed.bounds[row + 1], parsed.state[row] = count, state
    return k


@inline_subroutine
def _other_word(words: _Words, k: int, parsed: _Parsed) -> tuple[bool, float]:
    """Whether the row goes on past a word, and its value, or NaN if it has none."""
    text, start, end, scalar = words.text, words.colon[k] + 1, words.gaps[k + 1], parsed.scalar
    if words.indexes[k] < 0:
        word = text[words.gaps[k] + 1 : end]
        return len(word) == 0 or _is_query(word), math.nan
    if start == end or read_scalar(text, start, end, parsed.spare, scalar, 0) == NO_SCALAR:
        return False, math.nan
    return (True, number(scalar, 0)) if scalar[0] & 7 == NUMERIC else (scalar[0] == NULL, math.nan)
