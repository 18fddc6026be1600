"""What every part of a running service is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from stream_perc.decode.schemas import Schemas
from stream_perc.kafka.interface import Broker, Partition
from stream_perc.service.metrics import ServiceMetrics
from stream_perc.service.settings import ServiceSettings
from stream_perc.service.state_records import SINGLE
from stream_perc.settings import ModelSettings

Check: TypeAlias = Callable[[], None]
"""Called by every loop that waits on the broker. It raises Interrupted once the work is no longer wanted."""


@dataclass(frozen=True)
class Context:
    broker: Broker
    settings: ServiceSettings
    model_settings: ModelSettings | None
    """None takes the stored model as it is."""
    schemas: Schemas | None = None
    read_model_file: Callable[[], bytes] | None = None
    metrics: ServiceMetrics = field(default_factory=ServiceMetrics)

    def partition_for(self, topic: str, task_id: str) -> Partition:
        """The partition of the state or sync topic that holds a task's records."""
        number = 0 if task_id == SINGLE else int(task_id) % self.broker.describe(topic).partitions
        return Partition(topic, number)
