"""One row's entries, added in any order and read out by rising feature, with no sorting."""

from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Floats, Longs, Rows
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.swar import lowest_bit, unsigned


class SparseAccumulator(NamedTuple):
    """Empty between rows."""

    values: Floats
    present: Longs
    """One bit for each feature."""
    summary: Longs
    """One bit for each word of `present`."""

    @classmethod
    def empty(cls, features: int) -> Self:
        present, summary = np.zeros(features // 64 + 1, np.int64), np.zeros(features // 4096 + 1, np.int64)
        return cls(np.empty(features), present, summary)


@inline_subroutine
def accumulate(row: SparseAccumulator, feature: int, value: float) -> None:
    """A feature that comes twice keeps its larger value, whichever came first."""
    word, bit = np.int64(feature) >> 6, np.int64(1) << (feature & 63)
    present, at = row.present[unsigned(word)], unsigned(feature)
    row.summary[unsigned(word >> 6)] |= np.int64(1) << (word & 63)
    row.values[at] = max(value, row.values[at]) if present & bit else value
    row.present[unsigned(word)] = present | bit


@inline_subroutine
def _without_lowest(bits: int) -> int:
    """Unsigned, since the compiler assumes no signed overflow."""
    word = np.uint64(np.int64(bits))
    return int(np.int64(word & word - np.uint64(1)))


@inline_subroutine
def flush(row: SparseAccumulator, features: int, rows: Rows, at: int) -> int:
    """Write the row at `at`, and return where it ends."""
    for block in range((features >> 12) + 1):
        words, row.summary[block] = row.summary[block], 0
        while words:
            word = block << 6 | lowest_bit(words)
            bits, row.present[word] = row.present[word], 0
            words = _without_lowest(words)
            while bits:
                feature = word << 6 | lowest_bit(bits)
                rows.indices[unsigned(at)], rows.data[unsigned(at)] = feature, row.values[unsigned(feature)]
                bits = _without_lowest(bits)
                at += 1
    return at
