"""The pool of learners behind `auto`."""

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Rows
from stream_perc.core.examples import Examples
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.core.state import State
from stream_perc.learners.base import Linear, Mixable
from stream_perc.learners.ensemble.base_learners import BaseLearners, Output
from stream_perc.learners.ensemble.global_learner import GlobalLearner, RecentExamples
from stream_perc.learners.ensemble.mixable import MixedLogistic, MixedNewton
from stream_perc.learners.ensemble.residual_correction import ResidualCorrection
from stream_perc.learners.growing import BaseLearner

NAMES = ("logistic", "additive")
"""The members that never sleep, and so have a count of mistakes."""
SLICE = 2048
LAVISH = 32768
"""For this many labels, accuracy matters more than speed."""
THRIFTY = 4 * LAVISH
"""From then to here, the pool comes to spare any work that gains next to nothing."""
PROVEN = 1024
"""A team younger than this is not worth keeping as the elder."""
TENURE = 2048
COST = 8192
"""Starting over is dear, so in the long run it may happen once in this many labels."""
SAVINGS = 16 * COST


class StackedEnsemble(BaseLearner):
    """A team of learners, stacked by log loss. Its scores are log-probabilities up to a shift.

    When the rule changes, the team starts over, and a frozen copy, the elder, goes on voting. The better of
    the two is kept after TENURE labels, so a burst of bad labels costs nothing that was learned before it.
    """

    calibrated, linear_member = True, "logistic"
    stored = ("classes", "team", "recency", "sample", "guide", "mistakes", "seen", "savings", "tenure")

    def __init__(self) -> None:
        self.team, self.recency = BaseLearners(), ResidualCorrection()
        self.elder: BaseLearners | None = None
        self.mistakes = np.zeros(len(NAMES), np.int64)
        self.seen = self.tenure = 0
        self.savings = SAVINGS
        self.sample, self.guide = RecentExamples(), GlobalLearner()

    def step(self, batch: Examples) -> Floats:
        scores = np.empty((batch.rows.size, self.classes))
        done = 0
        while done < len(scores):
            lapsed = None if batch.lapsed is None else batch.lapsed[done:]
            done += self._advance(LabelledRows.of(batch, slice(done, done + SLICE)), lapsed, scores[done:])
        self.guide.advise(batch, scores)
        self.sample.add(batch)
        return scores

    def widen(self, classes: int) -> None:
        self.recency.widen(classes)
        self.guide.widen(classes)
        for team in filter(None, (self.team, self.elder)):
            team.admit(classes)

    def member_mistakes(self) -> dict[str, int]:
        """The mistakes of the members that see every event."""
        return dict(zip(NAMES, self.mistakes.tolist(), strict=False))

    def linear(self) -> Linear:
        return (self.guide.learner if self.guide.foreign.any() else self.team.logistic).linear()

    def mixable(self, name: str) -> dict[str, Mixable]:
        return {"logistic": MixedLogistic(self), "newton": MixedNewton(self)}

    def recent_examples(self) -> tuple[Rows, Ints]:
        return self.sample.latest()

    def learn_from_peers(self, batch: Examples, own: Flags) -> None:
        """Take in labelled examples from the `sample` of every partition, this one's included.

        A young team, most of whose members cannot be averaged, learns the others' if they have its classes.
        """
        self.admit(batch.classes)
        self.guide.overhear(batch, self.team.counts)
        if self.seen >= LAVISH or self.guide.foreign.any():
            return
        theirs, done = batch.take(np.flatnonzero(~own)), 0
        while done < theirs.rows.size:
            examples, age = LabelledRows.of(theirs, slice(done, done + SLICE)), self.team.age
            uncounted = self._output(len(examples.labels))._replace(mistakes=self.mistakes.copy())
            done += self.team.run(examples, uncounted, thrift=0.0)[0]
            self._tend(self.team.age - age, changed=False)

    def state(self) -> State:
        return super().state() | {"elder": self.elder and self.elder.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.elder = state["elder"] and BaseLearners.restored(state["elder"])

    def _advance(self, examples: LabelledRows, lapsed: Flags | None, scores: Floats) -> int:
        """Take rows up to the next review or change of rule, and return how many."""
        age, output = self.team.age, self._output(len(examples.labels))
        thrift = self._thrift(ahead=self.team.due - age)
        done, changed = self.team.run(examples, output, thrift)
        labels, elder = examples.labels[:done], self._output(done if self.elder else 0)
        if self.elder:
            self.elder.run(examples._replace(labels=np.full(done, -1, np.int32)), elder, thrift)
        self.recency.run(output.scores, elder.scores, labels, scores, thrift)
        if lapsed is not None:
            np.copyto(scores[:done], output.scores[:done], where=lapsed[:done, None])
        self._tend(self.team.age - age, changed)
        return done

    def _thrift(self, ahead: int = 0) -> float:
        """From 0 to 1. Rows go by its value at the next review, which no cut between batches can move."""
        return min(max((self.seen + ahead + 1 - LAVISH) / (THRIFTY - LAVISH), 0.0), 1.0)

    def _output(self, size: int) -> Output:
        return Output(np.empty((size, self.classes)), self.mistakes)

    def _tend(self, learned: int, changed: bool) -> None:
        self.seen += learned
        self.tenure += learned
        self.savings = min(self.savings + learned, SAVINGS)
        due = self.team.age == self.team.due
        if due:
            self.team.review(self._thrift())
        if changed and self.savings >= COST:
            self.savings -= COST
            if self.team.age >= PROVEN and not self.recency.elder_leads():
                self.elder, self.tenure = BaseLearners.restored(self.team.state()), 0
            self.team.start_over(self._thrift())
            self.recency.weigh_anew()
        elif due and self.elder and self.tenure >= TENURE:
            self.team, self.elder = self.elder if self.recency.elder_leads() else self.team, None
            self.recency.weigh_anew()
