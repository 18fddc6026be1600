"""The program that the worker runs: it answers jobs until its parent closes the pipe, or ends."""

import contextlib
import gc
import signal
import sys
import time
from collections import defaultdict

from stream_perc.evaluation.baselines.lazy_imports import put_off
from stream_perc.evaluation.baselines.messages import Job, JobResult, receive, send


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.disable()
    # Over half of river's import is these, for the sake of learners that are not among ours.
    with put_off("scipy", "river.drift.datasets"):
        from stream_perc.evaluation.baselines.river_models import RiverModels
    gc.freeze()
    gc.enable()

    panels: defaultdict[int, RiverModels] = defaultdict(RiverModels)
    with contextlib.suppress(EOFError):
        while True:
            job, began = receive(sys.stdin.buffer, Job), time.process_time()
            try:
                marks = JobResult(panels[job.panel].run(job), time.process_time() - began)
            except Exception as error:  # Other panels go on.
                marks = JobResult([], 0.0, type(error).__name__)
            for panel in job.closed:
                panels.pop(panel, None)
            send(sys.stdout.buffer, marks)


if __name__ == "__main__":
    serve()
