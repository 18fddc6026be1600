"""The model: a function of the sequence of events, and of nothing else."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_perc.certificate.bound_monitor import BoundMonitor
from stream_perc.core.arrays import Bytes, Flags, Ints, Longs, Rows
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.records import NO_TIME
from stream_perc.core.state import Part, Stateful, Value
from stream_perc.decode.events import EVENT, SKIPPED, Events, Rejection
from stream_perc.evaluation.prequential import PrequentialMetrics
from stream_perc.features.classes import Classes
from stream_perc.features.label_validation import ValidatedLabels, validate_labels
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.join.label_delay import LabelDelay
from stream_perc.join.label_join import Arrivals, LabelJoin, Plan
from stream_perc.learners.export import export
from stream_perc.learners.serving import Serving
from stream_perc.persistence.packing import digest
from stream_perc.predictions.decisions import DecisionRule, Decisions, Predictions, decide
from stream_perc.settings import ModelSettings

SLICE = 4096
"""Records go through this many at a time: few enough to stay in cache and to let a request in between."""


@dataclass
class Counts:
    events: int = 0
    with_label: int = 0
    skipped: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    member_mistakes_before: dict[str, int] = field(default_factory=dict)
    """What the pool's members had counted when these counts began."""


class Progress(NamedTuple):
    answers: list[Predictions]
    lessons: list[tuple[Examples, Flags]]
    """The examples that met their labels, and which of them had been predicted wrongly."""


class _Stretch(NamedTuple):
    """Steps during which no class was added."""

    batch: Examples
    steps: slice
    known: int


class Model(Stateful):
    schema = {
        "features": Part(at="vocabulary"),
        "classes": Part(),
        "join": Part(),
        "label_delay": Part(at="promptness"),
        "learners": Part(at="serving"),
        "certificate": Part(at="certified", hashed=False),
        "metrics": Part(at="quality", hashed=False),
        "counts": Value(Counts, hashed=False),
        "version": Value(int),
        "peer_versions": Value(dict[str, int], at="mixed", hashed=False),
    }

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.vocabulary = Vocabulary(settings.events)
        self.classes = Classes(settings, self.vocabulary)
        self.join = LabelJoin(settings, self.classes.default)
        self.certified = BoundMonitor(settings, self.vocabulary, self.classes)
        self.serving = Serving(settings, self.certified)
        self.promptness = LabelDelay()
        self.quality = PrequentialMetrics()
        self.counts = Counts()
        self.version = 0
        """How many labelled events have been learned."""
        self.mixed: dict[str, int] = {}
        """For each other learner of a parallel group, its version when it was last mixed in."""
        self._passes = 0

    def step(self, events: Events) -> tuple[dict[int, Rejection], Iterator[Progress]]:
        """The batch's rejections, and an iterator that takes in the rest of it a slice at a time."""
        intake = validate_labels(events, self.classes, self.settings, 0)
        rejections, done = events.rejections | intake.rejections, list[Progress]()
        while intake.stop < events.size:
            done += self._slices(events, intake)
            intake = validate_labels(events, self.classes, self.settings, intake.stop)
            rejections |= intake.rejections
        reasons = Counter(rejection.reason for rejection in rejections.values())
        self.counts.rejected = dict(reasons + Counter(self.counts.rejected))
        self.counts.skipped += int(np.count_nonzero(events.record_kind == SKIPPED))
        return dict(sorted(rejections.items())), itertools.chain(done, self._slices(events, intake))

    def predict(self, events: Events) -> Predictions:
        """Answers for a batch of accepted events. Nothing changes."""
        decisions, _ = self._decide(self.question(events))
        return Predictions(
            np.arange(events.size), decisions, np.full(events.size, self.version), self.classes.names
        )

    def question(self, events: Events) -> Examples:
        """Accepted events as a batch that only asks for predictions."""
        no_labels = np.full(events.size, -1, np.int32)
        rows = self.vocabulary.encode(events, np.arange(events.size), no_labels, grow=False)
        return self.asking(rows)

    def asking(self, rows: Rows) -> Examples:
        no_labels, origins = np.full(rows.size, -1, np.int32), Origins.numbered(rows.size)
        lapsed = np.ones(rows.size, np.bool_) if self.settings.freeze or self.promptness.lapsed else None
        return Examples(rows, no_labels, max(self.classes.size, 2), self.vocabulary.kinds, origins, lapsed)

    def learn(self, rows: Rows, code: Ints) -> list[Progress]:
        """Take in labelled events that have no id and are vectors already."""
        origins = Origins.numbered(rows.size, self.counts.events + 1)
        arrivals = Arrivals(
            np.full(rows.size, EVENT, np.uint8), rows, code, None, origins, np.full(rows.size, NO_TIME)
        )
        return list(self._arrive(arrivals, np.arange(rows.size)))

    @property
    def rule(self) -> DecisionRule:
        threshold = -1.0 if self.settings.threshold is None else float(self.settings.threshold)
        return DecisionRule(self.classes.size, self.classes.positive, threshold)

    def begin_pass(self) -> None:
        if self._passes:
            self.vocabulary.begin_pass()
        self._passes += 1
        self.certified.begin_pass()

    def end_pass(self) -> bool:
        """Whether the perceptron went through the whole pass without an update."""
        return self.settings.freeze or self.certified.end_pass()

    def export(self) -> dict[str, Any]:
        return export(*self.serving.linear(), self.classes, self.vocabulary)

    def fingerprint(self) -> str:
        """A hash of all that decides future predictions."""
        chosen = self.settings.learner, self.settings.scale, self.settings.bias, self.settings.threshold
        return digest({"state": self.state(hashed_only=True), "settings": chosen})

    def reset_metrics(self) -> None:
        """Have the report count from now. What has been learned, and its certificate, stay."""
        self.counts = Counts(member_mistakes_before=self.serving.members())
        self.quality = PrequentialMetrics()
        self.join.fresh_counts()

    @property
    def _slice(self) -> int:
        """Longer where records cost so little that a slice's overhead would show."""
        if self.classes.size > 8:
            return SLICE
        if self.serving.learner is self.serving.perceptron:
            return 4 * SLICE
        return 2 * SLICE if self.join.waiting else SLICE

    def _slices(self, events: Events, intake: ValidatedLabels) -> Iterator[Progress]:
        for part in np.split(intake.accepted, [intake.renaming]):
            for start in range(0, len(part), size := self._slice):
                yield from self._take(events, intake, part[start : start + size])
            self.classes.name_rest()

    def _take(self, events: Events, intake: ValidatedLabels, which: Longs) -> Iterator[Progress]:
        code = intake.code[which]
        rows = self.vocabulary.encode(events, which, code, grow=not self.settings.freeze)
        before = None if intake.code_before is None else intake.code_before[which]
        origins = events.origins.take(which)
        arrivals = Arrivals(events.record_kind[which], rows, code, before, origins, events.time[which])
        return self._arrive(arrivals, which)

    def _arrive(self, arrivals: Arrivals, which: Longs) -> Iterator[Progress]:
        self.counts.events += len(which)
        self.counts.with_label += int(np.count_nonzero(arrivals.code >= 0))
        for plan in self.join.plans(arrivals):
            yield self._follow(plan, which)

    def _follow(self, plan: Plan, which: Longs) -> Progress:
        progress, stretches, notes = Progress([], []), [], []
        lapsed = np.ones(len(plan.code), np.bool_) if self.settings.freeze else self.promptness.follow(plan)
        steps = Examples(plan.rows, plan.code, 2, self.vocabulary.kinds, plan.origins, lapsed)
        start = 0
        while start < len(plan.code):
            stretch, answers, noted = self._advance(steps, plan.arrival, start, which)
            stretches.append(stretch)
            progress.answers.append(answers)
            notes.append(noted)
            start = stretch.steps.stop
        published = self.join.settle(plan, np.concatenate(notes) if len(notes) > 1 else notes[0])
        progress.lessons.extend(self._score(plan, stretch, published) for stretch in stretches)
        return progress

    def _advance(
        self, coded: Examples, arrival: Longs, start: int, which: Longs
    ) -> tuple[_Stretch, Predictions, Bytes]:
        """Run the learners from this step on, as far as the first step that brings a new class."""
        learning, known, names = not self.settings.freeze, self.classes.size, self.classes.names
        code = coded.labels[start : start + self._slice]
        labels = self.classes.numbers.take(code)
        new = np.flatnonzero((code >= 0) & (labels < 0) & learning)
        steps = slice(start, start + (new[0] + 1 if len(new) else len(code)))
        labels = labels[: steps.stop - start]
        batch = coded.take(steps)._replace(labels=labels, classes=max(known, 2))
        decisions, notes = self._decide(batch)
        versions = self._versions((labels >= 0) & learning)
        if len(new):
            # That step was predicted from the classes known before it, and is now learned.
            self.classes.learn(int(code[new[0]]))
            labels[-1] = known
            self.serving.run(batch.take(slice(len(labels) - 1, None))._replace(classes=max(known + 1, 2)))
            self.version += 1

        arrival = arrival[steps]
        if (arrival < 0).any():
            own = np.flatnonzero(arrival >= 0)
            arrival, versions = arrival[own], versions[own]
            decisions = Decisions(*(column[own] for column in decisions))  # type: ignore[arg-type]
        return (
            _Stretch(batch, steps, known),
            Predictions(which.take(arrival), decisions, versions, names),
            notes,
        )

    def _versions(self, learned: Flags) -> Longs:
        """Count the steps that were learned, and return the version before each step."""
        before, count = self.version, int(np.count_nonzero(learned))
        self.version += count
        if count == len(learned):
            return np.arange(before, self.version)
        return before + np.cumsum(learned) - learned

    def _decide(self, batch: Examples) -> tuple[Decisions, Bytes]:
        shown = np.full_like(batch.labels, -1) if self.settings.freeze else batch.labels
        return decide(self.rule, *self.serving.run(batch._replace(labels=shown)), batch.labels)

    def _score(self, plan: Plan, stretch: _Stretch, published: Bytes) -> tuple[Examples, Flags]:
        """Score the steps that have labels against what was published for their events."""
        batch, notes, labelled = stretch.batch, published[stretch.steps], plan.code[stretch.steps] >= 0
        if not labelled.all():
            batch, notes = batch.take(np.flatnonzero(labelled)), notes[labelled]
        wrong = self.quality.score(notes, batch.labels, stretch.known)
        if self.settings.freeze:
            return batch.take(np.flatnonzero(batch.labels >= 0)), wrong[batch.labels >= 0]
        if len(wrong) and batch.labels[-1] == batch.classes:
            cut = len(wrong) - 1
            self.certified.judge(batch.take(slice(cut)), wrong[:cut])
            batch = batch._replace(classes=batch.classes + 1)
            self.certified.judge(batch.take(slice(cut, None)), wrong[cut:])
        else:
            self.certified.judge(batch, wrong)
        return batch, wrong
