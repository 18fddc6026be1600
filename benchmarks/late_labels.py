"""What late labels cost, and how well a stream of conversions alone is learned.

    python -m benchmarks.late_labels [--only memory,speed,clicks] [--events 5000000] [--clicks 1000000]

memory: the peak resident size of the `learn` process, with every event left waiting.
speed: the pipeline from JSON to published predictions, on one thread and by its processor time, with labels
in the events and with each a tenth of the stream later. The second has twice the records.
clicks: 0.2% of them convert, on a real broker, beside the same clicks with every label at the same delay.
"""

import argparse
import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from scripts.broker import Broker
from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline, warm
from stream_perc.settings import ModelSettings
from tests.join import clicks
from tests.service.harness import Stage

CHUNK = 2000


def chunks(events: int, seed: int, decimals: int | None = 4) -> Iterator[pl.DataFrame]:
    rng = np.random.default_rng(seed)
    separator = rng.normal(size=20)
    for start in range(0, events, CHUNK):
        x = rng.normal(size=(CHUNK, 20))
        x = x if decimals is None else x.round(decimals)
        columns = {"id": np.arange(start, start + CHUNK), "label": (x @ separator > 0).astype(int)}
        frame = pl.DataFrame(columns | {f"f{j}": x[:, j] for j in range(20)})
        yield frame.with_columns(pl.format("e{}", "id").alias("id"))


def memory(events: int, seed: int) -> None:
    print("\n| values | waiting | their MB | peak resident MB |\n|---|---|---|---|")
    for name, decimals in ("four decimals", 4), ("full precision", None):
        command = [sys.executable, "-m", "stream_perc", "learn", "-", "--json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as learn:
            for number, frame in enumerate(chunks(events + CHUNK, seed, decimals)):
                learn.stdin.write((frame.drop("label") if number else frame).write_ndjson().encode())
            learn.stdin.close()
            join, usage = json.load(learn.stdout)["join"], os.wait4(learn.pid, 0)[2]
        held, peak = join["waiting_bytes"] / 1e6, usage.ru_maxrss * 1024 / 1e6
        print(f"| {name} | {join['waiting']:,} | {held:,.0f} | {peak:,.0f} |")


def _records(frames: list[pl.DataFrame], first: int) -> Records:
    lines = [line for frame in frames for line in frame.write_ndjson().encode().splitlines()]
    return Records.of(Spans.of(lines))._replace(timestamp=np.full(len(lines), clicks.START + first))


def speed(events: int, seed: int) -> None:
    frames = list(chunks(events, seed))
    lag = max(len(frames) // 10, 1)
    labels = [[]] * lag + [[frame.select("id", "label")] for frame in frames]
    bare = [[frame.drop("label")] for frame in frames] + [[]] * lag
    whole = [_records([frame], i) for i, frame in enumerate(frames)]
    late = [_records(one + other, i) for i, (one, other) in enumerate(zip(bare, labels, strict=True))]
    print(
        "\n| learner | labels | µs an event | share of the labelled stream's throughput |\n|---|---|---|---|"
    )
    for learner in "perceptron", "auto":
        settings = ModelSettings(learner=learner)
        warm(settings)
        waiting = replace(settings, label_wait=lag + 1, default_label="0")
        ways = {
            "in the events": (settings, whole),
            "late": (settings, late),
            "late, with a wait": (waiting, late),
        }
        seconds = {name: min(_seconds(*way) for _ in range(2)) for name, way in ways.items()}
        for name, spent in seconds.items():
            share = seconds["in the events"] / spent
            print(f"| {learner} | {name} | {1e6 * spent / events:.2f} | {share:.0%} |")


def _seconds(settings: ModelSettings, batches: list[Records]) -> float:
    pipeline, began = Pipeline(Model(settings), baselines="none"), time.thread_time()
    for records in batches:
        pipeline.step(pipeline.decode(records))
    return time.thread_time() - began


def conversions(count: int, seed: int, bootstrap: str | None) -> None:
    stream = clicks.clicks(count, seed)
    with contextlib.ExitStack() as stack:
        if not bootstrap:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            bootstrap = stack.enter_context(Broker(folder)).address
        log = stack.enter_context(contextlib.closing(KafkaBroker(KafkaSettings((bootstrap,)))))
        live, replayed = clicks.live_then_replayed(Stage(log, f"clicks-{secrets.token_hex(4)}"), stream)
    results = {
        "every label, at the end of the wait": clicks.with_full_labels(stream),
        "conversions alone, live": clicks.quality(stream, live),
        "conversions alone, replayed": clicks.quality(stream, replayed),
    }
    print("\n| second half of the clicks | AUC | mean probability | share converted |\n|---|---|---|---|")
    for name, one in results.items():
        print(f"| {name} | {one.auc:.4f} | {one.mean_probability:.3%} | {one.rate:.3%} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="memory,speed,clicks")
    parser.add_argument("--events", type=int, default=5_000_000, help="for memory; speed takes a fifth")
    parser.add_argument("--clicks", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(2**32))
    parser.add_argument("--bootstrap", help="its topics are left; without it, a broker is started")
    arguments = parser.parse_args()
    chosen, seed = arguments.only.split(","), arguments.seed
    print(f"Seed {seed}.")
    if "memory" in chosen:
        memory(arguments.events, seed)
    if "speed" in chosen:
        speed(arguments.events // 5, seed)
    if "clicks" in chosen:
        conversions(arguments.clicks, seed, arguments.bootstrap)


if __name__ == "__main__":
    main()
