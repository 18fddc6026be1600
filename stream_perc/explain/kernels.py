"""R/γ in the feature space of each of the kernel learner's kernels."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from stream_perc.certificate.constraints import Combination, Constraints, weakest
from stream_perc.certificate.hull import Effort, nearest
from stream_perc.core.arrays import Floats, Rows
from stream_perc.explain.generalization import future_error
from stream_perc.explain.sample import FileSample
from stream_perc.explain.separator import matrix
from stream_perc.learners.kernel import NAMES, gram

MAX_RECORDS = 400
_EFFORT = Effort(1e-4, 1_000_000_000, 5000)
_RESOLUTION = 1e-12
"""A squared length below this share of R² is rounding, so R/γ is resolved up to a million."""


def kernel_spaces(sample: FileSample) -> dict[str, Any]:
    """All on the same few records, with the plain features first for comparison."""
    chosen = np.sort(np.random.default_rng(0).permutation(sample.size)[:MAX_RECORDS])
    few = sample.batch.take(chosen)
    # The kernels bring a bias of their own, and depend on nothing but inner products.
    x = matrix(few.rows, len(sample.examples.features))[:, np.flatnonzero(sample.examples.features != 0)]
    products = (x @ x.T).toarray()
    points = _coordinates(products / (products.diagonal().mean() or 1.0))
    measures = {"linear": _measure(Constraints.of(few.rows, few.labels, few.classes), 0.0)}
    for name in NAMES:
        images = Rows.dense(_coordinates(gram(name, points, points)))
        measures[name] = _measure(Constraints.of(images, few.labels, few.classes), _RESOLUTION)
    return {"records": len(chosen), "spaces": measures}


def _coordinates(products: Floats) -> Floats:
    """Vectors that have these inner products, by Cholesky's method with pivots."""
    factor, pivots, rank, _ = lapack.dpstrf(products, _RESOLUTION * products.diagonal().max(), lower=True)
    return np.ascontiguousarray(np.tril(factor)[np.argsort(pivots), : max(rank, 1)])


def _measure(examples: Constraints, resolution: float) -> dict[str, Any]:
    """`ratio` is R over the margin of the separator found: R/γ if `finished`, and never less."""
    found = nearest(examples, Combination.none(), _EFFORT)
    radius = float(np.sqrt(examples.squares.max()))
    inseparable = found.at_origin or found.distance**2 <= resolution * radius**2
    if inseparable or not found.separates:
        return {"ratio": None, "finished": inseparable, "future_error": None}
    margin = float(weakest(found.direction, examples.rows, examples.labels)[0].min())
    future = future_error(examples, found.direction)
    return {"ratio": radius / margin, "finished": found.exact, "future_error": future}
