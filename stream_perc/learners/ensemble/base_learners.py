"""The pool's members, run side by side on each row and stacked."""

from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Floats, Longs, grown
from stream_perc.core.elementary import best_but, log
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.core.state import State
from stream_perc.learners.ensemble import schedule
from stream_perc.learners.ensemble.dense_window import BLOCK, Dense, DenseWindow, remember, rescale, scatter
from stream_perc.learners.ensemble.members.additive import SPARE, Additive, Terms, expand
from stream_perc.learners.ensemble.members.forest import TREES, Forest, Trees, consult, descend
from stream_perc.learners.ensemble.members.gaussian_nb import GaussianNB, liken
from stream_perc.learners.ensemble.members.multinomial_nb import count_terms
from stream_perc.learners.ensemble.members.neighbours import Memory, Neighbours, poll, retract
from stream_perc.learners.ensemble.members.newton import Newton, Posterior, filter_dense
from stream_perc.learners.ensemble.schedule import (
    ADDITIVE,
    BAYES,
    CENTROID,
    FOREST,
    FREQUENCY,
    LOGISTIC,
    NEARBY,
    NEAREST,
    NEWTON,
    NORMAL,
    PRIOR,
    TRACKER,
)
from stream_perc.learners.ensemble.stacker import SINCE, Blend, Stacker, alarmed, blend
from stream_perc.learners.growing import Stored
from stream_perc.learners.linear.diagonal import DiagonalArrays, prepare
from stream_perc.learners.linear.logistic import Logistic, filter_row

ESTABLISHED = 8
"""A class's first examples surprise any learner, so they are no sign of a change."""


class Members(NamedTuple):
    logistic: DiagonalArrays
    terms: Terms
    dense: Dense
    newton: Posterior
    tracker: Posterior
    trees: Trees
    memory: Memory
    normals: Floats
    stack: Blend
    counts: Floats
    work: Floats
    votes: Floats
    """The neighbours' two, for each row in hand."""


class Output(NamedTuple):
    scores: Floats
    mistakes: Longs
    """Of the first members."""


class BaseLearners(Stored):
    """Between rows, at counts of labels that grow further apart with its age, the team is reviewed."""

    stored = (
        *("logistic", "additive", "columns", "newton", "tracker", "forest", "neighbours", "normals"),
        *("stack", "counts", "age", "due", "woken"),
    )

    def __init__(self) -> None:
        self.logistic, self.additive, self.columns = Logistic(), Additive(), DenseWindow()
        self.forest, self.neighbours, self.normals = Forest(), Neighbours(), GaussianNB()
        self.counts = np.zeros(2)
        self.due = 1
        """The age at the next review."""
        self._begin(0, thrift=0.0)
        self._fit(thrift=0.0)

    def _begin(self, age: int, thrift: float) -> None:
        self.age = age
        """Labels since the rule last changed."""
        self.woken = schedule.first_trial(thrift)
        """The age at which the members' latest trial began."""
        self.newton, self.tracker = Newton(drift=0.0, widest=128), Newton(drift=0.01, widest=32)
        self.stack = Stacker(PRIOR)

    @classmethod
    def restored(cls, state: State) -> Self:
        team = cls()
        team.restore(state)
        return team

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.stack.uses(NEAREST):
            self.neighbours.load(self.columns, self.due - self.age)

    def admit(self, classes: int) -> None:
        self.logistic.admit(classes)
        self.additive.view(classes, 0)
        self.counts = grown(self.counts, classes)[:classes]
        self.forest.widen(self.columns, classes)
        self._resize()

    def run(self, examples: LabelledRows, output: Output, thrift: float) -> tuple[int, bool]:
        """Stop at a review, at a change of rule, or when the terms need more room.

        Returns the rows done, and whether the rule changed.
        """
        classes, room, longest = len(self.counts), self.due - self.age, examples.longest()
        members = Members(
            self.logistic.view(len(examples.kinds), longest),
            self.additive.view(classes, longest),
            self.columns.view(room),
            self.newton.view(thrift),
            self.tracker.view(thrift),
            self.forest.view(),
            self.neighbours.memory,
            self.normals.table,
            self.stack.view(classes, thrift),
            self.counts,
            np.empty((4, classes)),
            np.zeros((BLOCK, 2, classes)),
        )
        done, learned, changed = _run(members, examples, room, output)
        self.age += learned
        return done, changed

    def review(self, thrift: float) -> None:
        """Choose the columns, rest idle members, regrow some trees and weigh the columns by them."""
        self.columns.review(self.logistic.standardiser)
        if schedule.trial_due(self.age, self.woken):
            self.woken = self.age
            if not self.stack.uses(FOREST):
                self.forest.regrow(self.columns, TREES)
            self.stack.use_all()
        else:
            schedule.rest_idle(self.stack, self.age, self.woken, thrift)
        if self.stack.uses(FOREST):
            self.forest.regrow(self.columns, schedule.trees_due(self.age, thrift))
        self.due = schedule.next_review(self.stack, self.age, thrift)
        self._fit(thrift)

    def start_over(self, thrift: float) -> None:
        """After a change of rule: forget the examples from before it, and doubt what they taught."""
        self._begin(int(self.stack.watch[SINCE]), thrift)
        self.columns.keep(self.age)
        # Rare features take long to learn again, so their weights are only halved, with their certainty.
        self.logistic.table /= 2
        self.additive.weights /= 2
        self.additive.counts[:] = 0
        self.forest.regrow(self.columns, TREES)
        self.review(thrift)

    def _resize(self) -> None:
        for belief in (self.newton, self.tracker):
            belief.resize(self.columns.width, len(self.counts))
        if self.stack.uses(NORMAL):
            self.normals.fit(self.columns, len(self.counts))

    def _fit(self, thrift: float) -> None:
        self._resize()
        if self.stack.uses(NEAREST):
            share = schedule.reach_earned(self.stack, self.age, self.woken, thrift)
            relevance = self.forest.relevance(self.columns.width)
            self.neighbours.review(self.columns, relevance, len(self.counts), share)
            self.neighbours.load(self.columns, self.due - self.age)


@noalloc_kernel
def _run(members: Members, examples: LabelledRows, room: int, output: Output) -> tuple[int, int, bool]:
    logistic, terms, dense, newton, tracker, trees, memory, normals, stack, counts, work, votes = members
    inputs, awake, chances, frequencies, logs = stack.inputs, stack.variances, work[1], work[2], work[3]
    learned, total, crowded = 0, 0.0, terms.size[0] + SPARE
    for c in range(len(counts)):
        total += counts[c] + 1
        logs[c] = log(counts[c] + 1)
    start = stop = 0
    kept, wide = memory.size[0], len(dense.gain) > 0
    for i in range(len(examples.labels)):
        if i == stop:
            start, stop = i, i + _look_ahead(dense, trees, memory, votes, awake, examples, i, room - learned)
        label, r = np.int64(examples.labels[i]), i - start
        for c in range(len(counts)):
            for m in range(BAYES, FREQUENCY):
                inputs[m, c] = 0.0
            inputs[NEAREST, c], inputs[NEARBY, c] = votes[r, 0, c], votes[r, 1, c]
            inputs[FREQUENCY, c], frequencies[c] = logs[c], (counts[c] + 1) / (total + learned)
        prepare(logistic, examples, i)
        filter_row(logistic.table, logistic.biased, label, inputs, np.int64(LOGISTIC), work)
        expand(terms, logistic.scale, logistic.standard, examples, i)
        filter_row(terms.weights, terms.row, label, inputs, np.int64(ADDITIVE), work)
        if awake[BAYES]:
            count_terms(terms, label, inputs[BAYES])
        if awake[TRACKER]:
            filter_dense(tracker, dense.standard[r], label, frequencies, inputs, np.int64(TRACKER), chances)
        if awake[NEWTON] and wide:
            filter_dense(newton, dense.standard[r], label, frequencies, inputs, np.int64(NEWTON), chances)
        if awake[FOREST] and wide:
            consult(trees, r, label, inputs[FOREST])
        if awake[NORMAL]:
            liken(normals, dense.standard[r], inputs[NORMAL], inputs[CENTROID])
        blend(stack, label, output.scores, i, chances)
        if label < 0:
            continue
        for m in range(len(output.mistakes)):
            output.mistakes[m] += counts[label] == 0 or best_but(inputs, m, np.int64(-1)) != label
        remember(dense, r, label)
        counts[label] += 1
        logs[label] = log(counts[label] + 1)
        learned += 1
        changed = counts[label] > ESTABLISHED and alarmed(stack, label, output.scores, i)
        if changed or learned == room or terms.size[0] > crowded:
            retract(memory, kept + learned)
            return i + 1, learned, changed
    return len(examples.labels), learned, False


@inline_subroutine
def _look_ahead(
    dense: Dense,
    trees: Trees,
    memory: Memory,
    votes: Floats,
    awake: Floats,
    examples: LabelledRows,
    start: int,
    room: int,
) -> int:
    """Take rows in hand, with at most `room` labels, and return how many.

    The forest and the neighbours each fill the processor's cache, so they take several rows at a turn.
    """
    most = min(BLOCK if awake[FOREST] + awake[NEAREST] else 1, len(examples.labels) - start)
    rows = 0
    while rows < most and room:
        scatter(dense, examples, start + rows, rows)
        if awake[NEWTON] + awake[TRACKER] + awake[NEAREST] + awake[NORMAL]:
            rescale(dense, dense.raw[rows, 1:], dense.standard[rows])
        room -= examples.labels[start + rows] >= 0
        rows += 1
    if awake[FOREST] and len(dense.gain):
        descend(trees, dense.raw[:rows])
    for r in range(rows if awake[NEAREST] and len(dense.gain) else 0):
        poll(memory, dense.standard[r], np.int64(examples.labels[start + r]), votes[r, 0], votes[r, 1])
    return rows
