"""How labels are spelled, and when two spellings are of one class."""

import json
import re
import unicodedata
from decimal import Decimal

from stream_perc.decode.events import Label
from stream_perc.settings import ModelSettings

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?")


def identity(label: Label) -> str:
    """The same for all spellings of one class: "Yes" and " yes", or 1, 1.0 and "+1"."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    if not _NUMBER.fullmatch(text):
        return text
    number = Decimal(text)
    whole, point, fraction = f"{number:f}".partition(".")
    return (whole + point + fraction.rstrip("0")).removesuffix(".") if number else "0"


def text_of(label: Label) -> str:
    """A label as the key of a JSON object."""
    return label if isinstance(label, str) else json.dumps(label)


def typed(text: str) -> Label:
    """What a label given as an option stands for until it arrives in an event."""
    literal = re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", text)
    return json.loads(text) if literal else text


def renamed(label: str, settings: ModelSettings) -> str:
    return next((new for old, new in settings.rename_class if identity(old) == identity(label)), label)


def same_class(option: str, before: ModelSettings, now: ModelSettings) -> bool:
    """Whether a model that was made under `before` has, under `now`, the class that `option` names."""
    old, new = getattr(before, option), getattr(now, option)
    if old is None or new is None:
        return old is new
    return identity(renamed(renamed(old, before), now)) == identity(renamed(new, now))
