"""Reads a string as a number or a boolean, or else classifies it, going by that string alone."""

# Chains of == compile faster than `in`.
# ruff: noqa: SIM109

import numpy as np

from stream_perc.core.arrays import Bytes, Longs
from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.swar import unsigned
from stream_perc.decode.cells import DATE, MISSING_MARKER, PERSONAL, SENTENCE, SHORT, UUID
from stream_perc.decode.month_names import contains, is_month_name_date
from stream_perc.decode.tape import BOOLEAN, NULL, REAL, SIGNED, TRUE, copy_bytes, parse_number

NO_SCALAR, LOSSY_SCALAR, PLAIN_SCALAR = range(3)
"""A lossy scalar would lose something if it were written again from its value: `007`, `+4930`, `12e45`."""

MISSING_MARKERS = ("na", "n/a", "#n/a", "<na>", "?", "-", "--", ".", "null", "none", "nil", "\\n")
"""In any letter case, these are missing values in a field that has held a number."""
SENTENCE_WORDS = 3
SENTENCE_CHARACTERS = 4
"""So many characters of a script that puts no spaces between words also make a sentence."""
PERSONAL_DIGITS = 7

_LONGEST_NUMBER = 400
_TYPESET_MINUS = int.from_bytes("−".encode())
_FULL_WIDTH, _LONGEST_FULL_WIDTH = int.from_bytes("０".encode()) - ord("0"), 40
"""East Asian keyboards type digits and signs in forms whose UTF-8 is this much above ASCII's."""
_EXACT_DIGITS = 15
_POWERS = np.array([float(10**k) for k in range(_EXACT_DIGITS)])
_PLUS, _MINUS, _POINT, _ZERO, _NINE, _COLON, _SPACE, _E, _T, _AT, _SLASH = b"+-.09: eT@/"


def packed(word: str) -> int:
    """What `pack` gives for this word."""
    return int.from_bytes(word.encode())


_MARKERS = np.array([packed(marker) for marker in MISSING_MARKERS])
_TRUE, _FALSE, _NAN, _INF, _INFINITY = map(packed, ["true", "false", "nan", "inf", "infinity"])
_WORD_INITIALS = sum(1 << (initial & 31) for initial in b"tfni")


@subroutine
def pack(text: Bytes) -> int:
    """A word of up to 8 bytes, in lower case, as one integer to compare. A longer one gives 0."""
    word = np.int64(0)
    if len(text) <= 8:
        for k in range(len(text)):
            word = word << 8 | np.int64(text[k]) | (32 if 65 <= text[k] <= 90 else 0)
    return word  # type: ignore[return-value]


@inline_subroutine
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inline_subroutine
def digits(text: Bytes, at: int, end: int, before: int) -> tuple[int, int]:
    """The number that `before` and the digits from `at` make together, modulo 2⁶⁴, and where they stop."""
    value = unsigned(np.int64(before))
    while at < end and _is_digit(text[unsigned(at)]):
        value, at = value * unsigned(10) + unsigned(text[unsigned(at)] - _ZERO), at + 1
    return int(np.int64(value)), at


@inline_subroutine
def trim(text: Bytes, start: int, end: int) -> tuple[int, int]:
    """The bounds of this part of the text without the spaces around it."""
    if start < end and _SPACE < text[unsigned(start)] < 0x80 and _SPACE < text[unsigned(end - 1)] < 0x80:
        return start, end
    return _trimmed(text[:end], start)


@subroutine
def _trimmed(text: Bytes, start: int) -> tuple[int, int]:
    end = len(text)
    while start < end and (text[start] <= _SPACE or text[start] >= 0xC2) and _space(text, start):
        start += _space(text, start)
    while start < end and (text[end - 1] <= _SPACE or text[end - 1] >= 0x80):
        last = end - 1
        while last > start and text[last] & 0xC0 == 0x80:
            last -= 1
        if not _space(text, last):
            break
        end = last
    return start, end


@subroutine
def _space(text: Bytes, at: int) -> int:
    """The bytes in the space at `at`, or 0: ASCII's, the no-break ones, the typographic ones or CJK's."""
    if text[at] <= _SPACE:
        return 1
    if text[at] == 0xC2:
        return 2 if at + 1 < len(text) and text[at + 1] == 0xA0 else 0
    three = _three_bytes(text, at)
    return 3 if 0xE28080 <= three <= 0xE2808A or three == 0xE280AF or three == 0xE38080 else 0


@inline_subroutine
def _three_bytes(text: Bytes, at: int) -> int:
    if at + 2 >= len(text):
        return 0
    return int(np.int64(text[at]) << 16 | np.int64(text[at + 1]) << 8 | np.int64(text[at + 2]))


@inline_subroutine
def read_scalar(text: Bytes, start: int, end: int, scratch: Bytes, words: Longs, at: int) -> int:
    """Put the number or boolean that a trimmed part of the text holds at `words[at]`.

    NaN and infinities are null.
    """
    initial = np.int64(text[unsigned(start)])
    if 65 <= initial < 0x80 and not np.int64(1) << (initial & 31) & _WORD_INITIALS:
        return NO_SCALAR
    # Signs are random, so nothing branches on them.
    first = start + int(initial == _MINUS)
    whole, point = digits(text, first, end, 0)
    sign, short = 1 - 2 * (first - start), end - start <= _EXACT_DIGITS
    found = LOSSY_SCALAR if point > first + 1 and text[unsigned(first)] == _ZERO else PLAIN_SCALAR
    if first < point == end and short:
        words[unsigned(at)], words[unsigned(at + 1)] = SIGNED, sign * whole
        return found
    if first < point < end - 1 and text[unsigned(point)] == _POINT:
        whole, stop = digits(text, point + 1, end, whole) if short else (0, 0)
        if stop == end:
            # Both numbers are exact as floats, so their quotient is correctly rounded.
            value = np.float64(sign * whole / _POWERS[unsigned(end - point - 1)])
            words[unsigned(at)], words[unsigned(at + 1)] = REAL, value.view(np.int64)
            return found
        if end - start <= _LONGEST_NUMBER:
            scratch[copy_bytes(text[start:end], scratch, 0)] = 0
            if parse_number(scratch, words, at) == end - start:
                return PLAIN_SCALAR
    return _read_unusual(text[start:end], scratch, words, at)


@subroutine
def _read_unusual(text: Bytes, scratch: Bytes, words: Longs, at: int) -> int:
    if text[0] != _FULL_WIDTH >> 16 or len(text) > 3 * _LONGEST_FULL_WIDTH:
        return _read_narrow(text, scratch, words, at)
    narrow, size, k = scratch[_LONGEST_NUMBER:], 0, 0
    while k < len(text) and size < _LONGEST_FULL_WIDTH:
        wide = _three_bytes(text, k) - _FULL_WIDTH
        narrow[size], k = (wide, k + 3) if _PLUS <= wide <= _NINE else (np.int64(text[k]), k + 1)
        size += 1
    return LOSSY_SCALAR if k == len(text) and _read_narrow(narrow[:size], scratch, words, at) else NO_SCALAR


@subroutine
def _read_narrow(text: Bytes, scratch: Bytes, words: Longs, at: int) -> int:
    sign = 1 if text[0] == _MINUS or text[0] == _PLUS else 3 if _three_bytes(text, 0) == _TYPESET_MINUS else 0
    body = text[sign:]
    if len(body) == 0 or len(text) > _LONGEST_NUMBER:
        return NO_SCALAR
    if _is_digit(body[0]) or (body[0] == _POINT and len(body) > 1 and _is_digit(body[1])):
        return _read_long_number(text, body, scratch, words, at)
    word = pack(body)
    if word == _NAN or word == _INF or word == _INFINITY:
        words[at] = NULL
        return PLAIN_SCALAR if word == _NAN and text[0] == text[2] else LOSSY_SCALAR
    if len(body) == len(text) and (word == _TRUE or word == _FALSE):
        words[at] = TRUE if word == _TRUE else BOOLEAN
        return PLAIN_SCALAR
    return NO_SCALAR


@subroutine
def _read_long_number(text: Bytes, body: Bytes, scratch: Bytes, words: Longs, at: int) -> int:
    """Rewrite the number as JSON has it, with one digit either side of the point, for the library to read."""
    first = 0
    while first + 1 < len(body) and body[first] == _ZERO and _is_digit(body[first + 1]):
        first += 1
    scratch[0] = _MINUS
    size, decimal = np.int64(len(body) < len(text) and text[0] != _PLUS), False
    for k in range(first, len(body)):
        if body[k] == _POINT and k == 0:
            scratch[size] = _ZERO
            size += 1
        scratch[size] = body[k]
        size += 1
        if body[k] == _POINT and (k + 1 == len(body) or body[k + 1] | 32 == _E):
            scratch[size] = _ZERO
            size += 1
        decimal |= body[k] == _POINT or body[k] == _MINUS or body[k] == _PLUS
    scratch[size] = 0
    if parse_number(scratch, words, at) != size:
        return NO_SCALAR
    is_phone_number = text[0] == _PLUS and not decimal and len(text) > 3
    lossy = first > 0 or is_phone_number or (words[at] == REAL and not decimal)
    return LOSSY_SCALAR if lossy else PLAIN_SCALAR


@subroutine
def classify(text: Bytes) -> int:
    """The kind of cell that trimmed text makes, if it is no scalar."""
    if len(text) <= 4:
        return MISSING_MARKER if contains(_MARKERS, pack(text)) else SHORT
    if _is_numeric_date(text):
        return DATE
    words, unspaced, digit_count, hexadecimal, in_word, has_at = 0, 0, 0, 0, False, False
    for k in range(len(text)):
        byte = text[k]
        if byte <= _SPACE or (byte >= 0xC2 and _space(text, k)):
            in_word = False
        elif not in_word and (byte >= 0xC2 or 97 <= byte | 32 <= 122 or _is_digit(byte)):
            words, in_word = words + 1, True
        digit_count += _is_digit(byte)
        has_at |= byte == _AT
        hexadecimal += 97 <= byte | 32 <= 102 or byte == _MINUS
        if byte >= 0xE0:
            # The lead bytes of Thai and Lao; of Khmer and Burmese; of kana and Chinese characters.
            pair = _three_bytes(text, k) >> 8
            unspaced += 0xE0B8 <= pair <= 0xE0BB or 0xE19E <= pair <= 0xE19F or 0xE180 <= pair <= 0xE181
            unspaced += 0xE381 <= pair <= 0xE9BF
        if words == SENTENCE_WORDS or unspaced == SENTENCE_CHARACTERS:
            return DATE if is_month_name_date(text) else SENTENCE
    if digit_count >= 3 and is_month_name_date(text):
        return DATE
    if has_at or (words > 1 and digit_count >= PERSONAL_DIGITS):
        return PERSONAL
    return UUID if digit_count + hexadecimal == len(text) >= 24 else SHORT


@subroutine
def _is_numeric_date(text: Bytes) -> bool:
    """A date in digits, with its year first or last, alone or with a time of day after it."""
    if not 8 <= len(text) <= 35 or not _is_digit(text[0]):
        return False
    # The lengths of the three groups of digits, as the digits of one number: 422 for 2024-01-31.
    lengths, at, separator = 0, 0, 0
    for group in range(3):
        start, at = at, digits(text, at, len(text), 0)[1]
        lengths = 10 * lengths + min(max(at - start, 2 * (at > start)), 9)
        if group < 2:
            if at == len(text) or (group == 1 and text[at] != separator):
                return False
            separator, at = int(text[at]), at + 1
    dated = lengths == 422 or lengths == 224 or (lengths == 222 and separator == _SLASH)
    if not dated or not (separator == _MINUS or separator == _SLASH or separator == _POINT):
        return False
    if at == len(text):
        return True
    hour = digits(text, at + 1, len(text), 0)[1]
    if not (text[at] == _T or text[at] == _SPACE) or hour == len(text) or text[hour] != _COLON:
        return False
    letters = 0
    for k in range(hour, len(text)):
        letters += text[k] >= 65
    return letters <= 5  # a zone, or am or pm, but no words
