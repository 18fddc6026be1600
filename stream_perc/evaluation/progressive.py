"""Scoring a learner that runs outside any model."""

import numpy as np

from stream_perc.core.arrays import Flags
from stream_perc.core.examples import Examples
from stream_perc.learners.base import Learner


def mistakes(learner: Learner, batch: Examples, known: int = 0) -> Flags:
    """Run a learner, which has met `known` classes, on labelled rows, and say which it got wrong.

    As in a model, only a class that has been met can be predicted.
    """
    met = np.maximum.accumulate(np.concatenate([[known], batch.labels[:-1] + 1]))
    scores = np.where(np.arange(batch.classes) < met[:, None], learner.run(batch), -np.inf)
    wrong: Flags = (scores.argmax(axis=1) != batch.labels) | (batch.labels >= met)
    return wrong
