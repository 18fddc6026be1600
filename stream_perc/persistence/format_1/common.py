"""What format 1 stored by position."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_perc.core.state import State

NO_ROWS = np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0)
NO_EXAMPLES = {"rows": NO_ROWS, "labels": np.zeros(0, np.int32)}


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


def examples(old: State) -> State:
    return {"rows": csr(old["rows"]), "labels": old["labels"]}


def origins(id_bytes: Any, lengths: Any, *columns: Any) -> State:
    return {"ids": {"bytes": id_bytes, "lengths": lengths}, **named("literal partition offset", columns)}
