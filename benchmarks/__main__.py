"""Every goal of speed beside its peer, as Markdown tables. It takes about ten minutes on two cores.

    python -m benchmarks [--data FOLDER] [--rows numbers,files]

The modules `kafka`, `files` and `python_api` say how each side is run and timed.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import files, python_api
from benchmarks.kafka import tables
from benchmarks.options import parse, streams
from benchmarks.sheet import RATIO, Goal, Sheet

FILE_ROWS = 5_000_000
MISTAKES_BEFORE = {
    "adult": 4379,
    "bananas": 550,
    "bank": 3446,
    "elec": 3281,
    "letter": 1474,
    "mushrooms": 17,
    "phishing": 102,
    "rcv1": 150,
    "segment": 90,
    "sms": 65,
    "spambase": 262,
    "weather": 3434,
}
"""Those of release 0.1.0 on the public streams, to which speed must not add."""


def on_files(sheet: Sheet, arguments: argparse.Namespace, folder: Path) -> None:
    sheet.head("`learn --learner perceptron` on", "rows/s", "Vowpal Wabbit, rows/s", *RATIO)
    # A small file first, so that no timed run compiles.
    list(files.start_up(folder, 1, arguments.seed))
    for name, ours, theirs in files.throughput(folder, FILE_ROWS, arguments.repeats, arguments.seed):
        sheet.ratio(
            name, f"{round(ours, -3):,.0f}", f"{round(theirs, -3):,.0f}", ratio=ours / theirs, goal=Goal(2, 4)
        )


def in_python(sheet: Sheet, arguments: argparse.Namespace, _: Path) -> None:
    sheet.head('`Classifier("perceptron")`', "events/s", "river, events/s", *RATIO)
    for title, ours, theirs in python_api.rates(python_api.EVENTS, arguments.seed):
        goal = Goal(5, 20) if "learn_many" in title else Goal(1, 2)
        sheet.ratio(
            title, f"{round(ours, -3):,.0f}", f"{round(theirs, -3):,.0f}", ratio=ours / theirs, goal=goal
        )


def starting(sheet: Sheet, arguments: argparse.Namespace, folder: Path) -> None:
    sheet.head("command", "seconds", "must", "met")
    for title, seconds in files.start_up(folder, 3, arguments.seed):
        limit = 0.3 if "--help" in title else 2
        sheet.judged(title, f"{seconds:.2f}", f"in {limit} s", met=seconds <= limit)
    cold, began = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}, time.perf_counter()
    said = subprocess.run(files.learn(folder / "rows.csv"), env=cold, capture_output=True, check=True).stderr
    seconds = time.perf_counter() - began
    must, met = "in 60 s, and says that it compiles", seconds <= 60 and b"Compiling" in said
    sheet.judged("a machine's first `learn`", f"{seconds:.0f}", must, met=met)


def errors(sheet: Sheet, arguments: argparse.Namespace, _: Path) -> None:
    public = {name: path for name, path in streams(arguments.data).items() if name in MISTAKES_BEFORE}
    if not public:
        print("\nThe errors on the public streams need --data.")
        return
    sheet.head("`auto` on", "error %", "mistakes", "must", "met")
    for name, path in public.items():
        report = json.loads(
            files.run([*files.OURS, "learn", str(path), "--json", "--baselines", "none"]).output
        )
        cells = (
            f"{100 * report['error_rate']:.2f}",
            f"{report['mistakes']:,}",
            f"at most {MISTAKES_BEFORE[name]:,}",
        )
        sheet.judged(f"{name}, once", *cells, met=report["mistakes"] <= MISTAKES_BEFORE[name])


PARTS = {"files": on_files, "python": in_python, "start": starting, "errors": errors}


def main() -> None:
    arguments, sheet = parse(__doc__, [*tables.NAMES, *PARTS]), Sheet()
    tables.show(sheet, arguments)
    for name, part in PARTS.items():
        if name in arguments.rows:
            with tempfile.TemporaryDirectory() as folder:
                part(sheet, arguments, Path(folder))
    sheet.sum_up()


if __name__ == "__main__":
    main()
