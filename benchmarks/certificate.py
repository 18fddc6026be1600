"""The certificate against exact solvers, over many seeds, and what it costs.

python -m benchmarks.certificate [--data FOLDER] [--seeds 20] [--events 1000000] [PART ...]
"""

import argparse
import contextlib
import gzip
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import orjson
from sklearn import datasets

from stream_perc.certificate.bound_monitor import BoundMonitor
from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.certificate import trials
from tests.streams import as_events, planted


def read(data: Path, name: str) -> list[dict[str, Any]]:
    with gzip.open(data / "streams" / f"{name}.jsonl.gz") as lines:
        return [orjson.loads(line) for line in lines]


def margins(options: argparse.Namespace) -> None:
    """How far the margin is above γ. The two figures are from the exact solver's own bounds on γ."""
    digits, names = datasets.load_digits(return_X_y=True)
    sets = {"wine": datasets.load_wine(return_X_y=True), "digit 4": (digits, (names == 4) * 1)}
    for width in 2, 20, 50, 200:
        for count, gap in (2000, 0.0), (50_000, 0.0), (50_000, 0.2):
            sets[f"{count} of {width} features, gap {gap}"] = planted(width, count, width, margin=gap)
    sets["20000 of 10 features, 5 classes"] = planted(0, 20_000, 10, 5, margin=0.05)
    for name, (points, labels) in sets.items():
        print("{}: {:+.1e} to {:+.1e}".format(name, *trials.margin_excess(points, labels)), flush=True)
    if options.data:
        for name, positive, known in ("segment", "sky", 0.296082), ("mushrooms", None, 0.274755):
            report = trials.Run(read(options.data, name), scale="none", positive=positive).report()
            print(f"{name}: {report['margin']:.6f}, known to be {known}")


def flips(options: argparse.Namespace) -> None:
    for gap in 0.0, 0.5:
        results = [trials.flipped_label(seed, 100_000, gap) for seed in range(options.seeds)]
        named = [named for separable, named in results if not separable]
        false = sum(named for separable, named in results if separable)
        print(f"one flip, gap {gap}: named in {sum(named)} of {len(named)} not separable; {false} false")


def verdicts(options: argparse.Namespace) -> None:
    seeds = range(options.seeds)
    checks: dict[str, Callable[[int], bool]] = {
        **{name: lambda seed, name=name: trials.scenario_is_named(name, seed) for name in trials.EXPECTED},
        "converged after one bad label": lambda seed: "converged" in trials.after_one_bad_label(seed)[1:],
        "missed class": lambda seed: "converged" not in trials.with_a_missed_class(seed, 1 + seed % 2),
    }
    for name, check in checks.items():
        print(f"{name}: right in {sum(map(check, seeds))} of {len(seeds)}", flush=True)


def rare(options: argparse.Namespace) -> None:
    for learner, kind in itertools.product(("auto", "perceptron"), ("separable", "noisy", "curved")):
        runs = [
            trials.with_a_rare_class(kind, seed, seed % 2 * 2000, learner) for seed in range(options.seeds)
        ]
        print(f"a 1% class, {kind}, {learner}: {dict(Counter(map(' → '.join, runs)))}", flush=True)


def false_drift(options: argparse.Namespace) -> None:
    for learner, noise in ("auto", 0.1), ("perceptron", 0.1), ("perceptron", 0.002):
        share = trials.share_drifting(0, options.events, noise, learner)
        print(f"{learner}, {noise:.1%} noise: drifting in {share:.1%} of windows", flush=True)


@contextlib.contextmanager
def timing_the_certificate() -> Iterator[list[float]]:
    spent: list[float] = []

    def timed(name: str) -> Any:
        method = getattr(BoundMonitor, name)

        def call(*arguments: Any) -> Any:
            began = time.thread_time()
            result = method(*arguments)
            spent.append(time.thread_time() - began)
            return result

        return mock.patch.object(BoundMonitor, name, call)

    with timed("observe"), timed("observe_errors"), timed("report"):
        yield spent


def _planted(count: int, classes: int, noise: float, gap: float) -> Iterator[list[dict[str, Any]]]:
    points, labels = planted(1, count, 20, classes, noise, gap)
    for at in range(0, len(labels), 20_000):
        yield as_events(points[at : at + 20_000], labels[at : at + 20_000])


def _text(count: int) -> Iterator[list[dict[str, Any]]]:
    rng = np.random.default_rng(0)
    leaning = rng.normal(size=50_000)
    for _ in range(count // 20_000):
        words = rng.zipf(1.2, (20_000, 20)) % len(leaning)
        labels = (leaning[words] * (words > 20)).sum(axis=1) + rng.logistic(size=len(words)) / 4 > 0
        rows = zip(labels.tolist(), words.tolist(), strict=True)
        yield [{"label": label, "words": {f"w{word}": 1 for word in row}} for label, row in rows]


def cost(options: argparse.Namespace) -> None:
    """Processor time, beside that of decoding and learning on one thread. Reading a file would add to it."""
    trials.Run(next(_planted(20_000, 2, 0.1, 0))).report()
    streams = {
        "separable": _planted(options.events, 2, 0, 0),
        "separable with a gap": _planted(options.events, 2, 0, 0.1),
        "5% noise": _planted(options.events, 2, 0.05, 0),
        "0.1% noise": _planted(options.events, 2, 0.001, 0),
        "26 classes": _planted(options.events, 26, 0.05, 0),
        "20 words": _text(options.events),
    }
    for name, batches in streams.items():
        pipeline, whole = Pipeline(Model(ModelSettings(learner="perceptron")), baselines="none"), 0.0
        with timing_the_certificate() as spent:
            for events in batches:
                records = Records.of(Spans.of([orjson.dumps(event) for event in events]))
                began = time.thread_time()
                pipeline.step(pipeline.decode(records), publish=False)
                whole += time.thread_time() - began
            verdict = pipeline.report(fingerprint=False)["certificate"]["verdict"]
        own, each = sum(spent[:-1]), 1e6 / pipeline.version
        shares = f"{own * each:.2f} of {whole * each:.2f} µs an event ({own / whole:.0%})"
        print(f"{name}: {shares}; a report takes {spent[-1] * 1e3:.0f} ms and says {verdict}", flush=True)


PARTS = {part.__name__: part for part in (margins, flips, verdicts, rare, false_drift, cost)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
