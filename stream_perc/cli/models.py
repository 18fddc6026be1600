"""Saved models, and the file and settings that a command learns with."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from stream_perc.cli.option_sources import Options
from stream_perc.cli.reading import check_columns
from stream_perc.cli.settings import check_fields, file_settings, model_settings
from stream_perc.errors import UserError
from stream_perc.files.event_file import EventFile
from stream_perc.settings import ModelSettings


@contextlib.contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Name the file in any message of the block."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def settings_over_saved(options: Options, saved: bytes | None) -> ModelSettings:
    if saved is None:
        return model_settings(options)
    from stream_perc.persistence.snapshot import stored_settings

    with naming_file(options["model"]):
        stored = stored_settings(saved)
    return model_settings(options, stored)


def no_longer_left_out(saved: bytes, settings: ModelSettings) -> list[str]:
    """A warning for each such field, since an option may be taken to add to the saved list."""
    from stream_perc.model.forgetting import left_out_only_by
    from stream_perc.persistence.snapshot import stored_settings

    return [
        f"The field {field!r} is no longer left out: --ignore and --copy replace the saved model's lists."
        for field in left_out_only_by(stored_settings(saved).events, settings.events)
    ]


def read_saved(options: Options) -> bytes | None:
    return options["model"].read_bytes() if "model" in options else None


@contextlib.contextmanager
def opened(
    paths: Sequence[Path], options: Options, settings: ModelSettings, reread: bool
) -> Iterator[tuple[EventFile, ModelSettings]]:
    """The file, and the settings with the fields as it names them."""
    if settings.label_wait is not None and settings.events.time is None:
        raise UserError("--label-wait needs --time, since the rows of a file have no timestamps")
    with EventFile(paths, file_settings(options), settings.events, reread) as file:
        check_fields(file.events)
        labelled = not settings.freeze and settings.default_label is None
        file.warnings += check_columns(file, labelled, saved="model" in options)
        yield file, dataclasses.replace(settings, events=file.events)
