"""The vocabulary."""

from stream_perc.core.state import State


def vocabulary(old: State) -> State:
    return old
