"""Our error with no option set, beside river's and Vowpal Wabbit's defaults. Prints Markdown tables.

python -m benchmarks.accuracy --data FOLDER [--cache FOLDER] [--group NAME]
"""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import click
import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.accuracy_peers import run_peers
from benchmarks.accuracy_streams import Example, Stream, groups, with_codes
from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.settings import LEARNERS, ModelSettings

SPAN = 300
"""The error has recovered at the first run of this many events within a point of its old level."""


class Trial(NamedTuple):
    wrong: np.ndarray
    peers: dict[str, np.ndarray]
    second: np.ndarray
    """Whether each label is other than the first."""
    chance: np.ndarray
    """The probability that we gave to that."""
    peer_chance: np.ndarray | None
    """The same from river's LogisticRegression, where there are two classes."""


def run_ours(examples: list[Example], learner: str) -> tuple[np.ndarray, np.ndarray]:
    """From the predictions as they are published."""
    pipeline = Pipeline(Model(ModelSettings(learner=learner)), baselines="none", finite=True)
    values = Spans.of([json.dumps(x | {"label": f"class {y}"}).encode() for x, y in examples])
    outcome = pipeline.step(pipeline.decode(Records.of(values, 1)))
    published = [json.loads(line) for line in outcome.predictions.tolist()]
    wrong = [p["prediction"] != f"class {y}" for p, (_, y) in zip(published, examples, strict=True)]
    first = f"class {examples[0][1]}"
    return np.array(wrong), np.array([1 - p["probabilities"].get(first, 0.5) for p in published])


def run_trial(stream: Stream, learner: str, cache: Path | None) -> Trial:
    examples = stream.load()
    peers = dict(np.load(cache)) if cache and cache.exists() else run_peers(examples)
    if cache:
        np.savez(cache, **peers)
    wrong, chance = run_ours(with_codes(examples) if stream.coded else examples, learner)
    second = np.array([y != examples[0][1] for _, y in examples])
    return Trial(wrong, peers, second, chance, peers.pop("chance", None))


def error_table(trials: dict[str, Trial]) -> Iterator[str]:
    yield "| stream | events | error % | best peer | its % | ratio | log loss | river's | AUC | river's |"
    yield "|---|--:|--:|---|--:|--:|--:|--:|--:|--:|"
    ratios = []
    for name, trial in trials.items():
        error, (best, peer) = trial.wrong.mean(), min((w.mean(), peer) for peer, w in trial.peers.items())
        ratios.append(error / best)
        cells = [name, f"{len(trial.wrong):,}", f"{100 * error:.2f}", peer, f"{100 * best:.2f}"]
        yield "| " + " | ".join([*cells, f"{ratios[-1]:.2f}", *_probability_cells(trial)]) + " |"
    yield f"\nGeometric mean of the ratios {geometric_mean(ratios):.2f}; the worst {max(ratios):.2f}."


def _probability_cells(trial: Trial) -> list[str]:
    if trial.peer_chance is None:
        return [""] * 4
    # Until the second class has come, a prediction has no name under which to give its probability.
    scored = slice(trial.second.argmax() + 1, None)
    chances = [np.clip(chance[scored], 1e-6, 1 - 1e-6) for chance in (trial.chance, trial.peer_chance)]
    return [f"{score(trial.second[scored], p):.3f}" for score in (log_loss, roc_auc_score) for p in chances]


def drift_table(trials: dict[str, Trial], streams: dict[str, Stream]) -> Iterator[str]:
    yield (
        "| stream | old error % | events to recover | quickest peer | its old error % | its events "
        "| our events to its level | mistakes in the next 1,000 | fewest by a peer |"
    )
    yield "|---|--:|--:|---|--:|--:|--:|--:|--:|"
    for name, trial in trials.items():
        change = streams[name].change
        before, after = slice(change - 1500, change - 500), slice(change, change + 1000)
        ours = trial.wrong[before].mean()
        time, level, peer = min(
            (_recovery(wrong[change:], wrong[before].mean()), wrong[before].mean(), peer)
            for peer, wrong in trial.peers.items()
            if peer != "VW"
        )
        yield (
            f"| {name} | {100 * ours:.1f} | {_recovery(trial.wrong[change:], ours)} | {peer} "
            f"| {100 * level:.1f} | {time} | {_recovery(trial.wrong[change:], level)} "
            f"| {trial.wrong[after].sum()} | {min(wrong[after].sum() for wrong in trial.peers.values())} |"
        )


def _recovery(wrong: np.ndarray, level: float) -> float:
    recovered = np.flatnonzero(np.convolve(wrong, np.ones(SPAN), "valid") <= SPAN * (level + 0.01))
    return int(recovered[0]) if len(recovered) else np.inf


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--cache", type=click.Path(exists=True, path_type=Path), help="Keeps the peers' results.")
@click.option("--group", "chosen", multiple=True, help="Only these groups of streams.")
@click.option("--learner", type=click.Choice(LEARNERS), default="auto")
def main(data: Path, cache: Path | None, chosen: tuple[str, ...], learner: str) -> None:
    for group, streams in groups(data).items():
        if chosen and group not in chosen:
            continue
        trials = {name: run_trial(s, learner, cache and cache / f"{name}.npz") for name, s in streams.items()}
        table = drift_table(trials, streams) if group == "drift" else error_table(trials)
        click.echo("\n".join([f"## {group}\n", *table, ""]))


if __name__ == "__main__":
    main()
