"""Statistics of each input field, and the rules by which a field turns out to be a time or an id.

Every rule counts the field's own values, so none depends on where batches are cut.
"""

import math
from typing import Any

import numpy as np

from stream_perc.core.arrays import Ints
from stream_perc.core.jit import inline_subroutine, subroutine

NUMERIC, LEVELS, TEXT, DATES = 1, 2, 4, 8
"""A field's flags, whose values are stored. It has held a number, a level, a sentence or a date."""
NEEDS_REPEAT, TIMESTAMP = 16, 32
"""A level becomes a feature only when it comes a second time; the numbers are a rising epoch time."""
DECREASED, NOT_EPOCH, NOT_COUNTER = 64, 128, 256
"""Some number was below the one before; was no epoch time; was not the one before plus 1."""
REPEATS = 512
"""Most of the levels that it has held back have come again, so even a UUID is a feature at once."""
QUANTITY = NOT_EPOCH | NOT_COUNTER
"""With both, the field holds neither times nor row numbers, and its numbers need no more tracking."""

FIELD_STATS = np.dtype(
    [
        ("flags", "i4"),
        ("feature", "i4"),  # a cache: the feature of its numbers plus 1, or 0 until it has been looked up
        ("labelled", "i8"),  # events that held it, with a label and without
        ("unlabelled", "i8"),
        ("vote_lead", "i8"),  # Boyer and Moore's majority vote among those labels
        ("vote_label", "i4"),
        ("new_streak", "i4"),  # new levels in a row
        ("levels", "i8"),  # new levels since it last held any back
        ("repeat_lead", "i8"),  # of the levels held back, those that came again less those that did not
        ("strings", "i8"),
        ("new_strings", "i8"),
        ("numbers", "i8"),  # counted until the field proves to be a QUANTITY
        ("last", "f8"),
        ("low", "f8"),  # the minimum since `numbers` was last a power of two
        ("high", "f8"),  # the maximum; then the maximum as it stood at the last two powers of two
        ("high_half", "f8"),
        ("high_quarter", "f8"),
    ],
    align=True,
)

MAX_NEW_STREAK, MAX_LEVELS = 256, 1 << 16
"""So many new levels in a row, or in all, suggest an id, whose values would fill the vocabulary."""
REPEAT_LEAD = 256
"""This lead ends the holding back. Where a third of the levels repeat, chance never gives it."""
_MIN_TIMESTAMPS = 32
_FIRST_EPOCH, _LAST_EPOCH = 946_684_800.0, 4_102_444_800.0
"""The years 2000 and 2100, in seconds."""


@inline_subroutine
def count_presence(stats: Any, label: int) -> None:
    if label < 0:
        stats["unlabelled"] += 1
        return
    stats["labelled"] += 1
    # Labels are random, so nothing branches on them.
    wins = (stats["vote_lead"] == 0) | (stats["vote_label"] == label)
    stats["vote_label"] = label if wins else stats["vote_label"]
    stats["vote_lead"] += 2 * wins - 1


@inline_subroutine
def count_presences(stats: Any, labels: Ints, memo: Any) -> None:
    """`count_presence` for each label. Fields that come together have the same vote, so it is counted once.

    `memo` holds the statistics that the vote last began from, and then what these labels added to them.
    """
    before, after = memo[0], memo[1]
    if before["vote_lead"] != stats["vote_lead"] or before["vote_label"] != stats["vote_label"]:
        before["vote_lead"] = after["vote_lead"] = stats["vote_lead"]
        before["vote_label"] = after["vote_label"] = stats["vote_label"]
        after["labelled"] = after["unlabelled"] = 0
        for k in range(len(labels)):
            count_presence(after, labels[k])
    stats["vote_lead"], stats["vote_label"] = after["vote_lead"], after["vote_label"]
    stats["labelled"] += after["labelled"]
    stats["unlabelled"] += after["unlabelled"]


@subroutine
def track_number(stats: Any, value: float) -> bool:
    """Track a field whose numbers may be times or row numbers. Returns whether this number is to be used.

    Numbers that could be epoch times are held back until one falls, so timestamps never reach the model.
    Timestamps that come out of order are caught when the latest half of the values all exceed the first
    quarter, which 32 values in random order do with a chance of one in 735,471.
    """
    count = stats["numbers"] = stats["numbers"] + 1
    seconds = value
    while seconds > _LAST_EPOCH and seconds > value * 1e-8:
        seconds /= 1000
    if not _FIRST_EPOCH <= seconds <= _LAST_EPOCH:
        stats["flags"] |= NOT_EPOCH
    if count > 1:
        stats["flags"] |= DECREASED if value < stats["last"] else 0
        stats["flags"] |= NOT_COUNTER if value != stats["last"] + 1 else 0
    stats["last"], stats["low"], stats["high"] = value, min(stats["low"], value), max(stats["high"], value)
    if count & (count - 1) == 0:
        rising = count >= _MIN_TIMESTAMPS and stats["low"] > stats["high_quarter"]
        if rising and not stats["flags"] & NOT_EPOCH:
            stats["flags"] |= TIMESTAMP
        stats["high_quarter"], stats["high_half"], stats["low"] = stats["high_half"], stats["high"], math.inf
    return bool(stats["flags"] & (NOT_EPOCH | DECREASED) and not stats["flags"] & TIMESTAMP)


@inline_subroutine
def count_new_level(stats: Any) -> None:
    stats["new_streak"] += 1
    stats["levels"] += 1
    if stats["new_streak"] >= MAX_NEW_STREAK or stats["levels"] >= MAX_LEVELS:
        stats["flags"] = stats["flags"] & ~REPEATS | NEEDS_REPEAT


@inline_subroutine
def count_held_level(stats: Any, repeated: bool) -> None:
    """Holding a level back loses its first label, which for one that lives a few events is most of its use.

    So it stops where over half of the levels come again. A level counts against that until it has.
    """
    stats["repeat_lead"] = max(stats["repeat_lead"] + (2 if repeated else -1), 0)
    if stats["repeat_lead"] >= REPEAT_LEAD:
        stats["flags"] = stats["flags"] & ~NEEDS_REPEAT | REPEATS
        stats["repeat_lead"] = stats["levels"] = stats["new_streak"] = 0
