"""How near the classes are to a simplex equiangular frame: equal lengths, and all cosines −1/(K − 1).

The last layer of a well-trained network tends to this shape, which is known as neural collapse. It is
measured on the raw features, since an embedding's own geometry is the question.
"""

from typing import Any

import numpy as np
from scipy import sparse

from stream_perc.core.arrays import Floats
from stream_perc.explain.learners import angle
from stream_perc.explain.sample import FileSample
from stream_perc.explain.separator import matrix

EQUIANGULAR = 0.01
"""The deviation under which vectors are called an equiangular frame."""


def frame(vectors: Floats) -> dict[str, Any]:
    """For one vector in each row, about their own centre.

    `deviation` is the distance between their Gram matrix and a frame's, each of length 1: from 0 to √2.
    """
    count, centred = len(vectors), _centred(vectors)
    products, ideal = centred @ centred.T, np.eye(count) - 1 / count
    lengths = np.sqrt(products.diagonal())
    if not lengths.any():
        unmeasured = dict.fromkeys(("deviation", "length_spread", "cosine_spread", "cosines"))
        return {"equiangular": False, **unmeasured}
    deviation = float(np.linalg.norm(products / np.linalg.norm(products) - ideal / np.linalg.norm(ideal)))
    cosines = products / np.maximum(np.outer(lengths, lengths), 1e-300)
    return {
        "equiangular": deviation < EQUIANGULAR,
        "deviation": deviation,
        "length_spread": float(lengths.std() / lengths.mean()),
        "cosine_spread": float(cosines[np.triu_indices(count, 1)].std()),
        "cosines": cosines.tolist(),
    }


def collapse(sample: FileSample, weights: Floats) -> dict[str, Any]:
    raw = sample.raw
    x = matrix(raw.rows, len(raw.kinds)) / np.abs(raw.rows.data).max()
    used, counts = np.unique(x.indices), np.bincount(raw.labels)
    averaging = sparse.csr_array((1 / counts[raw.labels], (raw.labels, np.arange(sample.size))))
    x, vectors = x[:, used], sample.to_raw(weights).weights[used].T
    means = (averaging @ x).toarray()
    between = float(np.square(means - means.mean(axis=0)).sum())
    within = max(float((averaging @ x.power(2)).sum() - np.square(means).sum()), 0.0)
    return {
        "means": frame(means),
        "weights": frame(vectors),
        "random_deviation": frame(np.random.default_rng(0).normal(size=means.shape))["deviation"],
        "within_over_between": within / between if between else None,
        "means_to_weights_angle": angle(_centred(means), _centred(vectors)),
    }


def _centred(vectors: Floats) -> Floats:
    """Also brought to a size whose square cannot overflow."""
    centred: Floats = vectors - vectors.mean(axis=0)
    return centred / (float(np.abs(centred).max()) or 1.0)
