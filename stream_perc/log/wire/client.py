"""Requests to a cluster's brokers, on the caller's own thread and within a time limit."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias, TypeVar

from kafka import errors
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import CoordinatorType, FindCoordinatorRequest, MetadataRequest

from stream_perc.log.protocol import MissingTopic, Partition, Unavailable
from stream_perc.log.settings import KafkaSettings
from stream_perc.log.wire.failures import check, check_name, explain
from stream_perc.log.wire.options import REQUEST_SECONDS, connection_options
from stream_perc.log.wire.private import Connections, socket_of

T = TypeVar("T")
Node: TypeAlias = int | str

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.5


def by_topic(items: Mapping[Partition, T]) -> list[tuple[str, list[T]]]:
    """Requests list their partitions under their topics."""
    topics: dict[str, list[T]] = {}
    for partition, item in items.items():
        topics.setdefault(partition.topic, []).append(item)
    return list(topics.items())


def _low_water(sock: socket.socket, size: int) -> None:
    """The socket may have been closed, and not every system has such a mark."""
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)


class _Selector(selectors.PollSelector):
    """kafka-python registers a socket anew for every wait, which under poll takes no system call."""

    def get_key(self, fileobj: Any) -> selectors.SelectorKey:
        # The usual error spells out the socket's addresses, which takes four.
        for key in self.get_map().values():
            if key.fileobj is fileobj:
                return key
        raise KeyError


class Client:
    """It serves one thread at a time, but any thread may close it, which ends a call under way.

    Its calls raise kafka-python's errors, and `retry` turns those into the log's.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        options = connection_options(settings)
        self._loop = NetworkSelector(selector=_Selector, slow_task_threshold_secs=0)
        self._connections = Connections(
            self._loop, reconnect_backoff_ms=0, reconnect_backoff_max_ms=0, **options
        )
        self._cluster = self._connections.cluster
        self._leaders: dict[Partition, int] = {}
        self._coordinators: dict[tuple[int, str], Node] = {}
        self._gathering: list[socket.socket] = []
        self._turn = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def retry(self, attempt: Callable[[], T], patience: float) -> T:
        """Make attempts, further and further apart, while they fail in a way that may pass."""
        deadline, pause = time.monotonic() + patience, _FIRST_PAUSE
        while True:
            try:
                return attempt()
            except errors.KafkaError as error:
                failure = explain(error, self.settings)
                if not isinstance(error, errors.ConcurrentTransactionsError):
                    self.forget()
                if not isinstance(failure, Unavailable) or time.monotonic() + pause > deadline:
                    raise failure from None
            self._closed.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def forget(self) -> None:
        """Look up leaders and coordinators afresh."""
        self._leaders.clear()
        self._coordinators.clear()

    def send(self, node: Node, request: Any) -> Any:
        """A future for the response. The response comes, and a large request leaves, only during `wait`."""
        with self._open():
            try:
                return self._connections.get_connection(node, refresh_metadata_on_err=False).send_request(
                    request
                )
            except errors.UnknownBrokerIdError:
                raise errors.NodeNotReadyError(f"broker {node}") from None

    def gather(self, node: Node, size: int) -> None:
        """Have the system take in up to `size` bytes from a broker, from now until the next `wait`.

        Linux is slow to acknowledge what nobody reads, which stalls the broker, unless it is below the
        socket's low-water mark.
        """
        with self._open():
            if sock := socket_of(self._connections.get_connection(node, refresh_metadata_on_err=False)):
                _low_water(sock, size)
                self._gathering.append(sock)

    def wait(self, timeout: float) -> None:
        """Move bytes once, waiting at most `timeout` for there to be any."""
        with self._open():
            while self._gathering:
                _low_water(self._gathering.pop(), 1)
            self._loop.poll(timeout_ms=max(timeout, 0) * 1000)

    def disconnect(self, node: Node) -> None:
        """Fail every request to a broker that has not answered."""
        with self._open():
            self._connections.get_connection(node, refresh_metadata_on_err=False).close(
                errors.KafkaConnectionError(f"no answer in {REQUEST_SECONDS:.0f} s")
            )

    def result(self, node: Node, future: Any) -> Any:
        deadline = time.monotonic() + REQUEST_SECONDS
        while not future.is_done and (left := deadline - time.monotonic()) > 0:
            self.wait(left)
        if not future.is_done:
            self.disconnect(node)
        if future.failed():
            raise future.exception
        return future.value

    def call(self, node: Node, request: Any) -> Any:
        return self.result(node, self.send(node, request))

    def call_any(self, request: Any) -> Any:
        """Ask whichever broker answered last, or after a failure the next."""
        nodes = [broker.node_id for broker in self._cluster.bootstrap_brokers() + self._cluster.brokers()]
        try:
            return self.call(nodes[self._turn % len(nodes)], request)
        except errors.KafkaError:
            self._turn += 1
            raise

    def metadata(self, *topics: str) -> Any:
        """Ask about topics, without creating any, and note their leaders."""
        for topic in topics:
            check_name(topic)
        names = [MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics]
        response = self.call_any(
            MetadataRequest(topics=names, allow_auto_topic_creation=False, min_version=4)
        )
        self._cluster.update_metadata(response)
        for topic in response.topics:
            if topic.error_code == errors.UnknownTopicOrPartitionError.errno:
                raise MissingTopic(topic.name)
            check(topic, f"topic {topic.name!r}")
            for partition in topic.partitions:
                self._leaders[Partition(topic.name, partition.partition_index)] = partition.leader_id
        return response

    def leader(self, partition: Partition) -> int:
        """The broker that leads the partition, or while none does -1, to which every request fails."""
        if partition not in self._leaders:
            self.metadata(partition.topic)
        if partition not in self._leaders:
            raise MissingTopic(str(partition))
        return self._leaders[partition]

    def by_leader(self, items: Mapping[Partition, T]) -> dict[int, dict[Partition, T]]:
        shares: dict[int, dict[Partition, T]] = {}
        for partition, item in items.items():
            shares.setdefault(self.leader(partition), {})[partition] = item
        return shares

    def group_coordinator(self, group: str) -> Node:
        return self._coordinator(CoordinatorType.GROUP, group, f"group {group!r}")

    def transaction_coordinator(self, transactional_id: str) -> Node:
        subject = f"transactional id {transactional_id!r}"
        return self._coordinator(CoordinatorType.TRANSACTION, transactional_id, subject)

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        self._loop.wakeup()
        # Only a look-up of a host's name can keep the lock, and then the sockets are left to the collector.
        if self._lock.acquire(timeout=0.5):
            try:
                self._connections.close()
                self._loop.close()
            finally:
                self._lock.release()

    def _coordinator(self, kind: Any, key: str, subject: str) -> Node:
        if (kind, key) not in self._coordinators:
            response = self.call_any(FindCoordinatorRequest(key=key, key_type=kind.value, max_version=3))
            check(response, subject)
            self._coordinators[kind, key] = self._cluster.add_coordinator(response, kind, key)
        return self._coordinators[kind, key]

    @contextmanager
    def _open(self) -> Iterator[None]:
        if not self._closed.is_set():
            with self._lock:
                if not self._closed.is_set():
                    yield
                    return
        raise Unavailable("the connection to Kafka was closed")
