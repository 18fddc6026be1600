"""One `auto` model through a long life of churning ids and upstream faults, beside young ones.

    python -m benchmarks.ageing [--periods 20] [--events 1000000] [--seed N]

Each period has one incident of each kind in its first half. Its last fifth is scored, by the old model and by
a young one that has seen only the tenth before that. The command exits with 1 unless the old model ends
within a point of the young one, and its memory, snapshot and time are flat over the second half.
"""

import argparse
import secrets
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import psutil

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline, warm
from stream_perc.settings import ModelSettings

BATCH, LIFE, NUMBERS = 10_000, 5, 4
FLAT = 1.15
"""The most by which the last quarter's mean may exceed that of the third."""
LINE = '{"label":%s,"a":%.4f,"b":%.4f,"c":%.4f,"d":%.4f,"new":%.3f,"shop":"shop %d","session":"s%d"}'


class Period(NamedTuple):
    error: float
    young_error: float
    megabytes: float
    snapshot_megabytes: float
    microseconds: float


class Stream:
    """Each session lives for five events, among those of a few others, and has an effect of its own."""

    def __init__(self, seed: int) -> None:
        self._rng, self._sessions = np.random.default_rng(seed), 0
        self._rule, self._means = self._new_rule(), np.zeros(NUMBERS)
        self._shops = 0.5 * self._rng.normal(size=50)

    def period(self, events: int) -> Iterator[Records]:
        """In turn: wild values, a stray label, junk labels, a new rule and a moved mean.

        The field `new` is 0 until after those, and then varies.
        """
        batches = events // BATCH
        wild, stray, junk, rule, mean, live = (batches * k // 20 for k in (1, 2, 3, 4, 6, 8))
        for batch in range(batches):
            if batch == rule:
                self._rule = self._new_rule()
            if batch == mean:
                self._means[self._rng.integers(NUMBERS)] += self._rng.choice([-5, 5])
            x, shop, session, labels = self._draw()
            x += self._means
            if batch == wild:
                x[:200, self._rng.integers(NUMBERS)] *= 1e6
            for i in range(1100 if batch == junk else int(batch == stray)):
                labels[i] = f"{self._rng.uniform(2, 10_000):.2f}"
            new = self._rng.normal(size=BATCH) * 100 * (batch >= live)
            rows = zip(labels, *x.T.tolist(), new.tolist(), shop.tolist(), session.tolist(), strict=True)
            yield Records.of(Spans.of([(LINE % row).encode() for row in rows]))

    def _new_rule(self) -> np.ndarray:
        rule = self._rng.normal(size=NUMBERS)
        return 2 * rule / np.linalg.norm(rule)

    def _draw(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
        rng, count = self._rng, BATCH // LIFE
        session = np.argsort(np.arange(BATCH) // LIFE + rng.uniform(0, 4, BATCH)) // LIFE
        x, shop = rng.normal(size=(BATCH, NUMBERS)), rng.integers(len(self._shops), size=BATCH)
        score = x @ self._rule + self._shops[shop] + rng.choice([-2.0, 2.0], count)[session]
        self._sessions += count
        return x, shop, session + self._sessions, np.where(score > 0, "1", "0").tolist()


def new_pipeline() -> Pipeline:
    return Pipeline(Model(ModelSettings()), baselines="none")


def mistakes(pipeline: Pipeline) -> int:
    return int(pipeline.report(fingerprint=False)["mistakes"])


def live_through(old: Pipeline, stream: Stream, events: int) -> Period:
    young, batches, seconds, before = new_pipeline(), events // BATCH, 0.0, (0, 0)
    young_from, scored_from = batches * 7 // 10, batches * 8 // 10
    for batch, records in enumerate(stream.period(events)):
        if batch == scored_from:
            before = mistakes(old), mistakes(young)
        began = time.process_time()
        old.step(old.decode(records), publish=False)
        seconds += time.process_time() - began
        if batch >= young_from:
            young.step(young.decode(records), publish=False)
    scored = (batches - scored_from) * BATCH
    errors = [(mistakes(one) - count) / scored for one, count in zip((old, young), before, strict=True)]
    del young
    memory = psutil.Process().memory_info().rss / 1e6
    return Period(*errors, memory, len(old.snapshot()) / 1e6, 1e6 * seconds / events)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--periods", type=int, default=20, help="at least 4 (20)")
    parser.add_argument(
        "--events", type=int, default=1_000_000, help="in a period, at least 200,000 (1000000)"
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="(a fresh one)")
    options = parser.parse_args()
    if options.periods < 4 or options.events < 20 * BATCH:
        parser.error("there must be at least 4 periods of 200,000 events")
    warm(ModelSettings())
    old, stream, periods = new_pipeline(), Stream(options.seed), []
    print(f"Seed {options.seed}.\n")
    print("| events | error | a young model's | memory, MB | snapshot, MB | CPU µs each |")
    print("|--:" * 6 + "|")
    for number in range(1, options.periods + 1):
        periods.append(one := live_through(old, stream, options.events))
        figures = f"{one.megabytes:.0f} | {one.snapshot_megabytes:.1f} | {one.microseconds:.1f}"
        print(
            f"| {number * options.events:,} | {one.error:.2%} | {one.young_error:.2%} | {figures} |",
            flush=True,
        )

    third, last = (np.mean(part, axis=0) for part in np.array_split(np.array(periods), 4)[2:])
    growth = dict(zip(("memory", "snapshot", "time"), (last / third)[2:].tolist(), strict=True))
    gap = periods[-1].error - periods[-1].young_error
    print(
        f"\nIt ends {100 * gap:+.2f} points from the young model. The last quarter over the third:", end=" "
    )
    print(", ".join(f"{name} {ratio:.2f}×" for name, ratio in growth.items()) + ".")
    return int(gap > 0.01 or max(growth.values()) > FLAT)


if __name__ == "__main__":
    sys.exit(main())
