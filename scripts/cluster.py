"""Real Apache Kafka brokers, each also behind a link of its own, and what operators do to them."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import KafkaError, for_code
from kafka.protocol.admin import AlterClientQuotasRequest

from scripts.broker import Broker, free_port
from scripts.link import Link

QUOTAS = "producer_byte_rate", "consumer_byte_rate", "request_percentage"
_REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.num.partitions": 3,
    "transaction.state.log.min.isr": 2,
}


class Cluster(contextlib.ExitStack):
    """One broker, or three with a controller apart, which each hold a copy of every partition."""

    def __init__(self, folder: Path, replicated: bool) -> None:
        super().__init__()
        properties = _REPLICATED if replicated else {}

        def make(name: str, joins: Broker | None = None) -> Broker:
            (folder / name).mkdir()
            return Broker(folder / name, properties=properties, joins=joins)

        first = make("first")
        self.brokers, self._controllers = [first], []
        if replicated:
            first.only_control()
            with ThreadPoolExecutor() as pool:
                self.brokers, self._controllers = list(pool.map(make, "abc", [first] * 3)), [first]
        self.links = [self.enter_context(Link(free_port())) for _ in self.brokers]
        for broker, link in zip(self.brokers, self.links, strict=True):
            broker.behind_proxy(link.port, link.target)
        self.ids = [int(str(broker.settings["node.id"])) for broker in self.brokers]
        self.direct = ",".join(broker.address for broker in self.brokers)
        self.linked = ",".join(link.address for link in self.links)

    def __enter__(self) -> Self:
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(self.enter_context, self._controllers + self.brokers))
            self.settle()
        except BaseException:
            self.close()
            raise
        return self

    def set_quotas(self, **quotas: float) -> None:
        """For the service's client id. Those that are left out are lifted."""
        entry = AlterClientQuotasRequest.EntryData
        request = AlterClientQuotasRequest(
            entries=[
                entry(
                    entity=[entry.EntityData(entity_type="client-id", entity_name="stream-perc")],
                    ops=[
                        entry.OpData(key=key, value=quotas.get(key, 0.0), remove=key not in quotas)
                        for key in QUOTAS
                    ],
                )
            ],
            validate_only=False,
        )
        # The admin client has no call for it.
        (answer,) = self._ask(lambda admin: admin._manager.run(admin._manager.send, request)).entries
        if answer.error_code:
            raise for_code(answer.error_code)(answer.error_message)

    def configure(self, topic: str, settings: Mapping[str, object]) -> None:
        self._alter("topic", topic, settings)

    def throttle_replica(self, topic: str, partition: int, node: int, rate: int) -> None:
        """Have one replica catch up at this many bytes a second. Throttling others would stall writes."""
        replicas = {"leader": "*", "follower": f"{partition}:{node}"}
        self.configure(topic, {f"{side}.replication.throttled.replicas": replicas[side] for side in replicas})
        for broker in self.ids:
            self._alter(
                "broker", str(broker), {f"{side}.replication.throttled.rate": rate for side in replicas}
            )

    def unthrottle(self, topic: str) -> None:
        self.configure(
            topic, {f"{side}.replication.throttled.replicas": "" for side in ("leader", "follower")}
        )

    def reassign(self, topic: str, partition: int, replicas: Sequence[int]) -> None:
        wish = {TopicPartition(topic, partition): list(replicas)}
        for error in self._ask(lambda admin: admin.alter_partition_reassignments(wish)).values():
            if error:
                raise error(f"{topic}[{partition}]")

    def partitions(self, topic: str | None = None) -> list[dict[str, Any]]:
        """Of one topic in order, or of all. Each has its `leader_id`, `replica_nodes` and `isr_nodes`."""
        topics = self._ask(lambda admin: admin.describe_topics(topic and [topic]))
        found = [partition for topic in topics for partition in topic["partitions"]]
        return sorted(found, key=lambda partition: partition["partition_index"])

    def settle(self, seconds: float = 180) -> None:
        """Wait until every broker is there, and every replica is in sync."""
        deadline = time.monotonic() + seconds
        while len(self._ask(lambda admin: admin.describe_cluster())["brokers"]) < len(self.brokers) or any(
            set(found["isr_nodes"]) != set(found["replica_nodes"]) or found["leader_id"] < 0
            for found in self.partitions()
        ):
            if time.monotonic() > deadline:
                raise TimeoutError("the replicas did not catch up")
            time.sleep(0.3)

    def _alter(self, kind: str, name: str, settings: Mapping[str, object]) -> None:
        resource = ConfigResource(kind, name, {key: str(value) for key, value in settings.items()})
        outcome = self._ask(lambda admin: admin.alter_configs([resource], raise_on_unknown=False))
        if outcome[kind][name] != "OK":
            raise KafkaError(outcome)

    def _ask(self, call: Callable[[KafkaAdminClient], Any]) -> Any:
        deadline = time.monotonic() + 60
        while True:
            running = [broker.address for broker in self.brokers if broker.process.poll() is None]
            try:
                with contextlib.closing(KafkaAdminClient(bootstrap_servers=running)) as admin:
                    return call(admin)
            except KafkaError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.3)
