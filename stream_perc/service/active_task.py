"""A task while it holds its partitions: one thread fetches, one learns, and one commits."""

import queue
import threading
import time
from collections.abc import Callable
from functools import partial

from stream_perc.service.averager import Averager
from stream_perc.service.commit import Committer
from stream_perc.service.context import Context
from stream_perc.service.errors import Interrupted
from stream_perc.service.fetcher import Fetcher, InputBatch
from stream_perc.service.recovery import Recovered
from stream_perc.service.thread_group import ThreadGroup, take

REPLAY_SECONDS = 2.0
"""A snapshot is taken once replaying the journal would take this long."""
SNAPSHOT_AGE_SECONDS = 60.0
"""Or after this long, so that on a slow stream the journal's input does not age out."""
_STEP_SECONDS, _MAX_BATCH = 0.04, 16_384
"""A step is kept short, however slow the decoder or the learner, so that no commit or stop waits long."""
_FETCH_UPDATE_SECONDS = 0.01
"""About what a replay spends on fetching one model update."""


class ActiveTask:
    def __init__(
        self,
        context: Context,
        task_id: str,
        recovered: Recovered,
        committer: Committer,
        averager: Averager | None,
    ) -> None:
        self.all_committed = False
        """It has stopped learning, and all that it learned is committed."""
        self._context, self._task_id, self._replica = context, task_id, recovered.replica
        self._committer, self._averager = committer, averager
        self._threads = ThreadGroup()
        self._writes: queue.Queue[Callable[[], None]] = queue.Queue(4)
        self._fetcher = Fetcher(context, self._threads, recovered)
        self._replay_seconds, self._snapshot_time = recovered.replay_seconds, time.monotonic()

    def run(self, wanted: Callable[[], bool]) -> None:
        """Work for as long as it is wanted. If this returns, the replica is committed and in a snapshot."""
        threads, fetcher, name = self._threads, self._fetcher, f"fetch-{self._task_id}"
        threads.start(name, partial(fetcher.run, name))
        threads.start(f"commit-{self._task_id}", self._commit_loop)
        try:
            while wanted() and not (fetcher.needs_recovery and fetcher.batches.empty()):
                threads.check()
                if self._averager and self._averager.due:
                    self._synchronize(self._averager)
                if batch := take(fetcher.batches, 0.2):
                    self._step(batch)
                if self._snapshot_due():
                    self._snapshot()
            self._submit_and_wait(self._committer.finish)
            self.all_committed = True
            if not self._committer.snapshot_is_current:
                self._snapshot()
                self._submit_and_wait(self._committer.finish)
        except Interrupted as interrupted:
            raise threads.error or interrupted from None
        finally:
            threads.stopping.set()

    def _step(self, batch: InputBatch) -> None:
        began, cpu_before = time.monotonic(), time.thread_time()
        outcome = self._replica.pipeline.step(batch.events) if batch.events else None
        seconds = time.monotonic() - began
        self._submit(partial(self._committer.publish, batch.records, outcome, batch.progress))
        self._replay_seconds += seconds + batch.decode_seconds
        if outcome:
            self._context.metrics.latency["step"].observe(seconds)
            cpu_seconds = max(time.thread_time() - cpu_before, batch.decode_seconds)
            self._resize_batches(batch.records.size, cpu_seconds)
            if self._averager:
                self._averager.records_read += batch.records.size

    def _resize_batches(self, size: int, cpu_seconds: float) -> None:
        """By CPU time, since waiting for a core or a lock is no reason to make steps smaller and dearer."""
        limit = self._fetcher.batch_size
        if size >= limit // 2 or cpu_seconds > 2 * _STEP_SECONDS:
            fitting = min(int(size * _STEP_SECONDS / max(cpu_seconds, 1e-6)), 4 * size, _MAX_BATCH)
            limit = max(fitting, limit // 2, 16)
        self._fetcher.batch_size = min(limit, self._averager.max_batch) if self._averager else limit

    def _synchronize(self, averager: Averager) -> None:
        if message := averager.message(self._committer.window):
            send = partial(self._committer.send_sync_message, averager.partition, *message)
            # Without this wait, a new model would be through a backlog before any message was committed.
            (self._submit_and_wait if averager.has_grown else self._submit)(send)
        began = time.monotonic()
        if model_updates := averager.average():
            self._replay_seconds += time.monotonic() - began + _FETCH_UPDATE_SECONDS * len(model_updates)
            self._context.metrics.count("mixes")
            self._submit(partial(self._committer.record_averaging, model_updates))

    def _snapshot_due(self) -> bool:
        now, cost = time.monotonic(), self._replica.snapshot_cost
        age = now - self._snapshot_time
        due = self._replay_seconds > cost * REPLAY_SECONDS or age > cost * SNAPSHOT_AGE_SECONDS
        allowed = not self._committer.uploading and now >= self._committer.next_snapshot_time
        return due and allowed and self._replay_seconds > 0

    def _snapshot(self) -> None:
        data = self._replica.snapshot()
        self._replay_seconds, self._snapshot_time = 0.0, time.monotonic()
        self._submit(partial(self._committer.snapshot, data))

    def _submit(self, write: Callable[[], None]) -> None:
        """Have the commit thread call this, after all that was submitted before."""
        self._threads.put(self._writes, write)

    def _submit_and_wait(self, write: Callable[[], None]) -> None:
        done = threading.Event()
        self._submit(write)
        self._submit(done.set)
        self._threads.wait(done)

    def _commit_loop(self) -> None:
        """What queued up during a commit goes into the next."""
        while not self._threads.stopping.is_set():
            self._write_next(min(self._committer.due_in(), 0.5))
            for _ in range(self._writes.qsize()):
                self._write_next(0)
            if self._committer.due_in() <= 0:
                self._committer.commit()

    def _write_next(self, timeout: float) -> None:
        """One at a time, since a write holds on to its batch's buffers."""
        if write := take(self._writes, timeout):
            write()
