"""The certificate."""

from stream_perc.core.state import State


def bound_monitor(old: State) -> State:
    return old
