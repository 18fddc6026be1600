"""The service: it joins the group, runs a task for what it is assigned, and answers the web server."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from stream_perc.decode.schemas import Schemas
from stream_perc.kafka.interface import Broker, BrokerError, GroupMember, Offset, Offsets, Partition
from stream_perc.persistence.fixed_settings import with_remedy
from stream_perc.pipeline import warm
from stream_perc.service.appender import Appender
from stream_perc.service.context import Context
from stream_perc.service.errors import ServiceUnavailable
from stream_perc.service.group_report import GroupReporter
from stream_perc.service.health import STALL_SECONDS, STANDBY_LAG_SECONDS, Watchdog
from stream_perc.service.metrics import logger
from stream_perc.service.recovery import open_model_file
from stream_perc.service.replica import Replica
from stream_perc.service.settings import ServiceSettings
from stream_perc.service.state_records import SINGLE
from stream_perc.service.sync_topic import SyncTopic
from stream_perc.service.task import Assignment, Role, Task
from stream_perc.service.thread_group import ThreadGroup
from stream_perc.service.topics import check_topics, create_topics, partitions_in
from stream_perc.settings import ModelSettings

_STOP_SECONDS = 3.0
"""For the last commit and snapshot. It is less than the session timeout, which a crash would cost."""
_MONITOR_SECONDS = 2.0
_SILENT_SECONDS = _THROTTLED_SECONDS = 30
"""For how long `run` may miss its heartbeat, and for how long a throttle excuses a standby's lag."""
_STALLED = f"there is work, and there has been no progress for over {STALL_SECONDS:.0f} s"


class Service:
    """`run` only hands out work, and never waits on the broker, so probes and a stop do not need one.

    The web server calls the other methods from several threads. Those that need a model raise
    ServiceUnavailable while there is none, and `alive` and `ready` never block.
    """

    def __init__(
        self,
        broker: Broker,
        settings: ServiceSettings,
        model_settings: ModelSettings,
        schemas: Schemas | None = None,
        load_kernels: Callable[[ModelSettings], None] = warm,
    ) -> None:
        read_model_file = open_model_file(settings.model, model_settings) if settings.model else None
        self._context = Context(broker, settings, model_settings, schemas, read_model_file)
        self._load_kernels = partial(load_kernels, model_settings)
        self._stopping = threading.Event()
        self._threads = ThreadGroup()
        self._member: GroupMember | None = None
        self._sync_topic = SyncTopic(self._context) if settings.parallel else None
        self._group_reporter = GroupReporter(self._sync_topic) if self._sync_topic else None
        self._tasks: dict[str, Task] = {}
        self._task_threads: list[threading.Thread] = []
        self._serving: Task | None = None
        self._appender = Appender(broker, settings.topic)
        self._topic_ids: dict[str, str] = {}
        self._ends: Offsets = {}
        self._heartbeat = time.monotonic()
        self._joining = Watchdog()

    def run(self) -> None:
        """Serve until `stop`. Raises UserError if the stored state or the cluster refuses the settings."""
        self._threads.start("monitor", self._monitor)
        self._threads.start("labels", self._warn_of_missing_label)
        try:
            while not self._stopping.is_set() and not self._threads.stopping.wait(0.05):
                self._heartbeat = time.monotonic()
                if self._member:
                    self._assign(self._member)
        finally:
            self._shut_down()
        if self._threads.error:
            raise self._threads.error

    def stop(self) -> None:
        """Safe from any thread, and from a signal handler."""
        self._stopping.set()

    def report(self, fingerprint: bool = True) -> dict[str, Any]:
        replica = self._replica()
        of_group = self._group_reporter.report(replica.position.generation) if self._group_reporter else None
        report = of_group or replica.pipeline.report(fingerprint=fingerprint)
        warnings = [*map(self._with_remedy, report["warnings"]), *self._context.metrics.warnings()]
        return report | {"warnings": warnings, "service": self.status()}

    def predict(self, values: Sequence[object]) -> list[bytes]:
        """One JSON prediction for each event, changing nothing. Raises BadEvent."""
        return self._replica().pipeline.predict(values)

    def append(self, values: Sequence[object]) -> None:
        """Return once the input topic holds the events. Raises BadEvent."""
        self._appender.append(values, self._replica().pipeline.check(values))

    def export(self) -> dict[str, Any]:
        return self._replica().pipeline.export()

    def alive(self) -> bool:
        silent = time.monotonic() - self._heartbeat >= _SILENT_SECONDS
        return not (silent or self._threads.error or self._stalled())

    def ready(self) -> bool:
        return self._role() in ("active", "standby") and not self._problem()

    def status(self) -> dict[str, Any]:
        """The report's `service` section. It is this process's own; docs/metrics.md has its figures."""
        settings = self._context.settings
        held = {p: task.replica for task in self._tasks.values() for p in task.assignment.partitions}
        lags = {
            f"{'' if p.topic == settings.topic else 'labels-'}{p.number}": max(self._ends[p] - offset, 0)
            for p, replica in sorted(held.items())
            if replica and (offset := replica.position.offsets.get(p)) is not None and p in self._ends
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
            "lag": lags,
            "standby_lag_seconds": self._standby_lag(),
            "throttled_seconds": self._context.broker.throttle.seconds,
            **self._context.metrics.report(),
        }

    def _with_remedy(self, warning: str) -> str:
        return with_remedy(warning, self._context.settings.reset_advice)

    def _problem(self) -> str | None:
        """One line on what the service waits for. A source of schemas may wait for its registry."""
        if waiting := self._context.metrics.problem() or getattr(self._context.schemas, "problem", None):
            return waiting
        if self._stalled():
            return _STALLED
        # Another process would be throttled just the same, so that is no reason to replace this one.
        throttled, lag = self._context.broker.throttle.within(_THROTTLED_SECONDS), self._standby_lag() or 0
        return f"this standby is {lag:,.0f} s behind" if lag > STANDBY_LAG_SECONDS and not throttled else None

    def _stalled(self) -> bool:
        return any(watchdog.stalled for watchdog in self._watchdogs())

    def _watchdogs(self) -> list[Watchdog]:
        return [self._joining, *(task.watchdog for task in self._tasks.values())]

    def _standby_lag(self) -> float | None:
        lags = [task.standby_lag for task in self._tasks.values()]
        return max((lag for lag in lags if lag is not None), default=None)

    def _role(self) -> Role:
        roles = {task.role for task in self._tasks.values()}
        if self._stopping.is_set() or self._threads.stopping.is_set():
            return "stopped"
        ranked: tuple[Role, ...] = ("active", "standby", "restoring")
        return next((role for role in ranked if role in roles), "starting")

    def _replica(self) -> Replica:
        """Of several tasks, the one that has learned most. While tasks move, the last such."""
        replicas = {task: task.replica for task in self._tasks.values()}
        if versions := {task: replica.pipeline.version for task, replica in replicas.items() if replica}:
            self._serving = max(versions, key=versions.__getitem__)
        if not (replica := self._serving and self._serving.replica):
            raise ServiceUnavailable(self._problem() or "the model is not restored yet")
        return replica

    def _assign(self, member: GroupMember) -> None:
        """A process with no partitions is a standby of the first task, so that it can answer /predict."""
        parallel = self._context.settings.parallel
        by_task: defaultdict[str, dict[Partition, int]] = defaultdict(dict)
        for partition, number in member.assignment().items():
            by_task[str(partition.number) if parallel else SINGLE][partition] = number
        tasks = {}
        for name, partitions in (by_task or {"0" if parallel else SINGLE: {}}).items():
            assignment = Assignment(partitions, self._topic_ids)
            tasks[name] = self._tasks.get(name) or self._start_task(name, member, assignment)
            tasks[name].assignment = assignment
        for name in self._tasks.keys() - tasks.keys():
            self._tasks[name].closing.set()
        self._tasks = tasks

    def _start_task(self, name: str, member: GroupMember, assignment: Assignment) -> Task:
        task = Task(self._context, name, member, self._sync_topic, assignment)
        thread = self._threads.start(f"task-{name}", task.run)
        self._task_threads = [*filter(threading.Thread.is_alive, self._task_threads), thread]
        return task

    def _monitor(self) -> None:
        """Join the group, then keep asking for the input's ends, which shows that the broker answers."""
        self._load_kernels()
        while not self._stopping.is_set():
            try:
                if self._member is None:
                    self._join()
                self._describe_input()
                self._observe()
                self._context.metrics.set_problem("monitor", None)
            except BrokerError as error:
                for watchdog in self._watchdogs():
                    watchdog.reset()
                self._context.metrics.set_problem("monitor", str(error))
            pause = _MONITOR_SECONDS * (5 if self._context.broker.throttle.request_quota else 1)
            self._threads.stopping.wait(pause if self._ends else 0.5)

    def _join(self) -> None:
        broker, settings = self._context.broker, self._context.settings
        create_topics(self._context)
        check_topics(self._context)
        self._describe_input()
        if self._sync_topic and not self._sync_topic.loaded.is_set():
            self._threads.start("sync", partial(self._sync_topic.run, self._threads))
            self._threads.wait(self._sync_topic.loaded)
        self._threads.check()
        self._member = broker.member(settings.name, settings.inputs, spread=settings.parallel)

    def _describe_input(self) -> None:
        topics = [self._context.broker.describe(topic) for topic in self._context.settings.inputs]
        self._topic_ids = {topic.name: topic.id or self._topic_ids.get(topic.name, "") for topic in topics}
        self._ends = self._context.broker.offsets(partitions_in(*topics), Offset.LAST_STABLE)

    def _observe(self) -> None:
        stalled = self._stalled()
        for task in self._tasks.values():
            task.observe(self._ends)
        if self._member and self._member.joined():
            self._joining.reset()
        else:
            self._joining.observe(None)
        if self._stalled() and not stalled:
            logger.error("%s, so /healthz fails", _STALLED)

    def _warn_of_missing_label(self) -> None:
        """Say once that no event has a label. Unlike the monitor thread, this one may wait for the model."""
        while not self._threads.stopping.wait(_MONITOR_SECONDS):
            with contextlib.suppress(ServiceUnavailable):
                if message := self._replica().pipeline.missing_label():
                    logger.warning("%s", self._with_remedy(message))
                    return

    def _shut_down(self) -> None:
        """What is not committed by the deadline is left to the next process, as after a crash."""
        self._stopping.set()
        self._context.metrics.stopping = True
        deadline = time.monotonic() + _STOP_SECONDS
        for task in self._tasks.values():
            task.closing.set()
        for thread in self._task_threads:
            thread.join(max(deadline - time.monotonic(), 0))
        self._threads.stopping.set()
        self._threads.start("leave", self._leave).join(max(deadline - time.monotonic(), 0) + 0.5)

    def _leave(self) -> None:
        if self._member:
            self._member.close()
        self._appender.close()
