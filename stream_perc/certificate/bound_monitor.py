"""The certificate in the model's terms: its settings, its features and the names of its classes."""

import functools
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_perc.certificate.certificate import Certificate
from stream_perc.certificate.drift import DriftTest
from stream_perc.certificate.hinge_windows import BoundFigures
from stream_perc.certificate.hypothesis import HypothesisStats, MarginHypothesis
from stream_perc.certificate.label_windows import LabelWindows
from stream_perc.certificate.margin_tracker import MarginStatus
from stream_perc.certificate.nonlinearity import NonlinearityTest
from stream_perc.certificate.verdict import VerdictFacts, decide
from stream_perc.certificate.witness import named_witness
from stream_perc.core.arrays import Flags, Longs
from stream_perc.core.examples import Examples
from stream_perc.core.state import Part, Stateful, Value
from stream_perc.features.classes import Classes
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.learners.linear.trace import UpdateTrace
from stream_perc.settings import ModelSettings

RECENT = 5
"""A witness counts for this many windows."""
_MIN_PASS = 50
"""Later passes would let a kernel learn a file's noise by heart, so only a shorter file is sampled again."""


@dataclass
class _MonitorCounts:
    updates_total: int = 0
    observed: int = 0
    """Examples, each counted once however often it is replayed."""
    pass_began: int = 0
    clean_pass_ended: int | None = None
    forgettings: int = 0


class BoundMonitor(Stateful):
    schema = {
        "certificate": Part(at="_certificate"),
        "windows": Part(at="_windows"),
        "drift": Part(at="_drift"),
        "nonlinearity": Part(at="_nonlinearity"),
        "progress": Value(_MonitorCounts, at="_progress"),
        "hypothesis": Value(HypothesisStats | None, at="_hypothesis_stats"),
    }

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary, classes: Classes) -> None:
        self._settings, self._vocabulary, self._classes = settings, vocabulary, classes
        given = settings.expect_margin is not None or settings.reference is not None
        self._hypothesis = MarginHypothesis(settings, vocabulary, classes) if given else None
        self._certificate, self._windows = Certificate(settings.window), LabelWindows(settings.window)
        self._drift, self._nonlinearity = DriftTest(settings.window), NonlinearityTest()
        self._progress, self._later_pass = _MonitorCounts(), False
        self._cached: dict[bool, tuple[BoundFigures, MarginStatus]] = {}

    @property
    def updates_total(self) -> int:
        """The updates made on each example as it first came. Replays do not change it."""
        return self._progress.updates_total

    def observe(self, trace: UpdateTrace) -> None:
        progress, replayed = self._progress, self._progress.observed - self._certificate.counts.count
        progress.updates_total += int(np.count_nonzero(trace.rival[replayed:] >= 0))
        progress.observed += max(len(trace.rival) - replayed, 0)
        fresh = slice(replayed, None)
        if len(labels := trace.raw.labels[fresh]):
            rarer = self._windows.observe(labels)
            if not self._later_pass:
                self._nonlinearity.observe(trace.raw.rows.take(fresh), labels, rarer)
        self._certificate.observe(trace)
        self._cached.clear()
        if self._hypothesis:
            self._hypothesis.observe(trace, progress.forgettings)

    def forget_features(self, features: Longs) -> None:
        """The perceptron has dropped these features' weights, and their numbers will be new dimensions."""
        self._progress.forgettings += 1
        scaled = np.zeros(2 * self._vocabulary.size + 1, np.bool_)
        scaled[2 * features + 1] = scaled[2 * features + 2] = True
        self._certificate.forget_features(scaled)
        self._nonlinearity.forget_features(features)
        self._cached.clear()
        if self._hypothesis:
            self._hypothesis.forget_features(features)

    def restart(self) -> None:
        """The perceptron starts from zero under a new scale, and the examples so far will come again."""
        self._certificate = Certificate(self._settings.window)

    def start_over(self) -> None:
        """A new perceptron starts from zero on the examples still to come."""
        self.restart()
        self._progress = _MonitorCounts(self.updates_total)
        if self._hypothesis:
            self._hypothesis.begin(0, 0.0, 0)

    def remap_classes(self) -> None:
        """What was kept of the old classes says nothing of the new ones."""
        self.start_over()
        self._windows, self._nonlinearity = LabelWindows(self._settings.window), NonlinearityTest()
        self._drift = DriftTest(self._settings.window)
        self._cached.clear()

    def observe_errors(self, batch: Examples, wrong: Flags) -> None:
        """Take each scored example once, with whether the prediction published for it was wrong.

        Those whose prediction was null must be left out: beside them, any error would look like a rise.
        """
        self._drift.observe(batch.labels, wrong)

    def begin_pass(self) -> None:
        self._progress.pass_began = self._progress.observed

    def end_pass(self) -> bool:
        """Whether the perceptron went through the whole pass without an update."""
        progress = self._progress
        length = progress.observed - progress.pass_began
        clean, self._later_pass = self._certificate.counts.streak >= length, length >= _MIN_PASS
        progress.clean_pass_ended = progress.observed if clean and length else None
        return clean

    def report(self, ended: bool) -> dict[str, Any]:
        certificate, kinds = self._certificate, self._vocabulary.kinds
        if ended not in self._cached:
            self._cached[ended] = certificate.read(ended, kinds, self._windows.length(RECENT))
        figures, status = self._cached[ended]
        counts, rise = certificate.counts, self._drift.last_rise()
        clean_pass, clean_run = self._progress.clean_pass_ended == counts.count, counts.clean_run()
        separable = status.separable and not status.support_evicted
        age = counts.count - 1 - status.newest if status.witness else None
        unbroken = clean_pass or (clean_run is not None and not clean_run.updates_since)
        recent = self._is_recent(status, superseded=separable or unbroken)
        facts = VerdictFacts(
            settings=self._settings,
            ended=ended,
            labels=counts.count,
            rarer=counts.rarer,
            rare=counts.rare,
            rise=rise,
            witness=len(status.witness) if recent else 0,
            witness_features=status.width,
            aged_out=None if recent else age,
            clean_pass=clean_pass,
            replayed=self._progress.pass_began > 0,
            clean_run=clean_run,
            separable=separable,
            kept=functools.cache(certificate.tracker.working_set.shape),
            compare=lambda: self._nonlinearity.compare(kinds, counts.rare, rise),
        )
        witness = named_witness(status.witness, self._classes.names)
        return {
            **figures._asdict(),
            "ratio": figures.ratio,
            "updates_total": self.updates_total,
            **decide(facts)._asdict(),
            "witness": witness if recent else [],
            "last_witness": [] if recent else witness,
            "witness_age": age,
            **self._check_hypothesis(),
        }

    def warnings(self) -> list[str]:
        checked = self._check_hypothesis()
        if wrong := checked.get("reference_wrong"):
            return [
                f"--reference does not separate the stream: it is wrong on record {json.dumps(wrong['id'])}"
            ]
        if checked.get("belief_refuted"):
            margin = checked["expected_margin"]
            return [f"the margin is below {margin:g}: the perceptron has made more updates than that allows"]
        return []

    def working_set(self) -> Examples:
        """The examples that the tracker holds, raw."""
        cases = self._certificate.tracker.working_set.buffer.held
        examples = Examples.of(cases.raw, cases.labels, origins=cases.origins)
        return examples._replace(classes=self._certificate.classes, kinds=self._vocabulary.kinds)

    @property
    def _hypothesis_stats(self) -> HypothesisStats | None:
        return self._hypothesis.stats if self._hypothesis else None

    @_hypothesis_stats.setter
    def _hypothesis_stats(self, stats: HypothesisStats | None) -> None:
        """The settings may have gained or lost a hypothesis since the state was stored."""
        if self._hypothesis and stats:
            self._hypothesis.resume(stats)
        elif self._hypothesis:
            counts = self._certificate.counts
            self._hypothesis.begin(counts.updates, counts.max_square, self._progress.forgettings)

    def _is_recent(self, status: MarginStatus, superseded: bool) -> bool:
        """A witness is as old as its last record. One found late counts until later labels supersede it."""
        counts = self._certificate.counts
        own = counts.window_of({record["label"] for record in status.witness})
        age = counts.count - (status.newest + 1 if superseded else status.witnessed_at)
        return bool(status.witness) and age <= max(self._windows.length(RECENT), RECENT * own)

    def _check_hypothesis(self) -> dict[str, Any]:
        if not self._hypothesis:
            return {}
        return self._hypothesis.report(self._certificate.classes, self._progress.forgettings)
