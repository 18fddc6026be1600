"""The commands and their help. Each imports its work only when it runs, so that `--help` is quick."""

import importlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import click

from stream_perc import __version__
from stream_perc.cli import options as o
from stream_perc.cli.option_sources import Options, gather
from stream_perc.cli.process import announce_compiling, exit_on_signals, start_logging, tune_runtime
from stream_perc.cli.terminal import tell
from stream_perc.errors import UserError

_PATH_ERRORS = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
_EPILOG = (
    f"Lists repeat or take commas. Each option is also the variable {o.PREFIX}<NAME> and a key of the"
    " --config file; the command line wins, then the environment."
)


class _Command(click.Command):
    """A command whose help lists its options by group."""

    groups: dict[str, Sequence[o.Option]]

    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        pass

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in self.groups.items():
            with formatter.section(title):
                formatter.write_dl([_help_row(option) for option in options])


def _help_row(option: o.Option) -> tuple[str, str]:
    choices = "" if callable(option.read) else f" One of {', '.join(option.read)}."
    default = f" [{option.shown_default}]" if option.shown_default else ""
    return f"--{option.name} {option.metavar or ''}".strip(), option.help + choices + default


def _parameter(option: o.Option) -> click.Option:
    if option.metavar is not None:
        return click.Option([f"--{option.name}", option.key], multiple=option.many)
    opposite = option.name.removeprefix("no-") if option.name.startswith("no-") else f"no-{option.name}"
    return click.Option([f"--{option.name}/--{opposite}", option.key], default=None)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="stream-perc", message="%(prog)s %(version)s")
def cli() -> None:
    """An online classifier for Kafka. It predicts each event before it learns from it, and shows how many
    mistakes the mathematics allows. Start with `stream-perc demo` or `stream-perc learn FILE`."""


def _command(argument: click.Argument | None, **groups: Sequence[o.Option]) -> Callable[[Any], None]:
    """Add a command that is called with the given options, and then its argument."""
    groups["General"] = (*groups.pop("General", ()), *o.GENERAL)
    declared = [option for group in groups.values() for option in group]
    arguments = [argument] if argument else []

    def add(work: Callable[..., None]) -> None:
        def call(**typed: Any) -> None:
            options = gather(declared, typed)
            logging.getLogger("stream_perc").setLevel(options.get("log_level", "info").upper())
            work(options, *(typed[str(argument.name)] for argument in arguments))

        params = [*arguments, *map(_parameter, declared)]
        command = _Command(work.__name__, callback=call, params=params, help=work.__doc__, epilog=_EPILOG)
        command.groups = groups
        cli.add_command(command)

    return add


_FILE = click.Argument(["file"], type=Path)
_FILES = click.Argument(["files"], type=Path, nargs=-1, required=True, metavar="FILE...")


@_command(None, Demo=(o.SCENARIO, o.ADDRESS))
def demo(options: Options) -> None:
    """Run the whole service with no broker, feeding itself."""
    exit_on_signals()
    _load("serve").demo(options)


@_command(
    None, Service=o.SERVICE, Events=o.EVENTS, Labels=(*o.LABELS, o.LABEL_TOPIC), Model=o.MODEL, Kafka=o.KAFKA
)
def run(options: Options) -> None:
    """Learn from a topic, and publish a prediction for each event."""
    exit_on_signals()
    _start_river(options)
    _load("serve").run(options)


@_command(_FILES, Learn=(*o.LEARN, o.JSON), Events=o.EVENTS, File=o.FILES, Labels=o.LABELS, Model=o.MODEL)
def learn(options: Options, files: Sequence[Path]) -> None:
    """Run the same model over a file, and print its report.

    FILE is CSV, TSV, JSON Lines, JSON, Parquet, Avro, ARFF, xlsx or LIBSVM, compressed or not, or a folder,
    zip or tar of them; - is standard input. Several are read as one stream.
    """
    _start_river(options)
    _load("learn").learn(options, files)


@_command(_FILES, Feed=o.FEED, Events=o.FIELDS, File=o.FILES, Kafka=o.KAFKA)
def feed(options: Options, files: Sequence[Path]) -> None:
    """Send a file's rows to a topic as JSON events.

    They go in order to one partition, unless --key spreads them. A missing topic is made.
    """
    _load("feed").feed(options, files)


@_command(click.Argument(["url"], default=f"http://{o.LISTEN}"), General=(o.JSON,))
def status(options: Options, url: str) -> None:
    """Print a running service's report.

    A service that asks for a token is sent the one in STREAM_PERC_TOKEN.
    """
    from stream_perc.cli import remote

    remote.status(options, url)


@_command(click.Argument(["model"]), General=(o.JSON,))
def export(options: Options, model: str) -> None:
    """Print a model's weights by feature name, as JSON.

    MODEL is a saved file, or the URL of a running service.
    """
    from stream_perc.cli import remote

    remote.export(options, model)


@_command(_FILE, Service=(o.NAME, o.TOPIC, *o.REGISTRY), Kafka=o.KAFKA)
def save(options: Options, file: Path) -> None:
    """Write a service's stored model to a file, for --model."""
    _load("admin").save(options, file)


@_command(None, Service=(o.NAME, o.TOPIC, o.SAVED, o.FROM, o.YES, *o.REGISTRY), Kafka=o.KAFKA)
def reset(options: Options) -> None:
    """Start a stopped service over, or roll it back to a saved model."""
    _load("admin").reset(options)


@_command(_FILES, Explain=(o.OUTPUT, o.JSON), Events=o.EVENTS, File=o.FILES, Labels=o.LABELS, Model=o.MODEL)
def explain(options: Options, files: Sequence[Path]) -> None:
    """Write a page that shows the convergence theory on a file.

    With --json it prints the numbers, and writes the page only if --output is given.
    """
    _load("explain").explain(options, files)


def execute(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        cli.main(list(arguments) or ["--help"], "stream-perc", standalone_mode=False)
        sys.stdout.flush()
    except UserError as error:
        return _failed(str(error), 2)
    except click.UsageError as error:
        where = error.ctx.command_path if error.ctx else "stream-perc"
        return _failed(f"{error.format_message()} See `{where} --help`.", 2)
    except (click.Abort, KeyboardInterrupt):
        return 128 + signal.SIGINT
    except SystemExit as stop:
        return int(stop.code or 0)
    except BrokenPipeError:
        return 1
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _failed(cause, 2 if isinstance(error, _PATH_ERRORS) else 1)
    return 0


def _load(module: str) -> ModuleType:
    """Import the work of a command that needs kernels."""
    announce_compiling()
    return importlib.import_module(f"stream_perc.cli.{module}")


def _start_river(options: Options) -> None:
    """Its process gets a head start, so that its import overlaps ours and not the first events."""
    if options.get("baselines") != "none":
        from stream_perc.evaluation.baselines.process import river_process

        river_process()


def _failed(message: str, status: int) -> int:
    tell(f"stream-perc: {message}")
    return status


def main() -> NoReturn:
    tune_runtime()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    start_logging()
    status = execute(sys.argv[1:])
    # All is written and closed by now. An orderly exit could hang on a thread that is still reading.
    os._exit(status)
