"""Kernels for the service, compiled in a process of their own: the compiler never gives its memory back."""

import os
import subprocess
import sys
import threading

from numba.core import event

from stream_perc.cli.process import compile_listener
from stream_perc.kafka.broker import compile_kernels
from stream_perc.pipeline import warm
from stream_perc.settings import ModelSettings


class _NotCached(Exception):
    pass


def load_kernels(settings: ModelSettings) -> None:
    """Whatever the other process fails to leave in the cache is compiled in this one after all."""
    thread = threading.current_thread()

    def refuse() -> None:
        if threading.current_thread() is thread:
            raise _NotCached

    try:
        with event.install_listener("numba:compile", compile_listener(refuse)):
            _warm_all(settings)
    except _NotCached:
        _compile_in_child(settings)
        _warm_all(settings)


def _warm_all(settings: ModelSettings) -> None:
    warm(settings)
    compile_kernels()


def _compile_in_child(settings: ModelSettings) -> None:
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
    _warm_all(ModelSettings(learner=sys.argv[1], kernel=sys.argv[2]))
    os._exit(0)
