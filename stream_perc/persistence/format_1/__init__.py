"""The migration from format 1 (release 0.2.0), which stored attribute names and positions.

Each function takes a part of a format-1 state and returns it in format 2. None may use the model's classes
or constants, which are free to change.
"""

from stream_perc.core.state import State
from stream_perc.persistence.format_1 import certificate, features, learners
from stream_perc.settings import ModelSettings


def migrate(old: State, settings: ModelSettings) -> State:
    return {
        "features": features.vocabulary(old["vocabulary"]),
        "classes": old["classes"],
        "join": old["join"],
        "label_delay": old["promptness"],
        "learners": learners.serving(old["serving"], settings.learner),
        "certificate": certificate.bound_monitor(old["certified"]),
        "metrics": old["quality"],
        "counts": old["counts"],
        "version": old["version"],
        "peer_versions": old["mixed"],
    }
