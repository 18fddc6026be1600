"""Which of a batch's records the model accepts, and the codes of their labels."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Ints, Longs
from stream_perc.decode.decoder import largest
from stream_perc.decode.events import SKIPPED, Events, Rejection
from stream_perc.features.classes import UNKNOWN, Classes
from stream_perc.settings import ModelSettings

LARGEST_UNSCALED = 1e60
"""The hinge bound takes the fourth power of a length, which must stay finite."""


class ValidatedLabels(NamedTuple):
    accepted: Longs
    """Positions in the batch."""
    code: Ints
    code_before: Ints | None
    """Both for every position in the batch."""
    rejections: dict[int, Rejection]
    renaming: int
    """How many of the accepted records are answered before `Classes.name_rest` is due."""
    stop: int
    """The records from here on have yet to be taken in."""


def overflowing(events: Events, settings: ModelSettings) -> dict[int, Rejection]:
    if settings.scale != "none":
        return {}
    message = f"a number above {LARGEST_UNSCALED:g} would overflow under --scale none"
    positions = np.flatnonzero((largest(events) > LARGEST_UNSCALED) & (events.record_kind < SKIPPED))
    return dict.fromkeys(positions.tolist(), Rejection("overflow", message))


def validate_labels(events: Events, classes: Classes, settings: ModelSettings, start: int) -> ValidatedLabels:
    """Admits the new labels from `start` on, in their order of arrival.

    It stops at one for which the records before it may leave no room, since they must be encoded first.
    """
    rejections = overflowing(events, settings)
    fit = events.record_kind < SKIPPED
    fit[list(rejections)] = fit[:start] = False
    # One more entry, for the position -1.
    codes = np.array([*map(classes.code, events.labels), -1], np.int32)
    unknown = np.flatnonzero(fit & (events.label >= 0) & (codes[events.label] < 0))
    renaming = stop = events.size
    if len(unknown):
        refusals, widths = {}, np.where(fit, events.cells.width, 0)
        earlier = np.cumsum(widths) - widths
        for first in unknown[np.sort(np.unique(events.label[unknown], return_index=True)[1])].tolist():
            spelling = int(events.label[first])
            label, several = events.labels[spelling], classes.rest_is_several
            if classes.code(label) < 0 and (refusal := classes.refusal(label)):
                refusals[spelling] = refusal
            elif settings.freeze:
                codes[spelling] = UNKNOWN
            elif earlier[first] and not classes.has_room(int(earlier[first])):
                stop, fit[first:] = first, False
                break
            else:
                if classes.code(label) < 0:
                    classes.admit(label)
                codes[spelling] = classes.code(label)
                renaming = first if classes.rest_is_several > several else renaming
        refused = unknown[fit[unknown] & (codes[events.label[unknown]] < 0)]
        rejections |= {int(i): refusals[int(events.label[i])] for i in refused}
        fit[refused] = False
    accepted, before = np.flatnonzero(fit), None
    if events.label_before is not None:
        # The join asks only whether there was a label and whether it changed, which no later record alters.
        before = np.array([*map(classes.lookup, events.labels), -2, -1], np.int32)[events.label_before]
    answered = int(np.searchsorted(accepted, renaming, side="right"))
    return ValidatedLabels(accepted, codes[events.label], before, rejections, answered, stop)
