"""Kernels for the service, compiled in a process of their own: the compiler never gives its memory back."""

import os
import subprocess
import sys
import threading
from typing import Any

from numba.core import event

from stream_perc.kafka.broker import compile_kernels
from stream_perc.pipeline import warm
from stream_perc.settings import ModelSettings


class _NotCached(Exception):
    pass


class _Refusal(event.Listener):  # type: ignore[misc]
    """Stops the thread that made it from compiling."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, _: Any) -> None:
        if threading.current_thread() is self._thread:
            raise _NotCached

    def on_end(self, _: Any) -> None:
        pass


def load_kernels(settings: ModelSettings) -> None:
    """Whatever the other process fails to leave in the cache is compiled in this one after all."""
    try:
        with event.install_listener("numba:compile", _Refusal()):
            _exercise(settings)
    except _NotCached:
        _compile_apart(settings)
        _exercise(settings)


def _exercise(settings: ModelSettings) -> None:
    warm(settings)
    compile_kernels()


def _compile_apart(settings: ModelSettings) -> None:
    command = [sys.executable, "-P", "-m", __name__, settings.learner, settings.kernel]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        child.wait()


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _exercise(ModelSettings(learner=sys.argv[1], kernel=sys.argv[2]))
    os._exit(0)
