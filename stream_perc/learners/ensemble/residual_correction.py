"""The pool's last stage: what the latest labels, and the elder if there is one, add to the team's scores."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, grown
from stream_perc.core.elementary import log, softmax
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.kernel_types import Index
from stream_perc.learners.ensemble.stacker import Blend, Stacker, alarmed, blend
from stream_perc.learners.growing import Stored

TEAM, ELDER, LABEL, SCORE, ERROR, ERRORS, BIAS, LABELS = range(8)
"""The inputs. The hints, from LABEL on, are of the last labelled row, or fading sums over the latest."""
PRIOR = [(1.0, 0.01), (0.0, 0.1), *[(0.0, 0.03)] * 6]
INPUTS = len(PRIOR)
MEMORY = 1024


class Past(NamedTuple):
    hints: Floats
    advantage: Floats
    """A fading sum of the team's log loss less the elder's."""
    chances: Floats


class ResidualCorrection(Stored):
    """Where the team's errors come in runs, as in a time series, this corrects the next one."""

    stored = ("stack", "hints", "advantage")

    def __init__(self) -> None:
        self.stack = Stacker(PRIOR)
        self.hints = np.zeros((len(PRIOR), 2))
        self.advantage = np.zeros(1)

    def run(self, team: Floats, elder: Floats, labels: Ints, scores: Floats, thrift: float) -> None:
        """`elder` has no rows when there is none."""
        past = Past(self.hints, self.advantage, np.empty(team.shape[1]))
        _run(self.stack.view(team.shape[1], thrift), past, team, elder, labels, scores)

    def widen(self, classes: int) -> None:
        self.hints = grown(self.hints, len(PRIOR), classes)

    def elder_leads(self) -> bool:
        return bool(self.advantage[0] > 0)

    def weigh_anew(self) -> None:
        """When the team or the elder has been replaced."""
        self.advantage[0] = 0
        for m in (TEAM, ELDER):
            self.stack.reset(m, PRIOR[m][0], PRIOR[ELDER][1])


@noalloc_kernel
def _run(stack: Blend, past: Past, team: Floats, elder: Floats, labels: Ints, scores: Floats) -> None:
    inputs, (hints, advantage, chances) = stack.inputs, past
    for i in range(len(labels)):
        label = np.int64(labels[i])
        for c in range(len(chances)):
            for h in range(LABEL, INPUTS):
                inputs[h, c] = hints[h, c]
            inputs[TEAM, c], inputs[ELDER, c] = team[i, c], elder[i, c] if len(elder) else 0.0
        blend(stack, label, scores, i, chances)
        if label < 0:
            continue
        alarmed(stack, label, scores, i)
        if len(elder):
            softmax(inputs, np.int64(ELDER), chances)
        elders = chances[label]
        softmax(inputs, np.int64(TEAM), chances)
        if len(elder):
            advantage[0] += log(elders / chances[label]) - advantage[0] / MEMORY
        _remember(hints, label, inputs[TEAM], chances)


@inline_subroutine
def _remember(hints: Floats, label: Index, scores: Floats, chances: Floats) -> None:
    for c in range(len(chances)):
        # Never quite zero, since sums that fade into the denormal numbers are slow.
        y = 1.0 if c == label else 1e-30
        error = y - chances[c]
        hints[LABEL, c], hints[SCORE, c], hints[ERROR, c] = y, scores[c] / 4, error
        hints[ERRORS, c] = 0.8 * hints[ERRORS, c] + 0.5 * error
        hints[BIAS, c] = 0.98 * hints[BIAS, c] + 0.15 * error
        hints[LABELS, c] = 0.7 * hints[LABELS, c] + 0.3 * y
