"""How fast /predict answers, and what watching the service costs it: `python -m benchmarks.http`.

The service runs in this process at its defaults, on real Kafka. Its clients and its feeder run in others.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import multiprocessing
import statistics
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
from confluent_kafka.admin import AdminClient

from scripts.broker import Broker
from stream_perc.core.arrays import Spans
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.feed import feed
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.service.service import Service
from stream_perc.service.settings import ServiceSettings
from stream_perc.settings import ModelSettings
from stream_perc.web.server import serve

BLOCK = 50_000
FEATURES = [f"x{j}" for j in range(20)]


def block() -> Spans:
    """Events of 20 numbers, with one label in twenty flipped."""
    rng = np.random.default_rng()
    x = rng.normal(size=(BLOCK, len(FEATURES))).round(4)
    labels = (x @ rng.normal(size=len(FEATURES)) > 0) ^ (rng.random(BLOCK) < 0.05)
    rows = zip(labels.tolist(), x.tolist(), strict=True)
    return Spans.of(
        [json.dumps({"label": y, **dict(zip(FEATURES, row, strict=True))}).encode() for y, row in rows]
    )


def send(kafka: KafkaSettings, topic: str, events: int, rate: float | None = None) -> int:
    return feed(kafka, topic, itertools.repeat((block(), Spans.nulls(BLOCK)), -(-events // BLOCK)), rate)


def ask(url: str, path: str, seconds: float, pause: float) -> list[float]:
    """The milliseconds that each request took, on one connection."""
    body = json.dumps(dict.fromkeys(FEATURES, 0.5)).encode() if path == "/predict" else None
    connection, times = http.client.HTTPConnection(url.removeprefix("http://")), []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        try:
            connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
        except ConnectionError:
            break
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(answer.decode())
        times.append(1000 * (time.perf_counter() - start))
        time.sleep(pause)
    return times


def published(service: Service) -> int:
    return sum(service.status()["latency"]["end_to_end"]["counts"])


def wait_for(service: Service, events: int) -> tuple[float, int]:
    while not service.ready() or published(service) < events:
        if not service.alive():
            raise RuntimeError("the service stopped")
        time.sleep(0.02)
    return time.perf_counter(), published(service)


@contextlib.contextmanager
def running(kafka: KafkaSettings, topic: str) -> Iterator[Service]:
    with contextlib.closing(KafkaBroker(kafka)) as log:
        service = Service(log, ServiceSettings(topic, f"{topic}-{uuid.uuid4().hex[:6]}"), ModelSettings())
        thread = threading.Thread(target=service.run)
        thread.start()
        try:
            wait_for(service, 0)
            yield service
        finally:
            service.stop()
            thread.join()


def server_seconds() -> float:
    """CPU time of the server's threads: its loop, the predictor, and those that make reports."""
    threads = [t for t in threading.enumerate() if t.name.startswith(("http", "predict", "asyncio"))]
    return sum(time.clock_gettime(time.pthread_getcpuclockid(t.ident)) for t in threads if t.ident)


def drain(service: Service, events: int) -> tuple[float, float]:
    """Over a backlog, from the first commit: events a second, and the server's share of a core."""
    (start, first), before = wait_for(service, 1), server_seconds()
    (end, last), after = wait_for(service, events), server_seconds()
    return (last - first) / (end - start), (after - before) / (end - start)


def throughput(
    kafka: KafkaSettings, topic: str, events: int, others: Executor, client: tuple[str, float] | None
) -> tuple[float, float]:
    """With no server at all, or with one client that asks for a path and pauses, again and again."""
    with running(kafka, topic) as service:
        if client is None:
            return drain(service, events)
        with serve(service, "127.0.0.1:0", None) as url:
            asking = others.submit(ask, url, client[0], 3600, client[1])
            measured = drain(service, events)
        asking.result()
        return measured


def latency(kafka: KafkaSettings, topic: str, rate: float, seconds: float, others: Executor) -> None:
    before = send(kafka, topic, BLOCK)
    with running(kafka, topic) as service, serve(service, "127.0.0.1:0", None) as url:
        wait_for(service, before)
        show("idle", others.submit(ask, url, "/predict", seconds, 0.005).result())
        feeding = others.submit(send, kafka, topic, int(rate * (seconds + 2)), rate)
        start, first = wait_for(service, before + 1)
        times = others.submit(ask, url, "/predict", seconds, 0.005).result()
        reached = (published(service) - first) / (time.perf_counter() - start)
        show(f"at {reached:,.0f} events/s (half the peak is {rate:,.0f})", times)
        feeding.result()


def show(when: str, times: list[float]) -> None:
    median, high = np.percentile(times, [50, 99])
    print(f"/predict {when}: median {median:.2f} ms, 99th percentile {high:.2f} ms, of {len(times):,}")


def measure(kafka: KafkaSettings, topic: str, options: argparse.Namespace) -> None:
    clients = {
        "no server": None,
        "a scrape a second": ("/metrics", 1.0),
        "/predict without pause": ("/predict", 0.0),
    }
    rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in clients}
    events = send(kafka, topic, options.events)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as others:
        list(others.map(start_worker, range(2)))
        for _, name in itertools.product(range(options.rounds), clients):
            rounds[name].append(throughput(kafka, topic, events, others, clients[name]))
        peak = statistics.median(rate for rate, _ in rounds["no server"])
        for name, found in rounds.items():
            rate, share = np.median(found, axis=0)
            print(
                f"{name}: {rate:,.0f} events/s ({rate / peak - 1:+.1%}), from {min(found)[0]:,.0f} to "
                f"{max(found)[0]:,.0f}; the server took {share:.1%} of a core"
            )
        latency(kafka, f"{topic}-live", peak / 2, options.seconds, others)


def start_worker(_: int) -> None:
    """Makes a worker import this module before anything is timed."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bootstrap", help="a broker to use; without it, one is started")
    parser.add_argument("--events", type=int, default=1_500_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=15, help="for each measure of latency")
    options = parser.parse_args()
    topic = f"http-{uuid.uuid4().hex[:8]}"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address = options.bootstrap or stack.enter_context(Broker(folder)).address
        try:
            measure(KafkaSettings((address,)), topic, options)
        finally:
            admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
            made = [name for name in admin.list_topics(timeout=30).topics if name.startswith(topic)]
            for deletion in admin.delete_topics(made).values() if made else ():
                deletion.result()


if __name__ == "__main__":
    main()
