"""A Gaussian belief about the weights of a logistic model, with its full covariance."""

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import exp, log, moderation
from stream_perc.core.jit import subroutine


@subroutine
def kalman_update(
    mean: Floats, covariance: Floats, x: Floats, work: Floats, p: float, noise_odds: float, times: float
) -> None:
    """Learn, as if `times` times, from an outcome to which the mean gave the probability p.

    Its log odds are w·x, or -w·x if `times` is negative. It could also have come, at `noise_odds`, from a
    label that has nothing to do with x; p is then moderated by the variance, lest a bold guess make a true
    label look like noise. Otherwise p is taken as it was served, which keeps it calibrated.
    """
    size = len(mean)
    for b in range(size):
        work[b] = 0.0
    for a in range(size):
        value = x[a]
        if value != 0:
            for b in range(size):
                work[b] += value * covariance[a, b]
    variance = 0.0
    for a in range(size):
        variance += x[a] * work[a]
    variance = max(variance, 0.0)
    kappa = moderation(variance)
    if noise_odds > 0:
        p = 1 / (1 + exp(kappa * log((1 - p + 1e-12) / (p + 1e-12))))
    # An example that stands for many must not move the score further than they would in turn.
    most = 1 + 0.25 / (kappa * kappa * min(p, 1 - p) * variance + 1e-12)
    step = min(max(times, -most), most) * kappa * (1 - p) * p / (p + noise_odds)
    narrowing = abs(step) * kappa * p
    for a in range(size):
        value = work[a]
        if value != 0:
            mean[a] += step * value
            for b in range(size):
                covariance[a, b] -= narrowing * (value * work[b])
