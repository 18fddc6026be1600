"""A bound on future error from the margins of one linear rule.

It is the PAC-Bayes margin bound, as in Langford, "Tutorial on Practical Prediction Theory for Classification"
(2005). Draw weights from a unit Gaussian centred on μ·w/‖w‖. If their chance of error is q on m independent
examples and Q on new ones, then with probability 1 − δ, for every w and μ at once,

    KL(q ‖ Q) ≤ (μ²/2 + ln((m + 1)/δ)) / m.

Where w errs, at least half of the drawn weights do, so w's own error is at most 2Q.
"""

import numpy as np
from scipy import special

from stream_perc.certificate.constraints import Constraints, norm
from stream_perc.core.arrays import Floats
from stream_perc.explain.separator import matrix

RISK = 0.05
"""δ."""


def future_error(examples: Constraints, weights: Floats) -> float:
    """The bound at the best of many μ. One of 1 or more says nothing."""
    size, rows = len(examples.labels), np.arange(len(examples.labels))
    scores = matrix(examples.rows, len(examples.features)) @ (weights / (norm(weights) or 1.0))
    scores = np.hstack([np.zeros_like(scores), scores]) if examples.classes == 2 else scores
    lengths = np.sqrt(examples.squares)[:, None]
    cosines = np.divide(
        scores[rows, examples.labels, None] - scores, lengths, np.zeros_like(scores), where=lengths > 0
    )
    cosines[rows, examples.labels] = np.inf
    mu = np.geomspace(0.5, 2 * np.sqrt(size), 30)
    # Drawn weights fail against one rival with chance Φ(−μ·cosine), and against any with at most the sum.
    seen = np.array([np.minimum(special.ndtr(-each * cosines).sum(axis=1), 1).mean() for each in mu])
    allowed = (mu**2 / 2 + np.log((size + 1) / RISK)) / size
    low, high = seen, np.ones_like(seen)
    for _ in range(50):
        middle = (low + high) / 2
        within = special.rel_entr(seen, middle) + special.rel_entr(1 - seen, 1 - middle) <= allowed
        low, high = np.where(within, middle, low), np.where(within, high, middle)
    return 2 * float(high.min())
