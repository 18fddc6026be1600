"""The program of `RiverProcess`: it answers jobs until its parent closes the pipe, or ends."""

import contextlib
import pickle
import signal
import sys
import time
from collections import defaultdict

from stream_perc.evaluation.baselines.messages import RiverResult


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Imported only now, since it takes a second.
    from stream_perc.evaluation.baselines.river_models import RiverModels

    streams: defaultdict[int, RiverModels] = defaultdict(RiverModels)
    with contextlib.suppress(EOFError):
        while True:
            (job, closed), began = pickle.load(sys.stdin.buffer), time.process_time()
            try:
                answer: object = RiverResult(streams[job.stream].run(job), time.process_time() - began)
            except Exception as error:  # Other streams go on. The message might quote a feature's value.
                answer = RuntimeError(f"river raised {type(error).__name__}")
            for stream in closed:
                streams.pop(stream, None)
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
