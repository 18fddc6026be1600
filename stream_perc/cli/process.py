"""What belongs to the process as a whole: its runtime, log and signals, and a notice while compiling."""

import contextlib
import ctypes
import functools
import gc
import logging
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from stream_perc.cli.terminal import plain, tell

GRACE = 4.0
"""Seconds from a signal to the end of the process, however the work stands."""

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_log = logging.getLogger(__name__)


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


def tune_runtime() -> None:
    # Idle BLAS threads spin and take a core from reading, and our matrices are too small to gain by them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing numba makes objects by the hundred thousand, and rescanning them slows a start by a tenth.
    gc.set_threshold(50_000)
    # A thread that comes back from a kernel waits this long for the GIL, if another is running Python.
    sys.setswitchinterval(0.0005)
    # Left alone, malloc returns each batch's arrays to the system, and faulting them in again doubles the
    # cost of a fetch.
    _mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    _mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def use_one_heap() -> None:
    """The service passes batches from thread to thread, and a heap for each would keep spare room."""
    _mallopt(_M_ARENA_MAX, 1)


def _mallopt(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)


def compile_listener(callback: Callable[[], None]) -> Any:
    """For numba's event "numba:compile". It calls back before a kernel is compiled."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            callback()

        def on_end(self, _: Any) -> None:
            pass

    return Listener()


@functools.cache
def announce_compiling() -> None:
    """Say so, once, if a kernel turns out not to be in the cache."""
    from numba.core import event

    @functools.cache
    def announce() -> None:
        tell("Compiling kernels for this machine. It takes under a minute, and later runs reuse them.")

    event.register("numba:compile", compile_listener(announce))


def on_signals(stop: Callable[[], object]) -> None:
    for number in _SIGNALS:
        signal.signal(number, lambda *_: stop())


def exit_on_signals() -> None:
    """From now on SIGINT and SIGTERM end the process within GRACE, whatever handler is set later.

    Python runs handlers on the main thread alone, and only between bytecodes, so that a commit which waits
    for a broker would hold them up. The wakeup pipe is written at once, and a thread of its own watches it.
    """
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    on_signals(sys.exit)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    threading.Thread(target=_enforce, args=(reading,), name="deadline", daemon=True).start()


def _enforce(wakeup: int) -> None:
    while os.read(wakeup, 1)[0] not in _SIGNALS:
        pass
    time.sleep(GRACE)
    with contextlib.suppress(Exception):
        _log.warning(
            "stopping without waiting longer; what was not committed is read again at the next start"
        )
    os._exit(0)
