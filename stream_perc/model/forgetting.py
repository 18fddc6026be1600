"""Forgetting features in every part of a model at once, so that their numbers can be used again."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec
import numpy as np

from stream_perc.certificate.bound_monitor import BoundMonitor
from stream_perc.core.arrays import Bytes, Flags, Longs, Rows
from stream_perc.core.examples import HASHED
from stream_perc.core.state import Stateful, Value, require
from stream_perc.decode.events import LATE_LABEL
from stream_perc.decode.settings import EventSettings
from stream_perc.evaluation.report import Reporter
from stream_perc.features.pipeline import FeaturePipeline
from stream_perc.features.renumbering import PAST_THE_CAPS
from stream_perc.join.label_join import LabelJoin
from stream_perc.join.waiting_features import without_gaps
from stream_perc.learners.serving import Serving

PERIODS = 64
"""A period has this many times fewer events than the cap has features, so 8 new ones in each event fit."""
_UNWATCHED = 8
"""A period is this many times longer while the vocabulary is small, since its end cuts a slice in two."""
MARKER = "#forgotten"
"""The feature of a waiting event that lacks another. Being hashed, it keeps that out of witnesses."""


def left_out_only_by(settings: EventSettings, other: EventSettings) -> list[str]:
    """The fields that these settings ignore or copy, and of which the others would make features."""
    covered = tuple(f"{field}." for field in other.ignore + other.copy)
    return [field for field in settings.ignore + settings.copy if not f"{field}.".startswith(covered)]


class Forgetting(Stateful):
    """Reviews the vocabulary at the end of each period, once the model has taken in all of its events."""

    schema = {
        "until_review": Value(Annotated[int, msgspec.Meta(gt=0)]),
        "gaps": Value(bool, at="_gaps"),
        "marker": Value(int | None, at="_marker"),
    }

    def __init__(
        self,
        features: FeaturePipeline,
        join: LabelJoin,
        serving: Serving,
        monitor: BoundMonitor,
        reporter: Reporter,
    ) -> None:
        self._features, self._vocabulary, self._join = features, features.vocabulary, join
        self._serving, self._monitor, self._reporter = serving, monitor, reporter
        self.until_review = self._period()
        self.count = 0
        """How often it has forgotten anything since it was made. Numbers from before that are stale."""
        self._gaps, self._stopped = False, False
        """Some waiting event has had a gap; and nothing is to be forgotten for being idle."""
        self._marker: int | None = None

    def rebuild(self) -> None:
        require(self._marker is None or 0 <= self._marker < self._vocabulary.size, "marker: is no feature")

    def stop(self) -> None:
        """Keep all idle features from now on, as for events that are known to come again."""
        self._stopped = True

    def cuts(self, record_kind: Bytes, longest: int) -> Iterator[slice]:
        """Slices of these records, of which none passes a review. Call `advance` after each."""
        start = 0
        while start < len(record_kind):
            size = min(longest, len(record_kind) - start)
            if size >= self.until_review and not self._stopped:
                events = np.flatnonzero(record_kind[start : start + size] != LATE_LABEL)
                size = int(events[self.until_review - 1]) + 1 if len(events) >= self.until_review else size
            yield slice(start, start + size)
            start += size

    def advance(self, rows: Rows, events: int, classes: int, plain: bool) -> None:
        """The model has taken in these rows, of which so many were events. See `Vocabulary.touch`."""
        self._vocabulary.touch(rows, plain)
        if self._stopped:
            return
        self.until_review -= events
        if not self.until_review:
            self._review(classes)
            self.until_review = self._period()

    def mended(self, rows: Rows, incomplete: Flags | None) -> Rows:
        """Rows from the join, without the features that were forgotten while they waited."""
        return without_gaps(rows, self._marker, incomplete) if self._gaps else rows

    def mark_waiting(self) -> None:
        """The events that wait now may lack features that their records have, so they make no witness."""
        if self._join.waiting:
            self._join.mark_incomplete()
            self._gaps = True
            self._add_marker()

    def forget_fields(self, names: Sequence[str]) -> None:
        self._forget(*self._vocabulary.under(names), idle=False)

    def _period(self) -> int:
        period = max(self._vocabulary.cap // PERIODS, 1)
        return period if self._vocabulary.watching else _UNWATCHED * period

    def _review(self, classes: int) -> None:
        vocabulary, kept = self._vocabulary, self._serving.perceptron.needed_features()
        kept = kept if self._marker is None else np.append(kept, self._marker)
        chosen = vocabulary.end_period(classes, lambda: self._join.held_features(vocabulary.size), kept)
        self._forget(*chosen, idle=True)

    def _forget(self, features: Longs, fields: Longs, idle: bool) -> None:
        if not (len(features) or len(fields)):
            return
        self.count += 1
        self._vocabulary.forget(features, fields)
        if not len(features):
            return
        forgotten = np.zeros(self._vocabulary.size, np.bool_)
        forgotten[features] = True
        gaps = self._join.forget_features(forgotten)
        self._gaps |= gaps
        self._serving.forget_features(features)
        self._monitor.forget_features(features)
        self._reporter.suspects.forget_rows()
        if gaps and idle:
            self._add_marker()
        self._features.rebuild()

    def _add_marker(self) -> None:
        if self._marker is None:
            self._marker = int(self._vocabulary.add([MARKER], np.full(1, HASHED, np.uint8), PAST_THE_CAPS)[0])
