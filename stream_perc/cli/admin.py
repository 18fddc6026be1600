"""`stream-perc save` and `stream-perc reset`."""

import contextlib
import sys
from pathlib import Path

from stream_perc.cli.given import Options, named
from stream_perc.cli.models import about, read_saved
from stream_perc.cli.settings import kafka_settings, registry, service_name
from stream_perc.cli.terminal import plain, tell
from stream_perc.errors import UserError
from stream_perc.files.output import check_apart, replacing
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.persistence import snapshot
from stream_perc.service import admin


def save(given: Options, path: Path) -> None:
    name, kafka = service_name(given), kafka_settings(given)
    check_apart({"the model": path}, named(given, "config"))
    with replacing(path) as file, contextlib.closing(KafkaBroker(kafka)) as log:
        file.write(admin.save(log, name, registry(given)))
    tell(f"Saved the model of {name} to {path}.")


def reset(given: Options) -> None:
    name, kafka, saved = service_name(given), kafka_settings(given), read_saved(given)
    if saved is not None:
        with about(given["model"]):
            snapshot.load(saved)
    replacement = "an empty one" if saved is None else f"the one in {given['model']}"
    if not given.get("yes"):
        _confirm(f"Replace the stored model of {name} with {replacement}? It cannot be undone.")
    with contextlib.closing(KafkaBroker(kafka)) as log:
        admin.reset(log, name, saved, given.get("from"))
    tell(f"Replaced the stored model of {name} with {replacement}.")


def _confirm(question: str) -> None:
    print(f"{plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("nothing was changed; answer y, or give --yes")
