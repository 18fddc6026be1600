"""Peak memory through a start, a restart, a takeover and a rollback, with millions of events waiting.

python -m benchmarks.restarts [--events 5000000] [--decimals N] [--bootstrap HOST:PORT]

A peak is the kernel's high-water mark for the process, plus that of the baselines' process beside it.
The snapshot is the largest so far: it grows with the ids that are remembered after their events are learned.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from confluent_kafka import Producer

from benchmarks.fleet import Fleet, broker_at, until
from benchmarks.late_labels import CHUNK, chunks


def save_waiting(path, events, decimals):
    command = [sys.executable, "-m", "stream_perc", "learn", "-", "--json", "--save", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as learn:
        for number, frame in enumerate(chunks(events + CHUNK, 0, decimals)):
            learn.stdin.write((frame.drop("label") if number else frame).write_ndjson().encode())
        learn.stdin.close()
        return json.load(learn.stdout)["waiting"]


def peak(process):
    family = [process.pid, *(child.pid for child in psutil.Process(process.pid).children())]
    marks = (re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()) for pid in family)
    return sum(1024 * int(mark[1]) for mark in marks if mark)


def work_until_stored(fleet, process, decimals):
    """New events and late labels flow until the process has stored another snapshot."""
    producer, before = Producer(fleet.client), process.report()["service"]["snapshots"]
    for number, frame in enumerate(chunks(10**9, 1, decimals)):
        fresh = frame.with_columns(id="new-" + frame["id"])
        for part in fresh.drop("label"), (frame if number % 2 else fresh).select("id", "label"):
            for line in part.write_ndjson().splitlines():
                producer.produce(fleet.topic, line)
        producer.flush()
        if number % 20 == 0:
            fleet.drain()
            if process.report()["service"]["snapshots"] > before:
                return


def roll_back(fleet, path):
    """Returns the command's peak."""
    options = [
        "--bootstrap",
        fleet.client["bootstrap.servers"],
        "--name",
        fleet.name,
        "--model",
        path,
        "--yes",
    ]
    with subprocess.Popen([sys.executable, "-m", "stream_perc", "reset", *options]) as reset:
        _, status, usage = os.wait4(reset.pid, 0)
    assert status == 0
    return 1024 * usage.ru_maxrss


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bootstrap", help="a broker to use, instead of starting one")
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--decimals", type=int, help="of each number; by default, full precision")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, broker_at(given.bootstrap) as bootstrap:
        waiting = save_waiting(path := Path(folder, "waiting.model"), given.events, given.decimals)
        size = path.stat().st_size
        print(f"{waiting:,} events wait\n")
        print("| the process has | seconds | snapshot MB | peak MB | ratio |\n|---|--:|--:|--:|--:|")
        began = time.monotonic()

        def row(what, most):
            nonlocal began
            seconds, began = time.monotonic() - began, time.monotonic()
            print(
                f"| {what} | {seconds:.0f} | {size / 1e6:,.0f} | {most / 1e6:,.0f} | {most / size:.2f} |",
                flush=True,
            )

        def note(what, process):
            nonlocal size
            size = max(size, process.report()["service"]["snapshot_bytes"])
            row(what, peak(process))
            assert not process.report()["service"]["inexact_recoveries"]

        with Fleet(bootstrap, 1, ["--model", path, "--from", "earliest"]) as fleet:
            note("started from `--model`", first := fleet.start().reaches("active"))
            first.kill()
            note("restarted after kill -9", live := fleet.start().reaches("active"))
            note("become a standby", standby := fleet.start().reaches("standby"))
            work_until_stored(fleet, live, given.decimals)
            assert live.report()["waiting"] > 0.99 * waiting
            note("learned on, and stored a snapshot", live)
            note("followed that, as the standby", standby)
            live.terminate()
            note("taken over", standby.reaches("active"))
            successor = fleet.start("--max-waiting", str(given.events + 1)).reaches("standby")
            standby.send_signal(signal.SIGSTOP)
            note("taken over under another setting", successor.reaches("active"))
            standby.send_signal(signal.SIGCONT)
            until(lambda: standby.role() != "active")
            note("woken from a pause, and loaded that one's model", standby.reaches("standby"))
            waiting = successor.report()["waiting"]
            for process in standby, successor:
                process.kill()
            row("run `reset --model`, with a file as large", roll_back(fleet, path))
            note("started from that", last := fleet.start().reaches("active"))
            assert last.report()["waiting"] == waiting


if __name__ == "__main__":
    main()
