"""Threads that work together and fail together."""

import queue
import threading
from collections.abc import Callable
from typing import TypeVar

from stream_perc.service.errors import Interrupted

T = TypeVar("T")


class ThreadGroup:
    """The threads are daemons, since one that waits on a dead broker must not hold up an exit."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.stopping = threading.Event()

    def start(self, name: str, work: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=self._run, args=(work,), name=name, daemon=True)
        thread.start()
        return thread

    def check(self) -> None:
        if self.stopping.is_set():
            raise Interrupted

    def put(self, channel: queue.Queue[T], item: T) -> None:
        while True:
            self.check()
            try:
                return channel.put(item, timeout=0.1)
            except queue.Full:
                continue

    def wait(self, event: threading.Event) -> None:
        while not event.wait(0.1):
            self.check()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Interrupted:
            pass
        except BaseException as error:
            self.error = self.error or error
            self.stopping.set()


def take(channel: queue.Queue[T], timeout: float) -> T | None:
    try:
        return channel.get(timeout=max(timeout, 0))
    except queue.Empty:
        return None
