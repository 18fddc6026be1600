"""The arrays that the compiled encoder works on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Ints, Longs
from stream_perc.decode.name_table import NameTable

SEEN_ONCE_SLOTS = 1 << 18
NOT_LOOKED_UP = -1

NEW_NAME = np.dtype(
    [
        ("code", "i8"),
        ("field", "i8"),
        ("value", "f8"),
        ("start", "i8"),
        ("end", "i8"),
        ("kind", "i8"),
        ("may_be_id", "?"),  # it is a level of a field that may turn out to be an id
        ("needs_repeat", "?"),
    ],
    align=True,
)
"""A name that the vocabulary does not hold yet: its hash, and where its level or word is spelled."""


class VocabularyArrays(NamedTuple):
    """All that the vocabulary knows."""

    features: NameTable
    kinds: Bytes
    fields: NameTable
    stats: NDArray[np.void]
    """Those of field j are at j + 1. Fields without a number share place 0, which stays blank."""
    seen_once: Ints
    """By hash, a check on the last level that was seen once and not yet made a feature."""


class VectorizerInput(NamedTuple):
    which: Longs
    labels: Ints
    grow: bool
    cap: int
    cap_bytes: int
    """The features stop at `cap` names or `cap_bytes` of them, and so do the fields."""
    buckets: int
    fill_limits: Longs
    """The counts and bytes of features, then of fields, past which the next event might not fit."""
    stats_index: Ints
    """The place in `stats` of each of the batch's fields, or UNSEEN until it has been looked up."""
    levels: Ints
    """By a string's `first`, its feature as a level, or UNSEEN until it has been found."""
    new: NDArray[np.void]
    order: Longs
    """Room for one event's new names and their order, or for the places of its numbers in its row."""
    votes: NDArray[np.void]
    """Room for `count_presences`."""
