"""A model update as bytes, for the sync topic."""

from collections import ChainMap
from typing import Any, cast

import numpy as np

from stream_perc.averaging.model_update import ModelUpdate
from stream_perc.core.examples import Examples, StoredOrigins
from stream_perc.core.packing import pack, unpack
from stream_perc.core.state import Array, Csr, Field, Group, SchemaError, Sizes, Value
from stream_perc.errors import UserError
from stream_perc.learners.base import Linear
from stream_perc.persistence import format_1

FORMAT = 2

_BY_FEATURE = Array(float, "features", "classes")
_RULE = Group(Linear, {"weights": _BY_FEATURE, "missing": _BY_FEATURE, "bias": Array(float, "classes")})


class _Rules(Field):
    def dump(self, value: Any, hashed_only: bool) -> Any:
        return {name: _RULE.dump(rule, hashed_only) for name, rule in value.items()}

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        return {name: _RULE.load(rule, None, sizes) for name, rule in stored.items()}


def _examples(size: str, **columns: Field) -> Group:
    labels = Array(np.int32, size, within=(0, "classes"))
    return Group(Examples.of, {"rows": Csr(size), "labels": labels, **columns})


_UPDATE = Group(
    ModelUpdate,
    {
        "version": Value(int),
        "features": Value(list[str]),
        "kinds": Array(np.uint8, "features"),
        "classes": Value(str),
        "in_use": Value(list[bool]),
        "rules": _Rules(),
        "bias": Value(bool),
        "support": _examples("support", origins=StoredOrigins("support")),
        "recent": _examples("recent"),
    },
)


def dump(update: ModelUpdate) -> bytes:
    return pack({"format": FORMAT, **_UPDATE.dump(update, False)})


def load(data: bytes) -> ModelUpdate:
    state = unpack(data)
    if (version := state.pop("format")) > FORMAT:
        raise UserError("another member of this group runs a newer stream-perc: upgrade this one too")
    state = format_1.model_update(state) if version == 1 else state
    try:
        return cast(ModelUpdate, _UPDATE.load(state, None, ChainMap()))
    except SchemaError as error:
        raise UserError(f"a model update from another member does not fit its format: {error}") from None
