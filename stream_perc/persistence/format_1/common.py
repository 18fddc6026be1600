"""What format 1 stored by position."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_perc.core.state import State


def named(names: str, values: Iterable[Any]) -> State:
    """The names are set apart by spaces."""
    return dict(
        zip(names.split(), values.tolist() if isinstance(values, np.ndarray) else values, strict=True)
    )


def renamed(old: State, **old_names: str) -> State:
    """The same but for these keys, each given as `new="old"`."""
    new_names = {was: name for name, was in old_names.items()}
    return {new_names.get(name, name): value for name, value in old.items()}


def csr(rows: Iterable[Any]) -> State:
    return named("indptr indices data", rows)


def origins(id_bytes: Any, lengths: Any, *columns: Any) -> State:
    return {"ids": {"bytes": id_bytes, "lengths": lengths}, **named("literal partition offset", columns)}
