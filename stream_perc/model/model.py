"""The model: a function of the sequence of events, and of nothing else."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple

import numpy as np

from stream_perc.averaging.model_update import ModelUpdate
from stream_perc.averaging.weights import WeightAveraging
from stream_perc.certificate.bound_monitor import BoundMonitor
from stream_perc.core.arrays import Bytes, Flags, Ints, Longs, Rows
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.packing import digest
from stream_perc.core.records import NO_TIME
from stream_perc.core.state import Part, State, Stateful, Value
from stream_perc.decode.events import EVENT, LATE_LABEL, SKIPPED, Events, Rejection
from stream_perc.decode.settings import EventSettings
from stream_perc.evaluation.baselines.steps import Steps
from stream_perc.evaluation.label_warnings import LabelSource
from stream_perc.evaluation.report import Reporter
from stream_perc.features.classes import NOT_A_CLASS, UNKNOWN, Classes, Recoding
from stream_perc.features.fixed_scaler import FixedScaler
from stream_perc.features.label_validation import ValidatedLabels, validate_labels
from stream_perc.features.pipeline import FeaturePipeline
from stream_perc.features.renumbering import Renumbering
from stream_perc.join.label_delay import LabelDelay
from stream_perc.join.label_join import Arrivals, LabelJoin, Plan
from stream_perc.learners.base import REPORTED_MEMBERS
from stream_perc.learners.export import export
from stream_perc.learners.forgetting import ClassMap
from stream_perc.learners.serving import Scores, Serving
from stream_perc.model.carrying import Translation, UnlearnedClasses, check_alike
from stream_perc.model.forgetting import Forgetting, left_out_only_by
from stream_perc.predictions.decisions import SUMMARY, DecisionRule, Decisions, Predictions, decide
from stream_perc.settings import ModelSettings

SLICE = 4096
"""Records go through this many at a time: few enough to stay in cache and to let a request in between."""


class SliceResult(NamedTuple):
    predictions: list[Predictions]
    scored: list[Examples]
    """The examples that met their labels."""
    steps: list[Steps]


class _Span(NamedTuple):
    """Steps of a plan during which no class was added."""

    examples: Examples
    steps: slice
    known: int


class Model(Stateful):
    """Only the model changes its parts. Others may read `features` and `classes`, for their names."""

    schema = {
        "version": Value(int, at="_version"),
        "features": Part(),
        "forgetting": Part(),
        "classes": Part(),
        "join": Part(at="_join"),
        "label_delay": Part(at="_label_delay"),
        "learners": Part(at="_serving"),
        "certificate": Part(at="_monitor", hashed=False),
        "report": Part(at="_reporter", hashed=False),
        "averaging": Part(at="_averaging", hashed=False),
        "unlearned_classes": Part(at="_unlearned", hashed=False),
    }

    def __init__(self, settings: ModelSettings) -> None:
        self.settings: Final = settings
        self.features: Final = FeaturePipeline(settings)
        self._vocabulary = vocabulary = self.features.vocabulary
        self.classes: Final = Classes(settings, vocabulary)
        self._join, self._label_delay = LabelJoin(settings, self.classes.default), LabelDelay()
        self._monitor = BoundMonitor(settings, vocabulary, self.classes)
        self._serving = Serving(settings, self._monitor)
        self._reporter = Reporter(
            settings, vocabulary, self.classes, self._join, self._serving, self._monitor
        )
        self._averaging = WeightAveraging(settings, vocabulary, self.classes, self._serving, self._monitor)
        self.forgetting: Final = Forgetting(
            self.features, self._join, self._serving, self._monitor, self._reporter
        )
        if settings.freeze:
            self.forgetting.stop()
        self._unlearned = UnlearnedClasses()
        self._version = self._passes = 0
        self.numbering = 0
        """It rises whenever the classes are numbered anew."""

    @property
    def version(self) -> int:
        """How many labelled events have been learned."""
        return self._version

    @property
    def events(self) -> int:
        return self._reporter.events

    @property
    def labels_lapsed(self) -> bool:
        """Whether the latest labels are too old to say anything of the next event."""
        return self.settings.freeze or self._label_delay.lapsed

    @property
    def rule(self) -> DecisionRule:
        threshold = -1.0 if self.settings.threshold is None else float(self.settings.threshold)
        return DecisionRule(self.classes.size, self.classes.positive, threshold)

    @property
    def scaler(self) -> FixedScaler:
        """The certified perceptron's."""
        return self._serving.perceptron.scale

    def step(self, events: Events) -> tuple[dict[int, Rejection], Iterator[SliceResult]]:
        """For one part of a batch: its rejections, and an iterator that learns the rest a slice at a time."""
        valid = validate_labels(events, self.classes, self.settings, 0)
        rejections, done = events.rejections | valid.rejections, list[SliceResult]()
        while valid.stop < events.size or valid.retire:
            done += self._slices(events, valid)
            if valid.retire:
                self._recode(self.classes.retire_idle())
            valid = validate_labels(events, self.classes, self.settings, valid.stop)
            rejections |= valid.rejections
        self._reporter.count_left_out(
            rejections.values(), int(np.count_nonzero(events.record_kind == SKIPPED))
        )
        return dict(sorted(rejections.items())), itertools.chain(done, self._slices(events, valid))

    def learn(self, rows: Rows, codes: Ints) -> Iterator[SliceResult]:
        """As `step`, for labelled events that have no id and are vectors already.

        There must be no more of them than `classes.until_review()`.
        """
        retire = self.classes.count(codes) is not None
        record_kind = np.full(rows.size, EVENT, np.uint8)
        for cut in self.forgetting.cuts(record_kind, rows.size):
            size = cut.stop - cut.start
            origins = Origins.numbered(size, self.events + 1)
            examples = Examples(rows.take(cut), codes[cut], 2, self._vocabulary.kinds, origins)
            arrivals = Arrivals(examples, record_kind[cut], None, np.full(size, NO_TIME))
            yield from self._arrive(arrivals, np.arange(cut.start, cut.stop), plain=True)
        if retire:
            self._recode(self.classes.retire_idle())

    def predict(self, events: Events) -> Predictions:
        """For a batch of accepted events. Nothing changes."""
        decisions, _ = self._decide(self.unlabelled(self.vectors(events)))
        versions = np.full(events.size, self.version)
        return Predictions(np.arange(events.size), decisions, versions, self.classes.names)

    def vectors(self, events: Events) -> Rows:
        if events.parts:
            return Rows.concat([self.vectors(part) for _, part in events.split()])
        no_labels = np.full(events.size, -1, np.int32)
        return self.features.transform(events, np.arange(events.size), no_labels, update=False).rows

    def unlabelled(self, rows: Rows) -> Examples:
        no_labels, origins = np.full(rows.size, -1, np.int32), Origins.numbered(rows.size)
        lapsed = np.ones(rows.size, np.bool_) if self.labels_lapsed else None
        return Examples(rows, no_labels, max(self.classes.size, 2), self._vocabulary.kinds, origins, lapsed)

    def scores(self, rows: Rows) -> Scores:
        return self._serving.run(self.unlabelled(rows))

    def report(self, ended: bool = False) -> dict[str, Any]:
        return self._reporter.report(self.version, ended)

    def top_features(self) -> list[dict[str, Any]]:
        return self._reporter.top_features()

    def missing_label(self, source: LabelSource) -> str | None:
        return self._reporter.missing_label(self.version, source)

    def export(self) -> dict[str, Any]:
        return export(*self._serving.linear(), self.classes, self._vocabulary)

    def fingerprint(self) -> str:
        """A hash of all the values that decide future predictions."""
        chosen = self.settings.learner, self.settings.scale, self.settings.bias, self.settings.threshold
        return digest({"state": self.state(hashed_only=True), "settings": chosen})

    def learners_state(self) -> State:
        return self._serving.state()

    def model_update(self) -> ModelUpdate:
        return self._averaging.update(self.version)

    def average(self, updates: Mapping[int, ModelUpdate]) -> None:
        self._averaging.average(self.version, updates, self.unlabelled)

    def reset_metrics(self) -> None:
        """Have the report count from now. What has been learned, and its certificate, stay."""
        self._reporter.reset()
        self._join.reset_counts()

    def begin_after(self, records: int) -> None:
        """So many records of the input were passed over, so as many labels may meet no event."""
        self._join.begin_after(records)

    def clear_waiting(self) -> None:
        self._join.clear()
        self._unlearned = UnlearnedClasses()

    def keep_waiting(self, partitions: Flags) -> None:
        """Give up the waiting events of the partitions that are not flagged."""
        self._join.keep_partitions(partitions)

    def take_waiting(self, other: "Model", partitions: Flags) -> None:
        """Take over another model's events from these partitions. That model must not go on."""
        check_alike(other.settings, self.settings)
        other.keep_waiting(partitions)
        ours, theirs = self.settings.events, other.settings.events
        if unwanted := left_out_only_by(ours, theirs):
            other.forget_fields(unwanted)
        source, target = ((model.classes, model._unlearned) for model in (other, self))
        features = Renumbering(other._vocabulary, self._vocabulary)
        translation = Translation(features, source, target, self.settings.positive is not None)
        self._join.take_over(other._join, translation)
        if translation.lossy or other._join.has_incomplete or left_out_only_by(theirs, ours):
            self.forgetting.mark_waiting()

    def change_fields(self, before: EventSettings) -> None:
        """Go on from settings that left out other fields than this model's do."""
        if unwanted := left_out_only_by(self.settings.events, before):
            self.forget_fields(unwanted)
        if left_out_only_by(before, self.settings.events):
            # What was proved without a field is not true of the records with it.
            self.restart_certificate()
            self.forgetting.mark_waiting()

    def restart_certificate(self) -> None:
        """The certified perceptron starts from zero, and the serving learner goes on as it was."""
        self._serving.start_over(self._monitor)
        self._monitor.start_over()

    def forget_fields(self, names: Sequence[str]) -> None:
        """Forget these fields and those nested in them, with their features, in waiting events too."""
        self.forgetting.forget_fields(names)

    def apply_class_settings(self) -> None:
        """To a restored model: rename, merge and retire classes as the settings say."""
        if recoding := self.classes.apply_settings():
            self._recode(recoding)

    def begin_pass(self) -> None:
        self.classes.repeating = self._passes > 0
        if self._passes == 1:
            self._reporter.end_first_pass(self.version)
        if self._passes:
            self.forgetting.stop()
            self._vocabulary.begin_pass()
        self._passes += 1
        self._monitor.begin_pass()

    def end_pass(self) -> bool:
        """Whether the perceptron went through the whole pass without an update."""
        return self.settings.freeze or self._monitor.end_pass()

    @property
    def _slice(self) -> int:
        """Longer where records cost so little that a slice's overhead would show."""
        if self.classes.size > 8:
            return SLICE
        if self._serving.learner is self._serving.perceptron:
            return 4 * SLICE
        return 2 * SLICE if self._join.waiting else SLICE

    def _recode(self, recoding: Recoding) -> None:
        codes, numbers = recoding
        in_entries = np.where(codes < 0, UNKNOWN, codes), np.where(numbers < 0, NOT_A_CLASS, numbers)
        self._join.recode(in_entries[0], SUMMARY, in_entries[1], NOT_A_CLASS)
        self._vocabulary.recode_labels(len(self.classes.spellings))
        self.numbering += 1
        if not np.array_equal(numbers, np.arange(len(numbers))):
            self._serving.remap_classes(numbers)
            self._monitor.remap_classes()
            self._reporter.remap_classes(ClassMap(numbers))

    def _slices(self, events: Events, valid: ValidatedLabels) -> Iterator[SliceResult]:
        for part in np.split(valid.accepted, [valid.renaming]):
            for cut in self.forgetting.cuts(events.record_kind[part], self._slice):
                which = part[cut]
                code = valid.code[which]
                of_class = np.where(code == UNKNOWN, -1, code)
                examples = self.features.transform(events, which, of_class, not self.settings.freeze)
                examples = examples._replace(labels=code)
                before = None if valid.code_before is None else valid.code_before[which]
                arrivals = Arrivals(examples, events.record_kind[which], before, events.time[which])
                yield from self._arrive(arrivals, which)
            self.classes.name_rest()

    def _arrive(self, arrivals: Arrivals, which: Longs, plain: bool = False) -> Iterator[SliceResult]:
        with_label = int(np.count_nonzero(arrivals.examples.labels >= 0))
        label_records = int(np.count_nonzero(arrivals.record_kind == LATE_LABEL))
        self._reporter.count_accepted(len(which), with_label, label_records)
        for plan in self._join.plans(arrivals):
            yield self._run_plan(plan, which)
        if not self.settings.freeze:
            events = len(which) - label_records
            self.forgetting.advance(arrivals.examples.rows, events, self.classes.size, plain)

    def _run_plan(self, plan: Plan, which: Longs) -> SliceResult:
        size, runs, start = len(plan.arrival), [], 0
        lapsed = np.ones(size, np.bool_) if self.settings.freeze else self._label_delay.update(plan)
        coded = plan.examples._replace(
            rows=self.forgetting.mended(plan.examples.rows, plan.incomplete), lapsed=lapsed
        )
        while start < size:
            runs.append(self._run_span(coded, plan.arrival, start, which))
            start = runs[-1][0].steps.stop
        spans, predictions, summaries = zip(*runs, strict=True)
        published = self._join.exchange_summaries(
            plan, np.concatenate(summaries) if runs[1:] else summaries[0]
        )
        scored = [self._score(plan, span, published) for span in spans]
        steps = [
            Steps(span.examples, plan.arrival[span.steps] >= 0, self._join.waiting, self.numbering)
            for span in spans
        ]
        return SliceResult(list(predictions), scored, steps)

    def _run_span(
        self, coded: Examples, arrival: Longs, start: int, which: Longs
    ) -> tuple[_Span, Predictions, Bytes]:
        """Run the learners from this step on, as far as the first step that brings a new class."""
        learning, known, names = not self.settings.freeze, self.classes.size, self.classes.names
        code = coded.labels[start : start + self._slice]
        labels = self.classes.numbers.take(code)
        new = np.flatnonzero((code >= 0) & (code != UNKNOWN) & (labels < 0) & learning)
        steps = slice(start, start + (new[0] + 1 if len(new) else len(code)))
        labels = labels[: steps.stop - start]
        examples = coded.take(steps)._replace(labels=labels, classes=max(known, 2))
        members = np.full((examples.size, len(REPORTED_MEMBERS)), -1, np.int32)
        decisions, summaries = self._decide(examples._replace(member_predictions=members))
        versions = self._count_learned((labels >= 0) & learning)
        if len(new):
            # That step was predicted from the classes known before it, and is now learned.
            self.classes.learn(int(code[new[0]]))
            labels[-1] = known
            self._serving.run(examples.take(slice(len(labels) - 1, None))._replace(classes=max(known + 1, 2)))
            self._version += 1
        self._reporter.add_others(summaries, np.minimum(members, known - 1), labels)
        arrival = arrival[steps]
        if (arrival < 0).any():
            own = np.flatnonzero(arrival >= 0)
            arrival, versions = arrival[own], versions[own]
            decisions = Decisions(*(column[own] for column in decisions))  # type: ignore[arg-type]
        predictions = Predictions(which.take(arrival), decisions, versions, names)
        return _Span(examples, steps, known), predictions, summaries

    def _count_learned(self, learned: Flags) -> Longs:
        """Returns the version before each step."""
        before, count = self._version, int(np.count_nonzero(learned))
        self._version += count
        if count == len(learned):
            return np.arange(before, self._version)
        return before + np.cumsum(learned) - learned

    def _decide(self, examples: Examples) -> tuple[Decisions, Bytes]:
        shown = np.full_like(examples.labels, -1) if self.settings.freeze else examples.labels
        return decide(self.rule, *self._serving.run(examples._replace(labels=shown)), examples.labels)

    def _score(self, plan: Plan, span: _Span, published: Bytes) -> Examples:
        """Score the steps that have labels against what was published for their events."""
        examples, summaries, times = span.examples, published[span.steps], plan.time[span.steps]
        labelled = plan.examples.labels[span.steps] >= 0
        if not labelled.all():
            which = np.flatnonzero(labelled)
            examples, summaries, times = examples.take(which), summaries.take(which, axis=0), times[which]
        summaries = self._unlearned.resolved(summaries, examples.labels, self.classes, span.known)
        wrong = self._reporter.score(summaries, examples.labels, times, span.known)
        if (examples.labels < 0).any():
            which = np.flatnonzero(examples.labels >= 0)
            examples, summaries, wrong = examples.take(which), summaries.take(which, axis=0), wrong[which]
        if self._passes <= 1:  # A later pass brings the same records, to a model that knows their labels.
            self._reporter.suspects.observe(examples, summaries)
        if self.settings.freeze:
            return examples
        if len(wrong) and examples.labels[-1] == examples.classes:
            examples = examples._replace(classes=examples.classes + 1)
        scored = summaries.view(SUMMARY)[:, 0]["predicted"] >= 0
        kept = slice(None) if scored.all() else np.flatnonzero(scored)
        self._monitor.observe_errors(examples.take(kept), wrong[kept])
        return examples
