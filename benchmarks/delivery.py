"""What exactly-once delivery costs: `python -m benchmarks.delivery [PART ...] [--bootstrap HOST:PORT]`.

Real `stream-perc run` processes read events of 20 numbers from three partitions. The parts are throughput,
latency, recovery and large (a model of 100 MB).
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import statistics
import time

import numpy as np
import psutil

from benchmarks.fleet import Fleet, broker_at, until
from stream_perc.core.arrays import Spans
from stream_perc.kafka.feed import feed
from stream_perc.kafka.settings import KafkaSettings

BLOCK = 20_000


def blocks(count, seed=0, labelled=True):
    """Batches of values and keys: events on a planted rule, with one label in twenty flipped."""
    rng, rule = np.random.default_rng(seed), np.random.default_rng(0).normal(size=20)
    numbers = ",".join(f'"x{j}":%.4f' for j in range(20)).encode()
    for first in range(0, count, BLOCK):
        x = rng.normal(size=(min(BLOCK, count - first), 20))
        labels = ((x @ rule > 0) ^ (rng.random(len(x)) < 0.05)).tolist()
        heads = (b'"label":%d' % y if labelled else b'"id":%d' % i for i, y in enumerate(labels, first))
        values = [
            b"{%b,%b}" % (head, numbers % tuple(row)) for head, row in zip(heads, x.tolist(), strict=True)
        ]
        yield Spans.of(values), Spans.nulls(len(values))


def send(bootstrap, topic, batches, rate=None):
    feed(KafkaSettings((bootstrap,)), topic, batches, rate, spread=True)


def _send_for_ever(bootstrap, topic, rate):
    values, _ = next(blocks(BLOCK))
    send(bootstrap, topic, itertools.repeat((values, Spans.of([b"%d" % i for i in range(BLOCK)]))), rate)


@contextlib.contextmanager
def steady(bootstrap, fleet, rate):
    feeder = multiprocessing.get_context("spawn").Process(
        target=_send_for_ever, args=(bootstrap, fleet.topic, rate)
    )
    feeder.start()
    try:
        fleet.advances()
        yield
    finally:
        feeder.kill()
        feeder.join()


def through_backlog(bootstrap, events, options):
    """Events a second and CPU seconds an event, from the first tenth of a backlog to its end; and memory."""
    with Fleet(bootstrap, 3, options) as fleet:
        send(bootstrap, fleet.topic, itertools.repeat(next(blocks(BLOCK)), events // BLOCK))
        total, service = fleet.ends(fleet.topic, 3), fleet.start()
        done = until(lambda: (done := fleet.committed()) > total / 10 and done, pause=0.02)
        began, spent = time.monotonic(), service.cpu_seconds()
        until(lambda: fleet.committed() == total, 900, 0.02)
        seconds, spent = time.monotonic() - began, service.cpu_seconds() - spent
        return (total - done) / seconds, spent / (total - done), psutil.Process(service.pid).memory_info().rss


def watch(fleet, seconds):
    """For a sample of predictions, the seconds since their events were sent; and the longest silence."""
    delays, arrivals = [], []
    with fleet.consumer(f"{fleet.name}.predictions", latest=True) as consumer:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            first = consumer.poll(0.1)
            messages = [m for m in [first, *consumer.consume(10_000, 0)] if m is not None and not m.error()]
            now = time.time()
            stride = len(messages) // 100 + 1
            for message in messages[::stride]:
                delays += [now - json.loads(message.value())["timestamp"] / 1000] * stride
            arrivals += [now] if messages else []
    return delays, max(np.diff(arrivals))


def share_of_a_core(service, work):
    began, spent = time.monotonic(), service.cpu_seconds()
    result = work()
    return (service.cpu_seconds() - spent) / (time.monotonic() - began), result


def throughput(bootstrap, given, options):
    rates = {"exactly-once": [], "at-least-once": []}
    for _, delivery in itertools.product(range(given.repeats), rates):
        rate, cpu, memory = through_backlog(bootstrap, given.events, [*options, "--delivery", delivery])
        rates[delivery].append(rate)
        print(f"{delivery}: {rate:,.0f} events/s, {cpu * 1e6:.1f} µs of CPU each, {memory / 2**20:.0f} MB")
    exact, loose = map(statistics.median, rates.values())
    print(f"exactly-once costs {1 - exact / loose:.0%} of at-least-once's throughput")


def latency(bootstrap, given, options):
    peak = through_backlog(bootstrap, given.events, options)[0]
    with Fleet(bootstrap, 3, options) as fleet:
        service = fleet.start().reaches("active")
        print(f"idle: {share_of_a_core(service, lambda: time.sleep(given.seconds))[0]:.1%} of a core")
        for rate in (100, peak / 2):
            with steady(bootstrap, fleet, rate):
                time.sleep(given.seconds / 2)
                share, (delays, _) = share_of_a_core(service, lambda: watch(fleet, given.seconds))
            median, tail = np.percentile(delays, [50, 99]) * 1000
            print(f"{rate:,.0f} events/s: median {median:.0f} ms, p99 {tail:.0f} ms, {share:.0%} of a core")


def recovery(bootstrap, given, options):
    with Fleet(bootstrap, 3, options) as fleet:
        live = fleet.start().reaches("active")
        with steady(bootstrap, fleet, 20_000):
            for successor in ("restart", "standby"):
                standby = fleet.start().reaches("standby") if successor == "standby" else None
                time.sleep(given.seconds)
                live.kill()
                killed, live = time.monotonic(), standby or fleet.start()
                time.sleep(1)
                fleet.advances()
                print(
                    f"{successor} at 20,000 events/s: predicts again after {time.monotonic() - killed:.1f} s"
                )


def large(bootstrap, given, options):
    """Events that wait for their labels are the quickest way to a large model."""
    with Fleet(bootstrap, 3, options) as fleet:
        service = fleet.start().reaches("active")
        send(bootstrap, fleet.topic, blocks(700_000, labelled=False))
        fleet.drain()
        with steady(bootstrap, fleet, 5000):
            time.sleep(2)
            before, silence = service.report()["service"]["snapshots"], 0
            for _ in range(10):
                silence = max(silence, watch(fleet, 3 * given.seconds)[1])
                if (status := service.report()["service"])["snapshots"] >= before + 2:
                    break
        stored, size = status["snapshots"] - before, status["snapshot_bytes"] / 1e6
        print(f"{stored} snapshots of {size:.0f} MB: the longest gap between predictions was {silence:.2f} s")


def main():
    parts = {part.__name__: part for part in (throughput, latency, recovery, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--bootstrap", help="a broker to use, instead of starting one")
    parser.add_argument("--learner", default="auto")
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10)
    given = parser.parse_args()
    with broker_at(given.bootstrap) as bootstrap:
        for name in given.parts:
            parts[name](bootstrap, given, ["--learner", given.learner])


if __name__ == "__main__":
    main()
