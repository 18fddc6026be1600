"""Upgrade a service from an older release while events flow, then check that each was predicted once.

python -m benchmarks.upgrade [--from REF] [--only rolling] [--same-predictions] [--bootstrap HOST:PORT]

A rolling update goes as deploy/'s Deployment does: a new process starts, and once it is ready an old one gets
SIGTERM. An old standby exits when a new process writes the state that it follows; no other process may.
"""

import argparse
import itertools
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.fleet import Fleet, Traffic, audit, broker_at, until
from stream_perc.settings import ModelSettings

ROOT = Path(__file__).parents[1]
RELEASE_0_2_0 = "6ce6946"
PARTITIONS = 4
OVERLAP_SECONDS = 5
"""For how long each mixture of old and new processes runs: enough for several sync messages."""


def extract(ref):
    """The source at this commit. It is kept, so that its kernels are compiled only once."""
    commit = subprocess.check_output(["git", "rev-parse", f"{ref}^{{commit}}"], cwd=ROOT, text=True).strip()
    folder = ROOT / "build" / "releases" / commit
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit, "stream_perc"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def ready(process):
    until(lambda: process.ask("/readyz"), 900, 0.2)
    return process


def run_for_a_while(fleet):
    time.sleep(OVERLAP_SECONDS)
    fleet.advances()


def terminate(process):
    status = process.report()["service"]
    assert not status["inexact_recoveries"], process.log.read_text()
    process.terminate()
    assert process.wait(60) == 0, process.log.read_text()


def clean_stop(fleet, old):
    for process in old:
        terminate(process)
    return [ready(fleet.start()) for _ in old]


def rolling(fleet, old):
    """The process that started first, which without --parallel is the live one, is replaced first."""
    new = []
    for process in old:
        new.append(ready(fleet.start()))
        run_for_a_while(fleet)
        if process.poll() is None:
            terminate(process)
        else:
            log = process.log.read_text()
            assert process.returncode == 2 and "upgrade stream-perc" in log and "reading " not in log, log
    return new


def trial(bootstrap, start_old, upgrade, replicas, parallel, same_predictions):
    """Returns the records audited, and how many old standbys exited by themselves."""
    with Fleet(bootstrap, PARTITIONS, ["--baselines", "none", *["--parallel"] * parallel]) as fleet:
        old = [ready(start_old(fleet)) for _ in range(replicas)]
        with Traffic(fleet, 400):
            run_for_a_while(fleet)
            new = upgrade(fleet, old)
            run_for_a_while(fleet)
        fleet.drain()
        sent = fleet.ends(fleet.topic, PARTITIONS)
        for process in new:
            until(
                lambda p=process: sum(map(p.report().get, ("events", "rejected", "skipped"))) == sent, 60, 0.5
            )
            settings = ModelSettings() if same_predictions and not parallel else None
            records = audit(fleet, process.report(), settings)
        return records, sum(process.returncode != 0 for process in old)


def main():
    upgrades = {upgrade.__name__: upgrade for upgrade in (clean_stop, rolling)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--from", dest="ref", default=RELEASE_0_2_0, help="the old commit; by default, 0.2.0")
    parser.add_argument("--python", default=sys.executable, help="an interpreter with its dependencies")
    parser.add_argument("--only", choices=upgrades)
    parser.add_argument(
        "--same-predictions",
        action="store_true",
        help="the two learn alike, so also compare a single service with an undisturbed model",
    )
    parser.add_argument("--bootstrap", help="a broker to use, instead of starting one")
    given = parser.parse_args()
    source = extract(given.ref)
    cases = [("clean_stop", 1), ("rolling", 1), ("rolling", 2)]
    print(
        "| upgrade | replicas | mode | records, each once | old standbys that exited |\n|---|--:|---|--:|--:|"
    )
    with broker_at(given.bootstrap) as bootstrap:
        for parallel, (name, replicas) in itertools.product((False, True), cases):
            if given.only in (None, name):
                records, exited = trial(
                    bootstrap,
                    lambda fleet: fleet.start(python=given.python, source=source),
                    upgrades[name],
                    replicas,
                    parallel,
                    given.same_predictions,
                )
                mode = "parallel" if parallel else "single"
                print(f"| {name} | {replicas} | {mode} | {records:,} | {exited} |", flush=True)


if __name__ == "__main__":
    main()
