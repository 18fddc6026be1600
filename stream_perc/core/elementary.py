"""Elementary functions for kernels, with exp and log from arithmetic alone.

The C library's differ in the last bit from one processor to the next, and a model must replay exactly on
any of them. These also vectorise. Both are good to about 1e-11.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from stream_perc.core.arrays import Floats
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import Index

LN2 = 0.6931471805599453
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
SQUASH_ABOVE = 4.0
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@inline_subroutine
def exp(x: float) -> float:
    """e^x = 2^k·e^r with |r| ≤ ln(2)/2, for x held within ±700."""
    x = min(max(x, -700.0), 700.0)
    k = np.floor(x * (1 / LN2) + 0.5)
    r = x - k * LN2
    s = r * r
    low = 1 + r + s * (1 / 2 + r * (1 / 6))
    high = 1 / 24 + r * (1 / 120) + s * (1 / 720 + r * (1 / 5040)) + s * s * (1 / 40320 + r * (1 / 362880))
    return float((low + s * s * high) * np.int64((int(k) + 1023) << 52).view(np.float64))


@inline_subroutine
def log(x: float) -> float:
    """ln x = k·ln 2 + 2·artanh((m - 1)/(m + 1)) for a positive x = 2^k·m with m near 1."""
    bits = np.float64(x).view(np.int64)
    k = (bits - ROOT_HALF_BITS) >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)
    t = (m - 1) / (m + 1)
    s = t * t
    series = 1 + s * (1 / 3) + s * s * (1 / 5 + s * (1 / 7) + s * s * (1 / 9 + s * (1 / 11)))
    return float(k * LN2 + 2 * t * series)


@inline_subroutine
def moderation(variance: float) -> float:
    """κ such that E[σ(s)] ≈ σ(κ·mean) for a Gaussian score s (MacKay, 1992)."""
    return 1 / math.sqrt(1 + math.pi / 8 * variance)


@inline_subroutine
def two_class_softmax(lead: float) -> tuple[float, float]:
    """The probabilities of two classes, the second of which leads by these log odds."""
    odds = exp(-abs(lead))
    likelier = 1 / (1 + odds)
    return (odds * likelier if lead > 0 else likelier), (likelier if lead > 0 else odds * likelier)


@inline_subroutine
def softmax(scores: Floats, i: Index, out: Floats) -> None:
    """The probabilities that row i of the scores stands for."""
    top = scores[i, 0]
    for c in range(1, len(out)):
        top = max(top, scores[i, c])
    total = 0.0
    for c in range(len(out)):
        out[c] = exp(scores[i, c] - top)
        total += out[c]
    share = 1 / total
    for c in range(len(out)):
        out[c] *= share


@inline_subroutine
def best_but(scores: Floats, i: Index, excluded: Index) -> int:
    """The class with the highest score in row i, the first of equals, leaving one out (or none, for -1)."""
    best = 1 if excluded == 0 else 0
    for c in range(best + 1, scores.shape[1]):
        if c != excluded and scores[i, c] > scores[i, best]:
            best = c
    return best


@inline_subroutine
def squash(z: float) -> float:
    """z itself within ±4, then growing as its root, up to ±8: long tails would swamp the steps."""
    size = abs(z)
    return z if size <= SQUASH_ABOVE else math.copysign(min(2 + 2 * math.sqrt(size - 3), 8.0), z)


@register_jitable(inline="always")  # type: ignore[untyped-decorator]
def golden_fraction(position: Any) -> Any:
    """A number in [0, 1) for sampling without a seed, spread evenly over any run or cycle of positions.

    It takes a number in a kernel, or an array in Python.
    """
    turns = position * GOLDEN_RATIO
    return turns - np.floor(turns)
