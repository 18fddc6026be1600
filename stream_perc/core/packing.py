"""State as MessagePack, with arrays as an extension type. Reading it runs no code."""

import itertools
import struct
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import xxhash

from stream_perc.core.state import State

_ARRAY = 1
_EXT32, _LIST32, _MAP32 = 0xC9, 0xDD, 0xDF
_LONG = 64


def _encode(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"state cannot hold a {type(value).__name__}")
    return msgspec.msgpack.Ext(_ARRAY, b"".join(_array(value)))


def _array(value: np.ndarray) -> tuple[bytes, memoryview]:
    head = msgspec.msgpack.encode([value.dtype.str, value.shape])
    return bytes([len(head)]) + head, np.ascontiguousarray(value).reshape(-1).view(np.uint8).data


def _view(_code: int, data: memoryview) -> Any:
    dtype, shape = msgspec.msgpack.decode(data[1 : 1 + data[0]])
    return np.frombuffer(data[1 + data[0] :], dtype).reshape(shape)


def pack(state: State) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_encode)


def pieces(value: object) -> Iterator[bytes | memoryview]:
    """What `unpack` reads, in pieces that leave large arrays where they lie."""
    if isinstance(value, np.ndarray):
        head, body = _array(value)
        yield from (struct.pack(">BIB", _EXT32, len(head) + len(body), _ARRAY), head, body)
    elif isinstance(value, dict | list) and (len(value) < _LONG or _starts_with_array(value)):
        yield struct.pack(">BI", _MAP32 if isinstance(value, dict) else _LIST32, len(value))
        for item in itertools.chain(*value.items()) if isinstance(value, dict) else value:
            yield from pieces(item)
    else:
        yield msgspec.msgpack.encode(value, enc_hook=_encode)


def _starts_with_array(value: dict[Any, Any] | list[Any]) -> bool:
    return isinstance(value, list) and isinstance(value[0], np.ndarray)


def unpack(data: bytes | memoryview) -> State:
    """Its arrays are views of `data`, and may be unaligned: a restore copies them."""
    return msgspec.msgpack.decode(data, type=State, ext_hook=_view)


def digest(state: State) -> str:
    """A hash that does not depend on the order of keys. Arrays are hashed where they lie."""

    def hashed(value: object) -> object:
        if not isinstance(value, np.ndarray):
            return _encode(value)
        body = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return [value.dtype.str, value.shape, xxhash.xxh3_128_digest(body.data)]

    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(state, enc_hook=hashed, order="deterministic"))
