"""`stream-perc run` and `feed` beside their peers on real Apache Kafka, as Markdown tables.

    python -m benchmarks.kafka [--rows numbers,text] [--data FOLDER] [--bootstrap HOST:PORT]

Each side is a process that works through the same backlog and publishes every prediction. It is timed by what
a read_committed client sees, from its first prediction to its last or to the time limit. A peer that goes one
event at a time keeps a steady pace, and gets half the limit. Ours runs at its defaults: exactly once, with
the certificate and the baselines. Its first labels cost the most, so a shorter backlog gives a lower ratio.
`feed` is timed whole, start-up included. Of several repeats, the one with the median ratio is shown.
"""

import argparse
import contextlib
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.kafka import inputs
from benchmarks.kafka.bench import Bench, Measured, limited, schema_registry
from benchmarks.options import streams
from benchmarks.sheet import RATIO, Goal, Sheet
from scripts.broker import Broker

PEERS = {
    "usual": ("usual loop", None),
    "fast": ("fast loop", Goal(2, 4)),
    "mini_batch": ("mini-batch loop", Goal(1, 2)),
    "feed": ("producer loop", Goal(1, 2)),
}
_FIGURES = "events/s", "CPU µs each", "peak MB"
_USUAL_BYTES = 300
"""Of an event. A stream of larger ones gets a backlog of fewer."""


class Work(NamedTuple):
    title: str
    source: inputs.Source = inputs.numbers
    peers: tuple[str, ...] = ("fast",)
    needs: str = ""
    """What the fast loop must do beyond scaling numbers for two classes."""
    options: tuple[str, ...] = ()
    producer: Mapping[str, Any] | None = None
    share: float = 1
    """Of --events, so that each run lasts some seconds."""
    records_each: int = 1
    partitions: int = 1


def generated(registry: str) -> dict[str, Work]:
    perceptron, avro = ("--learner", "perceptron"), ("--schema-registry", registry)
    return {
        "numbers": Work("20 numbers, `auto`"),
        "perceptron": Work(
            "20 numbers, `perceptron`", peers=("usual", "mini_batch"), options=perceptron, share=2
        ),
        "mixed": Work("levels and numbers", inputs.mixed, needs="general"),
        "text": Work("text", inputs.text, needs="general"),
        "keys": Work("keys that vary", inputs.sparse(1000, 20), needs="sparse"),
        "avro": Work("Avro", inputs.avro, needs="avro", options=avro),
        "late": Work("late labels", inputs.late_labels, records_each=2, share=0.75),
        "classes": Work("26 classes", inputs.many_classes, needs="classes", share=0.5),
        "single": Work("one record a batch", producer={"batch.num.messages": 1, "acks": 1}, share=0.5),
        "zstd": Work("zstd", producer={"compression.type": "zstd", "linger.ms": 100}),
    }


def real(name: str, path: Path) -> Work:
    source, classes = inputs.repeated(path)
    share = min(1, _USUAL_BYTES / next(source(0)).length.mean())
    needs = "general" if classes == 2 else "general,classes"
    return Work(f"{name}, repeated", source, needs=needs, share=share)


SWEEPS = {
    "partitions": [Work(f"{n} partition{'s' * (n > 1)}", share=0.5, partitions=n) for n in (1, 8, 64)],
    "width": [
        Work(f"10 of {n:,} features", inputs.sparse(n, 10), share=0.5) for n in (10, 100, 1000, 10_000)
    ],
}
LIMITS = "memory", "idle"
NAMES = [*generated(""), "feed", *SWEEPS, *LIMITS]

Race = list[tuple[Measured, str, Measured]]
"""Ours beside each peer, by the peer's name."""


class Tables:
    def __init__(self, sheet: Sheet, bench: Bench, arguments: argparse.Namespace) -> None:
        self._sheet, self._bench, self._arguments = sheet, bench, arguments

    def warm_up(self) -> None:
        """A new broker compiles its own code for some seconds, on the cores of whoever comes first."""
        self._alone(Work(""), self._arguments.seconds)

    def compare(self, work: Work) -> None:
        self._median(work.title, lambda: self._race(work))

    def feed(self) -> None:
        bench, events = self._bench, 2 * self._arguments.events
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            for chunk in limited(inputs.numbers(self._arguments.seed), events):
                file.write(chunk.data[: chunk.start[-1] + chunk.length[-1] + 1])
            file.flush()
            # An extra run compiles any kernel that is not yet in the cache.
            bench.our_feed(path := file.name, events)
            self._median(
                "`feed`", lambda: [(bench.our_feed(path, events), "feed", bench.peer_feed(path, events))]
            )

    def sweep(self, work: Work) -> None:
        events, measured = self._alone(work, self._arguments.seconds)
        self._sheet.row(work.title, f"{events:,}", *_cells(measured))

    def memory(self) -> None:
        (few, short), (many, long) = (self._alone(Work("", share=share), math.inf) for share in (0.5, 5))
        for events, measured in (few, short), (many, long):
            title, peak = f"resident, through a backlog of {events:,}", measured.resident / 1e6
            self._sheet.judged(title, f"{peak:.0f} MB", "under 600 MB", met=peak < 600)
        growth = long.resident / short.resident - 1
        self._sheet.judged("growth between the two", f"{growth:.1%}", "flat: under 10%", met=growth < 0.1)

    def idle(self) -> None:
        for partitions in 1, 64:
            with self._loaded(Work("", share=0.05, partitions=partitions)) as (topic, events):
                share = self._bench.idle(topic, events)
            title = f"idle, with {partitions} partition{'s' * (partitions > 1)}"
            self._sheet.judged(title, f"{share:.1%} of a core", "under 3%", met=share < 0.03)

    @contextlib.contextmanager
    def _loaded(self, work: Work) -> Iterator[tuple[str, int]]:
        events = math.ceil(self._arguments.events * work.share / inputs.CHUNK) * inputs.CHUNK
        with self._bench.topic(work.partitions) as topic:
            chunks = limited(work.source(self._arguments.seed), events * work.records_each)
            self._bench.load(topic, chunks, work.producer)
            yield topic, events

    def _alone(self, work: Work, seconds: float) -> tuple[int, Measured]:
        with self._loaded(work) as (topic, events):
            return events, self._bench.ours(topic, events, seconds)

    def _race(self, work: Work) -> Race:
        race, limit = [], self._arguments.seconds
        with self._loaded(work) as (topic, events):
            ours = self._bench.ours(topic, events, limit, work.options)
            for name in work.peers:
                seconds, needs = limit if name == "mini_batch" else limit / 2, filter(None, [work.needs])
                race.append((ours, name, self._bench.peer(name, topic, events, seconds, *needs)))
        return race

    def _median(self, title: str, run: Callable[[], Race]) -> None:
        for repeats in zip(*(run() for _ in range(self._arguments.repeats)), strict=True):
            ranked = sorted(repeats, key=lambda repeat: repeat[0].rate / repeat[2].rate)
            ours, name, theirs = ranked[(len(ranked) - 1) // 2]
            peer, goal = PEERS[name]
            cells = *_cells(ours), peer, *_cells(theirs)[:2]
            self._sheet.ratio(title, *cells, ratio=ours.rate / theirs.rate, goal=goal)


def _cells(measured: Measured) -> tuple[str, str, str]:
    resident = f"{measured.resident / 1e6:.0f}" if measured.resident else ""
    return f"{round(measured.rate, -2):,.0f}", f"{measured.cpu * 1e6:.1f}", resident


@contextlib.contextmanager
def _tables(sheet: Sheet, arguments: argparse.Namespace) -> Iterator[Tables]:
    if arguments.bootstrap:
        yield Tables(sheet, Bench(arguments.bootstrap), arguments)
        return
    # A deleted topic that lingered would be written to the disk during the next row.
    at_once = {"log.segment.delete.delay.ms": "0"}
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), properties=at_once) as broker:
        tables = Tables(sheet, Bench(broker.address), arguments)
        tables.warm_up()
        yield tables


def show(sheet: Sheet, arguments: argparse.Namespace) -> None:
    """Those of the chosen rows that need Kafka."""
    rows, paths = arguments.rows, streams(arguments.data)
    if not set(rows) & {*NAMES, *paths}:
        return
    with schema_registry() as registry, _tables(sheet, arguments) as tables:
        works = generated(registry)
        if chosen := [name for name in rows if name in (*works, "feed", *paths)]:
            sheet.head("work", *_FIGURES, "peer", *_FIGURES[:2], *RATIO)
            for name in chosen:
                tables.feed() if name == "feed" else tables.compare(
                    works.get(name) or real(name, paths[name])
                )
        if swept := [work for name in rows for work in SWEEPS.get(name, ())]:
            sheet.head("`auto` on", "events", *_FIGURES)
            for work in swept:
                tables.sweep(work)
        if chosen := [name for name in rows if name in LIMITS]:
            sheet.head("`auto` on 20 numbers", "figure", "must", "met")
            for name in chosen:
                tables.memory() if name == "memory" else tables.idle()
