"""Streams that never repeat themselves, and records past each limit, under a cap on memory and time.

    python -m benchmarks.limits [--events 10000000] [--learner auto] [--memory 1500] [--only NAME]

Each trial pipes JSON Lines into `stream-perc learn -`, which is killed if it passes a cap. A stream is steady
if its last fifth takes at most 1.5 times the CPU time of its second, and bounded if it stays under the cap.
The command exits with 1 if any trial fails.
"""

import argparse
import contextlib
import itertools
import json
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import psutil

from stream_perc.decode.rejections import MAX_BYTES, MAX_DEPTH, MAX_FEATURES

PARTS, CHUNK, COPIES = 5, 10_000, 50
STREAMS = {
    "fresh UUID and level": ('"uuid":"{0}","level":"v{1}"', []),
    "fresh categorical level": ('"level":"v{1}"', ["--categorical", "level"]),
    "fresh key": ('"k{1}":1', []),
    "fresh word": ('"note":"see the {2}"', []),
}
"""What each event holds beside two numbers, from a UUID, a count and a word; and the options."""
RECORDS = {
    "over 1 MiB": (b'{"s":"' + b"x" * MAX_BYTES + b'"}', "too_large"),
    "33 levels deep": (b'{"a":' * (MAX_DEPTH + 1) + b"1" + b"}" * (MAX_DEPTH + 1), "too_deep"),
    "400,000 levels deep": (b'{"a":' + b"[" * 400_000 + b"]" * 400_000 + b"}", "too_deep"),
    "100,001 features": (b'{"x":[' + b"0," * MAX_FEATURES + b"0]}", "too_wide"),
    "500,001 features": (b'{"x":[' + b"0," * 500_000 + b"0]}", "too_wide"),
    "100 MB of dotted names": (b'{"' + b"x" * 1000 + b'":[' + b"0," * 99_000 + b"0]}", "too_large"),
    "1 MiB of text": (b'{"s":"' + b"ab cd " * (MAX_BYTES // 6 - 2) + b'"}', None),
    "100,000 features": (b'{"x":[' + b"1," * (MAX_FEATURES - 1) + b"1]}", None),
}
"""Each record, and the reason for which it must be rejected."""
_LETTERS = str.maketrans("0123456789", "abcdefghij")


class Trial(NamedTuple):
    report: dict[str, Any] | None
    """None if the command failed or was killed."""
    cpu_seconds: list[float]
    """As each part had been taken in, and last at the end."""
    megabytes: list[float]
    """The peak so far, at the same moments."""


def events(extra: str, first: int, count: int) -> Iterator[bytes]:
    rng = np.random.default_rng(first)
    for start in range(first, first + count, CHUNK):
        points = rng.normal(size=(min(CHUNK, first + count - start), 2)).round(4).tolist()
        lines = []
        for i, (a, b) in enumerate(points, start):
            own = extra.format(uuid.uuid4(), i, str(i).translate(_LETTERS))
            lines.append(f'{{"label":{int(a > b)},"a":{a},"b":{b},{own}}}\n')
        yield "".join(lines).encode()


def run(parts: Iterable[Iterable[bytes]], options: list[str], megabytes: float, seconds: float) -> Trial:
    command = [sys.executable, "-m", "stream_perc", "learn", "-", "--json", *options]
    process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    deadline, now = time.monotonic() + seconds, [0.0, 0.0]

    def watch() -> None:
        with contextlib.suppress(psutil.Error):
            while now[1] < megabytes and time.monotonic() < deadline:
                now[:] = sum(process.cpu_times()[:2]), max(now[1], process.memory_info().rss / 1e6)
                time.sleep(0.01)
            process.kill()

    threading.Thread(target=watch, daemon=True).start()
    marks = []
    with contextlib.suppress(BrokenPipeError):
        for part in parts:
            process.stdin.writelines(part)
            marks.append(tuple(now))
    output, _ = process.communicate()
    cpu_seconds, peaks = zip(*marks, now, strict=True)
    return Trial(json.loads(output) if process.returncode == 0 else None, list(cpu_seconds), list(peaks))


def try_stream(name: str, args: argparse.Namespace) -> bool:
    (extra, options), size = STREAMS[name], args.events // PARTS
    parts = (events(extra, k * size, size) for k in range(PARTS))
    trial = run(parts, ["--learner", args.learner, *options], args.memory, 60 + args.events / 10_000)
    if trial.report is None:
        print(f"{name}: FAILED, at {trial.megabytes[-1]:.0f} MB")
        return False
    costs = np.diff([0, *trial.cpu_seconds[:PARTS]]) / size * 1e6
    passed = bool(costs[-1] <= 1.5 * costs[1]) and trial.report["events"] == size * PARTS
    print(f"{name}: {'steady' if passed else 'FAILED'}, error {trial.report['error_rate']:.2%}")
    print("  µs of CPU an event, by fifths:", *(f"{cost:.1f}" for cost in costs))
    print("  peak MB:", *(f"{peak:.0f}" for peak in trial.megabytes))
    return passed


def try_record(name: str, args: argparse.Namespace, usual: Trial) -> bool:
    record, reason = RECORDS[name]
    part = itertools.chain(events('"c":1', 0, 1000), itertools.repeat(record + b"\n", COPIES))
    trial = run([part], ["--learner", args.learner], args.memory, 60)
    expected = {reason: COPIES} if reason else {}
    passed = trial.report is not None and trial.report["rejected_by_reason"] == expected
    cost = (trial.cpu_seconds[-1] - usual.cpu_seconds[-1]) / COPIES * 1000
    outcome = "FAILED" if not passed else f"rejected as {reason}" if reason else "read"
    print(f"{name}: {outcome}, {cost:.0f} ms of CPU a record, peak {trial.megabytes[-1]:.0f} MB")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--learner", default="auto")
    parser.add_argument("--memory", type=float, default=1500, help="the cap, in MB resident")
    parser.add_argument("--only", action="append", choices=[*STREAMS, *RECORDS], metavar="NAME")
    args = parser.parse_args()
    chosen = args.only or [*RECORDS, *STREAMS]
    # The first run may have to compile; the second is what starting up costs.
    for _ in range(2):
        usual = run([events('"c":1', 0, 1000)], ["--learner", args.learner], float("inf"), 600)
    passed = [try_stream(name, args) if name in STREAMS else try_record(name, args, usual) for name in chosen]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
