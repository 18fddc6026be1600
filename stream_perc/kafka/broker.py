"""The broker interface on Apache Kafka."""

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.core.headers import header_values
from stream_perc.kafka.interface import Broker, BrokerUnavailable, MissingTopic, Partition, Topic
from stream_perc.kafka.outgoing import Outgoing
from stream_perc.kafka.partitioner import partitions_of
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire import admin
from stream_perc.kafka.wire.accumulator import KafkaWriter
from stream_perc.kafka.wire.batch_decoder import Batches
from stream_perc.kafka.wire.batch_encoder import ProducerIdentity, RecordBatch, Unframed
from stream_perc.kafka.wire.client import Client, ClusterState
from stream_perc.kafka.wire.fetcher import KafkaReader
from stream_perc.kafka.wire.group_member import KafkaMember

P = ParamSpec("P")
T = TypeVar("T")
C = TypeVar("C", Client, KafkaMember, KafkaWriter)

_RETRY_SECONDS = 2.0
"""Seconds for which a request is retried while no broker answers. The caller decides whether to go on."""


def _retried(attempt: Callable[Concatenate[Client, P], T]) -> Callable[Concatenate["KafkaBroker", P], T]:
    """An admin request as a method. Each calling thread has a client to itself, so none waits for another."""

    def method(broker: "KafkaBroker", /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            client = broker._idle.pop()
        except IndexError:
            client = broker._client()
        try:
            return client.retry(lambda: attempt(client, *args, **kwargs), _RETRY_SECONDS)
        finally:
            broker._idle.append(client)

    return method


class KafkaBroker(Broker):
    """It connects on first use. Closing it, from any thread, ends every call that is waiting."""

    describe = _retried(admin.describe)
    config = _retried(admin.config)
    offsets = _retried(admin.offsets)
    committed = _retried(admin.committed)
    leader_epochs = _retried(admin.leader_epochs)
    members = _retried(admin.members)
    _create = _retried(admin.create)
    _describe_new = _retried(admin.describe_new)
    _find_broker = _retried(Client.find_broker)

    def __init__(self, settings: KafkaSettings) -> None:
        self._shared = ClusterState()
        self.throttle = self._shared.throttle
        self._settings = settings
        self._lock = threading.Lock()
        self._closed = False
        self._made: weakref.WeakSet[Client | KafkaMember | KafkaWriter] = weakref.WeakSet()
        self._idle = [self._client()]

    def create(self, topic: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> Topic:
        # Looking first spares a client the right to create topics that are already there.
        try:
            return self.describe(topic)
        except MissingTopic:
            self._create(topic, partitions, config or {})
        return self._describe_new(topic)

    def reader(self) -> KafkaReader:
        return KafkaReader(self._client())

    def member(self, group: str, topics: Sequence[str], *, spread: bool = False) -> KafkaMember:
        compile_kernels()
        return self._own(KafkaMember(self._settings, self.throttle, self._find_broker, group, topics, spread))

    def writer(self, transactional_id: str | None = None) -> KafkaWriter:
        client = self._client()
        try:
            return self._own(KafkaWriter(client, transactional_id))
        except BaseException:
            client.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
            made = list(self._made)
        with ThreadPoolExecutor(len(made) + 1) as pool:
            list(pool.map(lambda part: part.close(), [part for part in made if not isinstance(part, Client)]))
        for part in made:
            if isinstance(part, Client):
                part.close()

    def _client(self) -> Client:
        return self._own(Client(self._settings, self._shared))

    def _own(self, part: C) -> C:
        with self._lock:
            if not self._closed:
                self._made.add(part)
                return part
        part.close()
        raise BrokerUnavailable("the connection to Kafka was closed")


def compile_kernels() -> None:
    """Compile or load the kernels of this package, by taking one record through them. It needs no broker."""
    partitions_of(Spans.of([b"key"]), 1)
    header_values(Spans.nulls(1), "")
    batch = RecordBatch(1000)
    batch.add(Unframed.of(Outgoing.of(Spans.of([b"{}"]), None, None, None)), np.arange(1))
    Batches(Partition("", 0), 0, bytes(batch.seal(ProducerIdentity(0, 0, False), 0))).take(1)
