"""What every part of a running service is given."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from stream_perc.decode.schemas import Schema
from stream_perc.kafka.interface import Broker, MissingTopic, Partition
from stream_perc.service.metrics import ServiceMetrics
from stream_perc.service.settings import ServiceSettings
from stream_perc.service.state_records import SINGLE
from stream_perc.settings import ModelSettings

Schemas: TypeAlias = Callable[[int], Schema | None]

Check: TypeAlias = Callable[[], None]
"""Called by every loop that waits on the log. It raises Interrupted once the work is no longer wanted."""


class Interrupted(Exception):
    """The service is stopping, or its partitions have changed."""


@dataclass(frozen=True)
class Context:
    log: Broker
    settings: ServiceSettings
    model_settings: ModelSettings | None
    """None takes the stored model as it is."""
    schemas: Schemas | None = None
    first_model: Callable[[], bytes] | None = None
    meter: ServiceMetrics = field(default_factory=ServiceMetrics)
    _topic_ids: dict[str, tuple[float, str | None]] = field(default_factory=dict)

    def topic_id(self, topic: str) -> str | None:
        """As it was within the last second. None if the topic is gone."""
        asked, found = self._topic_ids.get(topic, (-math.inf, ""))
        if time.monotonic() - asked > 1:
            was_there, found = found is not None, self._ask_id(topic)
            if was_there and found is None:
                # For a moment after a restart, a cluster may know its brokers and none of its topics.
                time.sleep(2)
                found = self._ask_id(topic)
            self._topic_ids[topic] = time.monotonic(), found
        return found

    def home(self, topic: str, lane: str) -> Partition:
        """The partition of the state or mix topic that holds a lane's records."""
        return Partition(topic, 0 if lane == SINGLE else int(lane) % self.log.describe(topic).partitions)

    def _ask_id(self, topic: str) -> str | None:
        try:
            return self.log.describe(topic).id
        except MissingTopic:
            return None
