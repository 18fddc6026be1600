"""The stacked ensemble behind `auto`."""

from typing import NamedTuple, cast

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Longs
from stream_perc.core.examples import Examples
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.core.state import Part, Size, Value, require
from stream_perc.learners.base import Linear, Mixable
from stream_perc.learners.class_incremental import ClassIncrementalLearner
from stream_perc.learners.ensemble.base_learners import BaseLearners
from stream_perc.learners.ensemble.global_learner import GlobalLearner, RecentExamples
from stream_perc.learners.ensemble.residual_correction import ResidualCorrection
from stream_perc.learners.forgetting import ClassMap, without_features

SLICE = 2048
"""The most rows in one call of the kernel. A review cuts it short, so scratch space for more is wasted."""
BUDGET_START = 32768
"""For this many labels, accuracy matters more than speed."""
BUDGET_FULL = 4 * BUDGET_START
"""By this many, the compute budget has tightened until no work is done that gains next to nothing."""
PRE_DRIFT_MIN_AGE = 1024
"""A model that has learned fewer labels is not worth keeping after a drift."""
PRE_DRIFT_LABELS = 2048
"""How long the pre-drift model is compared with the new one."""
RESET_COST = 8192
"""A reset is dear, so a token bucket allows one in this many labels, and a burst of 16."""
MAX_RESET_TOKENS = 16 * RESET_COST


class StackedEnsemble(ClassIncrementalLearner):
    """Several learners whose scores are weighed by how they lower the log loss together.

    This is stacked generalisation (Wolpert, 1992), done online. When a drift is detected the members are
    reset, and a frozen copy, the pre-drift model, goes on voting. The better of the two is kept after
    PRE_DRIFT_LABELS, so a burst of bad labels costs nothing that was learned before it.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier("auto"), metrics.Accuracy())
    Accuracy: 91.91%
    """

    calibrated, linear_member = True, "logistic"
    schema = {
        "classes": Size("classes"),
        "pre_drift": Part(BaseLearners),
        **{name: Part() for name in ("current", "correction", "recent", "global_learner")},
        **{name: Value(int) for name in ("n_seen", "reset_tokens", "pre_drift_labels")},
    }

    def __init__(self) -> None:
        self.current, self.correction = BaseLearners(), ResidualCorrection()
        self.pre_drift: BaseLearners | None = None
        self.recent, self.global_learner = RecentExamples(), GlobalLearner()
        self.n_seen = self.pre_drift_labels = 0
        self.reset_tokens = MAX_RESET_TOKENS

    def rebuild(self) -> None:
        parts = self.current.shared, (self.pre_drift or self.current).shared, self.global_learner.learner
        require(all(part.classes == self.classes for part in parts), "classes: is not that of its parts")

    def step(self, batch: Examples) -> Floats:
        scores = np.empty((batch.rows.size, self.classes))
        done = 0
        while done < len(scores):
            lapsed = None if batch.lapsed is None else batch.lapsed[done:]
            members = None if batch.member_predictions is None else batch.member_predictions[done:]
            rows = LabelledRows.of(batch, slice(done, done + SLICE))
            done += self._advance(rows, lapsed, scores[done:], members)
        self.global_learner.score_foreign_classes(batch, scores)
        self.recent.add(batch)
        return scores

    def add_classes(self, classes: int) -> None:
        self.correction.add_classes(classes)
        self.global_learner.add_classes(classes)
        for model in filter(None, (self.current, self.pre_drift)):
            model.add_classes(classes)

    def forget_features(self, features: Longs) -> None:
        self.recent.latest = without_features(self.recent.latest, features)
        self.global_learner.learner.forget_features(features)
        for model in filter(None, (self.current, self.pre_drift)):
            model.forget_features(features)

    def remap_classes(self, mapping: Ints) -> None:
        class_map = ClassMap(mapping, self.current.shared.class_counts)
        self.classes, self.recent.latest = class_map.classes, class_map.examples(self.recent.latest)
        self.correction.remap_classes(class_map)
        self.global_learner.remap_classes(class_map)
        for model in filter(None, (self.current, self.pre_drift)):
            model.remap_classes(class_map)

    def linear(self) -> Linear | None:
        if self.global_learner.foreign.any():
            return self.global_learner.learner.linear()
        return _AveragedMember(self, self.linear_member).linear()

    def mixable(self, name: str) -> dict[str, Mixable]:
        return {key: _AveragedMember(self, key) for key, m in self.current.members.items() if m.averaged}

    def recent_examples(self) -> Examples:
        return self.recent.latest

    def learn_from_peers(self, examples: Examples, own: Flags) -> None:
        """Most members cannot be averaged, so at first they learn from peers that have the same classes."""
        self.ensure_classes(examples.classes)
        self.global_learner.learn(examples, self.current.shared.class_counts)
        if self.n_seen >= BUDGET_START or self.global_learner.foreign.any():
            return
        theirs, done = examples.take(np.flatnonzero(~own)), 0
        while done < theirs.rows.size:
            rows, age = LabelledRows.of(theirs, slice(done, done + SLICE)), self.current.age
            done += self.current.run(rows, np.empty((len(rows.labels), self.classes)), budget=0.0)[0]
            self._after_labels(self.current.age - age, drifted=False)

    def _advance(
        self, examples: LabelledRows, lapsed: Flags | None, scores: Floats, members: Ints | None
    ) -> int:
        """Take rows up to the next review or drift, and return how many."""
        age, stacked = self.current.age, np.empty((len(examples.labels), self.classes))
        budget = self._budget(ahead=self.current.next_review - age)
        done, drifted = self.current.run(examples, stacked, budget, members)
        pre_drift = np.empty((done if self.pre_drift else 0, self.classes))
        if self.pre_drift:
            self.pre_drift.run(examples._replace(labels=np.full(done, -1, np.int32)), pre_drift, budget)
        self.correction.run(stacked, pre_drift, examples.labels[:done], scores, budget)
        if lapsed is not None:
            np.copyto(scores[:done], stacked[:done], where=lapsed[:done, None])
        self._after_labels(self.current.age - age, drifted)
        return done

    def _budget(self, ahead: int = 0) -> float:
        """From 0 to 1. Rows go by its value at the next review, which no cut between batches can move."""
        return min(max((self.n_seen + ahead + 1 - BUDGET_START) / (BUDGET_FULL - BUDGET_START), 0.0), 1.0)

    def _after_labels(self, learned: int, drifted: bool) -> None:
        """Hold a review if one is due, reset after a drift, or choose between the two models."""
        self.n_seen += learned
        self.pre_drift_labels += learned
        self.reset_tokens = min(self.reset_tokens + learned, MAX_RESET_TOKENS)
        due = self.current.age == self.current.next_review
        if due:
            self.current.review(self._budget())
        if drifted and self.reset_tokens >= RESET_COST:
            self.reset_tokens -= RESET_COST
            if self.current.age >= PRE_DRIFT_MIN_AGE and not self.correction.pre_drift_leads():
                self.pre_drift, self.pre_drift_labels = self.current.copy(), 0
            self.current.on_drift(self._budget())
            self.correction.reset_model_weights()
        elif due and self.pre_drift and self.pre_drift_labels >= PRE_DRIFT_LABELS:
            if self.correction.pre_drift_leads():
                self.current = self.pre_drift
            self.pre_drift = None
            self.correction.reset_model_weights()


class _AveragedMember(NamedTuple):
    ensemble: StackedEnsemble
    name: str

    def linear(self) -> Linear | None:
        return cast(Mixable, self.ensemble.current.members[self.name]).linear()

    def adopt(self, rule: Linear) -> None:
        self.ensemble.ensure_classes(len(rule.bias))
        cast(Mixable, self.ensemble.current.members[self.name]).adopt(rule)
