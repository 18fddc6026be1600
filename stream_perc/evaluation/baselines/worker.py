"""The child process that runs river.

Apart, river holds neither our GIL nor our memory, its slow import overlaps our own start, and no fault of its
can stop us. It ends when its input does, so it cannot outlive this process by more than a job.
"""

import atexit
import contextlib
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future

from stream_perc.evaluation.baselines.messages import Job, JobResult, receive, send


class Worker:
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
        self._jobs: queue.SimpleQueue[tuple[Job, Future[JobResult]]] = queue.SimpleQueue()
        self._closed: list[int] = []
        atexit.register(self.stop)
        threading.Thread(target=self._relay, name="baselines", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def submit(self, job: Job) -> Future[JobResult]:
        future: Future[JobResult] = Future()
        self._jobs.put((job, future))
        return future

    def close(self, panel: int) -> None:
        """Let a panel's learners go, with the next job."""
        self._closed.append(panel)

    def give_way(self) -> None:
        """Let it run only on a core that the stream leaves idle. Merely nice, it would still delay it."""
        with contextlib.suppress(OSError, AttributeError):  # Only Linux has the policy.
            os.sched_setscheduler(self._process.pid, os.SCHED_IDLE, os.sched_param(0))

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _relay(self) -> None:
        assert self._process.stdin and self._process.stdout
        while True:
            job, future = self._jobs.get()
            while self._closed and self._jobs.empty():
                job.closed.append(self._closed.pop())
            try:
                send(self._process.stdin, job)
                future.set_result(receive(self._process.stdout, JobResult))
            except Exception as error:  # Whoever waits on the future must hear of it.
                future.set_exception(error)


_lock = threading.Lock()
_shared: Worker | None = None


def shared_worker() -> Worker:
    """The one worker of this process, however many partitions have a panel."""
    global _shared
    with _lock:
        if _shared is None or not _shared.alive:
            _shared = Worker()
        return _shared
