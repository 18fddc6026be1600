"""The migration from format 1 (release 0.2.0), which stored attribute names and positions.

Each function takes a part of a format-1 state and returns it in format 2. None may use the model's classes
or constants, which are free to change.
"""

import json

import numpy as np

from stream_perc.core.state import State
from stream_perc.persistence.format_1 import certificate, features, join, learners, report
from stream_perc.persistence.format_1.common import NO_EXAMPLES, examples, named, origins
from stream_perc.settings import ModelSettings


def model(old: State, settings: ModelSettings) -> State:
    delay = old["promptness"]
    ensemble = old["serving"]["decides"]["learner"] if settings.learner == "auto" else None
    member_mistakes = named("logistic additive", ensemble["mistakes"]) if ensemble else {}
    peers = dict(old["mixed"])
    return {
        "version": old["version"],
        "features": {"vocabulary": features.vocabulary(old["vocabulary"]), "stages": {"fields": {}}},
        "forgetting": features.forgetting(),
        "classes": _classes(old, settings),
        "join": join.label_join(old["join"]["decides"], old["join"]["rest"]),
        "label_delay": {"gap": delay["decides"], "last_record": delay["rest"]},
        "learners": learners.serving(old["serving"], settings.learner),
        "certificate": certificate.bound_monitor(old["certified"]),
        "report": report.reporter(old, member_mistakes, settings.threshold is not None),
        "averaging": {"own_version": peers.pop("own", 0), "peer_versions": peers},
        "unlearned_classes": {"names": []},
    }


def model_update(old: State) -> State:
    support = old["examples"]
    return {name: old[name] for name in ("version", "features", "kinds", "classes")} | {
        "rules": {name: named("weights missing bias", rule) for name, rule in old["rules"].items()},
        "in_use": [True] * len(json.loads(old["classes"])),
        "bias": support["bias"],
        "support": examples(support) | {"origins": origins(*support["ids"][::2], *support["columns"])},
        "recent": examples(old["sample"] or NO_EXAMPLES),
    }


def _classes(old: State, settings: ModelSettings) -> State:
    """A class's labels were counted only by the report. Where that has been reset, each has had many."""
    decides: State = old["classes"]["decides"]
    labels, version = old["classes"]["rest"], old["version"]
    table = np.tile([max(version, 4), 0, version], (len(json.loads(labels)) * (settings.positive is None), 1))
    support = old["quality"]["by_class"][:, 0]
    if len(table) and support.sum() == version and len(support) == len(decides["order"]) and not old["mixed"]:
        table[decides["order"], 0] = support
    return decides | {
        "labels": labels,
        "usage": {"clock": version, "table": table, "candidates": []},
        "peers": {},
    }
