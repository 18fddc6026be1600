"""The arrays that the vectorizer works on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Ints, Longs
from stream_perc.decode.name_table import NameTable
from stream_perc.features.sparse_accumulator import SparseAccumulator
from stream_perc.features.tokenizer import Tokenizer

SEEN_ONCE_SLOTS = 1 << 18
UNRESOLVED = -1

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
"""A name that is not yet a feature: its hash, and where its level or word lies in the tokenizer's text."""


class VocabularyArrays(NamedTuple):
    features: NameTable
    kinds: Bytes
    fields: NameTable
    stats: NDArray[np.void]
    """Those of field j are at j + 1. Fields without a number share index 0, which stays blank."""
    seen_once: Ints
    """By hash, a checksum of the last level that was seen once and not yet made a feature."""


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
    """The index in `stats` of each of the batch's fields, or UNRESOLVED."""
    levels: Ints
    """By a string's `first`, its feature as a level, or UNRESOLVED until it has been found."""
    tokenizer: Tokenizer
    new: NDArray[np.void]
    order: Longs
    """Room for one event's new names and their order, or for the positions of its numbers in its row."""
    votes: NDArray[np.void]
    """Room for `count_presences`."""
    row: SparseAccumulator
