"""Ids that are made of several fields, or that come from the record's key."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

Id = tuple[bytes | None, bool]
"""An id's text, or None; and whether that text is JSON rather than a string."""

_WHOLE = re.compile(rb"0|-?[1-9][0-9]*")


class _Literal(str):
    """A JSON number that no float holds."""


def composite(parts: Sequence[Id]) -> Id:
    """A JSON list, in which 17 and "17" are written alike because ids are compared as text."""
    if len(parts) == 1 or all(text is None for text, _ in parts):
        return parts[0]
    return b"[" + b",".join(_member(*part) for part in parts) + b"]", True


def _member(text: bytes | None, literal: bool) -> bytes:
    if text is None:
        return b"null"
    return text if literal or _WHOLE.fullmatch(text) else _json(text.decode())


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def id_in_key(key: bytes | None, names: Sequence[str]) -> Id:
    """The id fields of a key that is an object; failing those all its fields; or else the key's own text."""
    if not key or not key.strip():
        return None, False
    try:
        text = key.decode().strip()
    except UnicodeError:
        return key.hex().encode(), False
    try:
        value = json.loads(text, parse_constant=str, parse_float=_float)
        if isinstance(value, dict) and value.keys() == {"schema", "payload"}:
            value = value["payload"]
        if not isinstance(value, dict):
            is_quoted_or_wrapped = isinstance(value, str) or text[0] == "{"
            return _part(value) if is_quoted_or_wrapped else (text.encode(), text.isdigit())
        chosen = names if all(name in value for name in names) else sorted(value)
        return composite([_part(value[name]) for name in chosen]) if chosen else (None, False)
    except (ValueError, RecursionError):
        return text.encode(), False


def _float(text: str) -> float | _Literal:
    return float(text) if math.isfinite(float(text)) else _Literal(text)


def _part(value: Any) -> Id:
    if isinstance(value, str):
        return value.strip().encode() or None, isinstance(value, _Literal)
    return (None, False) if value is None else (_json(value).removesuffix(b".0"), True)
