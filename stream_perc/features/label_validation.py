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
    retire: bool
    """Idle classes are to be retired before them."""


def overflowing(events: Events, settings: ModelSettings) -> dict[int, Rejection]:
    if settings.scale != "none":
        return {}
    message = f"a number above {LARGEST_UNSCALED:g} would overflow under --scale none"
    positions = np.flatnonzero((largest(events) > LARGEST_UNSCALED) & (events.record_kind < SKIPPED))
    return dict.fromkeys(positions.tolist(), Rejection("overflow", message))


def validate_labels(events: Events, classes: Classes, settings: ModelSettings, start: int) -> ValidatedLabels:
    """Admits the new labels from `start` on, in their order of arrival.

    It stops at one for which the records before it may leave no room, since they must be encoded first, and
    where idle classes are to be retired.
    """
    rejections = overflowing(events, settings)
    fit = events.record_kind < SKIPPED
    fit[list(rejections)] = fit[:start] = False
    # One more entry, for the position -1.
    codes = np.array([*map(classes.code, events.labels), -1], np.int32)
    code = codes[events.label]
    # Unlike a want of room, these refusals say nothing of the classes, so their labels are not counted.
    if faults := {
        k: fault for k in np.flatnonzero(codes[:-1] < 0) if (fault := classes.fault(events.labels[k]))
    }:
        refused = np.flatnonzero(fit & np.isin(events.label, list(faults)))
        rejections |= {int(at): faults[events.label[at]] for at in refused}
        fit[refused] = False
    labelled = np.flatnonzero(fit & (events.label >= 0))
    unknown = np.flatnonzero(code[labelled] < 0)
    widths = np.where(fit, events.cells.width, 0) if len(unknown) else unknown
    earlier, settled = np.cumsum(widths) - widths, dict[int, int | Rejection]()
    counted, renaming, stop, retire = 0, events.size, events.size, False
    for k in [*unknown.tolist(), len(labelled)]:
        at = int(labelled[k]) if k < len(labelled) else events.size
        if at == events.size or (spelling := int(events.label[at])) not in settled:
            if (due := classes.count(code[labelled[counted:k]])) is not None:
                stop, retire = int(labelled[counted + due - 1]) + 1, True
            if retire or at == events.size:
                break
            counted, label, several = k, events.labels[spelling], classes.rest_is_several
            new = classes.code(label) < 0
            if new and (refusal := classes.refusal(label)):
                settled[spelling] = refusal
            elif settings.freeze:
                settled[spelling] = UNKNOWN
            elif earlier[at] and not classes.has_room(int(earlier[at])):
                stop = at
                break
            elif new and classes.holds_back(label):
                classes.hold_back(label)
            else:
                if new:
                    classes.admit(label)
                settled[spelling] = classes.code(label)
                renaming = at if classes.rest_is_several > several else renaming
        if isinstance(outcome := settled.get(spelling, UNKNOWN), Rejection):
            rejections[at], fit[at] = outcome, False
        else:
            code[at] = outcome
    accepted = np.flatnonzero(fit[:stop])
    rejections = {at: rejection for at, rejection in rejections.items() if at < stop}
    answered = int(np.searchsorted(accepted, renaming, side="right"))
    before = _codes_before(events, classes, code, settings)
    return ValidatedLabels(accepted, code, before, rejections, answered, stop, retire)


def _codes_before(events: Events, classes: Classes, code: Ints, settings: ModelSettings) -> Ints | None:
    """The join asks only whether a row had a label and whether it changed, which no later record alters."""
    if events.label_before is None:
        return None
    class_of = classes.key if settings.positive is None else classes.lookup
    first: dict[object, int] = {}
    same = np.array(
        [*(first.setdefault(class_of(label), k) for k, label in enumerate(events.labels)), -2, -1]
    )
    before = np.where(same[events.label_before] == same[events.label], code, UNKNOWN + 1)
    return np.where(events.label_before < 0, events.label_before, before).astype(np.int32)
