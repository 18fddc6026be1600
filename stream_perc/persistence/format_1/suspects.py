"""Format 1 kept no suspects."""

import numpy as np

from stream_perc.core.state import State
from stream_perc.persistence.format_1.common import origins


def no_suspects() -> State:
    columns = (np.zeros(0, dtype) for dtype in (np.uint8, np.int64, np.bool_, np.int32, np.int64))
    return {
        "labels": 0,
        "origins": {"count": 0, "origins": origins(*columns)},
        "duplicates": {
            "hashes": np.zeros(0, np.uint64),
            "labels": np.zeros(0, np.int16),
            "given": np.zeros(0, np.float32),
            "sketches": np.zeros((0, 32), np.uint8),
            "counts": np.zeros((0, 2, 2)),
            "budget": {"full_at": 0},
        },
        "confident_mistakes": dict.fromkeys(
            ("by_class", "hits", "predictions", "observed", "expected"), np.zeros(0)
        )
        | {
            "classes": np.zeros((0, 3), np.int32),
            "probabilities": np.zeros((0, 3), np.float32),
            "surplus": np.zeros(0, np.int32),
        },
        "contradictions": [],
        "mistakes": [],
    }
