"""The learner that serves."""

from stream_perc.core.state import State
from stream_perc.persistence.format_1 import perceptrons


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
    return old
