"""Finding the broker that a request must go to, and trying again when that changes."""

import copy
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from kafka import errors
from kafka.future import Future
from kafka.protocol.metadata import CoordinatorType, FindCoordinatorRequest, MetadataRequest

from stream_perc.kafka.congestion import Throttle
from stream_perc.kafka.interface import BrokerUnavailable, MissingTopic, Partition
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire.errors import check, check_name, explain
from stream_perc.kafka.wire.pool import ConnectionPool, Node

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.5
_FAILOVER_SECONDS = 30.0
"""A cluster that answers gets this long to replace a broker. By default it notices a death in 9 to 18 s."""
_HEDGE_SECONDS = 0.3
"""A broker that is silent for this long may be cut off, so the next is asked as well."""


class BrokerInfo(NamedTuple):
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


@dataclass
class ClusterState:
    """What the clients of one `KafkaBroker` share, so that a new one needs no bootstrap address."""

    throttle: Throttle = field(default_factory=Throttle)
    metadata: Any = None
    """The latest response."""


class Client(ConnectionPool):
    """Its calls raise kafka-python's errors, and `retry` turns those into the interface's."""

    def __init__(self, settings: KafkaSettings, shared: ClusterState) -> None:
        super().__init__(settings, shared.throttle)
        self._shared, self._cluster = shared, self._connections.cluster
        self._leaders: dict[Partition, Leader] = {}
        self._coordinators: dict[tuple[int, str], Node] = {}
        self._first: Node | None = None
        self._reachable = False

    def retry(self, attempt: Callable[[], T], timeout: float) -> T:
        """Make attempts, further and further apart, while they fail in a way that may pass."""
        began, pause = time.monotonic(), _FIRST_PAUSE
        while True:
            try:
                return attempt()
            except errors.KafkaError as error:
                self.fail(error, time.monotonic() - began, timeout)
            self._closed.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def fail(self, error: Exception, seconds: float, timeout: float) -> None:
        """Raise the interface's error, unless it is worth trying again after failing for this many seconds.

        Leaders and coordinators are then asked for afresh, of another broker, in case this one is cut off.
        """
        failure = explain(error, self.settings)
        if not isinstance(error, errors.ConcurrentTransactionsError):
            self._leaders.clear()
            self._coordinators.clear()
            self._first = self._nodes()[:2][-1]
        timeout = max(timeout, _FAILOVER_SECONDS) if self._reachable else timeout
        if not isinstance(failure, BrokerUnavailable) or seconds > timeout:
            raise failure from None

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

    def find_broker(self) -> BrokerInfo:
        """One that answers now."""
        self.metadata()
        found = self._cluster.broker_metadata(node := self._nodes()[0])
        if (versions := self._connection(node).broker_version_data) is None:
            raise errors.NodeNotReadyError(f"broker {node}")
        host = f"[{found.host}]" if ":" in found.host else found.host
        return BrokerInfo(f"{host}:{found.port}", versions)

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
        led: dict[int, dict[Partition, int]] = {}
        for partition in partitions:
            node, epoch = self.leader(partition)
            led.setdefault(node, {})[partition] = epoch
        return led

    def group_coordinator(self, group: str) -> Node:
        return self._coordinator(CoordinatorType.GROUP, group, f"group {group!r}")

    def transaction_coordinator(self, transactional_id: str) -> Node:
        subject = f"transactional id {transactional_id!r}"
        return self._coordinator(CoordinatorType.TRANSACTION, transactional_id, subject)

    def _nodes(self) -> list[Node]:
        """All that are known, in the order in which to ask them."""
        if not self._cluster.brokers() and self._shared.metadata:
            self._cluster.update_metadata(self._shared.metadata)
        nodes = [broker.node_id for broker in self._cluster.bootstrap_brokers() + self._cluster.brokers()]
        first = nodes.index(self._first) if self._first in nodes else 0
        return nodes[first:] + nodes[:first]

    def _send_copy(self, node: Node, request: Any) -> Any:
        """A request takes on the version of the connection that sends it."""
        try:
            return self.send(node, copy.copy(request))
        except errors.RetriableError as error:
            return Future().failure(error)

    def _coordinator(self, kind: Any, key: str, subject: str) -> Node:
        if (kind, key) not in self._coordinators:
            response = self.call_any(FindCoordinatorRequest(key=key, key_type=kind.value, max_version=3))
            check(response, subject)
            self._coordinators[kind, key] = self._cluster.add_coordinator(response, kind, key)
        return self._coordinators[kind, key]
