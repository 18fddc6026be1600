"""A linear rule by feature name."""

from typing import Any

import numpy as np

from stream_perc.core.arrays import Floats, grown
from stream_perc.features.classes import Classes
from stream_perc.features.labels import text_of
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.learners.base import Linear

TOP = 10


def fitted(rule: Linear, width: int, classes: int) -> Linear:
    """The same rule with exactly this many features and classes."""
    weights, missing = (grown(part, width, classes)[:width, :classes] for part in rule[:2])
    return Linear(weights, missing, grown(rule.bias, classes)[:classes])


def _shown(rule: Linear, classes: Classes, width: int) -> tuple[list[str], Linear]:
    """With two classes, one column: the positive class's lead over the other."""
    names, rule = [text_of(name) for name in classes.names], fitted(rule, width, max(classes.size, 2))
    if classes.size > 2:
        return names, rule
    shown = min(classes.positive, max(classes.size - 1, 0))
    return names[shown : shown + 1], Linear(*(part[..., [shown]] - part[..., [1 - shown]] for part in rule))


def export(learner: str, rule: Linear, classes: Classes, vocabulary: Vocabulary) -> dict[str, Any]:
    features = vocabulary.names()
    names, rule = _shown(rule, classes, len(features))

    def by_name(matrix: Floats) -> dict[str, dict[str, float]]:
        return {
            name: {features[j]: float(matrix[j, c]) for j in np.flatnonzero(matrix[:, c])}
            for c, name in enumerate(names)
        }

    return {
        "learner": learner,
        "classes": classes.names,
        "weights": by_name(rule.weights),
        "bias": dict(zip(names, rule.bias.tolist(), strict=False)),
        "missing": by_name(rule.missing),
        "reading": vocabulary.profile().rules(),
    }


def heaviest(rule: Linear, spreads: Floats, classes: Classes, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    """The features that weigh most, by what a usual change in each does to a score."""
    names, rule = _shown(rule, classes, len(spreads))
    if not names or not len(spreads):
        return []
    effect = rule.weights * spreads[:, None]
    if len(names) > 1:
        effect -= effect.mean(axis=1, keepdims=True)
    column = np.abs(effect).argmax(axis=1)
    size = np.abs(effect).max(axis=1)
    top = np.argpartition(-size, min(TOP, len(size) - 1))[:TOP]
    return [
        {"feature": vocabulary.name(j), "class": names[column[j]], "weight": float(effect[j, column[j]])}
        for j in sorted(top.tolist(), key=lambda j: (-size[j], j))
        if 0 < size[j] < np.inf
    ]
