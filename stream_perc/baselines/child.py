"""The program that the worker runs: it answers jobs until its parent closes the pipe, or ends."""

import contextlib
import gc
import signal
import sys
import time
from collections import defaultdict

from stream_perc.baselines.job import Job, Marks, receive, send
from stream_perc.baselines.later import put_off


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.disable()
    # Over half of river's import is these, for the sake of learners that are not among ours.
    with put_off("scipy", "river.drift.datasets"):
        from stream_perc.baselines.rivals import Rivals
    gc.freeze()
    gc.enable()

    panels: defaultdict[int, Rivals] = defaultdict(Rivals)
    with contextlib.suppress(EOFError):
        while True:
            job, began = receive(sys.stdin.buffer, Job), time.process_time()
            try:
                marks = Marks(panels[job.panel].run(job), time.process_time() - began)
            except Exception as error:  # Other panels go on.
                marks = Marks([], 0.0, type(error).__name__)
            for panel in job.closed:
                panels.pop(panel, None)
            send(sys.stdout.buffer, marks)


if __name__ == "__main__":
    serve()
