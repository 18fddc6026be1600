"""Rebuilding a task's replica from the state topic: the last whole snapshot, then the journal."""

import gc
import math
import time
import weakref
from collections.abc import Callable

from stream_perc.errors import UserError
from stream_perc.kafka.interface import MissingTopic, Offset, ids_differ
from stream_perc.persistence import snapshot
from stream_perc.persistence.fixed_settings import changes
from stream_perc.service.checkpoint_reader import CheckpointReader
from stream_perc.service.context import Check, Context
from stream_perc.service.errors import DamagedRecord
from stream_perc.service.journal import Checksums, replay_order
from stream_perc.service.metrics import logger
from stream_perc.service.record_buffers import NO_RECORDS, RangeReader
from stream_perc.service.replica import Position, Replica, load_model, new_pipeline
from stream_perc.service.state_records import JOURNAL, MANIFEST, JournalEntry, OffsetRange, StateKey, decode
from stream_perc.service.sync_topic import model_update_in
from stream_perc.settings import ModelSettings

_FAR_BEHIND = 10
"""Journal entries beyond which loading a snapshot is taken to be quicker than replaying up to it."""
_UNLOAD_BYTES = 100 << 20
"""A model of this size is unloaded before another is loaded in its place."""
_UNLOAD_SECONDS = 10
"""The longest that this waits for a request or a thread to let go of it."""


class Restorer:
    """Keeps a replica up with the state topic: for ever on a standby, and until the end on a takeover."""

    def __init__(
        self,
        context: Context,
        task_id: str,
        replica: Replica | None = None,
        on_unload: Callable[[], Replica | None] = lambda: None,
    ) -> None:
        """In `on_unload`, the caller must give up any replica that it holds, and return it."""
        self.replica = replica
        self.applied = 0
        """The offset in the state topic below which the replica has all."""
        self.replay_seconds = 0.0
        """The time spent on the journal since the last snapshot."""
        self.damaged: set[StateKey] = set()
        self.inexact: str | None = None
        """Why the replica may differ from the model that wrote the journal."""
        self.lost_entries = False
        self.other_release: str | None = None
        """One whose journal has been replayed since the last snapshot. It may have learned otherwise."""
        self._context, self._task_id, self._on_unload = context, task_id, on_unload
        self._loaded_sequence = -1
        self._topic_ids: dict[str, tuple[float, str | None]] = {}
        partition = context.partition_for(context.settings.topics.state, task_id)
        self.checkpoints = CheckpointReader(context.broker, partition, task_id)
        self._reader = RangeReader(context.broker)

    @property
    def diverged(self) -> bool:
        """Whether the replica may not be the writer's model, so that any later snapshot is nearer to it."""
        return bool(self.inexact or self.other_release)

    def catch_up(self, end: Offset, check: Check) -> None:
        self.checkpoints.read_to(end, check)
        while not self.advance(check):
            pass
        if self.replica is None and self.damaged:
            raise UserError(
                f"every snapshot in {self.checkpoints.partition} is damaged: "
                f"{self._context.settings.reset_advice}, which takes a saved model as --model"
            )

    def advance(self, check: Check) -> bool:
        """Work for up to a second on the checkpoints that have been read. True once nothing is left to do."""
        self._load_best_snapshot(check)
        deadline, had_diverged = time.monotonic() + 1, self.diverged
        for key in self.checkpoints.keys(self._task_id, JOURNAL):
            if self.replica and key.sequence > self.replica.position.sequence:
                self.applied = self.checkpoints.records[key].offset
                if time.monotonic() > deadline:
                    return False
                check()
                self._apply(key, check)
        self.applied = self.checkpoints.position
        # A snapshot that was not worth loading is so now, such as the last one of an older release.
        return self.diverged == had_diverged

    def adopt_settings(self) -> bool:
        """Have the replica go on under the settings of this process. False if it has them already."""
        given = self._context.model_settings
        if self.replica and given and (changed := changes(self.replica.pipeline.settings, given)):
            logger.info("new settings take effect: the model last ran %s", "; and ".join(changed.values()))
        return self._change_settings(given)

    def last_manifest(self) -> StateKey | None:
        """That of the newest snapshot that is not known to be damaged."""
        return max(set(self.checkpoints.keys(self._task_id, MANIFEST)) - self.damaged, default=None)

    def close(self) -> None:
        self.checkpoints.close()
        self._reader.close()

    def _change_settings(self, settings: ModelSettings | None) -> bool:
        if not self.replica or settings in (None, self.replica.pipeline.settings):
            return False
        self._replace_replica(self.replica.snapshot(), self.replica.position, settings, freeze=False)
        return True

    def _load_best_snapshot(self, check: Check) -> None:
        while (key := self.last_manifest()) and self._worth_loading(key):
            try:
                return self._load(key, check)
            except (DamagedRecord, snapshot.DamagedSnapshot) as error:
                if key in self.checkpoints.records:  # Otherwise a newer one has replaced it meanwhile.
                    self.damaged.add(key)
                    self._context.metrics.warn(
                        "damaged_snapshots",
                        f"snapshot {key.sequence} in {self.checkpoints.partition} is damaged ({error}), "
                        "so the one before it is used, with the journal since then",
                    )
        return None

    def _worth_loading(self, key: StateKey) -> bool:
        if self.replica is None or (self.diverged and key.sequence > self._loaded_sequence):
            return True
        position, journal = self.replica.position, self.checkpoints.keys(self._task_id, JOURNAL)
        behind = key.sequence - position.sequence
        # A new epoch's first snapshot holds what no entry does: new settings, or input that was passed over.
        reachable = key.epoch == position.epoch and any(k.sequence == position.sequence + 1 for k in journal)
        return behind > _FAR_BEHIND * self.replica.snapshot_cost or (behind > 0 and not reachable)

    def _load(self, key: StateKey, check: Check) -> None:
        """The journal is replayed under the settings that it was written with."""
        (manifest, data), settings = self.checkpoints.snapshot(key, check), self._context.settings
        if manifest.topic != settings.topic:
            raise UserError(
                f"the stored model has learned from --topic {manifest.topic}, not {settings.topic}: "
                f"go back to that topic, {settings.reset_advice}"
            )
        offsets, publish_from = dict(manifest.offsets), dict(manifest.publish_from)
        position = Position(
            manifest.generation, offsets, manifest.topic_ids, publish_from, key.epoch, key.sequence
        )
        self._replace_replica(data, position, settings=None, freeze=manifest.frozen)
        self.inexact, self.lost_entries, self.other_release = None, False, None
        self._loaded_sequence, self.replay_seconds = key.sequence, 0.0
        self._reader.drop()

    def _replace_replica(
        self, data: bytes | bytearray, position: Position, settings: ModelSettings | None, freeze: bool
    ) -> None:
        if len(data) > _UNLOAD_BYTES:
            self._unload()
        pipeline = new_pipeline(self._context, load_model(self._context, data, settings, freeze))
        self.replica = Replica(pipeline, position, len(data))

    def _unload(self) -> None:
        """Return once the model's memory is free. A request may be using it, and its parts form cycles."""
        held = [weakref.ref(replica.pipeline) for replica in (self.replica, self._on_unload()) if replica]
        self.replica, deadline = None, time.monotonic() + _UNLOAD_SECONDS
        gc.collect()
        while any(pipeline() for pipeline in held) and time.monotonic() < deadline:
            time.sleep(0.05)
            gc.collect()
        gc.collect()

    def _apply(self, key: StateKey, check: Check) -> None:
        began = time.perf_counter()
        try:
            entry = decode(self.checkpoints.records[key].value, JournalEntry)
        except DamagedRecord:
            entry = None
        # Such an entry is replayed only if the snapshot beside it is damaged.
        self._change_settings(entry.settings if entry else None)
        replica = self.replica
        assert replica is not None
        expected = replica.position.sequence + 1
        if entry is None or key.sequence != expected:
            self.lost_entries = True
            self._set_inexact(f"entry {expected} of the journal is damaged or missing")
        if entry:
            self._replay(replica, entry, check)
        replica.advance(key.epoch, key.sequence, {r.partition: r.stop for r in entry.ranges} if entry else {})
        self.replay_seconds += time.perf_counter() - began

    def _replay(self, replica: Replica, entry: JournalEntry, check: Check) -> None:
        """All is read before the model is touched, so that a broker's failure leaves the replica whole."""
        pipeline = replica.pipeline
        updates = {task: self._model_update(task, span, check) for task, span in entry.model_updates.items()}
        # A topic that was made again has other records at the same offsets, so it is not read.
        kept = [span for span in entry.ranges if not self._recreated(replica, span.partition.topic)]
        found = dict(zip(kept, self._reader.read(kept, check), strict=True))
        parts = [found.get(span, NO_RECORDS) for span in entry.ranges]
        records = replay_order(entry, parts, self._context.settings.topic)
        events = pipeline.decode(records)
        for span, part in zip(entry.ranges, parts, strict=True):
            if part.size < span.size and not self.inexact:
                self.inexact = self._why_missing(span, recreated=span not in found)
        if None in updates.values():
            self._set_inexact("a model update that was averaged in is no longer in the mix topic")
        if any(updates.values()):
            pipeline.average({task: update for task, update in updates.items() if update})
        checksums = Checksums()
        if records.size:
            checksums.add(records, pipeline.step(events, replay=True).predictions)
        of_input, of_predictions = checksums.digests()
        if not entry.by_this_release:
            self.other_release = entry.release
        if of_input != entry.input_checksum:
            self._set_inexact("the input no longer holds the records that were learned from")
        elif of_predictions != entry.predictions_checksum and entry.by_this_release:
            self._set_inexact("the replayed predictions are not those that were published")

    def _model_update(self, task: int, span: OffsetRange, check: Check) -> bytes | None:
        try:
            return model_update_in(self._reader.read([span], check)[0], task)
        except MissingTopic:
            return None
        finally:
            self._reader.drop(span.partition)

    def _recreated(self, replica: Replica, topic: str) -> bool:
        """Whether the topic is gone or was made again. The broker is asked once a second at most."""
        asked, topic_id = self._topic_ids.get(topic, (-math.inf, ""))
        if time.monotonic() - asked > 1:
            existed, topic_id = topic_id is not None, self._topic_id(topic)
            if existed and topic_id is None:
                # For a moment after a restart, a cluster may know its brokers and none of its topics.
                time.sleep(2)
                topic_id = self._topic_id(topic)
            self._topic_ids[topic] = time.monotonic(), topic_id
        return topic_id is None or ids_differ(topic_id, replica.position.topic_ids.get(topic, ""))

    def _topic_id(self, topic: str) -> str | None:
        try:
            return self._context.broker.describe(topic).id
        except MissingTopic:
            return None

    def _why_missing(self, span: OffsetRange, recreated: bool) -> str:
        broker, partition = self._context.broker, span.partition
        records = f"records of {partition} from offset {span.start}"
        if recreated:
            return f"the {records} went with their topic"
        if broker.offsets([partition], Offset.HIGH_WATERMARK)[partition] < span.stop:
            return f"{records} have been truncated"
        if broker.offsets([partition], Offset.EARLIEST)[partition] > span.start:
            fault, cause = "aged_out", f"{records} have aged out"
        else:
            fault, cause = "compacted", f"{records} have been compacted away"
        self._context.metrics.warn(fault, f"{cause}, so they cannot be replayed; keep the input for longer")
        return cause

    def _set_inexact(self, cause: str) -> None:
        self.inexact = self.inexact or cause
