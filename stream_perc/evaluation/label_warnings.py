"""What looks wrong with the labels, or with the lack of any."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_perc.features.class_usage import LATELY, MAX_CANDIDATES, SIGHTINGS
from stream_perc.features.classes import Classes
from stream_perc.features.labels import identity, text_of
from stream_perc.settings import ModelSettings

_FIELDS_LISTED = 30
_STRAYS_LISTED = 5
_LARGE_CLASS = 10
_MANY_CLASSES = 20
_MISSING_MARKERS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n"}


class LabelSource(NamedTuple):
    topic: str | None = None
    """The --label-topic."""
    finite: bool = False
    """The events are a file's, so no label is still to come."""


def no_label(
    settings: ModelSettings, source: LabelSource, fields: Iterable[str], rejected: int, trained: bool
) -> str:
    """Why no accepted record has had a label. `rejected` records were so for their labels."""
    field = repr(settings.events.label)
    waiting = f"No label has come yet: waiting for labels on {source.topic}." if source.topic else ""
    if rejected:
        check = "--classes and --label" if settings.classes else "--label"
        refused = f"Records have been rejected for a missing or bad label in {field} ({rejected:,} so far)"
        return f"{waiting or 'No label has been accepted.'} {refused}: check {check}."
    if waiting:
        return waiting
    found = (
        f"No event has the label field {field}"
        if source.finite
        else f"No record has had the label field {field} yet"
    )
    if settings.default_label is not None:
        found += f", so each event is labelled {settings.default_label!r} when its wait ends"
    elif trained:
        return f"{found}, so the saved model learns nothing. To predict without labels, give --freeze."
    names = list(map(repr, fields))
    listed = ", ".join(names[:_FIELDS_LISTED]) + (", …" if len(names) > _FIELDS_LISTED else "")
    certain = source.finite and settings.default_label is None
    advice = ": name the right one" if certain else ". If labels are in another field, name it"
    return f"{found}{advice} with --label. The fields are: {listed or 'none'}."


def no_positive(settings: ModelSettings, classes: Classes, version: int, ended: bool) -> str | None:
    """A misspelled class leaves two other labels or more. With only one, it may simply be rare."""
    positive = settings.positive
    if positive is None or classes.code(positive) >= 0 or version < (1 if ended else 1000):
        return None
    found = f"None of {version:,} labels is {positive!r}"
    if classes.rest_is_several:
        return f"{found}. Unless that class is so rare, check the spelling of --positive."
    return f"{found}, so the model knows only one class."


def doubtful_classes(settings: ModelSettings, classes: Classes, version: int) -> str | None:
    names = classes.names
    if settings.classes:
        return None
    if len(names) >= _MANY_CLASSES and 2 * len(names) > version:
        count = f"{version:,} labels make {len(names):,} classes"
        return f"{count}: is {settings.events.label!r} a quantity or an id, rather than a class?"
    if markers := [name for name in names if isinstance(name, str) and identity(name) in _MISSING_MARKERS]:
        advice = "leave it empty, or name the true --classes"
        return f"The label {markers[0]!r} is learned as a class. If it stands for a missing one, {advice}."
    return None


def stray_labels(settings: ModelSettings, classes: Classes, labels: int, ended: bool) -> str | None:
    """Those held back among the last `labels`: all of a file's, or a stream's latest."""
    usage = classes.usage
    since = usage.clock - (labels if ended else min(labels, LATELY))
    strays = [one.text for one in usage.candidates.values() if one.last >= since]
    if not strays or settings.classes or settings.freeze:
        return None
    names = ", ".join(map(repr, strays[-_STRAYS_LISTED:]))
    if len(strays) > _STRAYS_LISTED:
        more = " or more" * (len(strays) == MAX_CANDIDATES)
        found = f"{len(strays):,} labels{more}, such as {names}, have come too seldom to be classes"
        advice = f"Is {settings.events.label!r} a quantity or an id in those records?"
    else:
        found = f"The label {names} has come too seldom to be a class"
        found = found if len(strays) == 1 else f"The labels {names} have come too seldom to be classes"
        advice = "If one is a slip, mend it or give --rename-class."
    return f"{found}. Such a label is not learned until it has come {SIGHTINGS} times. {advice}"


def lone_classes(settings: ModelSettings, classes: Classes) -> str | None:
    """A class of one label beside large ones is mostly a slip that came while the stream was young."""
    counts = classes.usage.counts
    lone, others = np.flatnonzero(counts == 1), counts[counts > 1]
    if settings.classes or settings.freeze or not len(lone) or len(others) < 2 or others.min() < _LARGE_CLASS:
        return None
    names = ", ".join(repr(text_of(classes.spellings[code])[:80]) for code in lone[:_STRAYS_LISTED])
    found = "has the label" if len(lone) == 1 else "has each of the labels"
    return f"Only one record {found} {names}. If that is a slip, mend it or name the true --classes."
