"""A lane's model, rebuilt from the state topic: the last whole snapshot, then the journal."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from stream_perc.core.records import Records
from stream_perc.errors import UserError
from stream_perc.kafka.interface import MissingTopic, Offset, Partition, ids_differ
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.service import state_records
from stream_perc.service.checkpoint_reader import CheckpointReader
from stream_perc.service.context import Check, Context
from stream_perc.service.journal import Checksums, in_order
from stream_perc.service.record_buffers import NOTHING, Rereader
from stream_perc.service.state_records import (
    JOURNAL,
    MANIFEST,
    SEED,
    Damaged,
    Entry,
    Key,
    Manifest,
    Positions,
    Range,
)
from stream_perc.service.sync_topic import share_in

_FAR_BEHIND = 10
"""Journal entries beyond which loading a snapshot is taken to be quicker than replaying up to it."""
LARGE_BYTES = 20 << 20
"""Beyond this size, a snapshot is worth storing or loading only for more work in proportion."""
_TOO_LARGE_TWICE = 100 << 20
"""A model of this size is unloaded before another is loaded in its place."""


@dataclass
class Replica:
    """A model, and its place in the input and the journal."""

    pipeline: Pipeline
    era: str
    topic_ids: dict[str, str] = field(default_factory=dict)
    positions: Positions = field(default_factory=dict)
    silent_below: Positions = field(default_factory=dict)
    """Records below these offsets are learned from without being published."""
    epoch: int = 0
    sequence: int = 0
    work: float = 0.0
    """The seconds that a replay from the last snapshot would take."""
    snapshot_bytes: int = 0
    leader_epochs: dict[Partition, int] = field(default_factory=dict)
    """Those of the latest records fetched. They are committed with the offsets."""

    @property
    def snapshot_cost(self) -> float:
        return max(self.snapshot_bytes / LARGE_BYTES, 1)


def pipeline_of(context: Context, model: Model) -> Pipeline:
    return Pipeline(model, baselines=context.settings.baselines, schemas=context.schemas)


def way_out(context: Context) -> str:
    name = context.settings.name
    return f"use another --name, or start over with `stream-perc reset --name {name}`"


def load_model(context: Context, data: bytes | bytearray) -> Model:
    """A stored model under the settings of this process."""
    with _advising(context):
        return snapshot.load(data, context.model_settings)


@contextmanager
def _advising(context: Context) -> Iterator[None]:
    try:
        yield
    except snapshot.SettingsDiffer as error:
        raise UserError(f"{error}: go back to those settings, {way_out(context)}") from error


class Restorer:
    """Keeps a replica up with the state topic. A standby does so for ever, and a new holder until the end."""

    def __init__(
        self,
        context: Context,
        lane: str,
        replica: Replica | None = None,
        unloading: Callable[[], None] = lambda: None,
    ) -> None:
        """On `unloading`, the caller must let go of any replica that it holds."""
        self.replica = replica
        self.applied = 0
        """The offset in the state topic below which the replica has all."""
        self.damaged: set[Key] = set()
        self.inexact: str | None = None
        """Why the replica may differ from the model that wrote the journal."""
        self.lost_entries = False
        self._context, self._lane, self._unloading = context, lane, unloading
        self._loaded = -1
        home = context.home(context.settings.topics.state, lane)
        self.store = CheckpointReader(context.log, home, lambda key: key.lane in (lane, SEED))
        self._rereader = Rereader(context.log)

    def catch_up(self, edge: Offset, check: Check) -> None:
        self.store.read_to(edge, check)
        while not self.advance(check):
            pass
        if self.replica is None and self.damaged:
            raise UserError(
                f"every snapshot in {self.store.partition} is damaged: {way_out(self._context)}, "
                "which takes a saved model as --model"
            )

    def advance(self, check: Check) -> bool:
        """Work for up to a second on what the store has read. True once nothing of it is left."""
        self._load_best(check)
        deadline = time.monotonic() + 1
        for key in self.store.keys(self._lane, JOURNAL):
            if self.replica and key.sequence > self.replica.sequence:
                self.applied = self.store.offsets[key]
                if time.monotonic() > deadline:
                    return False
                check()
                self._apply(self.replica, key, check)
        self.applied = self.store.position
        return True

    def adopt_settings(self) -> bool:
        """Have the replica go on under the settings of this process. False if it has them already."""
        if not self.replica or self.replica.pipeline.settings == self._context.model_settings:
            return False
        data = self.replica.pipeline.snapshot()
        place = {name: value for name, value in vars(self.replica).items() if name != "pipeline"}
        self._make_room(len(data))
        self.replica = Replica(pipeline_of(self._context, load_model(self._context, data)), **place)
        return True

    def close(self) -> None:
        self.store.close()
        self._rereader.close()

    def _make_room(self, size: int) -> None:
        """Before a snapshot of this size is loaded, unload the replica if the two would be too large."""
        if size > _TOO_LARGE_TWICE:
            self.replica = None
            self._unloading()
            gc.collect()

    def _load_best(self, check: Check) -> None:
        journalled = {key.sequence for key in self.store.keys(self._lane, JOURNAL)}
        for key in reversed(self.store.keys(self._lane, MANIFEST)):
            if key in self.damaged or key not in self.store.values:
                continue
            if not self._worth_loading(key, journalled):
                return
            try:
                self._load(key, *self.store.snapshot(key, check))
            except (Damaged, snapshot.DamagedSnapshot) as error:
                if key not in self.store.values:
                    self._load_best(check)
                    return
                self.damaged.add(key)
                self._context.meter.warn(
                    "damaged_snapshots",
                    f"snapshot {key.sequence} in {self.store.partition} is damaged ({error}), "
                    "so the one before it is used, with the journal since then",
                )
            else:
                return

    def _worth_loading(self, key: Key, journalled: set[int]) -> bool:
        if self.replica is None or (self.inexact and key.sequence > self._loaded):
            return True
        behind = key.sequence - self.replica.sequence
        # A new epoch's first snapshot holds what no entry does: new settings, or input that was passed over.
        unreachable = key.epoch != self.replica.epoch or self.replica.sequence + 1 not in journalled
        return behind > _FAR_BEHIND * self.replica.snapshot_cost or (behind > 0 and unreachable)

    def _load(self, key: Key, manifest: Manifest, data: bytearray) -> None:
        """The journal is replayed under the settings that it was written with."""
        context = self._context
        if manifest.topic != context.settings.topic:
            raise UserError(
                f"the stored model has learned from --topic {manifest.topic}, not {context.settings.topic}: "
                f"go back to that topic, {way_out(context)}"
            )
        stored = replace(snapshot.stored_settings(data), freeze=manifest.frozen)
        with _advising(context):
            snapshot.check_settings(stored, context.model_settings or stored)
        self._make_room(len(data))
        pipeline = pipeline_of(context, snapshot.load(data, stored))
        places = dict(manifest.positions), dict(manifest.silent_below)
        self.replica = Replica(pipeline, manifest.era, manifest.topic_ids, *places, key.epoch, key.sequence)
        self.replica.snapshot_bytes = len(data)
        self.inexact, self.lost_entries, self._loaded = None, False, key.sequence
        self._rereader.forget()

    def _apply(self, replica: Replica, key: Key, check: Check) -> None:
        began = time.perf_counter()
        try:
            entry = state_records.decode(self.store.values[key], Entry)
        except Damaged:
            self._lose(key.sequence)
        else:
            if key.sequence != replica.sequence + 1:
                self._lose(replica.sequence + 1)
            self._replay(replica, entry, check)
        replica.epoch, replica.sequence = key.epoch, key.sequence
        replica.work += time.perf_counter() - began

    def _lose(self, sequence: int) -> None:
        self.lost_entries = True
        self._differ(f"entry {sequence} of the journal is damaged or missing")

    def _replay(self, replica: Replica, entry: Entry, check: Check) -> None:
        """All is read before the model is touched, so that a failure of the log leaves the replica whole."""
        pipeline = replica.pipeline
        shares = {int(lane): self._share(lane, span, check) for lane, span in entry.mixed.items()}
        parts = self._read(replica, entry.ranges, check)
        records = in_order(entry, parts, self._context.settings.topic)
        events = pipeline.decode(records)
        if not self.inexact:
            self.inexact = self._loss(replica, entry.ranges, parts)
        if None in shares.values():
            self._differ("a share that was mixed in is no longer in the mix topic")
        if any(shares.values()):
            pipeline.average({lane: share for lane, share in shares.items() if share})
        checksums = Checksums()
        if records.size:
            checksums.add(records, pipeline.step(events, replay=True).predictions)
        replica.positions = replica.positions | {span.partition: span.stop for span in entry.ranges}
        of_input, of_predictions = checksums.digests()
        if of_input != entry.input_checksum:
            self._differ("the input no longer holds the records that were learned from")
        elif of_predictions != entry.predictions_checksum:
            self._differ(f"the replayed predictions are not those that release {entry.release} published")

    def _share(self, lane: str, span: Range, check: Check) -> bytes | None:
        try:
            return share_in(self._rereader.read([span], check)[0], lane)
        except MissingTopic:
            return None
        finally:
            self._rereader.forget(span.partition)

    def _read(self, replica: Replica, ranges: list[Range], check: Check) -> list[Records]:
        """A topic that was made again has other records at the same offsets, so it is not read."""
        topics = {span.partition.topic for span in ranges}
        remade = {topic for topic in topics if self._remade(replica, topic)}
        kept = [span for span in ranges if span.partition.topic not in remade]
        found = dict(zip(kept, self._rereader.read(kept, check), strict=True))
        return [found.get(span, NOTHING) for span in ranges]

    def _remade(self, replica: Replica, topic: str) -> bool:
        now = self._context.topic_id(topic)
        return now is None or ids_differ(now, replica.topic_ids.get(topic, ""))

    def _loss(self, replica: Replica, ranges: list[Range], parts: list[Records]) -> str | None:
        """Why records are missing, if any are."""
        for span, part in zip(ranges, parts, strict=True):
            where = f"{span.partition} from offset {span.start}"
            if part.size >= span.size:
                continue
            if self._remade(replica, span.partition.topic):
                return f"the records of {where} went with their topic"
            if self._context.log.offsets([span.partition], Offset.HIGH_WATERMARK)[span.partition] < span.stop:
                return f"records of {where} have been truncated"
            if self._context.log.offsets([span.partition], Offset.EARLIEST)[span.partition] > span.start:
                fault, cause = "aged_out", f"records of {where} have aged out"
            else:
                fault, cause = "compacted", f"records of {where} have been compacted away"
            self._context.meter.warn(fault, f"{cause}, so they cannot be replayed; keep the input for longer")
            return cause
        return None

    def _differ(self, cause: str) -> None:
        self.inexact = self.inexact or cause
