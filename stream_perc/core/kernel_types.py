"""What kernels pass to one another for a single row."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs
from stream_perc.core.examples import Examples

ALL, KNOWN = range(2)

Index: TypeAlias = int | np.integer[Any]
"""Kernels cast these, since numba compiles anew for each literal and tests every signed index."""


class LabelledRows(NamedTuple):
    """The part of a batch that a kernel reads."""

    indptr: Longs
    indices: Ints
    data: Floats
    labels: Ints
    kinds: Bytes
    longest: int
    """The most entries in a row."""

    @classmethod
    def of(cls, batch: Examples, which: slice = slice(None)) -> Self:
        rows = batch.rows.take(which)
        longest = int((rows.indptr[1:] - rows.indptr[:-1]).max(initial=0))
        return cls(*rows, batch.labels[which], batch.kinds, longest)


class SparseVector(NamedTuple):
    """Room for one sparse vector, of which `size[ALL]` entries are in use.

    `size[KNOWN]` of them are features that have come with a label. Only those may count towards a score,
    since an event sent only for a prediction comes without the others.
    """

    indices: Ints
    data: Floats
    size: Longs

    @classmethod
    def empty(cls, room: int) -> Self:
        return cls(np.empty(room, np.int32), np.empty(room), np.zeros(2, np.int64))
