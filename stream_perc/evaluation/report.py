"""What the model says of itself."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_perc.certificate.bound_monitor import BoundMonitor
from stream_perc.core.state import Part, Stateful, Value
from stream_perc.decode.events import Rejection
from stream_perc.evaluation.label_warnings import LabelSource, doubtful_classes, no_label, no_positive
from stream_perc.evaluation.prequential import PrequentialMetrics, ratio
from stream_perc.evaluation.suspects.suspects import Suspects
from stream_perc.features.classes import Classes, text_of
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.join.label_join import LabelJoin
from stream_perc.learners.export import heaviest
from stream_perc.learners.serving import Serving
from stream_perc.settings import ModelSettings


@dataclass
class Reporter(Stateful):
    """Keeps the counts and metrics, and only reads the parts that it is given."""

    schema = {
        "events": Value(int),
        "with_label": Value(int, at="_with_label"),
        "suspects": Part(hashed=False),
        "skipped": Value(int, at="_skipped"),
        "rejected": Value(dict[str, int], at="_rejected"),
        "earlier_mistakes": Value(dict[str, int], at="_earlier_mistakes"),
        "prequential": Part(at="metrics"),
    }

    _settings: ModelSettings
    _vocabulary: Vocabulary
    _classes: Classes
    _join: LabelJoin
    _serving: Serving
    _monitor: BoundMonitor
    events: int = 0
    _with_label: int = 0
    _skipped: int = 0
    suspects: Suspects = field(default_factory=Suspects)
    _after_first_pass: list[str | None] | None = None
    _rejected: dict[str, int] = field(default_factory=dict)
    _earlier_mistakes: dict[str, int] = field(default_factory=dict)
    """Those of the ensemble's members before these counts began."""
    metrics: PrequentialMetrics = field(default_factory=PrequentialMetrics)

    def reset(self) -> None:
        self.suspects = Suspects()
        self.events = self._with_label = self._skipped = 0
        self._rejected, self._earlier_mistakes = {}, self._serving.members()
        self.metrics = PrequentialMetrics()

    def count_accepted(self, events: int, with_label: int) -> None:
        self.events += events
        self._with_label += with_label

    def count_left_out(self, rejections: Iterable[Rejection], skipped: int) -> None:
        self._rejected = dict(Counter(rejection.reason for rejection in rejections) + Counter(self._rejected))
        self._skipped += skipped

    def report(self, version: int, ended: bool) -> dict[str, Any]:
        metrics, classes, join = self.metrics, self._classes, self._join.report()
        members = {} if self._settings.freeze else self._serving.members()
        mistakes = {name: count - self._earlier_mistakes.get(name, 0) for name, count in members.items()}
        mistakes |= {"perceptron": metrics.perceptron_mistakes, self._settings.learner: metrics.mistakes}
        warnings = [
            *self._input_warnings(version, ended),
            *self._monitor.warnings(),
        ]
        return {
            "events": self.events,
            "labelled": metrics.labelled,
            "rejected": sum(self._rejected.values()),
            "rejected_by_reason": dict(self._rejected),
            "skipped": self._skipped,
            "waiting": join["waiting"],
            "version": version,
            "classes": classes.names,
            "learner": self._settings.learner,
            **metrics.report([text_of(name) for name in classes.names], classes.positive),
            "learners": {
                name: {"mistakes": count, "error_rate": ratio(count, metrics.labelled)}
                for name, count in mistakes.items()
            },
            "certificate": self._monitor.report(ended),
            "suspects": self.suspects.report(self._classes.names),
            "join": join,
            "fields": self._vocabulary.profile().fields(),
            "warnings": list(filter(None, warnings)),
        }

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
