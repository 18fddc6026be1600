"""What the model says of itself."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_perc.certificate.bound_monitor import BoundMonitor
from stream_perc.core.arrays import Bytes, Flags, Ints, Longs
from stream_perc.core.state import Part, Stateful, Value
from stream_perc.decode.events import Rejection
from stream_perc.evaluation.baselines.naive import NaiveBaselines
from stream_perc.evaluation.baselines.score import baseline_report
from stream_perc.evaluation.label_shares import LabelShares
from stream_perc.evaluation.label_warnings import (
    LabelSource,
    doubtful_classes,
    lone_classes,
    no_label,
    no_positive,
    stray_labels,
)
from stream_perc.evaluation.prequential import PrequentialMetrics
from stream_perc.evaluation.probabilities import ProbabilityMetrics
from stream_perc.evaluation.ranking import ratio
from stream_perc.evaluation.suspects.suspects import Suspects
from stream_perc.evaluation.thresholds import rarer, threshold_figures, threshold_warning
from stream_perc.features.classes import Classes
from stream_perc.features.labels import text_of
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.join.label_join import LabelJoin
from stream_perc.learners.base import REPORTED_MEMBERS
from stream_perc.learners.export import heaviest
from stream_perc.learners.forgetting import ClassMap
from stream_perc.learners.serving import Serving
from stream_perc.predictions.decisions import NAIVE, SUMMARY
from stream_perc.settings import ModelSettings


@dataclass
class Reporter(Stateful):
    """Keeps the counts and metrics, and only reads the parts that it is given."""

    schema = {
        "events": Value(int),
        "label_records": Value(int, at="_label_records"),
        "with_label": Value(int, at="_with_label"),
        "suspects": Part(hashed=False),
        "skipped": Value(int, at="_skipped"),
        "rejected": Value(dict[str, int], at="_rejected"),
        **{name: Part(at=f"_{name}") for name in ("prequential", "probabilities", "naive", "label_shares")},
    }

    _settings: ModelSettings
    _vocabulary: Vocabulary
    _classes: Classes
    _join: LabelJoin
    _serving: Serving
    _monitor: BoundMonitor
    events: int = 0
    """Accepted records, of which `_label_records` are only late labels."""
    _label_records: int = 0
    _with_label: int = 0
    _skipped: int = 0
    suspects: Suspects = field(default_factory=Suspects)
    _after_first_pass: list[str | None] | None = None
    _rejected: dict[str, int] = field(default_factory=dict)
    _prequential: PrequentialMetrics = field(default_factory=PrequentialMetrics)
    _probabilities: ProbabilityMetrics = field(default_factory=ProbabilityMetrics)
    _naive: NaiveBaselines = field(default_factory=NaiveBaselines)
    _label_shares: LabelShares = field(default_factory=LabelShares)

    def reset(self) -> None:
        self.suspects = Suspects()
        self.events = self._label_records = self._with_label = self._skipped = 0
        self._rejected, self._label_shares = {}, LabelShares()
        self._prequential, self._probabilities = PrequentialMetrics(), ProbabilityMetrics()
        self._naive.reset_runs()

    def remap_classes(self, class_map: ClassMap) -> None:
        self.suspects = Suspects()
        for part in self._prequential, self._probabilities, self._naive, self._label_shares:
            part.remap_classes(class_map)

    def count_accepted(self, records: int, with_label: int, label_records: int) -> None:
        self.events += records
        self._with_label += with_label
        self._label_records += label_records

    def add_others(self, summaries: Bytes, members: Ints, labels: Ints) -> None:
        """Complete the summaries of new predictions with those that they are to be compared with."""
        others = summaries.view(SUMMARY)[:, 0]["others"]
        others[:, : members.shape[1]] = members
        self._naive.run(labels, others)

    def score(self, summaries: Bytes, labels: Ints, times: Longs, known: int) -> Flags:
        """Count predictions against their labels (-1: a class never learned), and say which were wrong."""
        fields, thresholded = summaries.view(SUMMARY)[:, 0], self._settings.threshold is not None
        self._probabilities.add(fields, labels, known, self._classes.positive)
        self._label_shares.add(labels, times, known + 1)
        return self._prequential.score(fields, labels, thresholded)

    def count_left_out(self, rejections: Iterable[Rejection], skipped: int) -> None:
        self._rejected = dict(Counter(rejection.reason for rejection in rejections) + Counter(self._rejected))
        self._skipped += skipped

    def report(self, version: int, ended: bool) -> dict[str, Any]:
        join, names = self._join.report(), [text_of(name) for name in self._classes.names]
        quality = self._quality(names)
        warnings = [
            *self._input_warnings(version, ended),
            self._label_order(names),
            threshold_warning(quality),
            *self._monitor.warnings(),
        ]
        return {
            "events": self.events,
            "label_records": self._label_records,
            "rejected": sum(self._rejected.values()),
            "rejected_by_reason": dict(self._rejected),
            "skipped": self._skipped,
            "waiting": join["waiting"],
            "version": version,
            "classes": self._classes.names,
            "learner": self._settings.learner,
            **quality,
            "certificate": self._monitor.report(ended),
            "suspects": self.suspects.report(self._classes.names),
            "join": join,
            "fields": self._vocabulary.profile().fields(),
            "warnings": list(filter(None, warnings)),
        }

    def _quality(self, names: list[str]) -> dict[str, Any]:
        settings, counts = self._settings, self._prequential.report(names)
        positive = self._positive(counts["per_class"])
        report = {
            "settings": {"positive": settings.positive, "threshold": settings.threshold},
            "positive": None if positive is None else names[positive],
            **counts,
            **self._probabilities.report(positive, flip=positive not in (None, self._classes.positive)),
        }
        baselines = {}
        for name, (theirs, ours) in self._probabilities.naive_average_precision(positive).items():
            baselines[name] = baseline_report(self._prequential.compare(name), theirs, ours)
        return report | threshold_figures(report) | {"learners": self._learners(), "baselines": baselines}

    def _positive(self, per_class: dict[str, Any]) -> int | None:
        """Of two classes, the one that the figures are for: --positive, or a rare one, or else the second."""
        if len(per_class) != 2:
            return None
        rare = rarer([row["support"] for row in per_class.values()])
        return self._classes.positive if rare is None or self._settings.positive is not None else rare

    def _learners(self) -> dict[str, Any]:
        """All on what they predicted when each event came, and with no threshold."""
        names = [*REPORTED_MEMBERS * (self._settings.learner == "auto"), "perceptron"]
        compared = {name: self._prequential.compare(name) for name in names}
        counts = {name: (one.events, one.mistakes) for name, one in compared.items()}
        counts[self._settings.learner] = compared["perceptron"].events, compared["perceptron"].our_mistakes
        return {
            name: {"events": events, "mistakes": mistakes, "error_rate": ratio(mistakes, events)}
            for name, (events, mistakes) in counts.items()
        }

    def _label_order(self, names: list[str]) -> str | None:
        """A frozen model gains nothing from labels in runs. In a sorted file, jumps would be no news."""
        runs = self._naive.runs_warning(*map(self._prequential.compare, NAIVE))
        if runs:
            return None if self._settings.freeze else runs
        return self._label_shares.warning(names)

    @np.errstate(over="ignore", invalid="ignore")
    def top_features(self) -> list[dict[str, Any]]:
        """A feature whose effect overflows is left out."""
        spreads = self._serving.perceptron.scale.spreads(self._vocabulary.size)
        return heaviest(self._serving.linear()[1], spreads, self._classes, self._vocabulary)

    def missing_label(self, version: int, source: LabelSource) -> str | None:
        if self._with_label or self._settings.freeze or not self.events:
            return None
        fields = self._vocabulary.profile().fields()
        return no_label(self._settings, source, fields, self._rejected.get("label", 0), trained=version > 0)

    def end_first_pass(self, version: int) -> None:
        """Later passes would count each record again, and find each id repeated."""
        self._after_first_pass = self._input_warnings(version, ended=True)

    def _input_warnings(self, version: int, ended: bool) -> list[str | None]:
        return self._after_first_pass or [
            self._mostly_rejected(),
            doubtful_classes(self._settings, self._classes, version),
            stray_labels(self._settings, self._classes, self._with_label, ended),
            lone_classes(self._settings, self._classes),
            no_positive(self._settings, self._classes, version, ended),
            *self._vocabulary.profile().warnings(),
            *self._join.warnings(),
        ]

    def _mostly_rejected(self) -> str | None:
        if (total := sum(self._rejected.values())) <= self.events:
            return None
        reason = max(sorted(self._rejected), key=self._rejected.__getitem__)
        return (
            f"{total:,} of {total + self.events:,} records were rejected; the commonest reason is {reason!r}."
        )
