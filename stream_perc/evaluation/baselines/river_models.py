"""river's learners with their default settings, set up as a careful user would."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from river import linear_model, multiclass, preprocessing, tree

from stream_perc.core.arrays import Flags, Rows
from stream_perc.evaluation.baselines.messages import TREE_FEATURES, RiverJob

Features: TypeAlias = dict[Any, Any]

MAX_WEIGHTS = 2**18
"""A linear learner is shown only the features that came first, this many over the number of classes."""
_LARGEST = 1e100
"""Values are cut to this, since river squares them and one infinity would spoil a learner for good."""
_NAMES = list(map(str, range(TREE_FEATURES)))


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

    def run(self, job: RiverJob) -> Flags:
        """Predict each row and then learn from it. Classes are numbered in order of arrival."""
        self._fields |= job.fields
        wrong = [
            self._step(numbers, others, label)
            for (numbers, others), label in zip(self._examples(job), job.labels, strict=True)
        ]
        return np.array(wrong, np.bool_).T

    def _examples(self, job: RiverJob) -> Iterator[tuple[Features, Features]]:
        """Each row's numbers, and its levels and words."""
        rows = job.rows._replace(data=job.rows.data.clip(-_LARGEST, _LARGEST))
        classes = np.maximum.accumulate([max(self._classes, 2), *(label + 1 for label in job.labels)])[:-1]
        shown = rows.indices < np.repeat(MAX_WEIGHTS // classes, np.diff(rows.indptr))
        return zip(_dicts(rows, shown & job.is_number), _dicts(rows, shown & ~job.is_number), strict=True)

    def _step(self, numbers: Features, others: Features, label: int) -> list[bool]:
        new = label == self._classes
        self._classes += new
        if new and self._classes == 3:
            self._linear = [_one_vs_rest(learner) for learner in self._linear]
        # As in a river pipeline, the scaler learns after the prediction and before the learner does.
        to_predict = self._scaler.transform_one(numbers) | others
        self._scaler.learn_one(numbers)
        to_learn = self._scaler.transform_one(numbers) | others
        target = label if self._classes > 2 else bool(label)
        wrong = [_errs(learner, to_predict, to_learn, target) for learner in self._linear]
        plain = self._for_tree(numbers, others)
        wrong.append(_errs(self._tree, plain, plain, label))
        return [True] * len(wrong) if new else wrong

    def _for_tree(self, numbers: Features, others: Features) -> Features:
        """Raw numbers, and levels as nominal values, which serve a tree better than one-hot ones."""
        plain = {_NAMES[j]: value for j, value in numbers.items() if j < TREE_FEATURES}
        nominal = {self._fields.get(j, _NAMES[j]): j for j in others if j < TREE_FEATURES}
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


def _errs(learner: Any, to_predict: Features, to_learn: Features, label: int) -> bool:
    """An example on which river's arithmetic fails counts as its mistake."""
    wrong = True
    try:
        wrong = learner.predict_one(to_predict) != label
        learner.learn_one(to_learn, label)
    except (ArithmeticError, ValueError):
        pass
    return wrong
