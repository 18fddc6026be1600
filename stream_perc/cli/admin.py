"""`stream-perc save` and `stream-perc reset`."""

import contextlib
import sys
from pathlib import Path

from stream_perc.cli.models import naming_file, read_saved
from stream_perc.cli.option_sources import Options, paths_of
from stream_perc.cli.settings import kafka_settings, registry, service_name
from stream_perc.cli.terminal import plain, tell
from stream_perc.errors import UserError
from stream_perc.files.output import check_no_overwrite, replacing
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.persistence import snapshot
from stream_perc.service import admin


def save(options: Options, path: Path) -> None:
    name, kafka = service_name(options), kafka_settings(options)
    check_no_overwrite({"the model": path}, paths_of(options, "config"))
    with replacing(path) as file, contextlib.closing(KafkaBroker(kafka)) as broker:
        file.write(admin.save(broker, name, registry(options)))
    tell(f"Saved the model of {name} to {path}.")


def reset(options: Options) -> None:
    name, kafka, saved = service_name(options), kafka_settings(options), read_saved(options)
    if saved is not None:
        with naming_file(options["model"]):
            snapshot.load(saved)
    replacement = "an empty one" if saved is None else f"the one in {options['model']}"
    if not options.get("yes"):
        _confirm(f"Replace the stored model of {name} with {replacement}? It cannot be undone.")
    with contextlib.closing(KafkaBroker(kafka)) as broker:
        admin.reset(broker, name, saved, options.get("from"), registry(options))
    tell(f"Replaced the stored model of {name} with {replacement}.")


def _confirm(question: str) -> None:
    print(f"{plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("nothing was changed; answer y, or give --yes")
