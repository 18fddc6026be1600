"""The requests of an idempotent or transactional producer.

kafka-python's own producer makes an object for each record, waits for a commit without limit, can report a
transaction that timed out as committed, and gives up a transaction whenever another member joins the group.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, TypeAlias, TypeVar

from kafka import errors
from kafka.protocol.consumer import OffsetCommitRequest
from kafka.protocol.producer import (
    AddOffsetsToTxnRequest,
    AddPartitionsToTxnRequest,
    EndTxnRequest,
    InitProducerIdRequest,
    ProduceRequest,
    TxnOffsetCommitRequest,
)

from stream_perc.kafka.interface import Epochs, Offsets, Partition
from stream_perc.kafka.wire.batch_encoder import ProducerIdentity, RecordBatch
from stream_perc.kafka.wire.client import Client, by_topic
from stream_perc.kafka.wire.errors import FENCED, check
from stream_perc.kafka.wire.group_member import KafkaMember

T = TypeVar("T")
_Round: TypeAlias = dict[Partition, bytearray]
"""Sealed batches that go together. A request holds at most one for each partition."""

RETRY_SECONDS = 30.0
"""Long enough to outlast a failover, and within the default transaction timeout."""
_INIT_RETRY_SECONDS = 10.0
_REQUEST_BYTES = 8 << 20
_IN_FLIGHT = 4
"""A broker remembers the last five batches of a partition, to know them if they come again."""
_ALL_REPLICAS = -1
_SEQUENCES = 2**31
_REBALANCED = {
    error.errno
    for error in (errors.IllegalGenerationError, errors.UnknownMemberIdError, errors.RebalanceInProgressError)
}
_ANONYMOUS = ProducerIdentity(-1, -1, False)
_logger = logging.getLogger(__name__)


class Producer:
    """Every call blocks until the brokers have answered. After any error the producer must not be used."""

    def __init__(self, client: Client, transactional_id: str | None) -> None:
        self.sending_seconds = 0.0
        self._in_transaction = False
        self._client, self._id = client, transactional_id
        self._subject = "an idempotent producer" if self._id is None else f"the transaction of {self._id!r}"
        self._identity = client.retry(self._init_producer_id, _INIT_RETRY_SECONDS)
        self._sequences: dict[Partition, int] = {}
        self._added: set[Partition] = set()

    def produce(self, queues: dict[Partition, deque[RecordBatch]]) -> None:
        """Store the batches. The broker refuses one out of sequence, so a retry cannot reorder them."""
        if self._id is not None and (new := queues.keys() - self._added):
            self._in_transaction = True
            self._retry(self._add_partitions, new)
            self._added |= new
        while queues:
            # A broker lets a writer's first batch begin at any number, so none may overtake that one.
            ordered = self._identity != _ANONYMOUS and queues.keys() <= self._sequences.keys()
            rounds = [self._next_round(queues) for _ in range(_IN_FLIGHT if ordered else 1) if queues]
            began = time.monotonic()
            self._retry(self._send_rounds, rounds)
            self.sending_seconds += time.monotonic() - began

    def commit(self, offsets: Offsets, member: KafkaMember | None, epochs: Epochs) -> None:
        if offsets:
            assert member is not None
            if self._id is not None:
                self._in_transaction = True
                self._retry(self._add_offsets, member.group)
            self._retry(self._commit_offsets, offsets, member, epochs)
        self._retry(self.end, True)

    def end(self, committed: bool) -> None:
        """One attempt to end the transaction, if one is open."""
        if self._in_transaction:
            check(self._call_coordinator(EndTxnRequest, committed=committed), self._subject)
            self._in_transaction = False
            self._added.clear()

    def _retry(self, attempt: Callable[..., T], *arguments: Any) -> T:
        return self._client.retry(lambda: attempt(*arguments), RETRY_SECONDS)

    def _init_producer_id(self) -> ProducerIdentity:
        timeout_ms = int(self._client.settings.transaction_timeout * 1000)
        request = InitProducerIdRequest(
            transactional_id=self._id, transaction_timeout_ms=timeout_ms, max_version=4
        )
        if self._id is None:
            try:
                response = self._client.call_any(request)
            except errors.IncompatibleBrokerVersion:
                _logger.warning(
                    "Kafka offers no idempotent writes, so a write that is retried may be repeated"
                )
                return _ANONYMOUS
        else:
            response = self._client.call(self._client.transaction_coordinator(self._id), request)
        check(response, self._subject)
        return ProducerIdentity(response.producer_id, response.producer_epoch, self._id is not None)

    def _id_fields(self, prefix: str = "") -> dict[str, Any]:
        names = "transactional_id", "producer_id", "producer_epoch"
        values = self._id, self._identity.producer, self._identity.epoch
        return {prefix + name: value for name, value in zip(names, values, strict=True)}

    def _call_coordinator(self, kind: Any, prefix: str = "", **fields: Any) -> Any:
        # Later versions belong to the protocol in which the epoch rises with every transaction.
        assert self._id is not None
        request = kind(**self._id_fields(prefix), **fields, max_version=3)
        return self._client.call(self._client.transaction_coordinator(self._id), request)

    def _add_partitions(self, partitions: Collection[Partition]) -> None:
        topics = by_topic({partition: partition.number for partition in partitions})
        response = self._call_coordinator(
            AddPartitionsToTxnRequest, "v3_and_below_", v3_and_below_topics=topics
        )
        for topic in response.results_by_topic_v3_and_below:
            for answer in topic.results_by_partition:
                # One partition's error leaves the others "not attempted".
                if answer.partition_error_code != errors.OperationNotAttemptedError.errno:
                    self._check(answer, topic.name, answer.partition_error_code)

    def _add_offsets(self, group: str) -> None:
        check(self._call_coordinator(AddOffsetsToTxnRequest, group_id=group), self._subject)

    def _next_round(self, queues: dict[Partition, deque[RecordBatch]]) -> _Round:
        sealed, size = {}, 0
        for partition in list(queues):
            batch, sequence = queues[partition].popleft(), self._sequences.get(partition, 0)
            sealed[partition] = batch.seal(self._identity, -1 if self._identity == _ANONYMOUS else sequence)
            self._sequences[partition] = (sequence + batch.count) % _SEQUENCES
            if not queues[partition]:
                del queues[partition]
            if (size := size + batch.size) >= _REQUEST_BYTES:
                break
        return sealed

    def _send_rounds(self, rounds: list[_Round]) -> None:
        """Batches leave their rounds as they are acknowledged. The broker knows one that is sent again."""
        fields = {"transactional_id": self._id, "acks": _ALL_REPLICAS, "timeout_ms": 10_000, "max_version": 9}
        sent = []
        for sealed in rounds:
            for node, partitions in self._client.by_leader(sealed).items():
                data = by_topic({p: (p.number, sealed[p]) for p in partitions})
                request = ProduceRequest(topic_data=data, min_version=3, **fields)
                sent.append((sealed, node, self._client.send(node, request)))
        for sealed, node, future in sent:
            for topic in self._client.result(node, future).responses:
                for answer in topic.partition_responses:
                    if answer.error_code != errors.DuplicateSequenceNumberError.errno:
                        self._check(answer, topic.name, answer.error_code)
                    del sealed[Partition(topic.name, answer.index)]

    def _commit_offsets(self, offsets: Offsets, member: KafkaMember, epochs: Epochs) -> None:
        generation, member_id = member.group_metadata(offsets.keys())
        if self._id is None:
            entry = OffsetCommitRequest.OffsetCommitRequestTopic.OffsetCommitRequestPartition
            kind = OffsetCommitRequest
            fields = {"generation_id_or_member_epoch": generation, "max_version": 8}
        else:
            entry = TxnOffsetCommitRequest.TxnOffsetCommitRequestTopic.TxnOffsetCommitRequestPartition
            kind = TxnOffsetCommitRequest
            fields = {**self._id_fields(), "generation_id": generation, "min_version": 3, "max_version": 3}
        entries = {
            p: entry(
                partition_index=p.number, committed_offset=int(at), committed_leader_epoch=epochs.get(p, -1)
            )
            for p, at in offsets.items()
        }
        request = kind(group_id=member.group, member_id=member_id, topics=by_topic(entries), **fields)
        for topic in self._client.call(self._client.group_coordinator(member.group), request).topics:
            for answer in topic.partitions:
                if answer.error_code in _REBALANCED:
                    # The member will soon know the new generation, or that it has lost its partitions.
                    raise errors.UnstableOffsetCommitError(f"group {member.group!r} is rebalancing")
                self._check(answer, topic.name, answer.error_code)

    def _check(self, answer: Any, topic: str, code: int) -> None:
        if code == errors.UnknownTopicOrPartitionError.errno:
            self._client.metadata(topic)
        about_writer = errors.for_code(code) in FENCED
        check(answer, self._subject if about_writer else f"writing to topic {topic!r}", code)
