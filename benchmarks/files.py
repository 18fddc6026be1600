"""`learn --learner perceptron` beside Vowpal Wabbit's own file driver, and how soon commands start.

    python -m benchmarks.files [--rows 5000000] [--repeats 3] [--folder DIR]

Each side runs as a process of its own, start-up included, on the same rows of 20 numbers. Vowpal Wabbit reads
the very same CSV and JSON Lines files, and LIBSVM with the `|` that it needs after the label. It runs with a
parser thread beside its learner, and with whichever of its settings below is the faster. The best run counts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

FEATURES = 20
OURS = [sys.executable, "-m", "stream_perc"]
PEER = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "hinge", "--holdout_off"]
PEER_SETTINGS = ([], ["--sgd", "--example_queue_limit", "4096"])
FORMATS = {
    "CSV": ("csv", "csv", ["--csv"]),
    "JSON Lines": ("jsonl", "jsonl", ["--json", "--chain_hash"]),
    "LIBSVM": ("libsvm", "vw", []),
}
"""Our file's suffix, the peer's, and the peer's options."""


class Cost(NamedTuple):
    seconds: float
    output: bytes


def write(folder: Path, rows: int, suffixes: set[str], seed: int) -> None:
    """Separable rows. The label is named `_label` since Vowpal Wabbit knows no other name for it."""
    rng = np.random.default_rng(seed)
    separator, names = rng.normal(size=FEATURES), [f"f{j}" for j in range(FEATURES)]
    pairs = [pl.format(f"{j + 1}:{{}}", name) for j, name in enumerate(names)]
    for start in range(0, rows, 100_000):
        x = rng.normal(size=(min(100_000, rows - start), FEATURES)).round(4)
        frame = pl.DataFrame(
            {"_label": np.where(x @ separator > 0, 1, -1), **dict(zip(names, x.T, strict=True))}
        )
        for suffix in suffixes:
            with (folder / f"rows.{suffix}").open("ab" if start else "wb") as file:
                if suffix == "csv":
                    frame.write_csv(file, include_header=not start)
                elif suffix == "jsonl":
                    frame.write_ndjson(file)
                else:
                    bar = [pl.lit("|")] if suffix == "vw" else []
                    frame.select("_label", *bar, *pairs).write_csv(file, include_header=False, separator=" ")


def run(command: list[str]) -> Cost:
    began = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return Cost(time.perf_counter() - began, output)


def best(commands: list[list[str]], repeats: int) -> Cost:
    return min(run(command) for command in commands * repeats)


def learn(file: Path, *options: str) -> list[str]:
    return [
        *OURS,
        "learn",
        str(file),
        "--json",
        *(["--label", "_label"] * (file.suffix != ".libsvm")),
        *options,
    ]


def start_up(folder: Path, repeats: int, seed: int) -> Iterator[tuple[str, float]]:
    """Each command's title and seconds."""
    suffixes = [ours for ours, _, _ in FORMATS.values()]
    write(folder, 1000, set(suffixes), seed)
    yield "`--help`", best([[*OURS, "--help"]], repeats).seconds
    for name, suffix in zip(FORMATS, suffixes, strict=True):
        # The extra run compiles any kernel that is not yet in the cache.
        yield f"`learn`, 1,000 rows of {name}", best([learn(folder / f"rows.{suffix}")], repeats + 1).seconds


def throughput(folder: Path, rows: int, repeats: int, seed: int) -> Iterator[tuple[str, float, float]]:
    """Each format's name, with our rows a second and the peer's."""
    for name, (suffix, peer_suffix, options) in FORMATS.items():
        write(folder, rows, {suffix, peer_suffix}, seed)
        os.sync()  # or the first side would share its cores with the writing
        ours = best([learn(folder / f"rows.{suffix}", "--learner", "perceptron")], repeats)
        if json.loads(ours.output)["labelled"] != rows:
            raise SystemExit(f"not every row of {name} was learned")
        data = ["--data", str(folder / f"rows.{peer_suffix}"), *options]
        peer = best([[*PEER, *data, *settings] for settings in PEER_SETTINGS], repeats)
        for file in folder.glob("rows.*"):
            file.unlink()
        yield name, rows / ours.seconds, rows / peer.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=int(time.time()))
    parser.add_argument("--folder", type=Path, help="where to write the rows, some 400 bytes each")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        print("| command | seconds |\n|---|--:|")
        for title, seconds in start_up(Path(folder), arguments.repeats, arguments.seed):
            print(f"| {title} | {seconds:.2f} |", flush=True)
        print("\n| format | ours, rows/s | Vowpal Wabbit, rows/s | ratio |\n|---|--:|--:|--:|")
        for name, ours, peer in throughput(Path(folder), arguments.rows, arguments.repeats, arguments.seed):
            print(f"| {name} | {ours:,.0f} | {peer:,.0f} | {ours / peer:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
