"""The perceptron on the same examples in four orders, and the two sides of Novikoff's proof as it runs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.constraints import Combination, dot_terms, weakest
from stream_perc.core.arrays import Floats, Longs
from stream_perc.core.examples import Examples
from stream_perc.explain.sample import FileSample
from stream_perc.learners.linear.perceptron import Perceptron

WORK = 1_200_000_000
"""What one order may cost, in multiplications or their like."""
MAX_TRACE = 50_000
_BLOCK = 256
_CALL = 10_000
"""The interpreter's share of a call, as work."""


class OrderedRun(NamedTuple):
    updates: int
    finished: bool
    weights: Floats


class Trace(NamedTuple):
    """A run's first updates, with ‖w‖² after each."""

    updates: Combination
    norm_squared: Floats

    def alignment(self, sample: FileSample, direction: Floats) -> Floats:
        """w·direction after each update."""
        gains = self.updates._replace(weight=np.empty(self.updates.size))
        dot_terms(direction, sample.examples.rows, sample.examples.labels, gains, gains.size)
        return np.cumsum(gains.weight)


def run_orders(sample: FileSample, direction: Floats, once: bool) -> dict[str, OrderedRun]:
    """Until a pass is clean, or for one pass. An example is easy if it is far on its side of `direction`."""
    orders = {
        "given": np.arange(sample.size),
        "shuffled": np.random.default_rng(0).permutation(sample.size),
        "easiest_first": np.argsort(-sample.leads(direction), kind="stable"),
    }
    runs = {name: _in_order(sample, order, once) for name, order in orders.items()}
    return runs | {"adversarial": _against_adversary(sample, direction, once)}


def trace(sample: FileSample, once: bool) -> Trace:
    """Of the given order. Each update adds 2w·z + ‖z‖² to ‖w‖², and the scores say what w·z was."""
    perceptron, batch, parts, count = Perceptron(), sample.batch, [], 0
    for scores in _passes(sample, perceptron, batch, once):
        example = np.flatnonzero(perceptron.rivals >= 0)
        rival = perceptron.rivals[example]
        lead = scores[example, batch.labels[example]] - scores[example, rival]
        parts.append((example, rival, 2 * lead + sample.examples.squares[example]))
        if (count := count + len(example)) >= MAX_TRACE:
            break
    example, rival, growth = (np.concatenate(column)[:MAX_TRACE] for column in zip(*parts, strict=True))
    return Trace(Combination(example, rival, np.ones(len(example))), np.cumsum(growth))


def _passes(sample: FileSample, perceptron: Perceptron, batch: Examples, once: bool) -> Iterator[Floats]:
    for _ in range(1 if once else 2 + WORK // (sample.examples.cost() + _CALL)):
        yield perceptron.run(batch)
        if perceptron.rivals.max() < 0:
            return


def _in_order(sample: FileSample, order: Longs, once: bool) -> OrderedRun:
    perceptron, batch = Perceptron(), sample.batch.take(order)
    updates = [
        int(np.count_nonzero(perceptron.rivals >= 0)) for _ in _passes(sample, perceptron, batch, once)
    ]
    return OrderedRun(sum(updates), once or updates[-1] == 0, _weights(sample, perceptron))


def _against_adversary(sample: FileSample, direction: Floats, once: bool) -> OrderedRun:
    """Of the examples that w gets wrong, show the one that leaves w at the widest angle to `direction`.

    In a single pass each is shown once, and the adversary arranges one block of them at a time.
    """
    perceptron, batch, examples, gain = Perceptron(), sample.batch, sample.examples, sample.leads(direction)
    size, updates, spent = _BLOCK if once else sample.size, 0, 0
    for start in range(0, sample.size, size):
        block = batch.take(slice(start, start + size))
        unused = np.ones(block.rows.size, np.bool_)
        while True:
            weights = _weights(sample, perceptron)
            leads = weakest(weights, block.rows, block.labels)[0]
            wrong = np.flatnonzero((leads <= 0) & unused)
            if not len(wrong):
                break
            if spent > WORK:
                return OrderedRun(updates, False, weights)
            squares = np.square(weights).sum() + 2 * leads[wrong] + examples.squares[start + wrong]
            along = (weights * direction).sum() + gain[start + wrong]
            chosen = wrong[np.argmin(along / np.sqrt(np.maximum(squares, 1e-300)))]
            perceptron.run(block.take(slice(chosen, chosen + 1)))
            updates += int(perceptron.rivals[0] >= 0)
            unused[chosen] = not once
            spent += examples.cost() * size // max(sample.size, size) + 5 * weights.size + 4 * _CALL
    return OrderedRun(updates, True, _weights(sample, perceptron))


def _weights(sample: FileSample, perceptron: Perceptron) -> Floats:
    """Exactly the perceptron's own, so that a tie here is a tie there."""
    weights, own = sample.examples.zeros(), perceptron.table.used()
    weights[: len(own), : own.shape[1]] = own
    return weights
