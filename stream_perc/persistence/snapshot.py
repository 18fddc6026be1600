"""The model as bytes, for a file or the state topic."""

import struct
from dataclasses import replace

import msgspec
import xxhash

from stream_perc import __version__
from stream_perc.core.packing import pieces, unpack
from stream_perc.core.state import SchemaError
from stream_perc.errors import UserError
from stream_perc.model.model import Model
from stream_perc.persistence import format_1
from stream_perc.persistence.fixed_settings import refused_changes
from stream_perc.settings import ModelSettings

FORMAT = 2

_MAGIC = b"\x89PERC\r\n\x1a"
_HEAD = struct.Struct("<8s16s")
"""The magic, and a checksum of all that follows: a line of JSON that describes the model, then its state."""


class DamagedSnapshot(UserError):
    pass


class SettingsDiffer(UserError):
    pass


def dump(model: Model) -> bytes:
    description = msgspec.json.encode({"format": FORMAT, "release": __version__, "settings": model.settings})
    parts, checksum = [description, b"\n", *pieces(model.state())], xxhash.xxh3_128()
    for part in parts:
        checksum.update(part)
    return b"".join([_HEAD.pack(_MAGIC, checksum.digest()), *parts])


def load(data: bytes | bytearray, settings: ModelSettings | None = None, freeze: bool = False) -> Model:
    """The stored model, to go on under these settings, or else under its own and `freeze`."""
    stored, version, packed = _open(data)
    check_settings(stored, settings or stored)
    model = Model(settings or replace(stored, freeze=freeze))
    state = unpack(packed)
    try:
        model.restore(format_1.model(state, stored) if version == 1 else state)
    except SchemaError as error:
        raise DamagedSnapshot(f"the saved model does not fit its format: {error}") from None
    model.apply_class_settings()
    if model.settings.scale != stored.scale or model.settings.reference not in (None, stored.reference):
        # The updates so far were made in other units, or on examples that this reference has not met.
        model.restart_certificate()
    model.change_fields(stored.events)
    return model


def stored_settings(data: bytes | bytearray) -> ModelSettings:
    return _open(data)[0]


def check_settings(stored: ModelSettings, given: ModelSettings) -> None:
    if changes := refused_changes(stored, given):
        raise SettingsDiffer(f"the stored model was made {'; and '.join(changes)}")


def _open(data: bytes | bytearray) -> tuple[ModelSettings, int, memoryview]:
    if len(data) < _HEAD.size or not data.startswith(_MAGIC):
        raise DamagedSnapshot("this is not a saved stream-perc model, or its beginning is damaged")
    body = memoryview(data)[_HEAD.size :]
    if xxhash.xxh3_128_digest(body) != _HEAD.unpack_from(data)[1]:
        raise DamagedSnapshot("the saved model is damaged or cut short: its checksum does not match")
    length = data.index(b"\n", _HEAD.size) + 1 - _HEAD.size
    description = msgspec.json.decode(body[:length])
    if (version := description["format"]) > FORMAT:
        raise UserError(
            f"the model was saved by stream-perc {description['release']} in format {version}, and this "
            f"release ({__version__}) reads up to format {FORMAT}: upgrade stream-perc"
        )
    settings = msgspec.convert(description["settings"], ModelSettings)
    return replace(settings, freeze=False), version, body[length:]
