"""The options that the user gave: on the command line, else in the environment, else in a TOML file."""

import difflib
import json
import logging
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import click

from stream_perc.cli import values
from stream_perc.cli.options import ALL, CONFIG, PREFIX, SECRETS, Option, variable
from stream_perc.errors import UserError

Options: TypeAlias = dict[str, Any]
"""Values by option, with underscores for dashes. An option that was not given is absent."""

_log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    texts: Sequence[str]
    place: str
    """Where the user wrote it, for a message."""


def gather(declared: Sequence[Option], typed: Mapping[str, Any]) -> Options:
    """`typed` is the command line, as click parsed it."""
    entries = _environment(declared) | _command_line(declared, typed)
    if CONFIG.name in entries:
        entries = _toml(_value(CONFIG, entries[CONFIG.name])) | entries
    return {option.key: _value(option, entries[option.name]) for option in declared if option.name in entries}


def secret(name: str, options: Options) -> str | None:
    """From the file that `--NAME-file` names, else from the environment."""
    if file := options.get(f"{name.replace('-', '_')}_file"):
        return read_text(file).rstrip("\r\n")
    return os.environ.get(variable(name)) or None


def read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text") from None


def _command_line(declared: Iterable[Option], typed: Mapping[str, Any]) -> dict[str, _Entry]:
    entries = {}
    for option in declared:
        if (value := typed.get(option.key)) not in (None, ()):
            texts = [item for text in value for item in values.items(text)] if option.many else [str(value)]
            entries[option.name] = _Entry(texts, f"--{option.name}")
    return entries


def _environment(declared: Iterable[Option]) -> dict[str, _Entry]:
    known = [variable(name).removeprefix(PREFIX) for name in (*ALL, *SECRETS)]
    for name in (name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX)):
        # Only a near miss, because Kubernetes sets variables such as STREAM_PERC_PORT of its own accord.
        if name not in known and (close := _near(name, known)):
            _log.warning("%s is not a setting; did you mean %s?", PREFIX + name, PREFIX + close[0])
    return {
        option.name: _Entry(values.items(text) if option.many else [text], variable(option.name))
        for option in declared
        if (text := os.environ.get(variable(option.name)))
    }


def _near(name: str, known: list[str]) -> list[str]:
    return [f"NO_{name}"] if f"NO_{name}" in known else difflib.get_close_matches(name, known, 1, 0.8)


def _toml(path: Path) -> dict[str, _Entry]:
    """Keys of every command are allowed, so that one file serves them all."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    entries: dict[str, _Entry] = {}
    for key, value in table.items():
        name, place = key.lower().replace("_", "-"), f"{key} in {path}"
        if name in SECRETS:
            raise UserError(f"{place} is a secret, so set {variable(name)} instead")
        if isinstance(value, dict):
            raise UserError(f"{place} is a table, but settings go at the top level, each as name = value")
        if name in entries:
            raise UserError(f"{place} is set twice")
        if name not in ALL or name == CONFIG.name:
            raise UserError(f"{place} is not a setting{_suggestion(name, ALL.keys() - {CONFIG.name})}")
        entries[name] = _Entry(_texts(ALL[name], value, place), place)
    return entries


def _texts(option: Option, value: object, place: str) -> list[str]:
    if not isinstance(value, list):
        return values.items(_spelled(value, place)) if option.many else [_spelled(value, place)]
    if not option.many:
        raise UserError(f"{place} takes one value, not a list")
    return [_spelled(item, place) for item in value]


def _spelled(value: object, place: str) -> str:
    if isinstance(value, list | dict):
        raise UserError(f"{place} must be a list of plain values")
    if isinstance(value, date):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def _value(option: Option, entry: _Entry) -> Any:
    read = []
    for text in entry.texts:
        try:
            read.append(_read(option, text))
        except ValueError as error:
            raise UserError(f"{entry.place} is {text!r}, but {error}") from None
    return tuple(dict.fromkeys(read)) if option.many else read[0]


def _read(option: Option, text: str) -> Any:
    if option.metavar is None:
        try:
            return click.BOOL(text)
        except click.BadParameter:
            raise ValueError("must be true or false") from None
    if callable(option.read):
        return option.read(text)
    for choice in option.read:
        if choice.lower().replace("_", "-") == text.strip().lower().replace("_", "-"):
            return choice
    raise ValueError(f"must be one of {', '.join(option.read)}")


def _suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, sorted(known), 1)
    return f"; did you mean {close[0]}?" if close else ""


def paths_of(options: Options, *names: str) -> dict[str, Path | None]:
    """These options' paths, by the names that a message shows."""
    return {f"--{name}": options.get(name) for name in names}
