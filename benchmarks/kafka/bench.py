"""Loading a topic, and watching a process work through it."""

import contextlib
import http.server
import json
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import confluent_kafka
import numpy as np
import psutil
from confluent_kafka.admin import AdminClient

from benchmarks.kafka.inputs import AVRO_SCHEMA, Chunks
from scripts.broker import free_port
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.interface import Offset, Partition
from stream_perc.kafka.settings import KafkaSettings

_LOOK_SECONDS, _START_SECONDS, _IDLE_SECONDS = 0.02, 300, 5
_FAMILY_SECONDS = 0.5
"""Finding a process's children reads all of /proc, so it is done only this often."""


class Measured(NamedTuple):
    rate: float
    """Predictions a second, as a `read_committed` client sees them, from the first to the last."""
    cpu: float
    """Seconds of CPU for each, in the process and its children."""
    resident: int
    """The most bytes seen, in the process and its children."""


def limited(chunks: Chunks, records: int) -> Chunks:
    while records > 0:
        yield (chunk := next(chunks).take(slice(records)))
        records -= chunk.size


class Bench:
    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self.log = KafkaBroker(KafkaSettings((bootstrap,)))
        self._admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})

    @contextlib.contextmanager
    def topic(self, partitions: int = 1) -> Iterator[str]:
        """A new topic. It is deleted afterwards, with all whose names begin with its own."""
        name = self.log.create(f"bench-{uuid.uuid4().hex[:12]}", partitions).name
        try:
            yield name
        finally:
            made = [topic for topic in self._admin.list_topics(timeout=30).topics if topic.startswith(name)]
            for deletion in self._admin.delete_topics(made).values():
                deletion.result()

    def load(self, topic: str, chunks: Chunks, producer: Mapping[str, Any] | None = None) -> None:
        """Write full batches, dealt round the partitions; or use librdkafka with the settings given."""
        if producer:
            theirs = confluent_kafka.Producer({"bootstrap.servers": self.bootstrap, **producer})
            for chunk in chunks:
                for value in chunk.tolist():
                    theirs.produce(topic, value)
                theirs.flush()
            return
        count = self.log.describe(topic).partitions
        with contextlib.closing(self.log.writer()) as writer:
            for chunk in chunks:
                writer.send(topic, np.arange(chunk.size, dtype=np.int32) % count, chunk)
            writer.commit()

    def ours(self, topic: str, events: int, seconds: float, options: Sequence[str] = ()) -> Measured:
        """A run that had to compile a kernel is made again."""
        for name in f"{topic}-first", f"{topic}-again":
            output = self.log.create(f"{name}.predictions").name
            with _running(self._run(topic, ["--name", name, *options])) as (process, messages):
                measured, finished = self._watch(process, output, events, seconds)
                if b"Compiling" not in os.pread(messages.fileno(), 1 << 16, 0):
                    break
        if finished and (found := self._count(output)) != events:
            raise SystemExit(f"{found:,} predictions were published for {events:,} events")
        return measured

    def peer(self, name: str, topic: str, events: int, seconds: float, *arguments: str) -> Measured:
        output = self.log.create(f"{topic}.{name}").name
        with _running(self.peer_command(name, topic, *arguments)) as (process, _):
            return self._watch(process, output, events, seconds)[0]

    def idle(self, topic: str, events: int) -> float:
        """The share of a core that the service takes once it has worked through the topic."""
        output = self.log.create(f"{topic}-perc.predictions").name
        with _running(self._run(topic, ())) as (process, _):
            self._watch(process, output, events, _START_SECONDS)
            # The baselines' process may still have some of its sample to work through.
            for _ in range(30):
                before = _cpu(process.children())
                time.sleep(1)
                if _cpu(process.children()) == before:
                    break
            before = _cpu(_family(process))
            time.sleep(_IDLE_SECONDS)
            return (_cpu(_family(process)) - before) / _IDLE_SECONDS

    def our_feed(self, path: str, events: int) -> Measured:
        with self.topic() as topic:
            return self._whole(self.our_command("feed", path, "--topic", topic), topic, events)

    def peer_feed(self, path: str, events: int) -> Measured:
        with self.topic() as topic:
            return self._whole(self.peer_command("feed", topic, path), topic, events)

    def our_command(self, *arguments: str) -> list[str]:
        return [sys.executable, "-m", "stream_perc", *arguments, "--bootstrap", self.bootstrap]

    def peer_command(self, name: str, topic: str, *arguments: str) -> list[str]:
        return [sys.executable, "-m", "benchmarks.kafka.peers", name, self.bootstrap, topic, *arguments]

    def _run(self, topic: str, options: Sequence[str]) -> list[str]:
        return self.our_command("run", "--topic", topic, "--listen", f"127.0.0.1:{free_port()}", *options)

    def _whole(self, command: list[str], topic: str, events: int) -> Measured:
        """A process that writes `events` to a topic and ends, timed with its start-up."""
        began = time.perf_counter()
        with _running(command) as (process, _):
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status or self._end(topic) != events:
            raise SystemExit(f"{' '.join(command)} did not write {events:,} events")
        return Measured(events / seconds, (usage.ru_utime + usage.ru_stime) / events, 0)

    def _end(self, topic: str) -> int:
        return sum(self.log.offsets([Partition(topic, 0)], Offset.LAST_STABLE).values())

    def _watch(
        self, process: psutil.Popen, output: str, events: int, seconds: float
    ) -> tuple[Measured, bool]:
        """Look at the output until it is complete, or for `seconds` after its first prediction."""
        looks, resident, deadline = [(0, 0.0, 0.0)], 0, time.perf_counter() + _START_SECONDS
        family, counted = [process], -math.inf
        while looks[-1][0] < events and (len(looks) < 3 or time.perf_counter() < looks[1][1] + seconds):
            time.sleep(_LOOK_SECONDS)
            if process.poll() is not None or time.perf_counter() > deadline:
                raise SystemExit(f"{' '.join(process.args)} stopped or stalled")
            if (end := self._end(output)) > looks[-1][0]:
                now = time.perf_counter()
                if now > counted + _FAMILY_SECONDS:
                    family, counted = _family(process), now
                looks.append((end, now, _cpu(family)))
                resident = max(resident, sum(member.memory_info().rss for member in family))
                deadline = time.perf_counter() + _START_SECONDS
        if len(looks) < 3:
            raise SystemExit("too few events to time: raise --events")
        count, elapsed, cpu = np.subtract(looks[-1], looks[1])
        return Measured(count / elapsed, cpu / count, resident), looks[-1][0] >= events

    def _count(self, topic: str) -> int:
        position, count, end = 0, 0, self._end(topic)
        with contextlib.closing(self.log.reader()) as reader:
            reader.seek({Partition(topic, 0): 0})
            while position < end:
                for fetched in reader.poll(1):
                    position, count = fetched.position, count + fetched.records.size
        return count


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _cpu(family: list[psutil.Process]) -> float:
    return float(sum(sum(member.cpu_times()[:2]) for member in family))


@contextlib.contextmanager
def _running(command: list[str]) -> Iterator[tuple[psutil.Popen, IO[str]]]:
    """The process and its messages, which are shown only if something fails."""
    with tempfile.TemporaryFile("w+") as messages:
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=messages)
        try:
            yield process, messages
        except SystemExit:
            messages.seek(0)
            sys.stderr.write(messages.read())
            raise
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
            process.wait()


class _Registry(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"schema": json.dumps(AVRO_SCHEMA)}).encode())

    def log_message(self, *_: object) -> None:
        """Silent, to keep the tables clean."""


@contextlib.contextmanager
def schema_registry() -> Iterator[str]:
    """The URL of a stand-in that knows the one schema."""
    with http.server.HTTPServer(("127.0.0.1", 0), _Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
