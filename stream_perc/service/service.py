"""The service: it joins the group, keeps a lane for what it is given, and answers for them."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from stream_perc.kafka.interface import Broker, BrokerError, GroupMember, Offset, Partition
from stream_perc.pipeline import warm
from stream_perc.service.appender import Appender
from stream_perc.service.context import Context, Schemas
from stream_perc.service.group_view import GroupView
from stream_perc.service.health import STALL_SECONDS, STANDBY_LAG_SECONDS, Watchdog
from stream_perc.service.interface import ServiceUnavailable
from stream_perc.service.metrics import logger
from stream_perc.service.recovery import first_model
from stream_perc.service.replica import Replica
from stream_perc.service.settings import ServiceSettings
from stream_perc.service.state_records import SINGLE, Positions
from stream_perc.service.status import INPUT_FAULTS, Role, Status
from stream_perc.service.sync_topic import SyncTopic
from stream_perc.service.task import Assignment, Task
from stream_perc.service.thread_group import ThreadGroup
from stream_perc.service.topics import check_topics, create_topics
from stream_perc.settings import ModelSettings

_STOP_SECONDS = 3.0
_WATCH_SECONDS = 2.0
_SILENT_SECONDS = _THROTTLED_SECONDS = 30
_STALLED = f"there is work, and there has been no progress for over {STALL_SECONDS:.0f} s"


class Service:
    """`run` only hands out work, and never waits on the log, so probes and a stop need no broker."""

    def __init__(
        self,
        log: Broker,
        settings: ServiceSettings,
        model_settings: ModelSettings,
        schemas: Schemas | None = None,
        load_kernels: Callable[[ModelSettings], None] = warm,
    ) -> None:
        self._context = Context(log, settings, model_settings, schemas, first_model(settings, model_settings))
        self._load_kernels = partial(load_kernels, model_settings)
        self._stopping = threading.Event()
        self._crew = ThreadGroup()
        self._member: GroupMember | None = None
        self._board = SyncTopic(self._context) if settings.parallel else None
        self._view = GroupView(self._board) if self._board else None
        self._lanes: dict[str, Task] = {}
        self._threads: list[threading.Thread] = []
        self._shown: Task | None = None
        self._appender = Appender(log, settings.topic)
        self._topic_ids: dict[str, str] = {}
        self._ends: Positions = {}
        self._beat = time.monotonic()
        self._joining = Watchdog()

    def run(self) -> None:
        """Serve until `stop`. Raises UserError if the stored state or the cluster refuses the settings."""
        self._crew.start("watch", self._watch)
        self._crew.start("labels", self._await_labels)
        try:
            while not self._stopping.is_set() and not self._crew.dismissed.wait(0.05):
                self._beat = time.monotonic()
                if self._member:
                    self._assign(self._member)
        finally:
            self._wind_up()
        if self._crew.error:
            raise self._crew.error

    def stop(self) -> None:
        """Safe from any thread, and from a signal handler."""
        self._stopping.set()

    def report(self, fingerprint: bool = True) -> dict[str, Any]:
        replica = self._replica()
        of_group = self._view.report(replica.era) if self._view else None
        report = of_group or replica.pipeline.report(fingerprint=fingerprint)
        warnings = report["warnings"] + self._context.meter.warnings()
        return report | {"warnings": warnings, "service": self.status()}

    def predict(self, values: Sequence[object]) -> list[bytes]:
        return self._replica().pipeline.predict(values)

    def append(self, values: Sequence[object]) -> None:
        self._appender.append(values, self._replica().pipeline.check(values))

    def export(self) -> dict[str, Any]:
        return self._replica().pipeline.export()

    def alive(self) -> bool:
        return time.monotonic() - self._beat < _SILENT_SECONDS and not (self._crew.error or self._stalled())

    def ready(self) -> bool:
        return self._role() in ("active", "standby") and not self._problem()

    def status(self) -> Status:
        settings, meter = self._context.settings, self._context.meter
        held = {p: lane.shown for lane in self._lanes.values() for p in lane.charge.claims}
        lags = {
            p: max(self._ends[p] - replica.positions[p], 0)
            for p, replica in sorted(held.items())
            if replica and p in replica.positions and p in self._ends
        }
        return {
            "name": settings.name,
            "topic": settings.topic,
            "label_topic": settings.label_topic,
            "delivery": settings.delivery,
            "parallel": settings.parallel,
            "role": self._role(),
            "problem": self._problem(),
            "partitions": sorted(p.number for p in held if p.topic == settings.topic),
            "lag": {
                f"{'' if p.topic == settings.topic else 'labels-'}{p.number}": n for p, n in lags.items()
            },
            "standby_lag_seconds": self._standby_lag(),
            "throttled_seconds": self._context.log.throttle.seconds,
            "events_per_second": meter.rate(),
            "uptime_seconds": time.monotonic() - meter.started,
            "commits": meter.counts["commits"],
            "snapshots": meter.counts["snapshots"],
            "snapshot_bytes": meter.snapshot_bytes,
            "recoveries": meter.counts["recoveries"],
            "inexact_recoveries": meter.counts["inexact_recoveries"],
            "damaged_snapshots": meter.counts["damaged_snapshots"],
            "mixes": meter.counts["mixes"],
            "input_faults": {fault: meter.counts[fault] for fault in INPUT_FAULTS},
            "latency": {
                "end_to_end": meter.end_to_end.histogram(),
                "step": meter.step.histogram(),
                "commit": meter.commit.histogram(),
            },
        }

    def _problem(self) -> str | None:
        """A source of schemas may wait for its registry, and say so in `problem`."""
        if waiting := self._context.meter.problem() or getattr(self._context.schemas, "problem", None):
            return waiting
        if self._stalled():
            return _STALLED
        # Another process would be throttled just the same, so that is no reason to replace this one.
        throttled, lag = self._context.log.throttle.within(_THROTTLED_SECONDS), self._standby_lag() or 0
        return f"this standby is {lag:,.0f} s behind" if lag > STANDBY_LAG_SECONDS and not throttled else None

    def _stalled(self) -> bool:
        return any(watchdog.stalled for watchdog in self._watchdogs())

    def _watchdogs(self) -> list[Watchdog]:
        return [self._joining, *(lane.watchdog for lane in self._lanes.values())]

    def _standby_lag(self) -> float | None:
        return max(
            (lag for lane in self._lanes.values() if (lag := lane.standby_lag) is not None), default=None
        )

    def _role(self) -> Role:
        roles = {lane.role for lane in self._lanes.values()}
        if self._stopping.is_set() or self._crew.dismissed.is_set():
            return "stopped"
        ranked: tuple[Role, ...] = ("active", "standby", "restoring")
        return next((role for role in ranked if role in roles), "starting")

    def _replica(self) -> Replica:
        """Of several lanes, the one that has learned most. While lanes change hands, the last such."""
        if versions := {
            lane: shown.pipeline.version for lane in self._lanes.values() if (shown := lane.shown)
        }:
            self._shown = max(versions, key=versions.__getitem__)
        if not (replica := self._shown and self._shown.shown):
            raise ServiceUnavailable(self._problem() or "the model is not restored yet")
        return replica

    def _assign(self, member: GroupMember) -> None:
        """A process that holds nothing follows the first lane, so that it can answer /predict."""
        parallel = self._context.settings.parallel
        shares: defaultdict[str, dict[Partition, int]] = defaultdict(dict)
        for partition, claim in member.assignment().items():
            shares[str(partition.number) if parallel else SINGLE][partition] = claim
        lanes = {}
        for name, claims in (shares or {"0" if parallel else SINGLE: {}}).items():
            charge = Assignment(claims, self._topic_ids)
            lanes[name] = self._lanes.get(name) or self._start_lane(name, member, charge)
            lanes[name].charge = charge
        for name in self._lanes.keys() - lanes.keys():
            self._lanes[name].retired.set()
        self._lanes = lanes

    def _start_lane(self, name: str, member: GroupMember, charge: Assignment) -> Task:
        lane = Task(self._context, name, member, self._board, charge)
        self._threads = [
            *filter(threading.Thread.is_alive, self._threads),
            self._crew.start(f"lane-{name}", lane.run),
        ]
        return lane

    def _watch(self) -> None:
        """Get ready and join; then keep asking how the input stands, which shows that the log answers."""
        self._load_kernels()
        while not self._stopping.is_set():
            try:
                if self._member is None:
                    self._join()
                self._survey()
                self._observe()
                self._context.meter.wait_out("watch", None)
            except BrokerError as error:
                for watchdog in self._watchdogs():
                    watchdog.reset()
                self._context.meter.wait_out("watch", str(error))
            pause = _WATCH_SECONDS * (5 if self._context.log.throttle.request_quota else 1)
            if self._crew.dismissed.wait(pause if self._ends else 0.5):
                return

    def _join(self) -> None:
        log, settings = self._context.log, self._context.settings
        create_topics(self._context)
        check_topics(self._context)
        self._survey()
        if self._board and not self._board.loaded.is_set():
            self._crew.start("board", partial(self._board.run, self._crew))
            self._crew.wait(self._board.loaded)
        self._crew.check()
        self._member = log.member(settings.name, settings.inputs, spread=settings.parallel)

    def _survey(self) -> None:
        log = self._context.log
        topics = [log.describe(topic) for topic in self._context.settings.inputs]
        self._topic_ids = {topic.name: topic.id or self._topic_ids.get(topic.name, "") for topic in topics}
        partitions = [Partition(topic.name, number) for topic in topics for number in range(topic.partitions)]
        self._ends = log.offsets(partitions, Offset.LAST_STABLE)

    def _observe(self) -> None:
        stalled = self._stalled()
        for lane in self._lanes.values():
            lane.observe(self._ends)
        if self._member and self._member.joined():
            self._joining.reset()
        else:
            self._joining.observe(None)
        if self._stalled() and not stalled:
            logger.error("%s, so /healthz fails", _STALLED)

    def _await_labels(self) -> None:
        """Say once that no event has a label. Unlike the watching thread, this one may wait for the model."""
        while not self._crew.dismissed.wait(_WATCH_SECONDS):
            with contextlib.suppress(ServiceUnavailable):
                if message := self._replica().pipeline.missing_label():
                    logger.warning("%s", message)
                    return

    def _wind_up(self) -> None:
        """What is not committed by the deadline is left to the next holder, as after a crash."""
        self._stopping.set()
        self._context.meter.quiet = True
        deadline = time.monotonic() + _STOP_SECONDS
        for lane in self._lanes.values():
            lane.retired.set()
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        self._crew.dismissed.set()
        self._crew.start("leave", self._leave).join(max(deadline - time.monotonic(), 0) + 0.5)

    def _leave(self) -> None:
        if self._member:
            self._member.close()
        self._appender.close()
