"""The perceptron and its variants, their fixed scaler, and calibration."""

from stream_perc.core.state import State


def scaled(old: State, variant: str) -> State:
    return old


def certified(old: State, origins: State) -> State:
    return {"decides": old, "rest": origins}


def calibrator(old: State) -> State:
    return old
