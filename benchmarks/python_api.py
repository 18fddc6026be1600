"""`Classifier` beside river's scaler and Perceptron, through the same calls.

The stream has 20 numbers, and 5% of its labels are flipped. Each side starts from a new model and ends with a
prediction, so that no work is left waiting. The best of three rounds counts.
"""

import argparse
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, preprocessing

from stream_perc import Classifier

EVENTS, ROUNDS = 2_000_000, 3
MOST_SINGLY, MOST_CALLS = 50_000, 2000

Calls = list[tuple[Any, Any]]


def peer() -> Any:
    return preprocessing.StandardScaler() | linear_model.Perceptron()


def seconds(model: Any, methods: tuple[str | None, str], calls: Calls) -> float:
    ask, learn = (getattr(model, name) if name else None for name in methods)
    last = model.predict_many if methods[1] == "learn_many" else model.predict_one
    began = time.perf_counter()
    learn(*calls[0])
    for x, y in calls[1:]:
        if ask:
            ask(x)
        learn(x, y)
    last(calls[0][0])
    return time.perf_counter() - began


def rates(events: int, seed: int) -> Iterator[tuple[str, float, float]]:
    """Each row's title, and events a second: ours, then river's."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(events, 20)), columns=[f"x{j}" for j in range(20)])
    labels = pd.Series((frame.to_numpy() @ rng.normal(size=20) > 0) ^ (rng.random(events) < 0.05))

    def both(methods: tuple[str | None, str], calls: Calls, count: int) -> list[float]:
        makers: tuple[Callable[[], Any], ...] = lambda: Classifier("perceptron"), peer
        rounds = [[seconds(make(), methods, calls) for make in makers] for _ in range(ROUNDS)]
        return (count / np.min(rounds, axis=0)).tolist()

    singly = list(zip(frame[:MOST_SINGLY].to_dict("records"), labels[:MOST_SINGLY].tolist(), strict=True))
    for ask in ("predict_one", "predict_proba_one"):
        yield f"`{ask}` and `learn_one`", *both((ask, "learn_one"), singly, len(singly))
    for ask, size in ((None, 100), (None, 1000), (None, 10_000), ("predict_many", 1000)):
        count = min(events, MOST_CALLS * size)
        batches = [(frame[at : at + size], labels[at : at + size]) for at in range(0, count, size)]
        title = f"{f'`{ask}` and ' if ask else ''}`learn_many`, {size:,} rows a call"
        yield title, *both((ask, "learn_many"), batches, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=EVENTS)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(2**32))
    arguments = parser.parse_args()
    print("| calls | ours, events/s | river, events/s | ratio |\n|---|---|---|---|")
    for title, ours, theirs in rates(arguments.events, arguments.seed):
        print(f"| {title} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
