"""The order of a commit. Whatever a lane writes goes through here."""

import math
import time
from collections.abc import Mapping

import numpy as np

from stream_perc.core.arrays import Longs
from stream_perc.core.records import Records
from stream_perc.kafka.congestion import SLOW_SECONDS, CongestionWindow
from stream_perc.kafka.interface import Fenced, GroupMember, Partition, Writer
from stream_perc.pipeline import Outcome
from stream_perc.service import sync_topic
from stream_perc.service.checkpoint_writer import CheckpointWriter
from stream_perc.service.context import Context
from stream_perc.service.fetcher import FetchProgress
from stream_perc.service.journal import Draft, after
from stream_perc.service.outputs import Outputs, Results
from stream_perc.service.replica import Replica, Restorer
from stream_perc.service.state_records import JOURNAL, MANIFEST, SEED, SINGLE, Key, Manifest, Range

_LARGEST_BYTES = 48 << 20
"""The input of one commit, which a replay holds in memory."""
_BUSY_RECORDS, _BUSY_SECONDS, _CALM_SECONDS = 500, 0.06, 0.015
_BACKLOG_SECONDS, _BACKLOG_COMMITS = 0.4, 4
"""While several commits' worth waits in the log, events are late already, and fewer commits help most."""


class Committer:
    """One transaction holds, in this order:

    1. predictions and rejected records, sent as each step ends;
    2. the next stretch of a snapshot, and after the last its manifest and the tombstones of what it replaces;
    3. the journal entry;
    4. the group's offsets, by which the broker refuses a process that has lost its partitions.

    Without transactions, 1 is stored before 2 is sent. A recovery goes on from the journal, so a crash may
    repeat predictions but never loses one.

    A transaction holds no more than the congestion window, so that it ends in time under a quota or on a slow
    link. Predictions fill the window first, and a snapshot gets what is left, or at least a quarter.

    After any error the model is ahead of the log, and both this object and the replica must be thrown away.
    """

    def __init__(
        self,
        context: Context,
        lane: str,
        writer: Writer,
        member: GroupMember,
        claims: Mapping[Partition, int],
        follower: Restorer,
        replica: Replica,
        window: CongestionWindow,
    ) -> None:
        self.commits = 0
        self.window = window
        self.rest_until = 0.0
        """When the next snapshot may begin, for uploads to take a quarter of the time at most."""
        self._context, self._lane, self._replica = context, lane, replica
        self._writer, self._member, self._claims = writer, member, claims
        self._outputs = Outputs(context, writer, replica.silent_below)
        store = follower.store
        own = [key for key in store.values if key.lane == lane or (key.lane, lane) == (SEED, SINGLE)]
        whole = [key for key in store.keys(lane, MANIFEST) if key not in follower.damaged]
        self._ledger = CheckpointWriter(
            context.log, writer, store.partition, own, whole[-1] if whole else None
        )
        replica.epoch = max((key.epoch for key in own), default=0) + 1
        self._stored = whole[-1].sequence if whole else -1
        self._draft = Draft(context.settings.topic, replica.positions)
        self._timestamps: list[Longs] = []
        self._committed_at = -math.inf
        self._opening = False
        self._backlog = self._sent = 0
        self._sending_before = self._upload_began = 0.0

    @property
    def uploading(self) -> bool:
        return self._ledger.uploading

    @property
    def stored(self) -> bool:
        """The latest snapshot has all that was committed."""
        return self._stored == self._replica.sequence

    def due_in(self) -> float:
        """Seconds until the next commit. A commit costs much the same at any size, so they are paced."""
        if self._draft.empty and not self.uploading:
            return math.inf
        busy = _BACKLOG_SECONDS if self._backlog > _BACKLOG_COMMITS * self._draft.size else _BUSY_SECONDS
        interval = busy if self._draft.size > _BUSY_RECORDS and not self.uploading else _CALM_SECONDS
        return self._committed_at + interval - time.monotonic()

    def open(self, data: bytes) -> None:
        """Store a model that the journal does not lead to. It takes the place of an entry in the sequence."""
        self._opening = True
        self._begin_snapshot(self._replica.sequence + 1, data)
        self.finish()

    def publish(self, records: Records, outcome: Outcome | None, progress: FetchProgress) -> None:
        self._replica.leader_epochs = progress.leader_epochs
        if outcome:
            self._send(Results.of(records, outcome))
        self._draft.positions, self._backlog = progress.positions, progress.backlog
        if self._full():
            self.commit()

    def mixed(self, shares: dict[str, Range]) -> None:
        """A mix begins an entry."""
        if not self._draft.empty:
            self.commit()
        self._draft.mixed = shares

    def share(self, partition: Partition, limit: int, message: bytes) -> None:
        self._writer.send(*partition, *sync_topic.framed(self._lane, message, limit))
        self._sent += len(message)
        self.commit()

    def snapshot(self, data: bytes) -> None:
        """Begin to store the model as it is after all that was handed over. Later commits carry it."""
        self._begin_snapshot(self._replica.sequence + (not self._draft.empty), data)
        self.commit()

    def finish(self) -> None:
        while self.uploading or not self._draft.empty:
            self.commit()

    def commit(self) -> None:
        began = self._committed_at = time.monotonic()
        replica, draft = self._replica, self._draft
        if not self._context.settings.transactional:
            self._writer.flush()
        self._check_claims()
        uploading = self.uploading
        self._sent += self._ledger.send_snapshot(max(self.window.bytes - self._sent, self.window.bytes // 4))
        whole = uploading and not self.uploading
        journalled = not draft.empty or (whole and self._opening)
        if journalled:
            self._ledger.send_entry(self._key(replica.sequence + 1, JOURNAL), draft.entry())
        # The offsets must never be ahead of the state, so they wait for the last commit of an opening.
        offsets = {} if self._opening and not whole else {p: draft.positions[p] for p in self._claims}
        self._writer.commit(offsets, self._member, replica.leader_epochs)

        replica.sequence, replica.positions = replica.sequence + journalled, draft.positions
        self._draft = Draft(self._context.settings.topic, replica.positions)
        self._opening &= not whole
        sending = self._writer.sending_seconds
        self.window.adapt(self._sent, sending - self._sending_before)
        self._sent, self._sending_before = 0, sending
        self._measure(draft.size, time.monotonic() - began, whole)

    def _send(self, results: Results) -> None:
        """Commit whenever the window is full and records remain. The model may be ahead of any commit."""
        ends, start = np.cumsum(results.sizes()), 0
        while True:
            before = int(ends[start - 1]) if start else 0
            stop = min(int(ends.searchsorted(before + self.window.bytes - self._sent)) + 1, len(ends))
            part = results.take(start, stop := max(stop, start + 1))
            self._check_claims()
            self._timestamps.append(self._outputs.send(part))
            self._draft.add(part.records, part.predictions)
            self._sent += int(ends[stop - 1]) - before
            if (start := stop) == len(ends):
                return
            self._draft.positions = after(self._draft.positions, part.records, self._context.settings.topic)
            self.commit()

    def _full(self) -> bool:
        slow = self._writer.sending_seconds - self._sending_before > SLOW_SECONDS
        return slow or self._sent >= self.window.bytes or self._draft.weight > _LARGEST_BYTES

    def _begin_snapshot(self, sequence: int, data: bytes) -> None:
        replica, positions = self._replica, self._draft.positions
        manifest = Manifest(
            frozen=replica.pipeline.settings.freeze,
            era=replica.era,
            topic=self._context.settings.topic,
            topic_ids=replica.topic_ids,
            positions=sorted(positions.items()),
            silent_below=sorted(
                (p, at) for p, at in replica.silent_below.items() if at > positions.get(p, at)
            ),
        )
        self._ledger.begin_snapshot(self._key(sequence, MANIFEST), manifest, data)
        self._stored, replica.snapshot_bytes, self._upload_began = sequence, len(data), time.monotonic()

    def _key(self, sequence: int, kind: str) -> Key:
        return Key(self._lane, self._replica.epoch, sequence, kind)

    def _check_claims(self) -> None:
        """Without transactions, this is all that keeps a process that has lost the lane from writing."""
        if not self._claims.items() <= self._member.assignment().items():
            raise Fenced("this process has lost its partitions to another")

    def _measure(self, records: int, seconds: float, whole: bool) -> None:
        meter = self._context.meter
        meter.committed(records, seconds)
        self.commits += 1
        if whole:
            self.rest_until = time.monotonic() + 3 * (time.monotonic() - self._upload_began)
            meter.count("snapshots")
            meter.snapshot_bytes = self._replica.snapshot_bytes
        if self._timestamps:
            timestamps, self._timestamps = np.concatenate(self._timestamps), []
            meter.end_to_end.observe(np.maximum(time.time() - timestamps[timestamps >= 0] / 1000, 0))
