"""The stored schema: each component declares what it stores, and a state is checked as it is restored.

>>> class Centroids(Stateful):
...     schema = {"counts": Array(np.int64, "classes"), "sums": Array(float, "classes", 3, at="_totals")}
...     def __init__(self):
...         self.counts, self._totals = np.zeros(2, np.int64), np.zeros((2, 3))
>>> Centroids().restore(Centroids().state() | {"sums": np.zeros((5, 3))})
Traceback (most recent call last):
stream_perc.core.state.SchemaError: sums: has a size of 5, not 2 (classes)

A schema's keys are the stored format. To rename an attribute, keep its key and give the field an `at`.
"""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any, ClassVar, TypeAlias, TypedDict, Unpack

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from stream_perc.core.arrays import Rows, grown, trimmed

State: TypeAlias = dict[str, Any]
"""JSON values, arrays of numbers, and dicts and lists of those. It never depends on an array's capacity."""
Sizes: TypeAlias = ChainMap[str, int]
"""Named dimensions: a component's own, then those that it shares with its parts."""
Dimension: TypeAlias = int | str | None
"""An exact size, a name for sizes that must agree, or None for any size."""


class SchemaError(ValueError):
    """A state does not fit its schema. The message begins with the stored names that lead to the fault."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise SchemaError(message)


class FieldOptions(TypedDict, total=False):
    at: str
    """The attribute, if it is not named like the key. It may be a property, or a dotted path."""
    hashed: bool
    """False for what decides no prediction, and so stays out of the fingerprint."""


class Field:
    def __init__(self, **options: Unpack[FieldOptions]) -> None:
        self.at, self.hashed = options.get("at"), options.get("hashed", True)

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return value

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        """The attribute's new value, checked, and sharing no memory with `stored`."""
        raise NotImplementedError


class Stateful:
    schema: ClassVar[Mapping[str, Field]] = {}

    def state(self, hashed_only: bool = False) -> State:
        """Its arrays may be views, good until the component next changes."""
        return _dump(self, self.schema, hashed_only)

    def restore(self, state: State, shared: Mapping[str, int] | None = None) -> None:
        """Make a new component go on exactly as the one that gave this state."""
        sizes = ChainMap({}, dict(shared or {}))
        _require_keys(state, self.schema)
        for name, field in self.schema.items():
            *path, last = (field.at or name).split(".")
            owner = reduce(_get, path, self)
            with _under(name):
                value = field.load(state[name], current := _get(owner, last), sizes)
            if value is current:
                continue
            if isinstance(owner, tuple | np.ndarray):
                current[...] = value
            else:
                setattr(owner, last, value)
        self.rebuild()

    def rebuild(self) -> None:
        """After a restore: `require` what a schema cannot say, and derive what is not stored."""


class Value(Field):
    """A JSON value of a type that msgspec can check, such as `int` or `dict[str, float] | None`."""

    def __init__(self, kind: Any, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self._kind = kind

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return msgspec.to_builtins(value, enc_hook=np.generic.item)

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        try:
            return msgspec.convert(stored, self._kind)
        except msgspec.ValidationError as error:
            raise SchemaError(str(error)) from None


class Size(Value):
    """A count that is also a named dimension, for the fields after it and for those of the parts."""

    def __init__(self, dimension: str, **options: Unpack[FieldOptions]) -> None:
        super().__init__(int, **options)
        self._dimension = dimension

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        size = sizes.maps[1][self._dimension] = super().load(stored, current, sizes)
        require(size >= 0, "is negative")
        return size


class Array(Field):
    """With `trim`, rows of zeros at its end are left out, and put back if the first dimension is exact.

    `within` is the range of an array of indices, whose end may be a named dimension.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        *shape: Dimension,
        trim: bool = False,
        within: tuple[int, Dimension] | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(**options)
        self._dtype, self._shape, self._trim, self._within = np.dtype(dtype), shape, trim, within

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return trimmed(value) if self._trim else value

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        fits = isinstance(stored, np.ndarray) and (stored.dtype, stored.ndim) == (
            self._dtype,
            len(self._shape),
        )
        require(fits, f"is not a {len(self._shape)}-dimensional array of {self._dtype}")
        array = stored.copy()
        if self._trim and (rows := _size(self._shape[0], sizes)) is not None and rows > len(array):
            array = grown(array, rows)[:rows]
        for size, dimension in zip(array.shape, self._shape, strict=True):
            _agree(size, dimension, sizes)
        if self._within and array.size:
            start, stop = self._within[0], _size(self._within[1], sizes)
            require(
                array.min() >= start and (stop is None or array.max() < stop), "has an index out of range"
            )
        return array


class Named(Field):
    """The few numbers of a short array, or of one record, each under a name, given in their order."""

    def __init__(self, *names: str, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self._names = names

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return dict(zip(self._names, value.item() if value.dtype.names else value.tolist(), strict=True))

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        _require_keys(stored, self._names)
        numbers = tuple(stored[name] for name in self._names)
        require(all(isinstance(number, int | float) for number in numbers), "holds what is not a number")
        current[...] = numbers
        return current


class Group(Field):
    """A named tuple or a dataclass, which `make` builds from keywords."""

    def __init__(
        self, make: Callable[..., Any], schema: Mapping[str, Field], **options: Unpack[FieldOptions]
    ) -> None:
        super().__init__(**options)
        self._make, self._schema = make, schema

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return _dump(value, self._schema, hashed_only)

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        _require_keys(stored, self._schema)
        values = {}
        for name, field in self._schema.items():
            with _under(name):
                values[field.at or name] = field.load(stored[name], None, sizes)
        return self._make(**values)


class Csr(Group):
    """Sparse rows."""

    def __init__(self, rows: Dimension = None, **options: Unpack[FieldOptions]) -> None:
        indices = Array(np.int32, None, within=(0, None))
        schema = {"indptr": Array(np.int64, None), "indices": indices, "data": Array(float, None)}
        super().__init__(Rows, schema, **options)
        self._rows = rows

    def dump(self, value: Any, hashed_only: bool) -> Any:
        used = slice(value.indptr[0], value.indptr[-1])
        return super().dump(Rows(value.indptr - used.start, value.indices[used], value.data[used]), False)

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        indptr, indices, data = rows = super().load(stored, current, sizes)
        rising = len(indptr) and np.diff(indptr, prepend=0).min() >= 0
        require(rising and indptr[-1] == len(indices) == len(data), "is not a sparse matrix")
        _agree(rows.size, self._rows, sizes)
        return rows


class Part(Field):
    """Another component. With `make` it may be None, and is made when a state has it."""

    def __init__(self, make: Callable[[], Any] | None = None, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self._make = make

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return None if value is None else value.state(hashed_only)

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        if stored is None and (self._make or current is None):
            return None
        part = self._make() if self._make else current
        part.restore(stored, sizes.maps[1])
        return part


class Parts(Field):
    """Components in a dict by name. One that a state lacks stays as it was made."""

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return {name: part.state(hashed_only) for name, part in value.items()}

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        require(isinstance(stored, dict), "is not a map")
        for name, state in stored.items():
            with _under(name):
                require(name in current, "is unknown to this release")
                current[name].restore(state, sizes.maps[1])
        return current


def _get(owner: Any, name: str) -> Any:
    return owner[name] if isinstance(owner, np.ndarray) else getattr(owner, name)


def _dump(owner: Any, schema: Mapping[str, Field], hashed_only: bool) -> State:
    return {
        name: field.dump(reduce(_get, (field.at or name).split("."), owner), hashed_only)
        for name, field in schema.items()
        if field.hashed or not hashed_only
    }


def _require_keys(stored: Any, names: Collection[str]) -> None:
    require(isinstance(stored, dict), "is not a map")
    for name in stored.keys() ^ names:
        raise SchemaError(f"{name}: is {'unknown to this release' if name in stored else 'missing'}")


def _size(dimension: Dimension, sizes: Sizes) -> int | None:
    return sizes.get(dimension) if isinstance(dimension, str) else dimension


def _agree(size: int, dimension: Dimension, sizes: Sizes) -> None:
    if isinstance(dimension, str) and size != sizes.setdefault(dimension, size):
        raise SchemaError(f"has a size of {size}, not {sizes[dimension]} ({dimension})")
    require(not isinstance(dimension, int) or size == dimension, f"has a size of {size}, not {dimension}")


@contextmanager
def _under(name: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        raise SchemaError(f"{name}: {error}") from None
