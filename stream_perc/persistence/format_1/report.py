"""The counts and metrics. Format 1 counted a null prediction as a mistake, and kept no recent figures."""

import numpy as np

from stream_perc.core.arrays import Longs, grown
from stream_perc.core.state import State
from stream_perc.persistence.format_1.suspects import no_suspects

_RECENT, _BLOCKS, _BINS = 1000, 11, 8192


def reporter(old: State, member_mistakes: dict[str, int], thresholded: bool) -> State:
    """Under a threshold, nothing counted the mistakes without it, so the comparisons start from zero."""
    counts, quality, join = old["counts"], old["quality"], old["join"]["rest"]["counts"]
    labelled, mistakes, by_perceptron, with_loss = grown(quality["counts"], 4)[:4].tolist()
    by_class = quality["by_class"].copy()
    scored = int(by_class[:, 1].sum())
    unscored, labelled_late = labelled - scored, join["joined"] + join["defaulted"]
    compared = np.zeros((5, 2, 2), np.int64)
    compared[4] = _comparison(scored, by_perceptron - unscored, mistakes - unscored)
    if not labelled_late:  # Otherwise the members had been scored with the labels that came meanwhile.
        by_class[:1, 0] -= unscored
        for k, (name, count) in enumerate(member_mistakes.items()):
            count -= counts["member_mistakes_before"].get(name, 0) + unscored
            compared[k] = _comparison(scored, count, mistakes - unscored)
    elif len(by_class) == 2 and by_class[:, 0].sum() == labelled:
        # A class's scored labels are its hits and the other's false alarms.
        by_class[:, 0] = by_class[:, 2] + (by_class[:, 1] - by_class[:, 2])[::-1]
    support = np.ascontiguousarray(quality["by_class"][:, 0])
    leader = int(support.argmax()) if support.any() else -1
    return {name: counts[name] for name in ("events", "with_label", "skipped", "rejected")} | {
        "label_records": _label_records(counts["events"], labelled, join),
        "prequential": {
            "counts": {"labelled": labelled, "unscored": unscored, "mistakes": mistakes - unscored},
            "by_class": by_class,
            "recent": _recent(quality["recent"], labelled, scored),
            "compared": np.zeros_like(compared) if thresholded else compared,
        },
        "suspects": no_suspects(),
        "probabilities": _probabilities(quality, with_loss),
        "naive": {
            "stats": {"last": leader, "leader": leader, "run_length": 0, "runs": 0, "runs_of_one": 0},
            "counts": support,
        },
        "label_shares": {
            "seen": labelled,
            "counts": np.zeros((0, 40), np.int32),
            "began": np.zeros(0, np.int64),
        },
    }


def peer_report(old: State) -> State:
    """A report that a parallel learner sent to its group."""
    unscored = old["labelled"] - sum(row["predicted"] for row in old["per_class"].values())
    scored, ranked = (
        old["labelled"] - unscored,
        dict.fromkeys(("average_precision", "twin_average_precision")),
    )
    served = {"events": scored, "mistakes": old["mistakes"] - unscored}
    return old | {
        **dict.fromkeys(("positive", "recent_log_loss", "suggested_threshold")),
        "unscored": unscored,
        "mistakes": served["mistakes"],
        "label_records": old["join"]["joined"] + old["join"]["unmatched"],
        "join": old["join"] | {"earlier_records": 0},
        "recent_labels": 0,
        "calibration": [],
        "suspects": [],
        "learners": {old["learner"]: served},
        "baselines": {name: line | ranked for name, line in old["baselines"].items()},
    }


def _comparison(events: int, mistakes: int, ours: int) -> Longs:
    """Only the totals were kept, so the two are taken to have erred on the same events as far as can be."""
    both = max(min(mistakes, ours), 0)
    theirs = max(mistakes, 0) - both
    return np.array([[events - ours - theirs, ours - both], [theirs, both]])


def _label_records(events: int, labelled: int, join: State) -> int:
    """The records that were not events. An event either waited, or came with its label."""
    return max(int(events - join["waited"] - (labelled - join["joined"] - join["defaulted"])), 0)


def _recent(ring: Longs, labelled: int, scored: int) -> Longs:
    """The ring of recent mistakes, which now turns with the labels that are scored."""
    oldest_first = np.roll(grown(ring, _RECENT)[:_RECENT], -labelled).astype(np.uint8)
    oldest_first[: max(_RECENT - scored, 0)] = 0
    return np.roll(oldest_first, scored)


def _probabilities(quality: State, with_loss: int) -> State:
    loss, ranks = np.zeros((_BLOCKS + 1, 2)), quality["ranks"].ravel()
    loss[_BLOCKS] = quality["loss"].sum(), with_loss
    cells = np.flatnonzero(ranks)
    return {
        "position": {"open_block": 0, "many_classes": 0},
        "labels": np.zeros((0, 2), np.int64),
        "loss": loss,
        "ranks": np.column_stack([_BLOCKS * _BINS * 2 + cells, ranks[cells]]),
        "naive": np.zeros((2, 2, 2), np.int64),
        "bands": np.zeros((0, 28, 3)),
    }
