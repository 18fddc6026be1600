"""Kill the service at random moments, then check that nothing changed.

python -m benchmarks.crashes [--kills 50] [--bootstrap HOST:PORT]
"""

import argparse
import random
import statistics
import time

from benchmarks.fleet import Fleet, Traffic, audit, broker_at
from stream_perc.settings import ModelSettings


def trial(bootstrap, kills, seed, learner="auto", rate=1000):
    """Returns the records audited, and for each kill the seconds until the next commit.

    Kills are followed in turn by a restart and by a standby that was already there. Some successors are
    killed too, while they start or restore.
    """
    rng, outages = random.Random(seed), []
    with Fleet(bootstrap, 3, ["--learner", learner]) as fleet:
        live = fleet.start().reaches("active")
        with Traffic(fleet, rate, seed=seed):
            for kill in range(kills):
                standby = fleet.start().reaches("standby") if kill % 2 else None
                time.sleep(rng.uniform(0, 3))
                live.kill()
                live.wait()
                killed = time.monotonic()
                live = standby or fleet.start()
                if twice := kill % 5 == 4:
                    time.sleep(rng.uniform(5.5, 7))
                    live.kill()
                    live = fleet.start()
                live.reaches("active")
                fleet.advances()
                outages += [] if twice else [time.monotonic() - killed]
                assert live.report()["service"]["inexact_recoveries"] == 0
        fleet.drain()
        return audit(fleet, live.report(), ModelSettings(learner=learner)), outages


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bootstrap", help="a broker to use, instead of starting one")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--learner", default="auto")
    parser.add_argument("--rate", type=int, default=1000, help="records a second")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    given = parser.parse_args()
    print(f"seed {given.seed}", flush=True)
    with broker_at(given.bootstrap) as bootstrap:
        records, outages = trial(bootstrap, given.kills, given.seed, given.learner, given.rate)
    print(f"{given.kills} kills: {records:,} records, each once, and the undisturbed model's fingerprint")
    print(f"from kill to next commit: median {statistics.median(outages):.1f} s, worst {max(outages):.1f} s")


if __name__ == "__main__":
    main()
