"""Gradient descent on the logistic loss, whose direction tends to w* where there is one."""

from collections.abc import Iterator

import numpy as np

from stream_perc.certificate.constraints import blocks
from stream_perc.core.arrays import Floats
from stream_perc.explain.sample import FileSample
from stream_perc.explain.separator import matrix

MAX_PASSES = 10_000
_WORK = 1_000_000_000
_SAMPLES = 60
_MAX_STRETCH = 1e4
_NEGLIGIBLE = -50.0
"""A logarithm, below which a probability adds nothing to the largest."""


def descend(sample: FileSample) -> Iterator[tuple[int, Floats]]:
    """The weights after 1, 2, … passes, at steps that grow in proportion.

    The gradient is −Σ p·z, where p is the model's probability for z's rival, and the curvature is at
    most R²·Σ p. So a step of 1/(R²·Σ p) is safe, and it grows as the loss falls; with a fixed step, the
    direction would settle only as 1/log(passes). A longer one is taken if the loss still falls at its end.
    """
    examples = sample.examples
    x = matrix(examples.rows, len(examples.features))
    across, own = x.T.tocsr(), (examples.labels, np.arange(sample.size))
    square = 2 * sample.radius**2 / blocks(examples.classes)

    def safe_step(columns: Floats) -> Floats:
        # In logarithms, since the probabilities of wrong classes fall below the smallest float.
        probabilities = np.ascontiguousarray((x @ columns).T)
        probabilities -= probabilities.max(axis=0)
        probabilities -= np.log(np.exp(probabilities).sum(axis=0))
        probabilities[own] = -np.inf
        probabilities -= probabilities.max()
        pull = -np.exp(probabilities, out=np.zeros_like(probabilities), where=probabilities > _NEGLIGIBLE)
        pull[own] = -pull.sum(axis=0)
        return np.asarray(across @ pull.T / (square * pull[own].sum()))

    passes = min(max(_WORK // ((x.nnz + 15 * sample.size) * examples.classes), 30), MAX_PASSES)
    sampled = set(np.geomspace(1, passes, _SAMPLES).round().astype(int).tolist())
    columns = np.zeros((len(examples.features), examples.classes))
    step, stretch = safe_step(columns), 1.0
    for done in range(1, passes + 1):
        trial = columns + stretch * step
        following = safe_step(trial)
        if stretch == 1 or (step * following).sum() > 0:
            columns, step, stretch = trial, following, min(1.5 * stretch, _MAX_STRETCH)
        else:
            stretch = max(stretch / 3, 1.0)
        if done in sampled:
            yield done, sample.weights_of(columns)
