"""The migration from format 1 (release 0.2.0), which stored attribute names and positions.

Each function takes a part of a format-1 state and returns it in format 2. None may use the model's classes
or constants, which are free to change.
"""

import numpy as np

from stream_perc.core.state import State
from stream_perc.persistence.format_1 import certificate, features, learners
from stream_perc.persistence.format_1.common import NO_EXAMPLES, examples, named, origins, renamed
from stream_perc.persistence.format_1.suspects import no_suspects
from stream_perc.settings import ModelSettings


def model(old: State, settings: ModelSettings) -> State:
    classes, delay, quality = old["classes"], old["promptness"], old["quality"]
    counts = named(
        "labelled mistakes perceptron_mistakes with_loss", [*quality["counts"].tolist(), 0, 0, 0, 0][:4]
    )
    peers = dict(old["mixed"])
    return {
        "version": old["version"],
        "features": {"vocabulary": features.vocabulary(old["vocabulary"]), "stages": {"fields": {}}},
        "classes": classes["decides"] | {"labels": classes["rest"]},
        "join": _join(old["join"]["decides"], old["join"]["rest"]),
        "label_delay": {"gap": delay["decides"], "last_record": delay["rest"]},
        "learners": learners.serving(old["serving"], settings.learner),
        "certificate": certificate.bound_monitor(old["certified"]),
        "report": renamed(old["counts"], earlier_mistakes="member_mistakes_before")
        | {"prequential": renamed(quality, log_loss="loss") | {"counts": counts}, "suspects": no_suspects()},
        "averaging": {"own_version": peers.pop("own", 0), "peer_versions": peers},
    }


def model_update(old: State) -> State:
    support = old["examples"]
    return {name: old[name] for name in ("version", "features", "kinds", "classes")} | {
        "rules": {name: named("weights missing bias", rule) for name, rule in old["rules"].items()},
        "bias": support["bias"],
        "support": examples(support) | {"origins": origins(*support["ids"][::2], *support["columns"])},
        "recent": examples(old["sample"] or NO_EXAMPLES),
    }


def _join(decides: State, rest: State) -> State:
    clock, totals = decides["clock"], renamed(rest["store"]["totals"], stubs="memos")
    return rest | {
        "store": {
            "log": rest["store"]["log"],
            "totals": {
                name: totals[name] for name in ("head", "entries", "waiting", "waiting_words", "stubs")
            },
            "digest": np.array([decides["digest"]]),
        },
        "clock": {
            "watermark": clock["latest"],
            "outliers": clock["doubts"],
            "last_outlier": clock["doubted"],
        },
    }
