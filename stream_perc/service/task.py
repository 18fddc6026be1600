"""One sequence of records with its model: the whole input, or under --parallel one partition number."""

import threading
import time
from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

from stream_perc.kafka.congestion import CongestionWindow
from stream_perc.kafka.interface import (
    BrokerError,
    Fenced,
    GroupMember,
    Offset,
    Partition,
    WriteFailed,
    Writer,
)
from stream_perc.service.active_task import ActiveTask
from stream_perc.service.averager import Averager
from stream_perc.service.commit import Committer
from stream_perc.service.context import Context, Interrupted
from stream_perc.service.health import StandbyLag, Watchdog
from stream_perc.service.metrics import logger
from stream_perc.service.recovery import open_lane
from stream_perc.service.replica import Replica, Restorer
from stream_perc.service.state_records import Positions, transactional_id
from stream_perc.service.status import Role
from stream_perc.service.sync_topic import SyncTopic
from stream_perc.service.topics import create_topics

_LEAST_WINDOW, _LARGEST_WINDOW = 16 << 10, 128 << 20


class Assignment(NamedTuple):
    """What the group has given to a lane. Any change ends the tenure, and begins another."""

    claims: Mapping[Partition, int]
    topic_ids: Mapping[str, str]


class Task:
    """With claims it learns and publishes; with none it follows the process that has them."""

    def __init__(
        self, context: Context, name: str, member: GroupMember, board: SyncTopic | None, charge: Assignment
    ) -> None:
        self.name, self.charge = name, charge
        self.role: Role = "restoring"
        self.shown: Replica | None = None
        """What reports and /predict use. After a failure it stays until a restored one replaces it."""
        self.retired = threading.Event()
        self.watchdog = Watchdog()
        self._context, self._member, self._board = context, member, board
        self._follower: Restorer | None = None
        self._sound: Replica | None = None
        """A replica that is level with the journal, left by a tenure that committed all it learned."""
        self._committer: Committer | None = None
        self._window = CongestionWindow(context.log.throttle, _LEAST_WINDOW, _LARGEST_WINDOW)
        self._lag = StandbyLag()

    @property
    def standby_lag(self) -> float | None:
        """In seconds, if it follows another process."""
        follower = self._follower
        return self._lag.seconds(follower.applied) if follower and not self.charge.claims else None

    def observe(self, ends: Positions) -> None:
        """From the watching thread, with the ends of the input."""
        claims, follower, committer, shown = self.charge.claims, self._follower, self._committer, self.shown
        replica = follower.replica if follower else None
        restored = (
            # A standby reads on even if it cannot replay, and an active lane commits snapshots and mixes.
            follower.store.records_read if follower and (claims or not follower.applied) else 0,
            follower.store.chunks_loaded if follower else 0,
            replica.sequence if replica else 0,
            replica.pipeline.version if replica else 0,
            committer.commits if committer and self.role != "active" else 0,
        )
        if claims or not follower:
            positions = shown.positions if shown else {}
            done: object = positions
            idle = self.role == "active" and all(positions.get(p, 0) >= ends.get(p, 0) for p in claims)
        else:
            (end,) = self._context.log.offsets([follower.store.partition], Offset.LAST_STABLE).values()
            done, idle = follower.applied, follower.applied >= end
            self._lag.observe(end, follower.applied)
        if idle:
            self.watchdog.reset()
        else:
            self.watchdog.observe(done, restored, shown.pipeline.version if shown else 0)

    def run(self) -> None:
        try:
            while not self.retired.is_set():
                self._serve(self.charge)
        finally:
            self._settled()
            if self._follower:
                self._follower.close()

    def _serve(self, charge: Assignment) -> None:
        try:
            if charge.claims:
                self._lead(charge)
            else:
                self._follow(charge)
        except Interrupted:
            pass
        except Fenced as error:
            self.role = "restoring"
            self.watchdog.failed()
            logger.info("%s; what it had not committed is dropped", error)
            self.retired.wait(0.5)
        except BrokerError as error:
            self.role = "restoring"
            self.watchdog.failed()
            if isinstance(error, WriteFailed):
                self._window.resize(0)
            self._context.meter.wait_out(f"lane-{self.name}", str(error))
            self.retired.wait(0.5)
        finally:
            self._committer = None

    def _wanted(self, charge: Assignment) -> bool:
        return self.charge == charge and not self.retired.is_set()

    def _check(self, charge: Assignment) -> None:
        if not self._wanted(charge):
            raise Interrupted

    def _settled(self) -> None:
        self._context.meter.wait_out(f"lane-{self.name}", None)

    def _following(self) -> Restorer:
        if self._follower is None:
            self._follower, self._sound = Restorer(self._context, self.name, self._sound, self._unload), None
        return self._follower

    def _unload(self) -> None:
        self.role, self.shown = "restoring", None

    def _follow(self, charge: Assignment) -> None:
        follower = self._following()
        follower.store.read_to(Offset.LAST_STABLE, lambda: self._check(charge))
        level, first_end = False, follower.store.position
        while self._wanted(charge):
            if follower.store.follow(0.1 if level else 0) or not level:
                level = follower.advance(lambda: self._check(charge))
            self._settled()
            self.shown = follower.replica or self.shown
            restored = follower.applied >= first_end
            if follower.replica and restored and self.role != "standby" and self._member.joined():
                self.role = "standby"
                logger.info("standing by, at %d labelled events", follower.replica.pipeline.version)
            if level:
                time.sleep(0.1)

    def _lead(self, charge: Assignment) -> None:
        self.role = "restoring"
        create_topics(self._context)
        with closing(self._fence(charge)) as writer:
            replica, committer = self._restore(charge, writer)
            exchange = Averager(self._context, self.name, self._board, replica) if self._board else None
            tenure = ActiveTask(self._context, self.name, replica, committer, exchange)
            self.shown, self.role = replica, "active"
            self._settled()
            where = ", ".join(f"{p} from {replica.positions[p]}" for p in list(charge.claims)[:4])
            more = ", …" if len(charge.claims) > 4 else ""
            logger.info("reading %s%s, at %d labelled events", where, more, replica.pipeline.version)
            try:
                tenure.run(lambda: self._wanted(charge))
                self.watchdog.failed()
            finally:
                # The last snapshot fails if the input topic is gone, and then no replay could rebuild it.
                self._sound = replica if tenure.journalled else None
                self.role = "restoring"

    def _fence(self, charge: Assignment) -> Writer:
        """A new writer fences the last one, so only a process that holds the partitions now may make it."""
        if not charge.claims.items() <= self._member.assignment().items():
            time.sleep(0.05)
            raise Interrupted
        settings = self._context.settings
        return self._context.log.writer(
            transactional_id(settings.name, self.name) if settings.transactional else None
        )

    def _restore(self, charge: Assignment, writer: Writer) -> tuple[Replica, Committer]:
        follower = self._following()
        # Only up to the uncommitted end is all of it sure to be read: an open transaction hides later state.
        follower.catch_up(Offset.HIGH_WATERMARK, lambda: self._check(charge))
        try:
            replica, unstored = open_lane(
                self._context, self.name, follower, charge.claims, lambda: self._check(charge)
            )
            committer = self._committer = Committer(
                self._context, self.name, writer, self._member, charge.claims, follower, replica, self._window
            )
        finally:
            self._follower = None
            follower.close()
        if unstored:
            committer.open(replica.pipeline.snapshot())
            replica.work = 0.0
        return replica, committer
