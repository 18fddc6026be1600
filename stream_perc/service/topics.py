"""The topics that a service makes for itself."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from stream_perc.errors import UserError
from stream_perc.kafka.interface import Broker, Partition, Refused, Topic
from stream_perc.service.context import Context
from stream_perc.service.metrics import logger

Preferences: TypeAlias = Sequence[Sequence[Mapping[str, float]]]
"""Settings that a topic can do without, the most important first. Each lists its best value first."""

_STATE: Preferences = (
    # Compaction skips the segment that is being written, so segments are small and brief.
    ({"segment.bytes": 16 << 20}, {"segment.bytes": 50 << 20}),
    ({"segment.ms": 60_000}, {"segment.ms": 600_000}, {"segment.ms": 14_400_000}),
    ({"min.compaction.lag.ms": 0},),
    ({"delete.retention.ms": 600_000},),
    ({"min.cleanable.dirty.ratio": 0.1},),
)
_SYNC: Preferences = (
    # By size alone, so that the model updates which a journal names outlast a stop of any length.
    ({"retention.bytes": 256 << 20, "retention.ms": -1}, {"retention.bytes": 256 << 20}),
    ({"segment.bytes": 32 << 20}, {"segment.bytes": 50 << 20}),
)


def partitions_in(*topics: Topic) -> list[Partition]:
    return [Partition(topic.name, number) for topic in topics for number in range(topic.partitions)]


def create_topics(context: Context) -> None:
    """Make those that are missing. Raises MissingTopic, having made none, if the input is not there."""
    broker, settings, topics = context.broker, context.settings, context.settings.topics
    inputs = [broker.describe(topic) for topic in settings.inputs]
    tasks = inputs[0].partitions if settings.parallel else 1
    broker.create(topics.predictions, tasks)
    broker.create(topics.rejected, tasks)
    changes = [_create(broker, topics.state, tasks, "compact", _STATE)]
    if settings.parallel:
        changes.append(_create(broker, topics.mix, tasks, "delete", _SYNC))
    if any(changes):
        logger.warning("the cluster refuses some topic settings, so %s", "; ".join(filter(None, changes)))


def _create(broker: Broker, topic: str, partitions: int, policy: str, preferences: Preferences) -> str | None:
    """Make the topic with the best settings that the cluster accepts, and say how they fall short.

    A policy words its refusal as it likes, so the combinations are tried in order of preference.
    """
    best = {name: str(value) for alternatives in preferences for name, value in alternatives[0].items()}
    for choices in itertools.product(*([*alternatives, {}] for alternatives in preferences)):
        config = {name: str(value) for choice in choices for name, value in choice.items()}
        try:
            broker.create(topic, partitions, {"cleanup.policy": policy, **config})
        except Refused as error:
            refusal = error
            continue
        changed = [
            f"{name}={config[name]}" if name in config else f"the default {name}"
            for name in sorted(best)
            if config.get(name) != best[name]
        ]
        return f"{topic} has {', '.join(changed)}" if changed else None
    raise Refused(f"{refusal}; its only setting was cleanup.policy={policy}, which it cannot do without")


def check_topics(context: Context) -> None:
    """Refuse what would lose the model or the labels, and warn of what would make a recovery inexact."""
    broker, settings = context.broker, context.settings
    if (policy := broker.config(settings.topics.state).get("cleanup.policy", "compact")) != "compact":
        raise UserError(
            f"topic {settings.topics.state} has cleanup.policy={policy}, under which the stored model "
            "would age out: set it to compact"
        )
    if settings.parallel and len({broker.describe(topic).partitions for topic in settings.inputs}) > 1:
        raise UserError(
            f"under --parallel a label must share its event's partition number, so "
            f"{settings.label_topic} needs as many partitions as {settings.topic}"
        )
    for topic in settings.inputs:
        if "compact" in broker.config(topic).get("cleanup.policy", ""):
            context.metrics.warn(
                "compacted_topic",
                f"topic {topic} is compacted: a record that is replaced before it is read gets no "
                "prediction, and one replaced before the next snapshot cannot be replayed; a long enough "
                "min.compaction.lag.ms prevents both",
            )
