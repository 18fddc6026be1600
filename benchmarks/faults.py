"""A live process and a standby on three brokers, through random faults. Then check that nothing changed.

python -m benchmarks.faults [--minutes 10] [--only kill_broker,quota] [--seed N]

Each partition has three replicas. The service reaches the brokers through links that can be slowed or cut,
while librdkafka sends the events and reads the predictions directly.
"""

import argparse
import contextlib
import itertools
import logging
import random
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import orjson

from benchmarks.fleet import Fleet, Traffic, audit, until
from scripts.cluster import Cluster
from stream_perc.settings import ModelSettings

ALLOWED_SECONDS = 30
"""For how long a gap in the predictions may outlast its fault."""
QUOTAS = {"producer_byte_rate": 100_000, "consumer_byte_rate": 200_000, "request_percentage": 0.5}


class Fault(NamedTuple):
    name: str
    began: float
    ended: float


class Arrivals(contextlib.AbstractContextManager):
    """For each input partition, the times at which a read_committed client got predictions for it."""

    def __init__(self, fleet):
        self.times = [[time.monotonic()] for _ in range(fleet.partitions)]
        self._fleet, self._stopping = fleet, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def since(self, moment):
        return all(times[-1] > moment for times in self.times)

    def gaps(self):
        return [gap for times in self.times for gap in itertools.pairwise(times)]

    def _run(self):
        with self._fleet.consumer(f"{self._fleet.name}.predictions") as consumer:
            while not self._stopping.is_set():
                messages = [message for message in consumer.consume(10_000, 0.1) if not message.error()]
                for partition in {orjson.loads(message.value())["partition"] for message in messages}:
                    self.times[partition].append(time.monotonic())


class Faults:
    """Each method causes a fault, ends it, and says what it did."""

    def __init__(self, cluster, fleet, rng):
        self._cluster, self._fleet, self._rng = cluster, fleet, rng
        self.processes = [fleet.start().reaches("active"), fleet.start().reaches("standby")]

    def kill_live(self):
        return self._kill("active")

    def kill_standby(self):
        return self._kill("standby")

    def pause_live(self):
        process = self.with_role("active")
        process.send_signal(signal.SIGSTOP)
        time.sleep(self._rng.uniform(2, 12))
        process.send_signal(signal.SIGCONT)
        return "the live process is paused"

    def kill_broker(self):
        broker = self._rng.choice(self._cluster.brokers)
        broker.kill()
        self._hold()
        broker.start()
        return "a broker is killed"

    def reassign(self):
        """A leader leaves the replica set, and is added back under a replication throttle."""
        cluster, suffix = self._cluster, self._rng.choice(["", "", "-perc.state", "-perc.predictions"])
        topic = self._fleet.topic + suffix
        chosen = self._rng.choice(cluster.partitions(topic))
        number, former = chosen["partition_index"], chosen["leader_id"]
        rest = [node for node in cluster.ids if node != former]
        cluster.reassign(topic, number, rest)
        until(lambda: former not in cluster.partitions(topic)[number]["replica_nodes"])
        cluster.throttle_replica(topic, number, former, 10_000)
        cluster.reassign(topic, number, [*rest, former])
        self._hold()
        cluster.unthrottle(topic)
        return f"a leader of {suffix.removeprefix('-perc.') or 'the input'} is reassigned"

    def quota(self):
        name = self._rng.choice(list(QUOTAS))
        self._cluster.set_quotas(**{name: QUOTAS[name]})
        self._hold()
        self._cluster.set_quotas()
        return f"{name}={QUOTAS[name]}"

    def slow_link(self):
        links = self._rng.sample(self._cluster.links, self._rng.choice([1, 3]))
        for link in links:
            link.rate = 100_000
        self._hold()
        for link in links:
            link.rate = None
        return f"{len(links)} of the links at 100 kB/s"

    def cut_link(self):
        link = self._rng.choice(self._cluster.links)
        link.passing.clear()
        self._hold()
        link.passing.set()
        return "a link is cut"

    def with_role(self, role):
        return until(lambda: next((p for p in self.processes if p.role() == role), None), pause=0.2)

    def check(self):
        for process in self.processes:
            report = process.report()
            assert process.ask("/healthz") is not None, report["service"]
            assert not report["service"]["inexact_recoveries"], report["warnings"]

    def _kill(self, role):
        process = self.with_role(role)
        process.kill()
        process.wait()
        self.processes[self.processes.index(process)] = self._fleet.start()
        return f"the {role} process is killed"

    def _hold(self):
        time.sleep(self._rng.uniform(10, 30))


KINDS = "kill_live", "kill_standby", "pause_live", "kill_broker", "reassign", "quota", "slow_link", "cut_link"


def shuffled_rounds(kinds, rng):
    while True:
        yield from rng.sample(kinds, len(kinds))


def trial(cluster, seconds, kinds, seed, rate):
    """Returns the records audited, the faults, and the gaps between predictions."""
    rng, history = random.Random(seed), []
    with Fleet(cluster.direct, 3, service_bootstrap=cluster.linked) as fleet:
        faults, start = Faults(cluster, fleet, rng), time.monotonic()
        with Traffic(fleet, rate, seed=seed), Arrivals(fleet) as arrivals:
            for kind in itertools.takewhile(
                lambda _: time.monotonic() < start + seconds, shuffled_rounds(kinds, rng)
            ):
                began = time.monotonic()
                history.append(Fault(getattr(faults, kind)(), began, time.monotonic()))
                print(f"{began - start:4.0f} s  {history[-1].name}", file=sys.stderr, flush=True)
                # The next fault waits for the stream, so that it cannot excuse a gap that this one left.
                until(lambda: arrivals.since(history[-1].ended + 2))
                cluster.settle()
                faults.with_role("standby")
                faults.check()
                time.sleep(rng.uniform(0, 3))
        fleet.drain()
        report, standby = faults.with_role("active").report(), faults.with_role("standby")
        until(lambda: standby.report()["fingerprint"] == report["fingerprint"])
        faults.check()
        return audit(fleet, report, ModelSettings()), history, arrivals.gaps()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--only", default=",".join(KINDS), help="the kinds of fault")
    parser.add_argument("--rate", type=int, default=1000, help="records a second")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    given = parser.parse_args()
    print(f"seed {given.seed}", flush=True)
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), replicated=True) as cluster:
        records, history, gaps = trial(
            cluster, 60 * given.minutes, given.only.split(","), given.seed, given.rate
        )
    print("| fault | lasted s | longest gap s | gap past its end s |\n|---|--:|--:|--:|")
    worst = 0.0
    for fault, following in itertools.zip_longest(history, history[1:]):
        own = [gap for gap in gaps if fault.began < gap[1] and (not following or gap[1] <= following.began)]
        overrun = max(end - max(start, fault.ended) for start, end in own)
        longest, worst = max(end - start for start, end in own), max(worst, overrun)
        print(f"| {fault.name} | {fault.ended - fault.began:.0f} | {longest:.1f} | {overrun:.1f} |")
    print(f"{len(history)} faults: {records:,} records, each once, and the undisturbed model's fingerprint")
    print(f"no gap outlasted its fault by over {worst:.1f} s, where {ALLOWED_SECONDS} are allowed")
    sys.exit(worst > ALLOWED_SECONDS)


if __name__ == "__main__":
    main()
