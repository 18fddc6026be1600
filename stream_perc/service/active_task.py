"""A lane at work, from taking it over to giving it up: one thread fetches, one learns, and one writes."""

import queue
import threading
import time
from collections.abc import Callable
from functools import partial

from stream_perc.service.averager import Averager
from stream_perc.service.commit import Committer
from stream_perc.service.context import Context, Interrupted
from stream_perc.service.fetcher import Fetcher, InputBatch
from stream_perc.service.replica import Replica
from stream_perc.service.thread_group import ThreadGroup, take

REPLAY_SECONDS = 2.0
"""A snapshot is taken once replaying the journal would take this long."""
UNSTORED_SECONDS = 60.0
"""Or after this long, so that on a slow stream the journal's input does not age out."""
_STEP_SECONDS, _LARGEST_PIECE = 0.04, 16_384
_PAUSE_SECONDS, _PARALLEL_PAUSE_SECONDS = 0.025, 0.1


class ActiveTask:
    def __init__(
        self, context: Context, lane: str, replica: Replica, committer: Committer, exchange: Averager | None
    ) -> None:
        self.journalled = False
        """It has stopped learning, and all that it learned is committed."""
        self._context, self._lane, self._replica = context, lane, replica
        self._committer, self._exchange = committer, exchange
        self._crew = ThreadGroup()
        self._tasks: queue.Queue[Callable[[], None]] = queue.Queue(4)
        pause = _PARALLEL_PAUSE_SECONDS if exchange else _PAUSE_SECONDS
        self._intake = Fetcher(context, replica, pause)
        self._snapshot_time = time.monotonic()

    def run(self, wanted: Callable[[], bool]) -> None:
        """Work for as long as it is wanted. If this returns, the replica is committed and stored."""
        crew, name = self._crew, f"intake-{self._lane}"
        crew.start(name, partial(self._intake.run, crew, name))
        crew.start(f"commit-{self._lane}", self._write)
        try:
            while wanted() and not (self._intake.lost and self._intake.pieces.empty()):
                crew.check()
                self._turn()
            self._call(self._committer.finish)
            self.journalled = True
            if not self._committer.stored:
                self._snapshot()
                self._call(self._committer.finish)
        except Interrupted as interrupted:
            raise crew.error or interrupted from None
        finally:
            crew.dismissed.set()

    def _turn(self) -> None:
        if self._exchange and self._exchange.due:
            self._swap(self._exchange)
        if piece := take(self._intake.pieces, 0.2):
            self._step(piece)
        if self._snapshot_due():
            self._snapshot()

    def _snapshot_due(self) -> bool:
        work, age = self._replica.work, time.monotonic() - self._snapshot_time
        stretch = self._replica.snapshot_cost
        due = work > stretch * REPLAY_SECONDS or age > stretch * UNSTORED_SECONDS
        rested = not self._committer.uploading and time.monotonic() >= self._committer.rest_until
        return due and work > 0 and rested

    def _step(self, piece: InputBatch) -> None:
        began = time.monotonic()
        spent = time.thread_time()
        outcome = self._replica.pipeline.step(piece.events) if piece.events else None
        seconds = time.monotonic() - began
        self._later(partial(self._committer.publish, piece.records, outcome, piece.progress))
        self._replica.work += seconds + piece.seconds
        if outcome:
            self._context.meter.step.observe(seconds)
            self._resize(piece.records.size, max(time.thread_time() - spent, piece.seconds))
            if self._exchange:
                self._exchange.stepped(piece.records.size)

    def _resize(self, size: int, seconds: float) -> None:
        """Keep a step short, however slow the decoder or the learner, so that no commit or stop waits long.

        `seconds` is CPU time: waiting for a core or a lock is no reason to make steps smaller and dearer.
        """
        if size >= self._intake.size // 2 or seconds > 2 * _STEP_SECONDS:
            fitting = min(int(size * _STEP_SECONDS / max(seconds, 1e-6)), 4 * size, _LARGEST_PIECE)
            self._intake.size = max(fitting, self._intake.size // 2, 16)
        if self._exchange:
            self._intake.size = min(self._intake.size, self._exchange.piece_size)

    def _swap(self, exchange: Averager) -> None:
        """A young lane lets its own post land first, or it would be through a backlog before any did."""
        if message := exchange.post(self._committer.window):
            task = partial(self._committer.share, exchange.partition, exchange.limit, message)
            (self._call if exchange.young else self._later)(task)
        began = time.monotonic()
        if places := exchange.mix():
            self._replica.work += time.monotonic() - began + 0.01 * len(places)
            self._context.meter.count("mixes")
            self._later(partial(self._committer.mixed, places))

    def _snapshot(self) -> None:
        data = self._replica.pipeline.snapshot()
        self._replica.work, self._replica.snapshot_bytes, self._snapshot_time = (
            0.0,
            len(data),
            time.monotonic(),
        )
        self._later(partial(self._committer.snapshot, data))

    def _later(self, task: Callable[[], None]) -> None:
        self._crew.put(self._tasks, task)

    def _call(self, task: Callable[[], None]) -> None:
        done = threading.Event()
        self._later(task)
        self._later(done.set)
        self._crew.wait(done)

    def _write(self) -> None:
        """What queued up during a commit goes into the next."""
        while not self._crew.dismissed.is_set():
            self._do_next(min(self._committer.due_in(), 0.5))
            for _ in range(self._tasks.qsize()):
                self._do_next(0)
            if self._committer.due_in() <= 0:
                self._committer.commit()

    def _do_next(self, timeout: float) -> None:
        """One at a time, since a task holds on to its piece's buffers."""
        if task := take(self._tasks, timeout):
            task()
