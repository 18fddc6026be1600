"""The settings that a stored model must keep, and how to tell a user so."""

import re
import shlex
from dataclasses import asdict
from typing import Any

from stream_perc.features.labels import renamed, same_class
from stream_perc.settings import ModelSettings

_BELIEFS = {"expect_margin", "reference"}
_FREE = {"classes", "copy", "freeze", "ignore", "max_waiting", "max_waiting_bytes", "rename_class"}
_FREE |= {"threshold", *_BELIEFS}
"""Settings that can change without changing what the stored model means."""
_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def changes(stored: ModelSettings, given: ModelSettings) -> dict[str, str]:
    """By setting, a phrase that completes "the stored model was made"."""
    before, now = _flat(stored), _flat(given)
    return {name: _change(name, before[name], now[name]) for name in before if before[name] != now[name]}


def refused_changes(stored: ModelSettings, given: ModelSettings) -> list[str]:
    """A belief brings `--scale none` with it, so the scale may change when one comes or goes."""
    believing = any(getattr(settings, name) is not None for settings in (stored, given) for name in _BELIEFS)
    free = _FREE | {"scale"} if believing else _FREE
    found = changes(stored, given)
    for name in "positive", "default_label":
        if same_class(name, stored, given):
            found.pop(name, None)
        elif (label := getattr(stored, name)) is not None and (new := renamed(label, stored)) != label:
            found[name] = f"with {_as_typed(name, label)}, which was renamed: give {_as_typed(name, new)}"
    return [change for name, change in found.items() if name not in free]


def with_remedy(warning: str, remedy: str) -> str:
    """A warning about a stored model, which says what to do if it names options that the model fixes."""
    fixed = {_option(name) for name in _flat(ModelSettings()).keys() - _FREE}
    named = [option for option in dict.fromkeys(re.findall(r"--[a-z-]+", warning)) if option in fixed]
    return (
        f"{warning} A stored model refuses a change to {' or '.join(named)}: {remedy}." if named else warning
    )


def _flat(settings: ModelSettings) -> dict[str, Any]:
    options = asdict(settings)
    options |= options.pop("events")
    options["no_bias"] = None if options.pop("bias") else True
    options["freeze"] = options["freeze"] or None
    return options | {name: sorted(set(options[name])) for name in ("ignore", "categorical")}


def _change(name: str, before: Any, now: Any) -> str:
    if before in (None, (), []):
        return f"without {_option(name)}, but {_as_typed(name, now)} is now given"
    if now in (None, (), []):
        return f"with {_as_typed(name, before)}, which is now left out"
    if isinstance(now, dict):
        return f"with another {_option(name)}"
    return f"with {_as_typed(name, before)}, not {_as_typed(name, now)}"


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _as_typed(name: str, value: Any) -> str:
    if value is True or isinstance(value, dict):
        return _option(name)
    if name == "rename_class":
        value = ["=".join(pair) for pair in value]
    if name == "label_wait":
        value = next(f"{value // size}{unit}" for unit, size in _UNITS.items() if value % size == 0)
    return (
        f"{_option(name)} {shlex.quote(','.join(value) if isinstance(value, tuple | list) else str(value))}"
    )
