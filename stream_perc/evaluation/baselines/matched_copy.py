"""A copy of the serving learner, which starts when river's learners do and sees just what they see."""

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.examples import Examples
from stream_perc.evaluation.progressive import best_met_class
from stream_perc.learners.calibration import Calibrator
from stream_perc.learners.factory import make_learner
from stream_perc.settings import ModelSettings


class MatchedCopy:
    def __init__(self, settings: ModelSettings) -> None:
        self._learner, self._calibrator = make_learner(settings), Calibrator()

    def run(self, batch: Examples, known: int) -> Floats:
        """Each row's predicted class and its log odds for class 1, before its label is learned."""
        scores = self._learner.run(batch)
        predicted = best_met_class(scores, batch.labels, known)
        if not self._learner.calibrated and batch.classes == 2:
            scores = np.log(self._calibrator.run(scores, batch.labels))
        with np.errstate(over="ignore"):
            return np.column_stack([predicted, scores[:, 1] - scores[:, 0]])
