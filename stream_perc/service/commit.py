"""The order of a commit. Whatever a lane writes goes through here."""

import math
import time
from collections.abc import Mapping

import numpy as np

from stream_perc.arrays import Longs
from stream_perc.log.protocol import Fenced, Member, Partition, Writer
from stream_perc.pipeline import Outcome
from stream_perc.records import Records
from stream_perc.service import board
from stream_perc.service.context import Context
from stream_perc.service.formats import JOURNAL, MANIFEST, SEED, SINGLE, Key, Manifest, Positions, Range
from stream_perc.service.journal import Draft
from stream_perc.service.ledger import Ledger
from stream_perc.service.outputs import Outputs
from stream_perc.service.replica import Follower, Replica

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

    After any error the model is ahead of the log, and both this object and the replica must be thrown away.
    """

    def __init__(
        self,
        context: Context,
        lane: str,
        writer: Writer,
        member: Member,
        claims: Mapping[Partition, int],
        follower: Follower,
        replica: Replica,
    ) -> None:
        self._context, self._lane, self._replica = context, lane, replica
        self._writer, self._member, self._claims = writer, member, claims
        self._outputs = Outputs(context, writer, replica.silent_below)
        store = follower.store
        own = [key for key in store.values if key.lane == lane or (key.lane, lane) == (SEED, SINGLE)]
        whole = [key for key in store.keys(lane, MANIFEST) if key not in follower.damaged]
        self._ledger = Ledger(context.log, writer, store.partition, own, whole[-1] if whole else None)
        replica.epoch = max((key.epoch for key in own), default=0) + 1
        self._stored = whole[-1].sequence if whole else -1
        self._draft = Draft(context.settings.topic, replica.positions)
        self._timestamps: list[Longs] = []
        self._committed_at = -math.inf
        self._opening = False
        self._snapshot_bytes = self._backlog = 0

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
        if self._draft.weight > _LARGEST_BYTES:
            return 0
        busy = _BACKLOG_SECONDS if self._backlog > _BACKLOG_COMMITS * self._draft.size else _BUSY_SECONDS
        interval = busy if self._draft.size > _BUSY_RECORDS and not self.uploading else _CALM_SECONDS
        return self._committed_at + interval - time.monotonic()

    def open(self, data: bytes) -> None:
        """Store a model that the journal does not lead to. It takes the place of an entry in the sequence."""
        self._opening = True
        self._begin_snapshot(self._replica.sequence + 1, data)
        self.finish()

    def publish(self, records: Records, outcome: Outcome | None, positions: Positions, backlog: int) -> None:
        if outcome:
            self._check_claims()
            predictions = outcome.predictions
            self._timestamps.append(self._outputs.send(records, outcome, predictions))
            self._draft.add(records, predictions)
        self._draft.positions, self._backlog = positions, backlog

    def mixed(self, shares: dict[str, Range]) -> None:
        """A mix begins an entry."""
        if not self._draft.empty:
            self.commit()
        self._draft.mixed = shares

    def share(self, partition: Partition, limit: int, message: bytes) -> None:
        self._writer.send(*partition, *board.framed(self._lane, message, limit))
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
        whole = self._ledger.send_snapshot()
        journalled = not draft.empty or (whole and self._opening)
        if journalled:
            self._ledger.send_entry(self._key(replica.sequence + 1, JOURNAL), draft.entry())
        self._writer.commit({p: draft.positions[p] for p in self._claims}, self._member)

        replica.sequence, replica.positions = replica.sequence + journalled, draft.positions
        self._draft = Draft(self._context.settings.topic, replica.positions)
        self._opening &= not whole
        self._measure(draft.size, time.monotonic() - began, whole)

    def _begin_snapshot(self, sequence: int, data: bytes) -> None:
        replica, positions = self._replica, self._draft.positions
        manifest = Manifest(
            frozen=replica.pipeline.model.settings.freeze,
            era=replica.era,
            topic=self._context.settings.topic,
            topic_ids=replica.topic_ids,
            positions=sorted(positions.items()),
            silent_below=sorted(
                (p, at) for p, at in replica.silent_below.items() if at > positions.get(p, at)
            ),
        )
        self._ledger.begin_snapshot(self._key(sequence, MANIFEST), manifest, data)
        self._stored, self._snapshot_bytes = sequence, len(data)

    def _key(self, sequence: int, kind: str) -> Key:
        return Key(self._lane, self._replica.epoch, sequence, kind)

    def _check_claims(self) -> None:
        """Without transactions, this is all that keeps a process that has lost the lane from writing."""
        if not self._claims.items() <= self._member.claims().items():
            raise Fenced("this process has lost its partitions to another")

    def _measure(self, records: int, seconds: float, whole: bool) -> None:
        meter = self._context.meter
        meter.committed(records, seconds)
        if whole:
            meter.count("snapshots")
            meter.snapshot_bytes = self._snapshot_bytes
        if self._timestamps:
            timestamps, self._timestamps = np.concatenate(self._timestamps), []
            meter.end_to_end.observe(np.maximum(time.time() - timestamps[timestamps >= 0] / 1000, 0))
