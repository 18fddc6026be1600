"""Fuzz a parser at length, with bounds checks and under a cap on memory.

    python -m tests.fuzz json|avro|csv|libsvm|parquet|batches [--seconds 180] [--seed 0]

Each round has a seed of its own. One that fails is printed, and runs alone under `--seed N --seconds 0`.
"""

import argparse
import faulthandler
import itertools
import os
import resource
import sys
import time
import traceback
from random import Random

os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

from tests.fuzz.targets import TARGETS  # noqa: E402

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("target", choices=TARGETS)
parser.add_argument("--seconds", type=float, default=180, help="of CPU, compiling included")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

faulthandler.enable()
inputs = failures = 0
slowest = 0.0, args.seed
for seed in itertools.count(args.seed):
    began = time.process_time()
    faulthandler.dump_traceback_later(600, exit=True)
    try:
        inputs += TARGETS[args.target](Random(seed))
    except Exception:
        failures += 1
        print(f"seed {seed} failed:\n{traceback.format_exc(-3)}", flush=True)
    slowest = max(slowest, (time.process_time() - began, seed))
    if time.process_time() > args.seconds or failures == 20:
        break
print(
    f"{inputs:,} inputs, {failures} failures; the slowest round took {slowest[0]:.1f} s (seed {slowest[1]})"
)
sys.exit(failures > 0)
