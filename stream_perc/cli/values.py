"""The kinds of value that options take, each read from text. A ValueError says what was expected."""

import codecs
import csv
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from stream_perc.service.settings import Start

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_SPAN = r"(\d{1,12}(?:\.\d+)?) ?(ms|[smhdw]) ?"
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


def text(value: str) -> str:
    if not value.strip():
        raise ValueError("must not be empty")
    try:
        # Under an ASCII locale, Python hands over the bytes of other letters as surrogates.
        return value.strip().encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise ValueError("must be UTF-8 text") from None


def items(value: str) -> list[str]:
    """The members of a list with commas. One that holds a comma goes in double quotes."""
    return [item for row in csv.reader(value.splitlines(), skipinitialspace=True) for item in row if item]


def renaming(value: str) -> tuple[str, str]:
    """An equals sign in a label has a backslash before it, which `<=` and `>=` do not need."""
    names = [name.replace("\\=", "=").strip() for name in re.split(r"(?<![<>\\])=", value)]
    if len(names) != 2 or not all(names):
        raise ValueError("must be OLD=NEW, with \\= for an equals sign in either")
    return names[0], names[1]


def path(value: str) -> Path:
    if not value or "\0" in value:
        raise ValueError("must be the name of a file")
    return Path("-") if value == "/dev/stdout" else Path(value)


def whole(least: int, most: int = 2**53) -> Callable[[str], int]:
    def read(value: str) -> int:
        number = _number(value)
        if not (number.is_integer() and least <= number <= most):
            raise ValueError(
                f"must be a whole number from {least} " + (f"to {most}" if number > most else "up")
            )
        return int(number)

    return read


def positive(value: str) -> float:
    if not 0 < (number := _number(value)) < math.inf:
        raise ValueError("must be a number above zero")
    return number


def probability(value: str) -> float:
    if not 0 <= (number := _number(value)) <= 1:
        raise ValueError("must be a probability, from 0 to 1")
    return number


def _number(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan


def duration(value: str) -> int:
    """Milliseconds."""
    if not re.fullmatch(f"(?:{_SPAN}){{1,6}}", value := value.strip().lower()):
        raise ValueError("must be a time with its unit, such as 90s, 15m, 13h or 2d")
    return round(sum(float(count) * _MILLISECONDS[unit] for count, unit in re.findall(_SPAN, value)))


def start(value: str) -> Start:
    match value.strip().lower():
        case "earliest":
            return "earliest"
        case "latest":
            return "latest"
        case digits if digits.isdecimal() and len(digits) in (10, 13):
            return int(digits.ljust(13, "0"))
    try:
        moment = datetime.fromisoformat(value.strip())
    except ValueError:
        raise ValueError("must be earliest, latest or a time such as 2026-03-01T12:00:00Z") from None
    return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def topic(value: str) -> str:
    if not re.fullmatch(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}", value):
        raise ValueError("must be made of letters, digits, '.', '_' and '-', as Kafka's topics are")
    return value


def extension(value: str) -> tuple[str, str]:
    """A SASL extension, as RFC 7628 allows them."""
    if not (found := re.fullmatch(r"(?!auth=)([A-Za-z]+)=([ -~]+)", value.strip())):
        raise ValueError("must be NAME=VALUE in ASCII, with a name of letters other than 'auth'")
    return found[1], found[2]


def encoding(value: str) -> str:
    try:
        "".encode(value)
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError("must be a text encoding, such as utf-8, cp1252 or shift_jis") from None


def delimiter(value: str) -> str:
    value = _DELIMITERS.get(value.lower(), value)
    if len(value) != 1 or not value.isascii() or value in '"\r\n\0':
        raise ValueError("must be one ASCII character, 'tab' or 'space'")
    return value
