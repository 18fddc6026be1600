"""What has been seen of each field, and the rules by which a field turns out to be a time or an id.

Every rule counts the field's own values, so none depends on where batches are cut.
"""

import math
from typing import Any

import numpy as np

from stream_perc.core.arrays import Ints
from stream_perc.core.jit import inline_subroutine, subroutine

(
    NUMERIC,
    LEVELS,
    TEXT,
    DATED,
    WARY,
    CLOCK,
    FELL,
    NO_EPOCH,
    NO_COUNTER,
) = (1 << k for k in range(9))
"""A field's flags.

It has held a number, a level, a sentence or a date. WARY: a level becomes a feature only when it comes a
second time. CLOCK: its numbers are a rising epoch time. FELL, NO_EPOCH and NO_COUNTER: a number was below the
one before, was no epoch time, was not the one before plus 1.
"""
ORDINARY = NO_EPOCH | NO_COUNTER

DECIDING = ("flags", "streak", "levels", "watched", "last", "low", "high", "high_half", "high_quarter")
"""The facts that decide which features an event makes. The others only inform the report."""
FACTS = np.dtype(
    [
        ("flags", "i4"),
        ("feature", "i4"),  # that of its numbers, plus 1, once it has been looked up
        ("labelled", "i8"),  # events that held it, with a label and without
        ("unlabelled", "i8"),
        ("lead", "i8"),  # Boyer and Moore's majority vote among those labels
        ("favourite", "i4"),
        ("streak", "i4"),  # new levels in a row
        ("levels", "i8"),
        ("strings", "i8"),
        ("fresh", "i8"),  # strings that had not been seen before
        ("watched", "i8"),  # numbers, until they proved ordinary
        ("last", "f8"),
        ("low", "f8"),  # the least since `watched` was last a power of two
        ("high", "f8"),  # the most; then the most as it stood at the last two powers of two
        ("high_half", "f8"),
        ("high_quarter", "f8"),
    ],
    align=True,
)

WARY_STREAK = 256
WARY_LEVELS = 1 << 16
CLOCK_COUNT = 32
_FIRST_EPOCH, _LAST_EPOCH = 946_684_800.0, 4_102_444_800.0
"""The years 2000 and 2100, in seconds."""


@inline_subroutine
def note_presence(facts: Any, label: int) -> None:
    if label < 0:
        facts["unlabelled"] += 1
        return
    facts["labelled"] += 1
    # Labels are random, so nothing branches on them.
    wins = (facts["lead"] == 0) | (facts["favourite"] == label)
    facts["favourite"], facts["lead"] = label if wins else facts["favourite"], facts["lead"] + 2 * wins - 1


@inline_subroutine
def note_presences(facts: Any, labels: Ints, memo: Any) -> None:
    """`note_presence` for each label. Fields that come together have the same vote, so it is counted once.

    `memo` holds the facts that the vote last began from, and then what these labels added to them.
    """
    before, after = memo[0], memo[1]
    if before["lead"] != facts["lead"] or before["favourite"] != facts["favourite"]:
        before["lead"] = after["lead"] = facts["lead"]
        before["favourite"] = after["favourite"] = facts["favourite"]
        after["labelled"] = after["unlabelled"] = 0
        for k in range(len(labels)):
            note_presence(after, labels[k])
    facts["lead"], facts["favourite"] = after["lead"], after["favourite"]
    facts["labelled"] += after["labelled"]
    facts["unlabelled"] += after["unlabelled"]


@subroutine
def watch(facts: Any, value: float) -> bool:
    """Follow a field whose numbers may be times or row numbers. Returns whether this number is to be used.

    Numbers that could be epoch times are held back until one falls, so a clock never reaches the model.
    One that arrives out of order is caught when the latest half of its values all exceed the first quarter,
    which 32 values in random order do with a chance of one in 735,471.
    """
    count = facts["watched"] = facts["watched"] + 1
    seconds = value
    while seconds > _LAST_EPOCH and seconds > value * 1e-8:
        seconds /= 1000
    if not _FIRST_EPOCH <= seconds <= _LAST_EPOCH:
        facts["flags"] |= NO_EPOCH
    if count > 1:
        facts["flags"] |= (FELL if value < facts["last"] else 0) | (
            NO_COUNTER if value != facts["last"] + 1 else 0
        )
    facts["last"], facts["low"], facts["high"] = value, min(facts["low"], value), max(facts["high"], value)
    if count & (count - 1) == 0:
        if count >= CLOCK_COUNT and facts["low"] > facts["high_quarter"] and not facts["flags"] & NO_EPOCH:
            facts["flags"] |= CLOCK
        facts["high_quarter"], facts["high_half"], facts["low"] = facts["high_half"], facts["high"], math.inf
    return bool(facts["flags"] & (NO_EPOCH | FELL) and not facts["flags"] & CLOCK)


@inline_subroutine
def note_new_level(facts: Any) -> None:
    facts["streak"] += 1
    facts["levels"] += 1
    if facts["streak"] >= WARY_STREAK or facts["levels"] >= WARY_LEVELS:
        facts["flags"] |= WARY
