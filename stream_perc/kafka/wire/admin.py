"""Admin requests about topics and groups. Each function is one attempt, for `Client.retry`."""

from collections.abc import Collection, Mapping
from typing import Any

from kafka import errors
from kafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest, DescribeGroupsRequest
from kafka.protocol.consumer import (
    IsolationLevel,
    ListOffsetsRequest,
    OffsetFetchRequest,
    OffsetForLeaderEpochRequest,
    OffsetSpec,
)

from stream_perc.kafka.interface import LeaderEpoch, MissingTopic, Offset, Offsets, Partition, Topic
from stream_perc.kafka.wire.client import Client, by_topic
from stream_perc.kafka.wire.errors import check

_TOPIC_RESOURCE = 2
_CLUSTER_DEFAULT = -1


def describe(client: Client, topic: str) -> Topic:
    (found,) = client.metadata(topic).topics
    return Topic(topic, str(found.topic_id or ""), len(found.partitions))


def create(client: Client, topic: str, partitions: int, config: Mapping[str, str]) -> None:
    new = CreateTopicsRequest.CreatableTopic(
        name=topic,
        num_partitions=partitions,
        replication_factor=_CLUSTER_DEFAULT,
        assignments=[],
        configs=list(config.items()),
    )
    request = CreateTopicsRequest(topics=[new], timeout_ms=10_000, min_version=4)
    (answer,) = client.call(client.metadata().controller_id, request).topics
    if answer.error_code != errors.TopicAlreadyExistsError.errno:
        check(answer, f"creating topic {topic!r}")


def describe_new(client: Client, topic: str) -> Topic:
    """A new topic takes a moment to reach every broker, and its leaders a moment more to serve it."""
    try:
        found = describe(client, topic)
        offsets(client, [Partition(topic, number) for number in range(found.partitions)], Offset.EARLIEST)
    except MissingTopic:
        raise errors.LeaderNotAvailableError(f"topic {topic!r}") from None
    return found


def config(client: Client, topic: str) -> dict[str, str]:
    describe(client, topic)
    resource = DescribeConfigsRequest.DescribeConfigsResource(
        resource_type=_TOPIC_RESOURCE, resource_name=topic, configuration_keys=None
    )
    try:
        (answer,) = client.call_any(DescribeConfigsRequest(resources=[resource])).results
    except errors.IncompatibleBrokerVersion:
        return {}
    # Many clusters let a client write to a topic but not read its settings.
    if answer.error_code == errors.TopicAuthorizationFailedError.errno:
        return {}
    check(answer, f"the settings of topic {topic!r}")
    return {entry.name: entry.value for entry in answer.configs if entry.value is not None}


def offsets(client: Client, partitions: Collection[Partition], at: Offset | int) -> dict[Partition, int]:
    isolation = (
        IsolationLevel.READ_UNCOMMITTED if at is Offset.HIGH_WATERMARK else IsolationLevel.READ_COMMITTED
    )
    if isinstance(at, Offset):
        time = OffsetSpec.EARLIEST if at is Offset.EARLIEST else OffsetSpec.LATEST
        ends = {}
    else:
        # Asked first, so that a record that comes between the two requests is not passed over.
        time, ends = max(at, 0), offsets(client, partitions, Offset.LAST_STABLE)
    entry = ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition
    found = {}
    for node, epochs in client.by_leader(partitions).items():
        entries = {
            p: entry(partition_index=p.number, current_leader_epoch=epoch, timestamp=time)
            for p, epoch in epochs.items()
        }
        request = ListOffsetsRequest(
            replica_id=-1, isolation_level=isolation, topics=by_topic(entries), min_version=2, max_version=6
        )
        for topic in client.call(node, request).topics:
            for answer in topic.partitions:
                partition = Partition(topic.name, answer.partition_index)
                check(answer, f"topic {topic.name!r}")
                found[partition] = answer.offset if answer.offset >= 0 else ends[partition]
    return found


def committed(client: Client, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
    return {p: answer.committed_offset for p, answer in _commits(client, group, partitions).items()}


def leader_epochs(client: Client, group: str, positions: Offsets) -> dict[Partition, LeaderEpoch]:
    read = {
        p: answer.committed_leader_epoch
        for p, answer in _commits(client, group, positions).items()
        if answer.committed_offset == positions[p] and answer.committed_leader_epoch >= 0
    }
    entry = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition
    found = {}
    for node, epochs in client.by_leader(read).items():
        entries = {
            p: entry(partition=p.number, current_leader_epoch=epoch, leader_epoch=read[p])
            for p, epoch in epochs.items()
        }
        # Before version 3 only brokers may ask.
        request = OffsetForLeaderEpochRequest(replica_id=-1, topics=by_topic(entries), min_version=3)
        try:
            response = client.call(node, request)
        except errors.IncompatibleBrokerVersion:
            continue
        for topic in response.topics:
            for answer in topic.partitions:
                check(answer, f"topic {topic.topic!r}")
                partition = Partition(topic.topic, answer.partition)
                # Only an election truncates a log. One that is shorter without any belongs to a new topic.
                recreated = epochs[partition] == read[partition] and answer.end_offset < positions[partition]
                if min(answer.leader_epoch, answer.end_offset) >= 0 and not recreated:
                    found[partition] = LeaderEpoch(answer.leader_epoch, answer.end_offset)
    return found


def _commits(client: Client, group: str, partitions: Collection[Partition]) -> dict[Partition, Any]:
    topics = by_topic({partition: partition.number for partition in partitions})
    request = OffsetFetchRequest(
        group_id=group, topics=topics, require_stable=True, min_version=2, max_version=7
    )
    response = client.call(client.group_coordinator(group), request)
    check(response, f"group {group!r}")
    found = {}
    for topic in response.topics:
        for answer in topic.partitions:
            check(answer, f"topic {topic.name!r}")
            if answer.committed_offset >= 0:
                found[Partition(topic.name, answer.partition_index)] = answer
    return found


def members(client: Client, group: str) -> int:
    request = DescribeGroupsRequest(groups=[group], include_authorized_operations=False, max_version=5)
    (answer,) = client.call(client.group_coordinator(group), request).groups
    check(answer, f"group {group!r}")
    return len(answer.members)
