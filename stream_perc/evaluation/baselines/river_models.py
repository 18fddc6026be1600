"""river's learners with their default settings, set up as a careful user would."""

import contextlib
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from river import linear_model, multiclass, preprocessing, tree

from stream_perc.core.arrays import Flags, Floats, Rows
from stream_perc.evaluation.baselines.messages import RIVER_MODELS, TREE_FEATURES, RiverJob

Features: TypeAlias = dict[Any, Any]

MAX_WEIGHTS = 2**18
"""A linear learner is shown only the features that came first, this many over the number of classes."""
_LARGEST = 1e100
"""Values are cut to this, since river squares them and one infinity would spoil a learner for good."""
_LEAST = 1e-15
_NAMES = list(map(str, range(TREE_FEATURES)))
_NOMINAL_NAMES = [f"{name}:" for name in _NAMES]
"""The place of a forgotten number may go to a word, and the tree cannot take both under one name."""


class RiverModels:
    def __init__(self) -> None:
        self._scaler = preprocessing.StandardScaler()
        self._linear: list[Any] = [
            linear_model.Perceptron(),
            linear_model.LogisticRegression(),
            linear_model.PAClassifier(),
        ]
        self._tree: Any = None
        self._fields: dict[int, str] = {}
        self._classes = 0

    def run(self, job: RiverJob) -> Floats:
        """Predict each row and then learn from it. Classes are numbered in order of arrival."""
        self._fields |= job.fields
        predictions = np.full((len(job.labels), len(RIVER_MODELS), 2), -1.0)
        for i, (numbers, others) in enumerate(self._examples(job)):
            plain = self._for_tree(numbers, others)
            if job.asked[i]:
                scaled = self._scaler.transform_one(numbers) | others
                linear = [_predict(learner, scaled) for learner in self._linear]
                predictions[i] = [*linear, _predict(self._tree, plain)]
            if job.labels[i] >= 0:
                self._learn(numbers, others, plain, job.labels[i])
        return predictions

    def _examples(self, job: RiverJob) -> Iterator[tuple[Features, Features]]:
        """Each row's numbers, and its levels and words."""
        rows = job.rows._replace(data=job.rows.data.clip(-_LARGEST, _LARGEST))
        classes = np.maximum.accumulate([max(self._classes, 2), *(label + 1 for label in job.labels)])[:-1]
        shown = rows.indices < np.repeat(MAX_WEIGHTS // classes, np.diff(rows.indptr))
        return zip(_dicts(rows, shown & job.is_number), _dicts(rows, shown & ~job.is_number), strict=True)

    def _learn(self, numbers: Features, others: Features, plain: Features, label: int) -> None:
        if label == self._classes:
            self._classes += 1
            if self._classes == 3:
                self._linear = [_one_vs_rest(learner) for learner in self._linear]
        # As in a river pipeline, the scaler learns after the prediction and before the learner does.
        self._scaler.learn_one(numbers)
        scaled, target = (
            self._scaler.transform_one(numbers) | others,
            label if self._classes > 2 else bool(label),
        )
        for learner, x, y in (*((one, scaled, target) for one in self._linear), (self._tree, plain, label)):
            with contextlib.suppress(ArithmeticError, ValueError):
                learner.learn_one(x, y)

    def _for_tree(self, numbers: Features, others: Features) -> Features:
        """Raw numbers, and levels as nominal values, which serve a tree better than one-hot ones."""
        plain = {_NAMES[j]: value for j, value in numbers.items() if j < TREE_FEATURES}
        nominal = {self._fields.get(j, _NOMINAL_NAMES[j]): j for j in others if j < TREE_FEATURES}
        if self._tree is None:
            # Told of none, river uses its compiled tree, for which a later level is just a number.
            self._tree = tree.HoeffdingTreeClassifier(nominal_attributes=list(nominal) or None)
        plain |= (
            {field: _NAMES[j] for field, j in nominal.items()} if self._tree.nominal_attributes else nominal
        )
        return plain


def _dicts(rows: Rows, chosen: Flags) -> Iterator[Features]:
    """The chosen entries of each row."""
    entries = zip(rows.indices[chosen].tolist(), rows.data[chosen].tolist(), strict=True)
    sizes = np.diff(np.searchsorted(np.flatnonzero(chosen), rows.indptr))
    return (dict(islice(entries, size)) for size in sizes.tolist())


def _one_vs_rest(binary: Any) -> Any:
    """One learner for each class, of which class 1 keeps the one that has told it from class 0 so far."""
    several = multiclass.OneVsRestClassifier(binary.clone())
    several.classifiers |= {0: binary.clone(), 1: binary}
    return several


def _predict(learner: Any, x: Features) -> tuple[int, float]:
    """As `predict_one`, with the log odds. Where river's arithmetic fails, no class is predicted."""
    try:
        chances = learner.predict_proba_one(x)
        odds = max(chances.get(1, 0), _LEAST) / max(chances.get(0, 0), _LEAST)
        return max(chances, key=chances.get), math.log(odds)
    except (ArithmeticError, ValueError):
        return -1, 0.0
