"""What --parallel costs: `python -m benchmarks.scaling [PART ...] [--data FOLDER] [--bootstrap HOST:PORT]`.

Real `stream-perc run --parallel` processes read 8 partitions. The parts are error (beside a single learner's;
FOLDER/streams holds adult.jsonl.gz and bank.jsonl.gz), cpu (for each event, from 1 process to 4) and sync
(the size and CPU time of a message, and of averaging).
"""

import argparse
import functools
import gzip
import itertools
import time
from pathlib import Path

import numpy as np

from benchmarks.delivery import BLOCK, blocks, send
from benchmarks.fleet import Fleet, broker_at, until
from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.service import sync_topic
from stream_perc.settings import ModelSettings

PARTITIONS = 8


def at_random(batches, seed):
    rng = np.random.default_rng(seed)
    return [(values, Spans.of([rng.bytes(4) for _ in range(values.size)])) for values in batches]


def start_group(fleet, size):
    members = [fleet.start("--parallel") for _ in range(size)]

    def settled(status):
        return status["role"] == "active" and len(status["partitions"]) == PARTITIONS // size

    until(lambda: all(settled(member.report()["service"]) for member in members), pause=0.5)
    time.sleep(2)
    return members


def streams(given):
    for name in ("adult", "bank") if given.data else ():
        with gzip.open(given.data / "streams" / f"{name}.jsonl.gz") as lines:
            yield name, [Spans.of([line.strip() for line in lines])]
    yield "planted", [values for values, _ in blocks(given.events)]


def error(bootstrap, given, options):
    """The whole stream is sent at full speed, so the learners have little time to average."""
    for name, batches in streams(given):
        single = Pipeline(Model(ModelSettings(learner=given.learner)), baselines="none")
        for values in batches:
            single.step(single.decode(Records.of(values)), publish=False)
        alone = single.report()
        with Fleet(bootstrap, PARTITIONS, options) as fleet:
            member = start_group(fleet, 2)[0]
            send(bootstrap, fleet.topic, at_random(batches, 0))
            until(lambda m=member, n=alone["events"]: m.report()["events"] == n, 900, 1)
            together = member.report()["error_rate"]
        ratio = together / alone["error_rate"]
        print(f"{name}: error {together:.4f} in parallel, {alone['error_rate']:.4f} alone, ratio {ratio:.3f}")


def cpu(bootstrap, given, options):
    (batch,) = at_random([next(blocks(BLOCK))[0]], 0)
    costs = []
    for size in (1, 4):
        with Fleet(bootstrap, PARTITIONS, options) as fleet:
            members = start_group(fleet, size)
            send(bootstrap, fleet.topic, itertools.repeat(batch, given.events // BLOCK // 4))
            fleet.drain()
            warmed = fleet.committed()
            began, spent = time.monotonic(), sum(member.cpu_seconds() for member in members)
            send(bootstrap, fleet.topic, itertools.repeat(batch, 4 * given.events // BLOCK))
            fleet.drain()
            seconds, spent = time.monotonic() - began, sum(member.cpu_seconds() for member in members) - spent
            costs.append(spent / (fleet.committed() - warmed))
            messages = [len(message.value()) for message in fleet.read(f"{fleet.name}.mix")]
        print(
            f"{size} processes: {costs[-1] * 1e6:.1f} µs of CPU an event; {len(messages)} mix records of "
            f"{np.median(messages) / 1e3:.0f} kB; {seconds:.0f} s"
        )
    print(f"CPU for each event rises by {costs[1] / costs[0] - 1:.0%} from 1 process to 4")


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


def sync(_bootstrap, given, _options):
    """Each task learns two batches, so that the second round has no kernel to load."""
    settings, rounds = ModelSettings(learner=given.learner), blocks(2 * PARTITIONS * BLOCK)
    tasks = [Pipeline(Model(settings), baselines="none") for _ in range(PARTITIONS)]
    for _ in range(2):
        for task in tasks:
            task.step(task.decode(Records.of(next(rounds)[0].take(slice(19_500)))), publish=False)
        messages, sending = timed(lambda: [(task.report(), task.model_update()) for task in tasks])
        others = {number: update for number, (_, update) in enumerate(messages) if number}
        _, averaging = timed(functools.partial(tasks[0].average, others))
    sizes = [len(sync_topic.encode_message(0, "", *message, 1 << 20)[0].data) / 1e3 for message in messages]
    print(f"a message is {min(sizes):.0f} to {max(sizes):.0f} kB, in {sending / PARTITIONS * 1e3:.1f} ms")
    print(f"averaging takes {averaging / len(others) * 1e3:.2f} ms a model update")


def main():
    parts = {part.__name__: part for part in (error, cpu, sync)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--bootstrap", help="a broker to use, instead of starting one")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--learner", default="auto")
    parser.add_argument(
        "--events", type=int, default=1_000_000, help="planted events; cpu takes four times as many"
    )
    given = parser.parse_args()
    with broker_at(given.bootstrap) as bootstrap:
        for name in given.parts:
            parts[name](bootstrap, given, ["--learner", given.learner])


if __name__ == "__main__":
    main()
