"""The order of a commit. Whatever a task writes goes through here."""

import math
import time
from collections.abc import Mapping

import numpy as np

from stream_perc.core.arrays import Longs, Spans
from stream_perc.core.records import Records
from stream_perc.kafka.congestion import SLOW_SECONDS, CongestionWindow
from stream_perc.kafka.interface import Fenced, GroupMember, Partition, Writer
from stream_perc.pipeline import Outcome
from stream_perc.service.checkpoint_writer import CheckpointWriter
from stream_perc.service.context import Context
from stream_perc.service.fetcher import FetchProgress
from stream_perc.service.journal import EntryBuilder, offsets_after
from stream_perc.service.outputs import OutputBatch, Publisher
from stream_perc.service.recovery import Recovered
from stream_perc.service.restorer import Restorer
from stream_perc.service.state_records import JOURNAL, MANIFEST, SEED, SINGLE, Manifest, OffsetRange, StateKey

_MAX_INPUT_BYTES = 48 << 20
"""The input of one commit, which a replay holds in memory."""
_BUSY_RECORDS, _BUSY_SECONDS, _QUIET_SECONDS = 500, 0.06, 0.015
"""A commit costs much the same at any size, so a busy stream trades a little latency for fewer of them."""
_BACKLOG_SECONDS, _BACKLOG_COMMITS = 0.4, 4
"""While several commits' worth waits in the log, events are late already, and fewer commits help most."""


class Committer:
    """One transaction holds, in this order:

    1. predictions and dead letters, sent as each step ends;
    2. the next chunks of a snapshot, and after the last its manifest and the tombstones of what it replaces;
    3. the journal entry;
    4. the group's offsets, by which the broker refuses a process that has lost its partitions.

    Without transactions, 1 is stored before 2 is sent. A recovery goes on from the journal, so a crash may
    repeat predictions but never loses one.

    A transaction holds no more than the congestion window, so that it ends in time under a quota or on a slow
    link. Predictions fill the window first, and a snapshot gets what is left, or at least a quarter.

    After any error the model is ahead of the journal, and both this object and the replica must be dropped.
    """

    def __init__(
        self,
        context: Context,
        task_id: str,
        writer: Writer,
        member: GroupMember,
        partitions: Mapping[Partition, int],
        restorer: Restorer,
        recovered: Recovered,
        window: CongestionWindow,
    ) -> None:
        self.commits, self.window = 0, window
        self.next_snapshot_time = 0.0
        """When the next snapshot may begin, for uploads to take a quarter of the time at most."""
        self._context, self._task_id, self._topic = context, task_id, context.settings.topic
        self._replica, self._leader_epochs = recovered.replica, recovered.leader_epochs
        self._writer, self._member, self._partitions = writer, member, partitions
        self._publisher = Publisher(context, writer, self._replica.position)
        stored, owned = restorer.checkpoints, (SINGLE, SEED) if task_id == SINGLE else (task_id,)
        keys, last = [key for key in stored.records if key.task_id in owned], restorer.last_manifest()
        self._checkpoints = CheckpointWriter(context.broker, writer, stored.partition, keys, last)
        self._epoch = max((key.epoch for key in keys), default=0) + 1
        self._snapshot_sequence = last.sequence if last else -1
        self._entry = EntryBuilder(self._topic, self._replica.position.offsets)
        self._timestamps: list[Longs] = []
        self._committed_at = -math.inf
        self._storing_initial = False
        self._backlog = self._sent_bytes = 0
        self._sending_before = self._upload_began = 0.0

    @property
    def uploading(self) -> bool:
        return self._checkpoints.uploading

    @property
    def snapshot_is_current(self) -> bool:
        """The latest snapshot has all that was committed."""
        return self._snapshot_sequence == self._replica.position.sequence

    def due_in(self) -> float:
        """Seconds until the next commit."""
        if self._entry.empty and not self.uploading:
            return math.inf
        busy = _BACKLOG_SECONDS if self._backlog > _BACKLOG_COMMITS * self._entry.size else _BUSY_SECONDS
        interval = busy if self._entry.size > _BUSY_RECORDS and not self.uploading else _QUIET_SECONDS
        return self._committed_at + interval - time.monotonic()

    def store_initial_snapshot(self) -> None:
        """Store a model that the journal does not lead to. Its entry holds only the settings."""
        self._storing_initial = True
        self._begin_snapshot(self._replica.position.sequence + 1, self._replica.snapshot())
        self.finish()

    def publish(self, records: Records, outcome: Outcome | None, progress: FetchProgress) -> None:
        self._leader_epochs = progress.leader_epochs
        if outcome:
            self._send(OutputBatch(records, outcome.predicted, outcome.predictions, outcome.rejections))
        self._entry.offsets, self._backlog = progress.offsets, progress.backlog
        slow = self._writer.sending_seconds - self._sending_before > SLOW_SECONDS
        if slow or self._sent_bytes >= self.window.bytes or self._entry.input_bytes > _MAX_INPUT_BYTES:
            self.commit()

    def record_averaging(self, model_updates: dict[int, OffsetRange]) -> None:
        """A replay averages before it steps, so this begins an entry."""
        if not self._entry.empty:
            self.commit()
        self._entry.model_updates = model_updates

    def send_sync_message(self, partition: Partition, values: Spans, keys: Spans) -> None:
        self._writer.send(*partition, values, keys)
        self._sent_bytes += len(values.data)
        self.commit()

    def snapshot(self, data: bytes) -> None:
        """Begin to store the model as it is after all that was handed over. Later commits carry it."""
        self._begin_snapshot(self._replica.position.sequence + (not self._entry.empty), data)
        self.commit()

    def finish(self) -> None:
        while self.uploading or not self._entry.empty:
            self.commit()

    def commit(self) -> None:
        began = self._committed_at = time.monotonic()
        entry, sequence, was_uploading = self._entry, self._replica.position.sequence, self.uploading
        if not self._context.settings.transactional:
            self._writer.flush()
        self._check_assignment()
        room = max(self.window.bytes - self._sent_bytes, self.window.bytes // 4)
        self._sent_bytes += self._checkpoints.send_snapshot(room)
        uploaded = was_uploading and not self.uploading
        if not entry.empty or (uploaded and self._storing_initial):
            sequence += 1
            settings = self._replica.pipeline.settings if self._storing_initial else None
            self._checkpoints.send_entry(self._key(sequence, JOURNAL), entry.build(settings))
        # The offsets must never be ahead of the state, so they wait for the end of an initial snapshot.
        self._storing_initial &= not uploaded
        offsets = {} if self._storing_initial else {p: entry.offsets[p] for p in self._partitions}
        self._writer.commit(offsets, self._member, self._leader_epochs)

        self._replica.advance(self._epoch, sequence, entry.offsets)
        self._entry = EntryBuilder(self._topic, entry.offsets)
        sending = self._writer.sending_seconds
        self.window.adapt(self._sent_bytes, sending - self._sending_before)
        self._sent_bytes, self._sending_before = 0, sending
        self._measure(entry.size, time.monotonic() - began, uploaded)

    def _send(self, batch: OutputBatch) -> None:
        """Commit whenever the window is full and records remain. The model may be ahead of any commit."""
        ends, start = np.cumsum(batch.sizes()), 0
        while True:
            before = int(ends[start - 1]) if start else 0
            stop = min(int(ends.searchsorted(before + self.window.bytes - self._sent_bytes)) + 1, len(ends))
            part = batch.take(start, stop := max(stop, start + 1))
            self._check_assignment()
            self._timestamps.append(self._publisher.send(part))
            self._entry.add(part.records, part.predictions)
            self._sent_bytes += int(ends[stop - 1]) - before
            if (start := stop) == len(ends):
                return
            self._entry.offsets = offsets_after(self._entry.offsets, part.records, self._topic)
            self.commit()

    def _begin_snapshot(self, sequence: int, data: bytes) -> None:
        position, offsets = self._replica.position, self._entry.offsets
        pending = {p: at for p, at in position.publish_from.items() if at > offsets.get(p, at)}
        manifest = Manifest(
            frozen=self._replica.pipeline.settings.freeze,
            generation=position.generation,
            topic=self._topic,
            topic_ids=dict(position.topic_ids),
            offsets=sorted(offsets.items()),
            publish_from=sorted(pending.items()),
        )
        self._checkpoints.begin_snapshot(self._key(sequence, MANIFEST), manifest, data)
        self._snapshot_sequence, self._upload_began = sequence, time.monotonic()

    def _key(self, sequence: int, kind: str) -> StateKey:
        return StateKey(self._task_id, self._epoch, sequence, kind)

    def _check_assignment(self) -> None:
        """Without transactions, this is all that keeps a process that has lost the task from writing."""
        if not self._partitions.items() <= self._member.assignment().items():
            raise Fenced("this process has lost its partitions to another")

    def _measure(self, records: int, seconds: float, uploaded: bool) -> None:
        metrics = self._context.metrics
        metrics.committed(records, seconds)
        self.commits += 1
        if uploaded:
            self.next_snapshot_time = time.monotonic() + 3 * (time.monotonic() - self._upload_began)
            metrics.count("snapshots")
            metrics.snapshot_bytes = self._replica.snapshot_bytes
        if self._timestamps:
            timestamps, self._timestamps = np.concatenate(self._timestamps), []
            ages = time.time() - timestamps[timestamps >= 0] / 1000
            metrics.latency["end_to_end"].observe(np.maximum(ages, 0))
