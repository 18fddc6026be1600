"""What a task settles before it becomes active: where its model comes from, and where its input stands."""

import threading
import weakref
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stream_perc.errors import UserError
from stream_perc.kafka.interface import Offset, Offsets, Partition, ids_differ
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.service.context import Check, Context
from stream_perc.service.errors import DamagedRecord
from stream_perc.service.metrics import logger
from stream_perc.service.replica import Position, Replica, load_model, new_pipeline
from stream_perc.service.restorer import Restorer
from stream_perc.service.seeds import gather_waiting_events, read_seed
from stream_perc.service.state_records import SEED, SINGLE, Manifest
from stream_perc.settings import ModelSettings


def open_model_file(path: Path, settings: ModelSettings) -> Callable[[], bytes]:
    """Check --model at once, so that a wrong file is refused before anything is touched.

    Only a first start needs it, so it is kept open instead of in memory.
    """
    try:
        file, lock = path.open("rb"), threading.Lock()

        def read() -> bytes:
            with lock:
                file.seek(0)
                return file.read()

        weakref.finalize(read, file.close)
        snapshot.check_settings(snapshot.stored_settings(read()), settings)
    except OSError as error:
        raise UserError(f"cannot read --model {path}: {error.strerror or error}") from error
    except UserError as error:
        raise UserError(f"--model {path}: {error}") from error
    return read


class Recovered(NamedTuple):
    replica: Replica
    leader_epochs: dict[Partition, int]
    """Those of the records just before the replica's offsets."""
    needs_snapshot: bool
    """No journal leads to this replica, so it must be stored before it publishes."""
    replay_seconds: float
    """How long a replay from the last snapshot would take."""


class Recovery:
    """Takes over from a restorer that has caught up."""

    def __init__(
        self, context: Context, task_id: str, restorer: Restorer, partitions: Collection[Partition]
    ) -> None:
        self._context, self._task_id, self._partitions = context, task_id, partitions
        self._broker, self._settings, self._warn = context.broker, context.settings, context.metrics.warn
        self._restorer, self._checkpoints = restorer, restorer.checkpoints

    def run(self, check: Check) -> Recovered:
        restorer, stored_tasks = self._restorer, self._checkpoints.task_ids()
        self._check_mode(stored_tasks - {SEED})
        new_settings = restorer.adopt_settings()
        replica = restorer.replica or self._first_start(check)
        position = self._resume(replica.position) if restorer.replica else replica.position
        position, leader_epochs = self._reconcile_offsets(self._reconcile_topics(position))
        journalled = restorer.replica and self._task_id in stored_tasks and position == replica.position
        needs_snapshot = bool(not journalled or new_settings or restorer.diverged or restorer.damaged)
        replay_seconds = 0 if needs_snapshot else restorer.replay_seconds
        replica = Replica(replica.pipeline, position, replica.snapshot_bytes)
        return Recovered(replica, leader_epochs, needs_snapshot, replay_seconds)

    def _check_mode(self, stored_tasks: set[str]) -> None:
        name, single = self._settings.name, self._task_id == SINGLE
        if any((other == SINGLE) != single for other in stored_tasks):
            raise UserError(
                f"the state of {name} was stored {'with' if single else 'without'} --parallel: to carry "
                f"the model over, run `stream-perc save FILE --name {name}`, "
                f"then `stream-perc reset --name {name} --model FILE`"
            )

    def _first_start(self, check: Check) -> Replica:
        settings, partition = self._settings, self._checkpoints.partition
        try:
            seed, model = self._first_model(check)
        except DamagedRecord as error:
            raise UserError(
                f"what `reset` left in {partition.topic} is damaged: {settings.reset_advice}"
            ) from error
        has_run = any(key.task_id == self._task_id and key.sequence > 1 for key in self._checkpoints.records)
        if not model and (has_run or (not seed and self._broker.committed(settings.name, self._partitions))):
            raise UserError(
                f"{settings.name} has run before, but {partition} holds no snapshot of its model: "
                f"give a saved one with --model and --from, {settings.reset_advice}"
            )
        logger.info(
            "%s holds no state yet: starting from %s model", partition, "a saved" if model else "an empty"
        )
        model = model or Model(self._context.model_settings or ModelSettings())
        position, passed_over = self._first_position(seed)
        if passed_over is not None:
            model.begin_after(passed_over)
        return Replica(new_pipeline(self._context, model), position)

    def _first_model(self, check: Check) -> tuple[Manifest | None, Model | None]:
        """The seed, and its model or else that of --model."""
        context = self._context
        seed, data = read_seed(self._checkpoints, check)
        seeded = bool(data)
        if not (data := data or (context.read_model_file() if context.read_model_file else b"")):
            return seed, None
        model = load_model(context, data, context.model_settings)
        del data
        if seeded:
            gather_waiting_events(context, self._task_id, model, check)
        model.reset_metrics()
        return seed, model

    def _first_position(self, seed: Manifest | None) -> tuple[Position, int | None]:
        """And how many input records it passes over, unless the model has followed them all."""
        state_topic = self._broker.describe(self._checkpoints.partition.topic)
        generation = seed.generation if seed else state_topic.id
        if seed and seed.topic == self._settings.topic and seed.offsets:
            stored = {p: at for p, at in seed.offsets if p in self._partitions}
            position = Position(generation, self._offsets(Offset.EARLIEST) | stored, seed.topic_ids)
            return position, None if seed.carried and seed.start is None else self._records_before(stored)
        if not seed and self._task_id != SINGLE and int(self._task_id) >= state_topic.partitions:
            self._warn_added(self._partitions)
            return Position(generation, self._offsets(Offset.EARLIEST)), 0
        start = seed.start if seed and seed.start is not None else self._settings.start
        spec = Offset.LAST_STABLE if start == "latest" else Offset.EARLIEST
        offsets = self._offsets(start if isinstance(start, int) else spec)
        publish_from = {} if self._settings.backfill else self._offsets(Offset.LAST_STABLE)
        passed_over = 0 if start in (None, "earliest") else self._records_before(offsets)
        return Position(generation, offsets, publish_from=publish_from), passed_over

    def _records_before(self, offsets: Offsets) -> int:
        """At most so many, with those that have aged out, since offsets count from 0."""
        return sum(at for p, at in offsets.items() if p.topic == self._settings.topic)

    def _resume(self, position: Position) -> Position:
        """Where journal entries were lost, the group's offsets tell what has been published."""
        self._context.metrics.count("recoveries")
        offsets = dict(position.offsets)
        if self._restorer.lost_entries:
            committed = self._broker.committed(self._settings.name, self._partitions)
            offsets |= {p: max(at, offsets.get(p, 0)) for p, at in committed.items()}
        if cause := self._restorer.inexact:
            self._warn(
                "inexact_recoveries",
                f"the recovery was inexact, because {cause}: nothing is published twice, "
                "but the model may differ a little from the one that stopped",
            )
        elif release := self._restorer.other_release:
            logger.info(
                "release %s left no final snapshot, so the events since its last one were replayed: each is "
                "learned once, and is learned and scored as this release would have done",
                release,
            )
        return replace(position, offsets=offsets)

    def _reconcile_topics(self, position: Position) -> Position:
        """Notice topics that were made again or given partitions, and a label topic that came or went."""
        before, topics = position.topic_ids, {p.topic for p in self._partitions}
        topic_ids = {topic: self._broker.describe(topic).id or before.get(topic, "") for topic in topics}
        recreated = {topic for topic in topics if ids_differ(before.get(topic, ""), topic_ids[topic])}
        for topic in recreated:
            self._warn(
                "recreated",
                f"topic {topic} was deleted and made again: the model is kept, and reads it from the start",
            )
        kept = {p: at for p, at in position.offsets.items() if p.topic in topics - recreated}
        known = {p.topic for p in kept}
        if added := [p for p in self._partitions if p not in kept and p.topic in known]:
            self._warn_added(added)
        offsets = self._offsets(Offset.EARLIEST) | kept
        publish_from = {p: at for p, at in position.publish_from.items() if p.topic not in recreated}
        return replace(position, topic_ids=topic_ids, offsets=offsets, publish_from=publish_from)

    def _reconcile_offsets(self, position: Position) -> tuple[Position, dict[Partition, int]]:
        """Notice offsets that are no longer in the log, even if other records have taken their place."""
        offsets, publish_from = dict(position.offsets), dict(position.publish_from)
        epochs = self._broker.leader_epochs(self._settings.name, offsets)
        leader_epochs = {p: epoch.number for p, epoch in epochs.items()}
        starts, ends = self._offsets(Offset.EARLIEST), self._offsets(Offset.HIGH_WATERMARK)
        for p in self._partitions:
            at, start, diverged = offsets[p], starts[p], p in epochs and epochs[p].end < offsets[p]
            end = min(ends[p], epochs[p].end) if diverged else ends[p]
            if at > end and (diverged or position.topic_ids[p.topic]):
                offsets[p], publish_from[p] = end, min(publish_from.get(p, 0), end)
                self._warn(
                    "truncated",
                    f"offsets {end} to {at - 1} of {p} were lost after they were read, as in an unclean "
                    f"leader election: the model is kept, and reads on from {end}",
                )
            elif at > end:
                offsets[p] = start
                self._warn(
                    "recreated",
                    f"{p} now ends at offset {end}, before offset {at} that had been reached, so it is "
                    f"taken for a new topic: the model is kept, and reads on from {start}",
                )
            if offsets[p] < start:
                self._warn(
                    "aged_out",
                    f"offsets {offsets[p]} to {start - 1} of {p} aged out before they were read, and get no "
                    "prediction: keep the input for longer, or keep the lag down",
                )
                offsets[p], leader_epochs[p] = start, -1
        return replace(position, offsets=offsets, publish_from=publish_from), leader_epochs

    def _offsets(self, at: Offset | int) -> dict[Partition, int]:
        return self._broker.offsets(self._partitions, at)

    def _warn_added(self, partitions: Collection[Partition]) -> None:
        names = ", ".join(map(str, partitions))
        self._warn("partitions_added", f"added partitions are read from their start: {names}")
