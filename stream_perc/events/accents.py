"""`é` as one character and as `e` with an accent after it are the same text."""

import unicodedata

import numpy as np

from stream_perc.events.cells import Cells

_FIRST_ACCENT = 0xCC
"""The lead byte of U+0300, below which all text is composed already."""


def composed(cells: Cells) -> Cells:
    """The same cells with their strings in Unicode's form NFC."""
    if cells.text.max(initial=0) < _FIRST_ACCENT or unicodedata.is_normalized(
        "NFC", str(cells.text.data, "utf-8")
    ):
        return cells
    text, used = bytearray(cells.text.data), cells.strings
    starts, lengths = used["start"], used["length"]
    for k in range(len(used)):
        before = text[starts[k] : starts[k] + lengths[k]]
        if (after := unicodedata.normalize("NFC", before.decode()).encode()) != before:
            cells.width[np.searchsorted(cells.bounds, k, "right") - 1] += len(after) - len(before)
            starts[k], lengths[k] = len(text), len(after)
            text += after
    return cells._replace(text=np.frombuffer(text, np.uint8))
