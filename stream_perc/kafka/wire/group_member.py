"""Membership of a consumer group, through kafka-python's consumer."""

import itertools
import threading
import time
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from typing import Any

from kafka import KafkaConsumer
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor, RebalanceProtocol
from kafka.errors import KafkaError, UnstableOffsetCommitError
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from stream_perc.kafka.assignment import assign
from stream_perc.kafka.congestion import Throttle
from stream_perc.kafka.interface import BrokerError, Fenced, Partition, Refused
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire.client import BrokerInfo, by_topic
from stream_perc.kafka.wire.errors import check_name, explain
from stream_perc.kafka.wire.options import REQUEST_SECONDS, connection_options
from stream_perc.kafka.wire.private import consumer_client, last_heartbeat, poll_coordinator, set_intervals

_STUCK_SECONDS, _REBALANCE_SECONDS = 300, 30
"""The first is Kafka's default for `max.poll.interval.ms`."""
_POLL_SECONDS, _JOIN_SECONDS, _LEAVE_SECONDS = 0.1, 0.5, 0.5
_WITH_OWNED_PARTITIONS = 1
"""The version of the consumer protocol in which members say what they own."""


class KafkaMember(AbstractPartitionAssignor):  # type: ignore[misc]
    """It is also its consumer's assignor, whose methods run on the consumer's I/O thread."""

    def __init__(
        self,
        settings: KafkaSettings,
        throttle: Throttle,
        find_broker: Callable[[], BrokerInfo],
        group: str,
        topics: Sequence[str],
        spread: bool,
    ) -> None:
        """Left to find a broker itself, the consumer would wait out each one that does not answer."""
        for topic in topics:
            check_name(topic)
        self.group = group
        self._settings, self._topics, self._spread = settings, list(topics), spread
        self._throttle, self._find_broker = throttle, find_broker
        self._consumer: Any = None
        self._owned: dict[Partition, int] = {}
        self._numbers = itertools.count(1)
        self._assigned_at = -float("inf")
        self._polled = time.monotonic()
        self._failure: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-member", daemon=True)
        self._thread.start()

    def assignment(self) -> Mapping[Partition, int]:
        if self._failure:
            raise self._failure
        self._polled = time.monotonic()
        return self._owned if self.joined() else {}

    def joined(self) -> bool:
        """A process that was stopped for long must not believe what it knew before."""
        if (consumer := self._consumer) is None or consumer.group_metadata().generation_id < 0:
            return False
        confirmed = max(self._assigned_at, last_heartbeat(consumer))
        return time.monotonic() - confirmed < self._settings.session_timeout

    def group_metadata(self, partitions: Set[Partition]) -> tuple[int, str]:
        """The generation and member id under which to commit these partitions' offsets."""
        consumer = self._consumer
        group = consumer and consumer.group_metadata()
        # The broker takes generation -1 for a commit from outside the group, and checks nothing.
        if not group or group.generation_id < 0 or not partitions <= self._owned.keys():
            raise Fenced(f"this member of group {self.group!r} has lost its partitions")
        if not self.joined():
            raise UnstableOffsetCommitError(f"group {self.group!r} has not answered a heartbeat")
        return group.generation_id, group.member_id

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_JOIN_SECONDS + _LEAVE_SECONDS)

    @property
    def name(self) -> str:
        return "stream-perc-spread" if self._spread else "stream-perc-single"

    def supported_protocols(self) -> list[Any]:
        return [RebalanceProtocol.COOPERATIVE]

    def metadata(self, topics: Set[str]) -> Any:
        if self._consumer is None or self._consumer.group_metadata().generation_id < 0:
            self._owned = {}
        owned = by_topic({partition: partition.number for partition in self._owned})
        return ConsumerProtocolSubscription(
            version=_WITH_OWNED_PARTITIONS, topics=sorted(topics), user_data=b"", owned_partitions=owned
        )

    def assign(self, cluster: Any, members: Sequence[Any]) -> dict[str, Any]:
        owned = {member.member_id: _partitions(member.metadata.owned_partitions or ()) for member in members}
        partitions: set[Partition] = set()
        for topic in {topic for member in members for topic in member.metadata.topics}:
            # A new leader may not have the metadata yet, which is no reason to take partitions away.
            in_use = {p.number for own in owned.values() for p in own if p.topic == topic}
            partitions |= _partitions([(topic, cluster.partitions_for_topic(topic) or in_use)])
        assigned, result = assign(partitions, owned, self._spread), {}
        for member in members:
            subscribed = sorted(p for p in assigned[member.member_id] if p.topic in member.metadata.topics)
            topics = by_topic({partition: partition.number for partition in subscribed})
            result[member.member_id] = ConsumerProtocolAssignment(_WITH_OWNED_PARTITIONS, topics, b"")
        return result

    def on_assignment(self, assignment: Any, generation: int) -> None:
        partitions = sorted(_partitions(assignment.assigned_partitions))
        self._owned = {p: self._owned.get(p) or next(self._numbers) for p in partitions}
        self._assigned_at = time.monotonic()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                if self._wanted():
                    self._stay_in_group()
            except BrokerError:
                pass
            except KafkaError as error:
                if isinstance(failure := explain(error, self._settings), Refused):
                    self._failure = failure
                    return
            except Exception as error:
                # Lost with this thread, it would leave the process waiting for partitions for ever.
                self._failure = error
                return
            self._closing.wait(_POLL_SECONDS)

    def _wanted(self) -> bool:
        return not self._closing.is_set() and time.monotonic() - self._polled < _STUCK_SECONDS

    def _stay_in_group(self) -> None:
        consumer = self._consumer = self._connect()
        try:
            consumer.subscribe(self._topics)
            last_joined = time.monotonic()
            # Only a new consumer goes back to the bootstrap addresses, should every broker have moved.
            while self._wanted() and time.monotonic() - last_joined < 2 * _REBALANCE_SECONDS:
                set_intervals(consumer, *self._intervals())
                # A pause in the middle of a join would make it start again.
                if poll_coordinator(consumer, _JOIN_SECONDS):
                    last_joined = time.monotonic()
                    self._closing.wait(_POLL_SECONDS)
        finally:
            self._consumer, self._owned = None, {}
            consumer.close(autocommit=False, timeout_ms=_LEAVE_SECONDS * 1000)

    def _intervals(self) -> tuple[int, int]:
        """The milliseconds between heartbeats, and between looks for new partitions."""
        session_ms = int(self._settings.session_timeout * 1000)
        return (
            (session_ms // 3, 30_000) if self._throttle.request_quota else (min(session_ms // 4, 500), 3000)
        )

    def _connect(self) -> Any:
        session_ms = int(self._settings.session_timeout * 1000)
        broker = self._find_broker()
        options = connection_options(self._settings) | {
            "bootstrap_servers": [broker.address],
            # By then the session is over, and the coordinator has probably moved.
            "request_timeout_ms": min(max(session_ms, 2000), int(REQUEST_SECONDS * 1000)),
        }
        return KafkaConsumer(
            group_id=self.group,
            partition_assignment_strategy=[self],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=self._intervals()[0],
            max_poll_interval_ms=max(session_ms, _REBALANCE_SECONDS * 1000),
            reconnect_backoff_max_ms=1000,
            enable_auto_commit=False,
            metrics_enabled=False,
            kafka_client=partial(consumer_client, broker.versions),
            **options,
        )


def _partitions(topics: Any) -> set[Partition]:
    return {Partition(topic, number) for topic, numbers in topics for number in numbers}
