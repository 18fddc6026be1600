"""Requests to a cluster's brokers, on the caller's own thread and within a time limit."""

import copy
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

from kafka import errors
from kafka.future import Future
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import CoordinatorType, FindCoordinatorRequest, MetadataRequest

from stream_perc.log.congestion import Throttle
from stream_perc.log.protocol import MissingTopic, Partition, Unavailable
from stream_perc.log.settings import KafkaSettings
from stream_perc.log.wire.failures import check, check_name, explain
from stream_perc.log.wire.options import REQUEST_SECONDS, connection_options
from stream_perc.log.wire.private import Connections, socket_of

T = TypeVar("T")
Node: TypeAlias = int | str

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.5
_FAILOVER_SECONDS = 30.0
"""A cluster that answers gets this long to replace a broker. By default it notices a death in 9 to 18 s."""
_HEDGE_SECONDS = 0.3
_NEVER_MS = 24 * 3_600_000
"""kafka-python's own time limit would cut off a large response that is still arriving."""


class Broker(NamedTuple):
    address: str
    versions: Any
    """Those that it offers of each API."""


class Leader(NamedTuple):
    node: int
    """-1 while there is none, and every request to that fails."""
    epoch: int
    """A broker refuses a request with any other. Without it, a former leader answers from its own copy."""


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


@dataclass
class Shared:
    """What the clients of one log learn together, so that a new one needs no bootstrap address."""

    throttle: Throttle = field(default_factory=Throttle)
    metadata: Any = None
    """The latest response."""


class Client:
    """It serves one thread at a time, but any thread may close it, which ends a call under way.

    Its calls raise kafka-python's errors, and `retry` turns those into the log's. A connection is given up
    once nothing has moved on it for REQUEST_SECONDS, which is also the longest that a throttle is sat out.
    """

    def __init__(self, settings: KafkaSettings, shared: Shared) -> None:
        self.settings, self.throttle, self._shared = settings, shared.throttle, shared
        options = connection_options(settings)
        self._loop = NetworkSelector(selector=_Selector, slow_task_threshold_secs=0)
        self._connections = Connections(
            self._loop, reconnect_backoff_ms=0, reconnect_backoff_max_ms=0, **options
        )
        self._cluster = self._connections.cluster
        self._leaders: dict[Partition, Leader] = {}
        self._coordinators: dict[tuple[int, str], Node] = {}
        self._gathering: list[socket.socket] = []
        self._first: Node | None = None
        self._reachable = False
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def retry(self, attempt: Callable[[], T], patience: float) -> T:
        """Make attempts, further and further apart, while they fail in a way that may pass."""
        began, pause = time.monotonic(), _FIRST_PAUSE
        while True:
            try:
                return attempt()
            except errors.KafkaError as error:
                self.fail(error, time.monotonic() - began, patience)
            self._closed.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def fail(self, error: Exception, seconds: float, patience: float) -> None:
        """Raise the log's error, unless it is worth trying again after failing for this many seconds.

        Leaders and coordinators are then asked for afresh, of another broker, in case this one is cut off.
        """
        failure = explain(error, self.settings)
        if not isinstance(error, errors.ConcurrentTransactionsError):
            self._leaders.clear()
            self._coordinators.clear()
            self._first = self._nodes()[:2][-1]
        patience = max(patience, _FAILOVER_SECONDS) if self._reachable else patience
        if not isinstance(failure, Unavailable) or seconds > patience:
            raise failure from None

    def ready(self, node: Node) -> bool:
        """Whether a request can go to this broker now. Only `wait` ends a throttle."""
        if self._connection(node).paused:
            self.wait(0)
        if self._connection(node).paused:
            self.expire(node, 0)
        return not self._connection(node).paused

    def send(self, node: Node, request: Any) -> Any:
        """A future for the response. The response comes, and a large request leaves, only during `wait`."""
        while not self.ready(node):
            self.wait(1)
        connection = self._connection(node)
        with self._open():
            return connection.send_request(request, _NEVER_MS).add_callback(self._note_throttle)

    def gather(self, node: Node, size: int) -> None:
        """Have the system take in up to `size` bytes from a broker, from now until the next `wait`.

        Linux is slow to acknowledge what nobody reads, which stalls the broker, unless it is below the
        socket's low-water mark.
        """
        if sock := socket_of(self._connection(node)):
            _low_water(sock, size)
            self._gathering.append(sock)

    def wait(self, timeout: float) -> None:
        """Move bytes once, waiting at most `timeout` for there to be any."""
        with self._open():
            while self._gathering:
                _low_water(self._gathering.pop(), 1)
            self._loop.poll(timeout_ms=max(timeout, 0) * 1000)

    def expire(self, node: Node, since: float) -> None:
        """After a `wait`, disconnect if no byte has moved for too long, counting from `since` at the most."""
        transport = self._connection(node).transport
        if time.monotonic() - max(since, transport.last_activity if transport else 0) > REQUEST_SECONDS:
            self.disconnect(node)

    def disconnect(self, node: Node) -> None:
        """Fail every request to a broker that has not answered."""
        connection = self._connection(node)
        with self._open():
            connection.close(errors.KafkaConnectionError(f"no answer in {REQUEST_SECONDS:.0f} s"))

    def result(self, node: Node, future: Any) -> Any:
        began = time.monotonic()
        while not future.is_done:
            self.wait(1)
            if not future.is_done:
                self.expire(node, began)
        if future.failed():
            raise future.exception
        return future.value

    def call(self, node: Node, request: Any) -> Any:
        return self.result(node, self.send(node, request))

    def call_any(self, request: Any) -> Any:
        """Ask the broker that answered last. If it fails or is slow, ask the next as well, and so on."""
        unasked = self._nodes()
        asked: dict[Node, tuple[Any, float]] = {}
        self._reachable, hedge_at = False, 0.0
        while True:
            for node, (future, _) in asked.items():
                if future.succeeded():
                    self._first, self._reachable = node, True
                    return future.value
                if future.failed() and not isinstance(future.exception, errors.RetriableError):
                    raise future.exception
            pending = {node: sent for node, (future, sent) in asked.items() if not future.is_done}
            if unasked and (not pending or time.monotonic() >= hedge_at):
                node, hedge_at = unasked.pop(0), time.monotonic() + _HEDGE_SECONDS
                asked[node] = self._send_copy(node, request), time.monotonic()
            elif not pending:
                raise next(iter(asked.values()))[0].exception
            else:
                self.wait(hedge_at - time.monotonic() if unasked else 1)
                for node, sent in pending.items():
                    if not asked[node][0].is_done:
                        self.expire(node, sent)

    def find_broker(self) -> Broker:
        """One that answers now."""
        self.metadata()
        found = self._cluster.broker_metadata(node := self._nodes()[0])
        if (versions := self._connection(node).broker_version_data) is None:
            raise errors.NodeNotReadyError(f"broker {node}")
        host = f"[{found.host}]" if ":" in found.host else found.host
        return Broker(f"{host}:{found.port}", versions)

    def metadata(self, *topics: str) -> Any:
        """Ask about topics, without creating any, and note their leaders."""
        for topic in topics:
            check_name(topic)
        names = [MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics]
        response = self.call_any(
            MetadataRequest(topics=names, allow_auto_topic_creation=False, min_version=4)
        )
        if not response.brokers:
            # A broker that has only just started knows no topic either.
            raise errors.MetadataEmptyBrokerList("a broker has not yet joined the cluster")
        self._cluster.update_metadata(response)
        self._shared.metadata = response
        for topic in response.topics:
            if topic.error_code == errors.UnknownTopicOrPartitionError.errno:
                raise MissingTopic(topic.name)
            check(topic, f"topic {topic.name!r}")
            for found in topic.partitions:
                leader = Leader(found.leader_id, found.leader_epoch)
                self._leaders[Partition(topic.name, found.partition_index)] = leader
        return response

    def leader(self, partition: Partition) -> Leader:
        if partition not in self._leaders:
            self.metadata(partition.topic)
        if partition not in self._leaders:
            raise MissingTopic(str(partition))
        return self._leaders[partition]

    def by_leader(self, partitions: Iterable[Partition]) -> dict[int, dict[Partition, int]]:
        """For each broker, the partitions that it leads, with their leader epochs."""
        shares: dict[int, dict[Partition, int]] = {}
        for partition in partitions:
            node, epoch = self.leader(partition)
            shares.setdefault(node, {})[partition] = epoch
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

    def _nodes(self) -> list[Node]:
        """All that are known, in the order in which to ask them."""
        if not self._cluster.brokers() and self._shared.metadata:
            self._cluster.update_metadata(self._shared.metadata)
        nodes = [broker.node_id for broker in self._cluster.bootstrap_brokers() + self._cluster.brokers()]
        first = nodes.index(self._first) if self._first in nodes else 0
        return nodes[first:] + nodes[:first]

    def _connection(self, node: Node) -> Any:
        with self._open():
            # Left alone, it holds every connection to the versions of the first broker that it met.
            self._connections.broker_version_data = None
            try:
                return self._connections.get_connection(node, refresh_metadata_on_err=False)
            except errors.UnknownBrokerIdError:
                raise errors.NodeNotReadyError(f"broker {node}") from None

    def _send_copy(self, node: Node, request: Any) -> Any:
        """A request takes on the version of the connection that sends it."""
        try:
            return self.send(node, copy.copy(request))
        except errors.RetriableError as error:
            return Future().failure(error)

    def _note_throttle(self, response: Any) -> None:
        if milliseconds := getattr(response, "throttle_time_ms", 0):
            moves_records = response.name in ("FetchResponse", "ProduceResponse")
            self.throttle.note(min(milliseconds / 1000, REQUEST_SECONDS), moves_records)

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
