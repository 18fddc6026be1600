"""What takes a process of its own: pipes, signals and terminals."""

import contextlib
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stream_perc.cli.compiling import load_kernels
from stream_perc.cli.reading import prefetched
from stream_perc.core import jit
from stream_perc.settings import ModelSettings

LEARN = [sys.executable, "-m", "stream_perc", "learn", "--learner", "perceptron", "--baselines", "none"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_live_pipe_is_answered_at_once_and_a_signal_leaves_nothing_behind(number):
    with subprocess.Popen([*LEARN, "-", "--predictions", "-", "--save", "model"], **PIPES) as process:
        process.stdin.write(b'{"id": "first", "x": 1, "label": "a"}\n')
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["id"] == "first"
        process.send_signal(number)
        assert process.wait() == 128 + number
        assert b"Traceback" not in process.stderr.read()
    assert not list(Path().iterdir())


def test_a_reader_that_goes_away_causes_no_traceback(events):
    with subprocess.Popen([*LEARN, "events.jsonl"], **PIPES) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
        assert process.wait() == 1


def test_a_terminal_gets_a_progress_bar_and_json_stays_clean(events):
    terminal, device = pty.openpty()
    command, environment = [*LEARN, "events.jsonl", "--json"], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=device, env=environment) as process:
        os.close(device)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as screen:
            while piece := screen.read(4096):
                shown += piece
        assert json.load(process.stdout)["events"] == len(events)
    assert f"{len(events)} rows".encode() in shown


def test_a_signal_ends_a_process_whose_main_thread_is_stuck():
    script = """
import signal
from stream_perc.cli import process
process.GRACE = 0.1
process.exit_on_signals()
process.on_signals(lambda: None)
print(flush=True)
while True:
    signal.pause()
"""
    with subprocess.Popen([sys.executable, "-c", script], **PIPES) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 0


@pytest.mark.skipif(os.environ.get("NUMBA_DISABLE_JIT") == "1", reason="nothing is compiled")
def test_only_a_run_that_compiles_says_so(tmp_path):
    script = (
        "from stream_perc.cli.process import announce_compiling\n"
        "announce_compiling(); from stream_perc.files.json_document import read_document\n"
        "list(read_document([b'[]']))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [
        subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True)
        for _ in "12"
    ]
    assert [run.stderr.count(b"Compiling") for run in runs] == [1, 0]


@pytest.mark.skipif(os.environ.get("NUMBA_DISABLE_JIT") == "1", reason="nothing is compiled")
@pytest.mark.parametrize(("python", "loaded"), [(sys.executable, b"1"), (shutil.which("false"), b"0")])
def test_the_service_compiles_in_another_process_if_it_can(tmp_path, python, loaded):
    load_kernels(ModelSettings(learner="perceptron"))
    cache = tmp_path / "cache"
    cache.mkdir()
    for folder in jit._CACHE.iterdir():
        if not any(folder.rglob("partitioner.*")):
            (cache / folder.name).symlink_to(folder)
    script = f"""
import sys
from stream_perc.cli.compiling import ModelSettings, load_kernels
from stream_perc.kafka.partitioner import _murmur2
sys.executable = {python!r}
load_kernels(ModelSettings(learner="perceptron"))
print(len(_murmur2.signatures), sum(_murmur2.stats.cache_hits.values()))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [b"1", loaded]


def test_reading_ahead_is_bounded_and_passes_errors_on():
    made = []

    def numbers():
        for number in range(100):
            made.append(number)
            yield number
        raise ValueError

    with pytest.raises(ValueError):
        for expected, number in enumerate(prefetched(numbers())):
            assert expected == number >= len(made) - 3
