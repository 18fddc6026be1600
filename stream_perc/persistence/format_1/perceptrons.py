"""The perceptron and its variants, their fixed scaler, and calibration."""

from stream_perc.core.state import State
from stream_perc.persistence.format_1.common import renamed


def scaled(old: State, variant: str) -> State:
    if variant == "pocket":
        old["form"]["sample"] = renamed(
            old["form"]["sample"], indptr="bounds", indices="feature", data="value"
        )
    return old


def certified(old: State, origins: State) -> State:
    return {"decides": old, "rest": origins}


def calibrator(old: State) -> State:
    return old
