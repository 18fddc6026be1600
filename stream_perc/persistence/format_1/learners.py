"""The learner that serves."""

import numpy as np

from stream_perc.core.arrays import Floats, grown
from stream_perc.core.examples import NUMBER
from stream_perc.core.state import State
from stream_perc.persistence.format_1 import perceptrons
from stream_perc.persistence.format_1.common import examples, named, renamed

_INPUTS = """logistic.scores additive.scores multinomial_nb.scores newton.scores tracker.scores forest.votes
    neighbours.sharp neighbours.smooth gaussian_nb.own_variances gaussian_nb.pooled_variances class_counts"""
_RESIDUALS = "last_label last_score last_error recent_errors bias recent_labels"


def serving(old: State, name: str) -> State:
    stored = old["decides"]
    return {
        "perceptron": perceptrons.certified(stored["perceptron"], old["rest"]),
        "learner": stored["learner"] and _learner(stored["learner"], name),
        "calibrator": perceptrons.calibrator(stored["calibrator"]),
    }


def _learner(old: State, name: str) -> State:
    if name in ("perceptron", "pocket", "averaged", "voted"):
        return perceptrons.scaled(old, name)
    if name == "kernel":
        old = old | {"tally": named("n_seen n_stored mean_square", old["tally"])}
        return _with_scaler(old)
    return _ensemble(old) if name == "auto" else _diagonal(old)


def _diagonal(old: State) -> State:
    """It did not count its classes, so of two that merge the older is kept until it has."""
    return _with_scaler(old) | {"class_counts": np.zeros(0)}


def _with_scaler(old: State) -> State:
    new = renamed(old, scaler="standardiser", weights="table", stats="tally")
    return new | {"scaler": renamed(new["scaler"], n_seen="seen") | {"tests": np.zeros((0, 6), np.float32)}}


def _ensemble(old: State) -> State:
    recency, guide = old["recency"], old["guide"]
    return {
        "classes": old["classes"],
        "current": _base_learners(old["team"]),
        "pre_drift": old["elder"] and _base_learners(old["elder"]),
        "correction": {
            "stacker": _stacker(recency["stack"], f"current pre_drift {_RESIDUALS}"),
            "residuals": named(_RESIDUALS, list(recency["hints"][2:])),
            "pre_drift_lead": recency["advantage"],
        },
        "recent": {"examples": examples(old["sample"])},
        "global_learner": renamed(guide, class_counts="heard") | {"learner": _diagonal(guide["learner"])},
    } | named("n_seen reset_tokens pre_drift_labels", (old["seen"], old["savings"], old["tenure"]))


def _base_learners(old: State) -> State:
    logistic, terms = _with_scaler(old["logistic"]), old["additive"]
    newton = {"skipped_error": "owed", "n_updates": "lessons", "label_noise": "noise"}
    forest = {"columns": "column", "thresholds": "threshold", "children": "child", "n_grown": "regrown"}
    return {
        "classes": logistic["classes"],
        "columns": len(old["columns"]["features"]),
        "shared": {
            "class_counts": old["counts"],
            "scaler": logistic["scaler"],
            "terms": _terms(terms, logistic["scaler"]["table"]),
            "window": renamed(old["columns"], values="window", n_seen="seen"),
        },
        "members": {
            "logistic": {"weights": logistic["weights"]},
            "additive": {"weights": terms["weights"]},
            "multinomial_nb": {"counts": terms["counts"]},
            "newton": renamed(old["newton"], **newton),
            "tracker": renamed(old["tracker"], **newton),
            "forest": renamed(old["forest"], **forest),
            "neighbours": renamed(old["neighbours"], search_size="reach"),
            "gaussian_nb": old["normals"],
        },
        "stacker": _stacker(old["stack"], _INPUTS),
    } | named("age next_review trial_start", (old["age"], old["due"], old["woken"]))


def _terms(old: State, scales: Floats) -> State:
    """A term's feature was not stored, but its slot tells. That of a number's whole value does not: -1."""
    slots, count, kind = 1 << 20, scales[:, 2], scales[:, 3]
    known, feature_of = np.flatnonzero(count), np.full(slots, -1, np.int32)
    numbers = known[kind[known] == NUMBER]
    for features, offset in [*((numbers, offset) for offset in range(1, 97)), (known, 0)]:
        feature_of[((features * 2654435761 >> 12) + offset) % slots] = features
    features = feature_of[grown(old["slot"], size := int(old["size"][0]))[:size] % slots]
    features[:2] = 0
    return {"size": old["size"], "slots": old["slot"], "features": features}


def _stacker(old: State, inputs: str) -> State:
    stats = named("cusum since_drift error_rate n_seen variance_to_come", old["watch"])
    new = renamed(old, prior_variances="variances", stats="watch")
    return new | {"stats": stats, "inputs": inputs.split()}
