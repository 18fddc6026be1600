"""Text to words, in any script. E-mail addresses and long runs of digits become shapes."""

# Chains of == compile faster than `in`.
# ruff: noqa: SIM109

import functools
import unicodedata
from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Bytes, Ints, Longs
from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.swar import unsigned
from stream_perc.decode.tape import copy_bytes

OTHER, LETTER, DIGIT, SYMBOL, UNSPACED = range(5)
"""The classes of character. Letters and digits run together into words, and a symbol is a word by itself.

Where a script has no spaces, each character is a word, and so is each pair of neighbours.
"""

SHAPE_DIGITS, MAX_DIGITS = 5, 20
"""So many digits, with at most one space, dot or dash between neighbours, become `<N digits>`."""
UNSPACED_RANGES = ((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x9FFF), (0xF900, 0xFAFF))
_RARE_IDEOGRAPHS = 0x20000
_SHAPES = 0x110000
"""A shape stands among the characters as this code point plus its count of digits, or 0 for an address."""
_SHAPE_NAMES = ["<email>", *(f"<{count} digits>" for count in range(1, MAX_DIGITS + 1))]
_SHAPE_TEXT = np.frombuffer("".join(_SHAPE_NAMES).encode(), np.uint8)
_SHAPE_BOUNDS = np.cumsum([0, *map(len, _SHAPE_NAMES)])
_AT, _DOT, _DASH, _SPACE, _PLUS, _PERCENT, _UNDERSCORE = b"@.- +%_"


class Tokenizer(NamedTuple):
    """The table and the buffers with which strings are split."""

    characters: Ints
    """By code point: its lower case, shifted up by 3, and its class."""
    points: Ints
    text: Bytes
    ends: Longs
    """Word k of the last string lies in `text` from `ends[k]` up to `ends[k + 1]`."""

    @classmethod
    def for_events(cls, width: int, ascii_only: bool) -> Self:
        """With room for all the strings of an event of up to this `Cells.width`."""
        points, text = np.empty(width + 2, np.int32), np.empty(8 * width + 32, np.uint8)
        return cls(_character_table(ascii_only), points, text, np.zeros(width + 2, np.int64))


@functools.cache
def _character_table(ascii_only: bool) -> Ints:
    characters = list(map(chr, range(128 if ascii_only else _RARE_IDEOGRAPHS)))
    named = {"Nd": DIGIT, "Sc": SYMBOL, "So": SYMBOL}
    categories = list(map(unicodedata.category, characters))
    class_of = {name: named.get(name, LETTER if name[0] in "LMN" else OTHER) for name in set(categories)}
    classes = np.array([class_of[name] for name in categories], np.int32)
    for low, high in UNSPACED_RANGES:
        part = classes[low : high + 1]
        part[part == LETTER] = UNSPACED
    classes[0xFE00:0xFE10] = OTHER  # these only choose how an emoji is drawn
    return np.array([ord(character.lower()[0]) for character in characters], np.int32) << 3 | classes


@inline_subroutine
def _character(tokenizer: Tokenizer, point: int) -> int:
    if point < len(tokenizer.characters):
        return int(tokenizer.characters[unsigned(point)])
    return point << 3 | (SYMBOL if point >= _SHAPES else UNSPACED if point < 2 * _RARE_IDEOGRAPHS else OTHER)


@subroutine
def split(tokenizer: Tokenizer, text: Bytes, at: int, whole: bool) -> int:
    """Write the words of valid UTF-8 from `at` on, and count them. If `whole`, only put the shapes in."""
    points, ends = tokenizer.points, tokenizer.ends
    size = _read_utf8(tokenizer, text)
    count, ends[0] = 0, at
    for k in range(size + 1):
        entry = _character(tokenizer, points[k]) if k < size else OTHER
        kind = entry & 7
        if k < size and (whole or kind == LETTER or kind == DIGIT):
            at = _write_utf8(tokenizer.text, at, points[k] if whole else entry >> 3)
            continue
        if at > ends[count]:
            count += 1
            ends[count] = at
        paired = kind == UNSPACED and k + 1 < size and _character(tokenizer, points[k + 1]) & 7 == UNSPACED
        for length in range(1, 3 if paired else 2 if kind >= SYMBOL else 1):
            for j in range(k, k + length):
                at = _write_utf8(tokenizer.text, at, points[j])
            count += 1
            ends[count] = at
    return count


@inline_subroutine
def _write_utf8(text: Bytes, at: int, point: int) -> int:
    if point < 0x80:
        text[unsigned(at)] = point
        return at + 1
    return _write_multibyte(text, at, point)


@subroutine
def _write_multibyte(text: Bytes, at: int, point: int) -> int:
    if point >= _SHAPES:
        shape = point - _SHAPES
        return copy_bytes(_SHAPE_TEXT[_SHAPE_BOUNDS[shape] : _SHAPE_BOUNDS[shape + 1]], text, at)
    more = 1 if point < 0x800 else 2 if point < 0x10000 else 3
    text[at] = (0xFF80 >> more | point >> 6 * more) & 0xFF
    for k in range(1, more + 1):
        text[at + k] = 0x80 | (point >> 6 * (more - k)) & 0x3F
    return at + more + 1


@subroutine
def _read_utf8(tokenizer: Tokenizer, text: Bytes) -> int:
    """Fill `points`, with shapes in place of what they mask, and count them."""
    points, size, k, may_need_mask = tokenizer.points, 0, 0, False
    while k < len(text):
        point = np.int64(text[k])
        k += 1
        if point >= 0xC0:
            more = 1 if point < 0xE0 else 2 if point < 0xF0 else 3
            point &= 0x3F >> more
            for j in range(k, min(k + more, len(text))):
                point = point << 6 | np.int64(text[j]) & 0x3F
            k += more
        may_need_mask |= point == _AT or _character(tokenizer, point) & 7 == DIGIT  # type: ignore[arg-type]
        points[size] = point
        size += 1
    points[size] = points[size + 1] = 0
    return _mask(tokenizer, size) if may_need_mask else size


@subroutine
def _mask(tokenizer: Tokenizer, size: int) -> int:
    points = tokenizer.points
    kept = k = no_address_before = 0
    while k < size:
        end, digits = k, 0
        if k >= no_address_before:
            no_address_before = _address_part(tokenizer, k)
            if no_address_before > k and points[no_address_before] == _AT:
                end = _domain(tokenizer, no_address_before + 1) or k
        if end == k:
            end, digits = _digit_run(tokenizer, k)
        if end > k and (digits == 0 or digits >= SHAPE_DIGITS):
            points[kept], k = _SHAPES + min(digits, MAX_DIGITS), end
        else:
            points[kept], k = points[k], k + 1
        kept += 1
    return kept


@inline_subroutine
def _address_part(tokenizer: Tokenizer, k: int) -> int:
    """The end of the run of characters that may stand on either side of an `@`."""
    while True:
        point = tokenizer.points[k]
        joins = point == _DOT or point == _DASH or point == _PLUS or point == _PERCENT or point == _UNDERSCORE
        if not (joins or LETTER <= _character(tokenizer, point) & 7 <= DIGIT):
            return k
        k += 1


@subroutine
def _domain(tokenizer: Tokenizer, start: int) -> int:
    """The end of a domain with a dot inside it, or 0."""
    end = _address_part(tokenizer, start)
    for k in range(start + 1, end - 1):
        if tokenizer.points[k] == _DOT:
            return end
    return 0


@inline_subroutine
def _digit_run(tokenizer: Tokenizer, k: int) -> tuple[int, int]:
    end, digits = k, 0
    while _character(tokenizer, tokenizer.points[k]) & 7 == DIGIT:
        end, digits = k + 1, digits + 1
        point = tokenizer.points[end]
        k = end + (point == _SPACE or point == _DASH or point == _DOT)
    return end, digits
