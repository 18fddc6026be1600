"""`é` as one character and as `e` with an accent after it are the same text."""

import re
import unicodedata
from typing import Literal

import numpy as np

from stream_perc.decode.cells import Cells

_FIRST_ACCENT = 0xCC
"""The lead byte of U+0300, below which all text is composed already."""
_MARKS = re.compile(r"((?:[^\w\0-\u02ff]|[\uff9e\uff9f]){64})")
"""More characters in a row that may be combining marks than any language has."""


def normalized(form: Literal["NFC", "NFKC"], text: str) -> str:
    """`unicodedata` sorts a run of marks in quadratic time, so an overlong run is taken in pieces."""
    if len(text) <= 256 or unicodedata.is_normalized(form, text):
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, piece) for piece in _MARKS.split(text))


def to_nfc(cells: Cells) -> Cells:
    """The same cells with their strings in Unicode's form NFC."""
    may_have_accents = cells.text.max(initial=0) >= _FIRST_ACCENT
    if not may_have_accents or unicodedata.is_normalized("NFC", str(cells.text.data, "utf-8")):
        return cells
    text, used = bytearray(cells.text.data), cells.strings
    starts, lengths = used["start"], used["length"]
    for k in range(len(used)):
        before = text[starts[k] : starts[k] + lengths[k]]
        if (after := normalized("NFC", before.decode()).encode()) != before:
            cells.width[np.searchsorted(cells.bounds, k, "right") - 1] += len(after) - len(before)
            starts[k], lengths[k] = len(text), len(after)
            text += after
    return cells._replace(text=np.frombuffer(text, np.uint8))
