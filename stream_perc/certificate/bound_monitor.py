"""The certificate in the model's terms: its settings, its features and the names of its classes."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from stream_perc.certificate.certificate import RECENT, Certificate, Figures
from stream_perc.certificate.drift import DriftTest
from stream_perc.certificate.hypothesis import MarginHypothesis
from stream_perc.certificate.margin_tracker import Standing
from stream_perc.certificate.nonlinearity import NonlinearityTest
from stream_perc.certificate.verdict import Facts, decide
from stream_perc.core.arrays import Flags
from stream_perc.core.examples import Examples
from stream_perc.core.state import State
from stream_perc.features.classes import Classes
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.learners.linear.trace import UpdateTrace
from stream_perc.settings import ModelSettings

_FEW = 50
"""Later passes would let a kernel learn a file's noise by heart, so only a shorter file is sampled again."""


@dataclass
class _Progress:
    updates_total: int = 0
    observed: int = 0
    """Examples, each counted once however often it is replayed."""
    pass_began: int = 0
    clean_pass_ended: int | None = None


class BoundMonitor:
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary, classes: Classes) -> None:
        self._window, self._vocabulary, self._classes = settings.window, vocabulary, classes
        believes = settings.expect_margin is not None or settings.reference is not None
        self._belief = MarginHypothesis(settings, vocabulary, classes) if believes else None
        self._certificate, self._drift, self._curvature = (
            Certificate(self._window),
            DriftTest(),
            NonlinearityTest(),
        )
        self._progress, self._repeating = _Progress(), False
        self._readings: dict[bool, tuple[Figures, Standing]] = {}

    @property
    def updates_total(self) -> int:
        """The updates made on each example as it first came. Replays do not change it."""
        return self._progress.updates_total

    def observe(self, evidence: UpdateTrace) -> None:
        progress, replayed = self._progress, self._progress.observed - self._certificate.tally.count
        progress.updates_total += int(np.count_nonzero(evidence.rival[replayed:] >= 0))
        progress.observed += max(len(evidence.rival) - replayed, 0)
        self._certificate.observe(evidence)
        self._readings.clear()
        if self._belief:
            self._belief.observe(evidence)

    def restart(self) -> None:
        """The perceptron starts from zero under a new scale, and the examples so far will come again."""
        self._certificate = Certificate(self._window)

    def start_over(self) -> None:
        """A new perceptron starts from zero on the examples still to come."""
        self.restart()
        self._progress = _Progress(self.updates_total)
        if self._belief:
            self._belief.begin(0, 0.0)

    def judge(self, batch: Examples, wrong: Flags) -> None:
        """Take each labelled example once, raw, with whether the prediction published for it was wrong."""
        self._drift.observe(wrong)
        if not self._repeating:
            self._curvature.observe(batch)

    def begin_pass(self) -> None:
        self._progress.pass_began = self._progress.observed

    def end_pass(self) -> bool:
        """Whether the perceptron went through the whole pass without an update."""
        progress = self._progress
        length = progress.observed - progress.pass_began
        clean, self._repeating = self._certificate.tally.calm >= length, length >= _FEW
        progress.clean_pass_ended = progress.observed if clean and length else None
        return clean

    def report(self, ended: bool) -> dict[str, Any]:
        certificate, kinds = self._certificate, self._vocabulary.kinds
        if ended not in self._readings:
            self._readings[ended] = certificate.read(ended, kinds)
        figures, standing = self._readings[ended]
        tally = certificate.tally
        age = tally.count - standing.witnessed_at if standing.witness else None
        facts = Facts(
            labels=tally.count,
            several_classes=certificate.several,
            ended=ended,
            window=self._window,
            rise=self._drift.last_rise(),
            witness=len(standing.witness) if age is not None and age <= RECENT * self._window else 0,
            clean_pass=self._progress.clean_pass_ended == tally.count,
            calm=tally.calm if tally.converged(self._window) else None,
            separable=standing.separable and not standing.crowded,
            kept=certificate.tracker.kept.shelf.size,
        )
        return {
            **figures._asdict(),
            "ratio": figures.ratio,
            "updates_total": self.updates_total,
            **decide(facts, lambda: self._curvature.contest(kinds))._asdict(),
            "witness": [self._named(record) for record in standing.witness],
            "witness_age": age,
            **(self._belief.report(certificate.classes) if self._belief else {}),
        }

    def warnings(self) -> list[str]:
        belief = self._belief.report(self._certificate.classes) if self._belief else {}
        if wrong := belief.get("reference_wrong"):
            return [
                f"--reference does not separate the stream: it is wrong on record {json.dumps(wrong['id'])}"
            ]
        if belief.get("belief_refuted"):
            margin = belief["expected_margin"]
            return [f"the margin is below {margin:g}: the perceptron has made more updates than that allows"]
        return []

    def working_set(self) -> Examples:
        """The examples that the tracker holds, raw. The arrays are views, good until the next example."""
        cases = self._certificate.tracker.kept.shelf.cases
        return Examples(
            cases.raw, cases.labels, self._certificate.classes, self._vocabulary.kinds, cases.origins
        )

    def state(self) -> State:
        return {
            "certificate": self._certificate.state(),
            "drift": self._drift.state(),
            "curvature": self._curvature.state(),
            "progress": asdict(self._progress),
            "belief": self._belief.state() if self._belief else None,
        }

    def restore(self, state: State) -> None:
        self._certificate.restore(state["certificate"])
        self._drift.restore(state["drift"])
        self._curvature.restore(state["curvature"])
        self._progress = _Progress(**state["progress"])
        if self._belief and state["belief"]:
            self._belief.restore(state["belief"])
        elif self._belief:
            self._belief.begin(self._certificate.tally.updates, self._certificate.tally.square)

    def _named(self, record: dict[str, Any]) -> dict[str, Any]:
        names = self._classes.names
        named = {**record, "label": names[record["label"]]}
        rival = named.pop("rival")
        return named | {"rival": names[rival]} if self._certificate.classes > 2 else named
