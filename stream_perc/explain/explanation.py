"""The convergence theory, worked out on a file."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_perc.certificate.constraints import norm
from stream_perc.certificate.hinge import tightest
from stream_perc.core.arrays import Floats
from stream_perc.decode.parts import Source
from stream_perc.explain import page
from stream_perc.explain.generalization import RISK, future_error
from stream_perc.explain.gradient_descent import descend
from stream_perc.explain.kernels import kernel_spaces
from stream_perc.explain.learners import cycling, run_learners, summarise
from stream_perc.explain.neural_collapse import collapse
from stream_perc.explain.orders import Trace, run_orders, trace
from stream_perc.explain.sample import FileSample, read
from stream_perc.explain.separator import Separation, separate
from stream_perc.learners.export import export
from stream_perc.settings import ModelSettings


@dataclass(frozen=True)
class Explanation:
    title: str
    numbers: dict[str, Any]
    sample: FileSample
    lines: dict[str, Floats]
    """The rules to draw, the best first."""

    def html(self) -> str:
        return page.render(self.title, self.numbers, self.sample, self.lines)


def explain(sources: Iterable[Source], settings: ModelSettings, title: str) -> Explanation:
    sample = read(sources, settings)
    report = sample.model.report(ended=True)
    certificate = report["certificate"]
    separation = separate(sample, certificate)
    widest, results, descent = separation.direction, run_learners(sample), dict(descend(sample))

    rules = {name: result.weights for name, result in results.items() if result.weights is not None}
    rules["logistic descent"] = descent[max(descent)]
    # Where nothing separates, the rule that gets fewest records wrong stands in for w*.
    best_name, found_by, best = "w*", "solver", widest
    if best is None:
        best_name, found_by = "the best rule", min(rules, key=lambda name: sample.error(rules[name]))
        best = rules[found_by] / (norm(rules[found_by]) or 1.0)
    runs, given = run_orders(sample, best, once=widest is None), trace(sample, once=widest is None)
    # The bound on one pass from w = 0 holds in any order, whichever updates the search starts from.
    hinge = tightest(sample.examples, sample.examples.zeros(), given.updates) if widest is None else None

    numbers = {
        **_about(sample, report["rejected"]),
        "certificate": certificate,
        **_geometry(sample, separation),
        "best": {"name": best_name, "found_by": found_by, "error": sample.error(best)},
        "trace": _trace(sample, given, widest),
        "orders": {
            name: run.updates if run.finished and widest is not None else None for name, run in runs.items()
        },
        "runs": {name: {"updates": run.updates, "finished": run.finished} for name, run in runs.items()},
        "hinge": hinge and hinge._asdict(),
        "learners": {
            name: {"error_rate": result.error_rate, **summarise(sample, result.weights, widest)}
            for name, result in results.items()
        },
        "cycling": cycling(sample) if widest is None else None,
        "descent": [
            {"passes": done, **summarise(sample, weights, widest)} for done, weights in descent.items()
        ],
        "kernels": kernel_spaces(sample),
        "future_error": {"bound": future_error(sample.examples, best), "confidence": 1 - RISK},
        "collapse": collapse(sample, best) if sample.raw.classes > 2 else None,
    }
    return Explanation(title, numbers, sample, {best_name: best, "perceptron": runs["given"].weights})


def _about(sample: FileSample, rejected: int) -> dict[str, Any]:
    model, runs = sample.model, 1 + int(np.count_nonzero(np.diff(sample.raw.labels)))
    return {
        "labelled": model.version,
        "rejected": rejected,
        "records": sample.size,
        "sampled": sample.size < model.version,
        "sorted_by_class": runs == sample.raw.classes and sample.size >= 10 * runs,
        "features": model.features.vocabulary.size,
        "classes": model.classes.names,
        "scale": model.settings.scale,
        "bias": model.settings.bias,
    }


def _geometry(sample: FileSample, separation: Separation) -> dict[str, Any]:
    direction, margin, classes = separation.direction, separation.margin, sample.model.classes
    vocabulary = sample.model.features.vocabulary
    rule = None if direction is None else export("w*", sample.to_raw(direction), classes, vocabulary)
    names, raw = classes.names, sample.raw
    support = [] if separation.support is None else separation.support.tolist()
    return {
        "separable": True if rule else False if separation.witness else None,
        "radius": sample.radius,
        "margin": margin,
        "margin_ceiling": separation.ceiling,
        "exact": separation.exact,
        "bound": (sample.radius / margin) ** 2 if margin else None,
        "separator": rule,
        "support": [{**raw.origins.describe(i), "label": names[raw.labels[i]]} for i in support],
        "witness": list(separation.witness),
    }


def _trace(sample: FileSample, updates: Trace, widest: Floats | None) -> list[dict[str, float | None]]:
    squares = updates.norm_squared.tolist()
    alignments = [None] * len(squares) if widest is None else updates.alignment(sample, widest).tolist()
    return [{"alignment": a, "norm_squared": s} for a, s in zip(alignments, squares, strict=True)]
