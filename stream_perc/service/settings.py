"""The settings of a service, apart from its model's and its broker's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypeAlias

from stream_perc.errors import UserError

DELIVERIES = ("exactly-once", "at-least-once")

Start: TypeAlias = Literal["earliest", "latest"] | int
"""Where to begin in the input. A number is a time, in milliseconds since 1970."""


class Topics(NamedTuple):
    """The topics that a service writes: `rejected` holds its dead letters, and `mix` is the sync topic."""

    predictions: str
    rejected: str
    state: str
    mix: str

    @classmethod
    def of(cls, name: str) -> Self:
        return cls(*(f"{name}.{suffix}" for suffix in cls._fields))


@dataclass(frozen=True)
class ServiceSettings:
    topic: str
    name: str = ""
    """The consumer group, and the prefix of the service's own topics. Empty means `{topic}-perc`."""
    label_topic: str | None = None
    start: Start | None = None
    """Where a first start begins. None is the earliest, but with `model` the user must say."""
    backfill: bool = True
    """False learns from what the input holds at the first start without publishing it."""
    delivery: str = "exactly-once"
    parallel: bool = False
    model: Path | None = None
    """A saved model to start from when no stored state exists."""
    baselines: str = "auto"

    def __post_init__(self) -> None:
        if not self.name:
            object.__setattr__(self, "name", f"{self.topic}-perc")
        if self.model and self.start is None:
            raise UserError(
                "--model needs --from: latest to go on from now, or earliest or a time if the model has not "
                "yet learned from those events"
            )
        if self.label_topic == self.topic:
            raise UserError("--label-topic must differ from --topic, where late labels need no option")
        if taken := set(self.topics).intersection(self.inputs):
            raise UserError(f"{min(taken)} is a topic that {self.name} writes: use another --name")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.topic, self.label_topic) if self.label_topic else (self.topic,)

    @property
    def topics(self) -> Topics:
        return Topics.of(self.name)

    @property
    def transactional(self) -> bool:
        return self.delivery == "exactly-once"

    @property
    def reset_advice(self) -> str:
        return f"use another --name, or start over with `stream-perc reset --name {self.name}`"
