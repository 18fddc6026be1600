"""Where each learner ends up, and how the pocket holds on to what the perceptron loses."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_perc.certificate.constraints import norm
from stream_perc.core.arrays import Floats
from stream_perc.evaluation.progressive import mistakes
from stream_perc.explain.sample import FileSample
from stream_perc.learners.factory import make_learner
from stream_perc.learners.linear.perceptron import Perceptron
from stream_perc.learners.linear.pocket import Pocket
from stream_perc.settings import LEARNERS

_WORK = 400_000_000


class LearnerResult(NamedTuple):
    error_rate: float
    """Over one pass, with each record predicted before it is learned."""
    weights: Floats | None
    """None if the learner is not linear."""


def angle(a: Floats | None, b: Floats | None) -> float | None:
    """In degrees, by a formula that stays accurate near 0."""
    if a is None or b is None or not (a.any() and b.any()):
        return None
    a, b = a / norm(a), b / norm(b)
    return math.degrees(2 * math.atan2(norm(a - b), norm(a + b)))


def summarise(sample: FileSample, weights: Floats | None, widest: Floats | None) -> dict[str, float | None]:
    """These weights' margin, which is negative if they get a record wrong, angle to w*, and error."""
    if weights is None or not weights.any():
        return dict.fromkeys(("margin", "angle", "final_error"))
    margin = float(sample.leads(weights / norm(weights)).min())
    return {"margin": margin, "angle": angle(weights, widest), "final_error": sample.error(weights)}


def run_learners(sample: FileSample) -> dict[str, LearnerResult]:
    results = {}
    for name in LEARNERS:
        learner = make_learner(replace(sample.model.settings, learner=name))
        error_rate, rule = float(mistakes(learner, sample.raw).mean()), learner.linear()
        results[name] = LearnerResult(error_rate, None if rule is None else sample.from_raw(rule))
    return results


def cycling(sample: FileSample) -> dict[str, Any]:
    """The share of the sample that each one's weights get wrong, at even steps through a few passes."""
    size, batch = sample.size, sample.batch
    passes = min(max(20_000 // size, 2), 6 + size)
    samples = min(max(_WORK // sample.examples.cost(), 20), 150)
    stops = np.unique(np.linspace(0, passes * size, samples + 1).astype(np.int64))
    variants: dict[str, Perceptron] = {"perceptron": Perceptron(), "pocket": Pocket()}
    errors: dict[str, list[float]] = {name: [] for name in variants}
    for start, stop in pairwise(stops):
        stretch = batch.take(np.arange(start, stop) % size)
        for name, variant in variants.items():
            variant.run(stretch)
            columns = variant.weights()
            assert columns is not None
            errors[name].append(sample.error(sample.weights_of(columns)))
    return {"passes": (stops[1:] / size).tolist(), **errors}
