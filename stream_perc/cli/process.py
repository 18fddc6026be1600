"""What belongs to the process as a whole: its runtime, log and signals, and a word while compiling."""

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
from collections.abc import Callable, Iterator
from typing import Any

from stream_perc.cli.terminal import plain, tell

GRACE = 4.0
"""Seconds from a signal to the end of the process, however the work stands."""

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8
_log = logging.getLogger(__name__)


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


def tune_runtime() -> None:
    # Idle BLAS threads spin and take a core from reading, and our matrices are too small to gain by them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing numba makes objects by the hundred thousand, and the default pace would rescan them often.
    gc.set_threshold(50_000)
    # A thread that comes back from a kernel waits this long for the GIL, if another is running Python.
    sys.setswitchinterval(0.0005)
    # Left alone, malloc returns each batch's arrays to the system and faults them in again.
    _set_malloc(_M_MMAP_THRESHOLD, 32 << 20)
    _set_malloc(_M_TRIM_THRESHOLD, 64 << 20)
    _set_malloc(_M_ARENA_MAX, 1)


def keep_heaps_apart() -> None:
    """Let each thread reuse its own memory, which its core has cached. Call it before any starts."""
    _set_malloc(_M_ARENA_MAX, 8)
    # A thread's heap comes in parts of this size, and without the pad an empty part is returned at once.
    _set_malloc(_M_TOP_PAD, 64 << 20)


def _set_malloc(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)


@contextlib.contextmanager
def importing_kernels() -> Iterator[None]:
    """For a command's imports. They make objects by the hundred thousand, none of which is garbage."""
    gc.disable()
    try:
        announce_compiling()
        _load_lightly()
        yield
    finally:
        gc.freeze()
        gc.enable()


@functools.cache
def _load_lightly() -> None:
    """Before numba loads a cached kernel it imports all that it can compile: a quarter of a start.

    Machine code needs only numba's runtime, and the compiler makes those imports itself if it has to run.
    """
    from numba.core.caching import Cache
    from numba.core.runtime import rtsys

    load = Cache.load_overload

    def load_overload(cache: Any, signature: Any, context: Any) -> Any:
        context.refresh = lambda: rtsys.initialize(context)
        try:
            return load(cache, signature, context)
        finally:
            del context.refresh

    Cache.load_overload = load_overload


@functools.cache
def announce_compiling() -> None:
    """Say so, once, if a kernel turns out not to be in the cache."""
    from numba.core import event

    @functools.cache
    def announce() -> None:
        tell("Compiling kernels for this machine. It takes under a minute, and later runs reuse them.")

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            announce()

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Listener())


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
