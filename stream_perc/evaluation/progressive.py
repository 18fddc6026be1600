"""Scoring a learner that runs outside any model. As in a model, only a class that it has met is predicted."""

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Longs
from stream_perc.core.examples import Examples
from stream_perc.learners.base import Learner


def classes_met(labels: Ints, known: int) -> Longs:
    """How many before each row, by a learner that had met `known` before the first."""
    return np.maximum.accumulate(np.concatenate([[known], labels[:-1] + 1]))


def best_met_class(scores: Floats, labels: Ints, known: int = 0) -> Longs:
    """-1 before the first label."""
    met = classes_met(labels, known)
    best = np.where(np.arange(scores.shape[1]) < met[:, None], scores, -np.inf).argmax(axis=1)
    return np.where(met > 0, best, -1)


def mistakes(learner: Learner, batch: Examples) -> Flags:
    """Run a new learner on labelled rows, and say which it got wrong. The first is unscored."""
    wrong: Flags = best_met_class(learner.run(batch), batch.labels) != batch.labels
    return wrong[1:]
