"""Dates with an English month name."""

import numpy as np

from stream_perc.core.arrays import Bytes
from stream_perc.core.jit import inline_subroutine, subroutine

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_LONGEST = 48
_ZERO, _NINE, _COLON, _HYPHEN = b"09:-"


def _packed(names: str, others: str) -> np.ndarray:
    """Each name by its first three letters and by its first seven, and the other words as they are."""
    words = [name[:length] for name in names.split() for length in (3, 7)] + others.split()
    return np.array([int.from_bytes(word.encode()) for word in words])


_MONTH, _FILLER = _packed(_MONTHS, "sept"), _packed(_DAYS, "st nd rd th at of")


@subroutine
def is_month_name_date(text: Bytes) -> bool:
    """Such as `31 Jan 2024`, `31-JAN-24`, `January 31st, 2024 9:05 pm` or `Wed Jan 31 09:05:00 UTC 2024`."""
    if len(text) > _LONGEST:
        return False
    months, numbers, years, zones, timed, at = 0, 0, 0, 0, False, 0
    while at < len(text):
        start, word = at, np.int64(0)
        while at < len(text) and 97 <= text[at] | 32 <= 122:
            word = word << 8 | np.int64(text[at] | 32) if at - start < 7 else word
            at += 1
        if at > start:
            if contains(_MONTH, word):
                months += 1
            elif not contains(_FILLER, word):
                zones += 1  # or am or pm
                if not timed or zones > 2 or at - start > 4:
                    return False
            continue
        while at < len(text) and _ZERO <= text[at] <= _NINE:
            at += 1
        if at > start:
            numbers += 1
            years += at - start == 4 or (numbers == 2 and at - start == 2 and text[start - 1] == _HYPHEN)
        elif text[at] >= 0x80:
            return False
        else:
            timed, at = timed or text[at] == _COLON, at + 1
    return months == 1 and years > 0 and (numbers == 2 or (timed and numbers > 2))


@inline_subroutine
def contains(words: np.ndarray, word: int | np.int64) -> bool:
    for k in range(len(words)):  # noqa: SIM110
        if words[k] == word:
            return True
    return False
