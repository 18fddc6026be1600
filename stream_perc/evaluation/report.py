"""What the model says of itself."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_perc.certificate.bound_monitor import BoundMonitor
from stream_perc.core.state import Part, Stateful, Value
from stream_perc.decode.events import Rejection
from stream_perc.evaluation.prequential import PrequentialMetrics, ratio
from stream_perc.evaluation.suspects.suspects import Suspects
from stream_perc.features.classes import Classes, identity, text_of
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.join.label_join import LabelJoin
from stream_perc.learners.export import heaviest
from stream_perc.learners.serving import Serving
from stream_perc.settings import ModelSettings

_FIELDS_LISTED = 30
_MANY_CLASSES = 20
_MISSING_MARKERS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n"}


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
            self.missing_label(),
            self._mostly_rejected(),
            self._doubtful_classes(version),
            *self._vocabulary.profile().warnings(),
            *self._join.warnings(),
            *self._monitor.warnings(),
            self._missing_positive(version, ended),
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

    def missing_label(self) -> str | None:
        if self._with_label or self._settings.freeze or not self.events:
            return None
        fields = list(map(repr, self._vocabulary.profile().fields()))
        listed = ", ".join(fields[:_FIELDS_LISTED]) + (", …" if len(fields) > _FIELDS_LISTED else "")
        return (
            f"No event has the label field {self._settings.events.label!r}: name the right one with --label. "
            f"The fields are: {listed or 'none'}."
        )

    def _missing_positive(self, version: int, ended: bool) -> str | None:
        positive = self._settings.positive
        if positive is None or self._classes.find(positive) is not None or version < (1 if ended else 1000):
            return None
        return f"None of {version:,} labels is {positive!r}: check the spelling of --positive."

    def _doubtful_classes(self, version: int) -> str | None:
        names = self._classes.names
        if self._settings.classes:
            return None
        if len(names) >= _MANY_CLASSES and 2 * len(names) > version:
            count = f"{version:,} labels make {len(names):,} classes"
            return f"{count}: is {self._settings.events.label!r} a quantity or an id, rather than a class?"
        if markers := [
            name for name in names if isinstance(name, str) and identity(name) in _MISSING_MARKERS
        ]:
            advice = "leave it empty, or name the true --classes"
            return (
                f"The label {markers[0]!r} is learned as a class. If it stands for a missing one, {advice}."
            )
        return None

    def _mostly_rejected(self) -> str | None:
        if (total := sum(self._rejected.values())) <= self.events:
            return None
        reason = max(sorted(self._rejected), key=self._rejected.__getitem__)
        return (
            f"{total:,} of {total + self.events:,} records were rejected; the commonest reason is {reason!r}."
        )
