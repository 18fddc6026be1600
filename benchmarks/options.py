"""The options of the commands that print the tables of speed."""

import argparse
import secrets
from pathlib import Path


def streams(data: Path | None) -> dict[str, Path]:
    paths = sorted(data.glob("*.jsonl.gz")) if data else []
    return {path.name.removesuffix(".jsonl.gz"): path for path in paths}


def parse(description: str, names: list[str]) -> argparse.Namespace:
    """`rows` comes back as a list. The seed is printed, so that a run can be repeated."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", help=f"any of: {', '.join(names)}, and the streams in --data (all)")
    parser.add_argument("--data", type=Path, help="a folder of real streams, as NAME.jsonl.gz")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(2**32), help="(a fresh one)")
    parser.add_argument("--repeats", type=int, default=1, help="of each comparison (%(default)s)")
    parser.add_argument("--events", type=int, default=2_000_000, help="in a usual backlog (%(default)s)")
    parser.add_argument("--seconds", type=float, default=6, help="the time limit on one (%(default)s)")
    parser.add_argument("--bootstrap", help="without it, a broker is started from Kafka's jars")
    arguments = parser.parse_args()
    if arguments.data and not streams(arguments.data):
        parser.error(f"{arguments.data} holds no NAME.jsonl.gz")
    known = [*names, *streams(arguments.data)]
    arguments.rows = arguments.rows.split(",") if arguments.rows else known
    if unknown := set(arguments.rows).difference(known):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    print(f"Seed {arguments.seed}.", flush=True)
    return arguments
