"""A task: one model and its input, which is every partition, or under --parallel one partition number."""

import threading
import time
from collections.abc import Mapping
from contextlib import closing
from typing import Literal, NamedTuple, TypeAlias

from stream_perc.kafka.congestion import CongestionWindow
from stream_perc.kafka.interface import (
    BrokerError,
    Fenced,
    GroupMember,
    Offset,
    Offsets,
    Partition,
    WriteFailed,
    Writer,
)
from stream_perc.service.active_task import ActiveTask
from stream_perc.service.averager import Averager
from stream_perc.service.commit import Committer
from stream_perc.service.context import Context
from stream_perc.service.errors import Interrupted
from stream_perc.service.health import StandbyLag, Watchdog
from stream_perc.service.metrics import logger
from stream_perc.service.recovery import Recovered, Recovery
from stream_perc.service.replica import Replica
from stream_perc.service.restorer import Restorer
from stream_perc.service.state_records import transactional_id
from stream_perc.service.sync_topic import SyncTopic
from stream_perc.service.topics import create_topics

Role: TypeAlias = Literal["starting", "restoring", "active", "standby", "stopped"]

_MIN_WINDOW, _MAX_WINDOW = 16 << 10, 128 << 20
"""The bytes of one transaction."""


class Assignment(NamedTuple):
    """What the group has given to a task. At any change the task stops, and starts again."""

    partitions: Mapping[Partition, int]
    topic_ids: Mapping[str, str]


class Task:
    """With partitions it is active, and learns and publishes. With none it is a standby."""

    def __init__(
        self,
        context: Context,
        task_id: str,
        member: GroupMember,
        sync: SyncTopic | None,
        assignment: Assignment,
    ) -> None:
        self.id, self.assignment, self._running = task_id, assignment, assignment
        self.role: Role = "restoring"
        self.replica: Replica | None = None
        """What reports and /predict read. After a failure it stays until a restored one replaces it."""
        self.closing = threading.Event()
        self.watchdog = Watchdog()
        self._context, self._member, self._sync_topic = context, member, sync
        self._restorer: Restorer | None = None
        self._reusable: Replica | None = None
        """Left by an active task that committed all it learned, for the next restorer to go on from."""
        self._committer: Committer | None = None
        self._window = CongestionWindow(context.broker.throttle, _MIN_WINDOW, _MAX_WINDOW)
        self._lag = StandbyLag()

    @property
    def standby_lag(self) -> float | None:
        """In seconds, if it is a standby."""
        restorer = self._restorer
        return self._lag.seconds(restorer.applied) if restorer and not self.assignment.partitions else None

    def observe(self, ends: Offsets) -> None:
        """Tell the watchdog of any progress. The monitor thread calls this, with the ends of the input."""
        partitions, restorer, committer = self.assignment.partitions, self._restorer, self._committer
        restoring, replica = restorer.replica if restorer else None, self.replica
        restored = (
            # A standby reads on even if it cannot replay, and an active task commits snapshots and updates.
            restorer.checkpoints.records_read if restorer and (partitions or not restorer.applied) else 0,
            restorer.checkpoints.chunks_loaded if restorer else 0,
            restoring.position.sequence if restoring else 0,
            restoring.pipeline.version if restoring else 0,
            committer.commits if committer and self.role != "active" else 0,
        )
        if partitions or not restorer:
            offsets = replica.position.offsets if replica else {}
            done: object = offsets
            idle = self.role == "active" and all(offsets.get(p, 0) >= ends.get(p, 0) for p in partitions)
        else:
            end = restorer.checkpoints.offset(Offset.LAST_STABLE)
            done, idle = restorer.applied, restorer.applied >= end
            self._lag.observe(end, restorer.applied)
        if idle:
            self.watchdog.reset()
        else:
            self.watchdog.observe(done, restored, replica.pipeline.version if replica else 0)

    def run(self) -> None:
        try:
            while not self.closing.is_set():
                self._run_assignment()
        finally:
            self._set_problem(None)
            if self._restorer:
                self._restorer.close()

    def _run_assignment(self) -> None:
        self._running = self.assignment
        try:
            if self._running.partitions:
                self._run_active(self._running.partitions)
            else:
                self._run_standby()
        except Interrupted:
            pass
        except BrokerError as error:
            self.role = "restoring"
            self.watchdog.failed()
            if isinstance(error, Fenced):
                logger.info("%s; what it had not committed is dropped", error)
            else:
                if isinstance(error, WriteFailed):
                    self._window.resize(0)
                self._set_problem(str(error))
            self.closing.wait(0.5)
        finally:
            self._committer = None

    def _run_standby(self) -> None:
        restorer = self._open_restorer()
        restorer.checkpoints.read_to(Offset.LAST_STABLE, self._check)
        caught_up, first_end = False, restorer.checkpoints.position
        while self._wanted():
            if restorer.checkpoints.follow(0.1 if caught_up else 0) or not caught_up:
                caught_up = restorer.advance(self._check)
            self._set_problem(None)
            self.replica = restorer.replica or self.replica
            restored = restorer.applied >= first_end
            if restorer.replica and restored and self.role != "standby" and self._member.joined():
                self.role = "standby"
                logger.info("standing by, at %d labelled events", restorer.replica.pipeline.version)
            if caught_up:
                time.sleep(0.1)

    def _run_active(self, partitions: Mapping[Partition, int]) -> None:
        context, settings, self.role = self._context, self._context.settings, "restoring"
        create_topics(context)
        # A new writer fences the last one, so only a process that holds the partitions now may make it.
        if not partitions.items() <= self._member.assignment().items():
            time.sleep(0.05)
            return
        writer_id = transactional_id(settings.name, self.id) if settings.transactional else None
        with closing(context.broker.writer(writer_id)) as writer:
            recovered, committer = self._recover(partitions, writer)
            replica = recovered.replica
            averager = Averager(context, self.id, self._sync_topic, replica) if self._sync_topic else None
            active = ActiveTask(context, self.id, recovered, committer, averager)
            self.replica, self.role = replica, "active"
            self._set_problem(None)
            where = ", ".join(f"{p} from {replica.position.offsets[p]}" for p in list(partitions)[:4])
            more = ", …" if len(partitions) > 4 else ""
            logger.info("reading %s%s, at %d labelled events", where, more, replica.pipeline.version)
            try:
                active.run(self._wanted)
                self.watchdog.failed()
            finally:
                # The last snapshot fails if the input topic is gone, and then no replay could rebuild it.
                self._reusable = replica if active.all_committed else None
                self.role = "restoring"

    def _recover(self, partitions: Mapping[Partition, int], writer: Writer) -> tuple[Recovered, Committer]:
        restorer = self._open_restorer()
        # Only up to the high watermark is all of it sure to be read: an open transaction hides later state.
        restorer.catch_up(Offset.HIGH_WATERMARK, self._check)
        try:
            recovered = Recovery(self._context, self.id, restorer, partitions).run(self._check)
            committer = self._committer = Committer(
                self._context, self.id, writer, self._member, partitions, restorer, recovered, self._window
            )
        finally:
            self._restorer = None
            restorer.close()
        if recovered.needs_snapshot:
            committer.store_initial_snapshot()
        return recovered, committer

    def _open_restorer(self) -> Restorer:
        if self._restorer is None:
            self._restorer = Restorer(self._context, self.id, self._reusable, self._unload)
            self._reusable = None
        return self._restorer

    def _unload(self) -> Replica | None:
        replica, self.role, self.replica = self.replica, "restoring", None
        return replica

    def _wanted(self) -> bool:
        return self.assignment == self._running and not self.closing.is_set()

    def _check(self) -> None:
        if not self._wanted():
            raise Interrupted

    def _set_problem(self, problem: str | None) -> None:
        self._context.metrics.set_problem(f"task-{self.id}", problem)
