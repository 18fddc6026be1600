"""`stream-perc learn`."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from stream_perc.cli.models import naming_file, no_longer_left_out, opened, read_saved, settings_over_saved
from stream_perc.cli.option_sources import Options, paths_of
from stream_perc.cli.reading import inputs_of, prefetched
from stream_perc.cli.terminal import print_json, progress, where
from stream_perc.decode.events import Events, Rejection
from stream_perc.errors import UserError
from stream_perc.files.chunk import Chunk
from stream_perc.files.event_file import EventFile
from stream_perc.files.output import STDIO, check_no_overwrite, replacing
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.persistence.fixed_settings import with_remedy
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings

_SHOWN = 10


def learn(options: Options, paths: Sequence[Path]) -> None:
    _check(options, paths)
    saved, passes = read_saved(options), options.get("passes", 1)
    with contextlib.ExitStack() as stack:
        file, settings = stack.enter_context(
            opened(paths, options, settings_over_saved(options, saved), passes > 1)
        )
        if passes > 1 and settings.label_wait is not None:
            raise UserError("--passes cannot go with --label-wait, since a second pass would turn time back")
        predictions, model_file = (
            stack.enter_context(replacing(options[name])) if name in options else None
            for name in ("predictions", "save")
        )
        pipeline = Pipeline(
            _model(options, settings, saved), baselines=options.get("baselines", "auto"), finite=True
        )
        report = _FileLearner(pipeline, file, predictions).passes(passes)
        if settings.default_label is None and (message := pipeline.missing_label()):
            raise UserError(message)
        if saved:
            report["warnings"] = [with_remedy(one, "learn without --model") for one in report["warnings"]]
            report["warnings"] += no_longer_left_out(saved, settings)
        report["warnings"] = file.warnings + report["warnings"]
        if model_file:
            model_file.write(pipeline.snapshot())
    if options.get("json"):
        print_json(report)
    else:
        from stream_perc.cli.report import show

        stdout_is_taken = STDIO in (options.get("predictions"), options.get("save"))
        show(report, sys.stderr if stdout_is_taken else sys.stdout)


def _check(options: Options, paths: Sequence[Path]) -> None:
    if options.get("freeze") and "model" not in options:
        raise UserError("--freeze needs --model, or there is nothing to predict with")
    written = paths_of(options, "save", "predictions")
    printed = [name for name, target in written.items() if target == STDIO]
    if options.get("json"):
        printed.append("--json")
    if len(printed) > 1:
        raise UserError(f"{printed[0]} and {printed[1]} cannot both have standard output")
    check_no_overwrite(
        written, inputs_of(paths, options.get("member", ())) | paths_of(options, "config", "reference")
    )
    check_no_overwrite(paths_of(options, "predictions"), paths_of(options, "model"))


def _model(options: Options, settings: ModelSettings, saved: bytes | None) -> Model:
    if saved is None:
        return Model(settings)
    with naming_file(options["model"]):
        model = snapshot.load(saved, settings)
    model.reset_metrics()
    return model


class _FileLearner:
    def __init__(self, pipeline: Pipeline, file: EventFile, predictions: BinaryIO | None) -> None:
        self._pipeline, self._file, self._predictions = pipeline, file, predictions
        self._rejections: list[dict[str, Any]] = []

    def passes(self, most: int) -> dict[str, Any]:
        """Read the file until a pass brings no update, and return the report."""
        for done in range(1, most + 1):
            self._pipeline.begin_pass()
            self._pass(f"Pass {done}" if most > 1 else "Learning", first=done == 1)
            if self._pipeline.end_pass():
                break
        report = self._pipeline.report(ended=True)
        return report | {"passes": done, "rejections": self._rejections}

    def _pass(self, title: str, first: bool) -> None:
        rows = rejected = 0
        # Reading, decoding and learning each have a thread.
        decoded = ((chunk, self._pipeline.decode(chunk.rows)) for chunk in prefetched(self._file.chunks()))
        with progress(title) as advance:
            for chunk, events in prefetched(decoded):
                outcome = self._pipeline.step(events, publish=self._predictions is not None)
                if self._predictions:
                    self._predictions.write(outcome.predictions.data.data)
                    self._predictions.flush()
                if first:
                    self._keep_rejections(chunk, events, outcome.rejections)
                rows, rejected = rows + events.size, rejected + len(outcome.rejections)
                advance(self._file.progress(), rows)
        if not rows:
            raise UserError("the file holds no events")
        if rejected == rows:
            rejection = self._rejections[0]
            raise UserError(
                f"every row was rejected; the first, at {where(rejection)}: {rejection['message']}"
            )

    def _keep_rejections(self, chunk: Chunk, events: Events, rejections: dict[int, Rejection]) -> None:
        """Keep the first few, with their lines, which only the reader knows."""
        for i in sorted(rejections)[: _SHOWN - len(self._rejections)]:
            self._rejections.append(events.origins.describe(i) | chunk.place(i) | rejections[i]._asdict())
