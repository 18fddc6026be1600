"""The child process that runs river.

There river holds neither our GIL nor our memory, its slow import overlaps our own start, and no fault of its
can stop us. It ends when its input does, so it cannot outlive this process by more than a job.
"""

import atexit
import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The child is started before this process imports numpy.
    from stream_perc.evaluation.baselines.messages import RiverJob, RiverResult


class RiverProcess:
    """Takes jobs from any thread, and does them in order."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "stream_perc.evaluation.baselines.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,  # A signal meant for the service is not a fault of river's.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        )
        self._jobs: queue.SimpleQueue[tuple[RiverJob, Future[RiverResult]]] = queue.SimpleQueue()
        self._closed: list[int] = []
        atexit.register(self.stop)
        threading.Thread(target=self._relay, name="baselines", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def submit(self, job: "RiverJob") -> "Future[RiverResult]":
        future: Future[RiverResult] = Future()
        self._jobs.put((job, future))
        return future

    def close(self, stream: int) -> None:
        """Free a stream's models, once its jobs are done."""
        self._closed.append(stream)

    def lower_priority(self) -> None:
        """Let it run only on a core that the stream leaves idle. With `nice` it would still cause delay."""
        with contextlib.suppress(OSError, AttributeError):  # Only Linux has the policy.
            os.sched_setscheduler(self._process.pid, os.SCHED_IDLE, os.sched_param(0))

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _relay(self) -> None:
        assert self._process.stdin and self._process.stdout
        while True:
            job, future = self._jobs.get()
            closed = []
            while self._closed and self._jobs.empty():
                closed.append(self._closed.pop())
            try:
                pickle.dump((job, closed), self._process.stdin)
                self._process.stdin.flush()
                if isinstance(answer := pickle.load(self._process.stdout), Exception):
                    raise answer
                future.set_result(answer)
            except Exception as error:  # Whoever waits on the future must hear of it.
                future.set_exception(error)


_lock = threading.Lock()
_shared: RiverProcess | None = None


def river_process() -> RiverProcess:
    """The one child of this process, however many partitions it has."""
    global _shared
    with _lock:
        if _shared is None or not _shared.alive:
            _shared = RiverProcess()
        return _shared
