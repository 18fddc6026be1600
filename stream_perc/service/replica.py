"""A task's model in this process, and its position in the input and the journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from stream_perc.errors import UserError
from stream_perc.kafka.interface import Offsets
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.service.context import Context
from stream_perc.settings import ModelSettings

_LARGE_BYTES = 20 << 20
"""Beyond this size, a snapshot is worth storing or loading only to save more replay in proportion."""


@dataclass(frozen=True)
class Position:
    generation: str
    """Differs after a reset, so that model updates from before it are never averaged in."""
    offsets: Offsets
    """Where reading goes on."""
    topic_ids: Mapping[str, str] = field(default_factory=dict)
    publish_from: Offsets = field(default_factory=dict)
    """Records below these offsets are learned from without being published (--no-backfill)."""
    epoch: int = 0
    sequence: int = 0


class Replica:
    """It has one owner at a time: a Restorer until the task is recovered, and then an ActiveTask.

    Only the owner steps the pipeline and calls `snapshot` and `advance`. An ActiveTask steps and snapshots
    on its learning thread, and advances on its commit thread. Any thread may read.
    """

    def __init__(self, pipeline: Pipeline, position: Position, snapshot_bytes: int = 0) -> None:
        self.pipeline, self._position, self._snapshot_bytes = pipeline, position, snapshot_bytes

    @property
    def position(self) -> Position:
        return self._position

    @property
    def snapshot_bytes(self) -> int:
        return self._snapshot_bytes

    @property
    def snapshot_cost(self) -> float:
        return max(self._snapshot_bytes / _LARGE_BYTES, 1)

    def advance(self, epoch: int, sequence: int, offsets: Offsets) -> None:
        """Move past a journal entry that has been committed or replayed."""
        offsets = {**self._position.offsets, **offsets}
        self._position = replace(self._position, epoch=epoch, sequence=sequence, offsets=offsets)

    def snapshot(self) -> bytes:
        data = self.pipeline.snapshot()
        self._snapshot_bytes = len(data)
        return data


def new_pipeline(context: Context, model: Model) -> Pipeline:
    settings = context.settings
    return Pipeline(
        model,
        baselines=settings.baselines,
        schemas=context.schemas,
        topic=settings.topic,
        label_topic=settings.label_topic,
    )


def load_model(
    context: Context, data: bytes | bytearray, settings: ModelSettings | None, freeze: bool = False
) -> Model:
    """As `snapshot.load`, but it also refuses a model that cannot go on under this process's settings."""
    try:
        model = snapshot.load(data, settings, freeze)
        snapshot.check_settings(model.settings, context.model_settings or model.settings)
    except snapshot.SettingsDiffer as error:
        raise UserError(f"{error}: go back to those settings, {context.settings.reset_advice}") from error
    return model
