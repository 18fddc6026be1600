"""The report, for a person at a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from stream_perc.cli.terminal import plain, where

_Report = dict[str, Any]
_MOST_ROWS, _MOST_NAMES, _LONGEST_NAME = 10, 12, 60
_COLOURS = {
    "converged": "green",
    "separable": "green",
    "noisy": "yellow",
    "nonlinear": "yellow",
    "drifting": "red",
}


def show(report: _Report, file: TextIO) -> None:
    console = Console(file=file, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 110
    sections = {
        "Service": _service,
        "Events": _events,
        "Thresholds": _thresholds,
        "Calibration": _calibration,
        "Certificate": _certificate,
        "Learners": _learners,
        "Baselines": _baselines,
        "Classes": _classes,
        "Suspects": _suspects,
        "Heaviest features": _features,
        "Late labels": _join,
        "Fields": _fields,
        "Rejected": _rejections,
        "Warnings": _warnings,
    }
    with console.capture() as page:
        for title, section in sections.items():
            if parts := list(section(report)):
                console.print(Text(title, "bold"), *(Padding.indent(part, 2) for part in parts), "")
    text = "".join(f"{line.rstrip()}\n" for line in page.get().rstrip().split("\n"))
    file.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2%}"


def _name(value: object) -> str:
    text = plain(str(value).lower() if isinstance(value, bool) else value)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."


def _some(names: Sequence[object]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(_name, names[:_MOST_NAMES])) + more


def _line(text: object, style: str = "") -> Text:
    return Text(plain(text), style)


def _figures(part: _Report, names: Iterable[str]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {_number(part[name])}" for name in names if part.get(name) is not None
    )


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[Table]:
    """A name, then figures."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for i, head in enumerate(heads):
        table.add_column(head, justify="right" if i else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_line, row))
    if table.row_count:
        yield table


def _service(report: _Report) -> Iterator[RenderableType]:
    if service := report.get("service"):
        yield _line(f"{service['name']} on {service['topic']}: {service['role']}, {service['delivery']}")
        yield _line(
            f"{service['events_per_second']:,.0f} records a second, lag {sum(service['lag'].values()):,}"
        )
        if service["problem"]:
            yield _line(service["problem"], "red")


def _events(report: _Report) -> Iterator[RenderableType]:
    counts = report | {"events": report["events"] - report["label_records"]}
    optional = ("label_records", "unscored", "rejected", "skipped", "waiting")
    names = ["events", "labelled", *(name for name in optional if report[name])]
    yield _line(_figures(counts, names + ["passes"] * (report.get("passes", 1) > 1)))
    if report["error_rate"] is None:
        return
    threshold, rare = report["settings"]["threshold"], report["rare_class"]
    # A service's counts go on through a restart with another threshold.
    at = ", now at" if report.get("service") else " at"
    learner = report["learner"] + ("" if threshold is None else f"{at} --threshold {threshold:g}")
    errors = f"mistakes {report['mistakes']:,}, error {_percent(report['error_rate'])}"
    leads = rare is not None and report["per_class"][rare]["support"] > 0
    if not leads:
        yield _line(f"{learner}: {errors}", "bold")
    else:
        own = report["per_class"][rare]
        caught = f"caught {own['hits']:,} of {own['support']:,} of the rare class {_name(rare)}"
        alarms = own["predicted"] - own["hits"]
        yield _line(f"{learner}: {caught}, with {alarms:,} false alarm{'s' * (alarms != 1)}", "bold")
    scores = ("average_precision", "auc", "log_loss")
    rest = [_figures(report, scores), errors if leads else ""]
    yield _line(", ".join(filter(None, [*rest, f"recent error {_percent(report['recent_error'])}"])))
    if 0 < report["recent_labels"] < sum(one["support"] for one in report["per_class"].values()):
        recent = _figures({name: report[f"recent_{name}"] for name in scores}, scores)
        yield _line(f"on the last {report['recent_labels']:,}: {recent}")
    if rare not in (None, report["positive"]) and report["average_precision"] is not None:
        yield _line(
            f"average precision is of the --positive class {_name(report['positive'])}, not the rare one"
        )


def _needs_threshold(report: _Report) -> bool:
    return report["rare_class"] is not None or report["settings"]["threshold"] is not None


def _thresholds(report: _Report) -> Iterator[RenderableType]:
    if _needs_threshold(report) and report["thresholds"]:
        yield _line(
            f"for the class {_name(report['positive'])}, on the last {report['recent_labels']:,} labels"
        )
        figures = ("flagged", "precision", "recall")
        rows = (
            (f"{row['threshold']:g}", *(_percent(row[name]) for name in figures))
            for row in report["thresholds"]
        )
        yield from _table(("threshold", *figures), rows)


def _calibration(report: _Report) -> Iterator[RenderableType]:
    rows = (
        (
            f"{row['from']:g} to {row['to']:g}",
            _number(row["count"]),
            *map(_percent, (row["predicted"], row["actual"])),
        )
        for row in report["calibration"]
        if _needs_threshold(report)
    )
    yield from _table(("probability", "events", "predicted", "actual"), rows)


def _certificate(report: _Report) -> Iterator[RenderableType]:
    certificate = report["certificate"]
    verdict = certificate["verdict"]
    yield _line(f"{verdict}: ", f"bold {_COLOURS.get(verdict, '')}").append(
        plain(certificate["explanation"]), "not bold default"
    )
    if certificate["advice"]:
        yield _line(certificate["advice"])
    figures = _figures(certificate, ("updates", "bound", "ratio", "radius", "margin", "hinge_loss"))
    yield _line(f"{'last window: ' if certificate['kind'] == 'hinge' else ''}{figures}")
    if hypothesis := _figures(certificate, ("expected_bound", "expected_ratio")):
        yield _line(hypothesis)
    if witness := certificate["witness"]:
        yield _line(f"witness: {_some([record['id'] for record in witness])}")


def _learners(report: _Report) -> Iterator[RenderableType]:
    scored = report["learners"][report["learner"]]["events"]
    # After an upgrade, a member of the ensemble may have been scored on fewer events.
    learners = {name: one for name, one in report["learners"].items() if one["events"] == scored}
    if len(learners) > 1 and scored:
        yield from _unthresholded(report)
        rows = (
            (name, _number(one["mistakes"]), _percent(one["error_rate"])) for name, one in learners.items()
        )
        yield from _table(("", "mistakes", "error"), rows)


def _baselines(report: _Report) -> Iterator[RenderableType]:
    heads = {"error_rate": "error", "twin_error_rate": "ours on the same"}
    if report["rare_class"] is not None:
        heads = {
            "average_precision": "average precision",
            "twin_average_precision": "ours on the same",
        } | heads
    rows = [
        (name, _number(one["events"]), *(_cell(key, one[key]) for key in heads))
        for name, one in report["baselines"].items()
        if one["events"]
    ]
    yield from _unthresholded(report) if rows else ()
    yield from _table(("", "events", *heads.values()), rows)


def _cell(key: str, value: float | None) -> str:
    return _percent(value) if value is None or key.endswith("error_rate") else f"{value:.3f}"


def _unthresholded(report: _Report) -> Iterator[RenderableType]:
    if report["settings"]["threshold"] is not None:
        yield _line("all without --threshold, ours too")


def _classes(report: _Report) -> Iterator[RenderableType]:
    classes = sorted(report["per_class"].items(), key=lambda item: -item[1]["support"])
    rows = (
        (_name(name), _number(one["support"]), _percent(one["precision"]), _percent(one["recall"]))
        for name, one in classes[:_MOST_ROWS]
    )
    yield from _table(("", "events", "precision", "recall"), rows)
    if len(classes) > _MOST_ROWS:
        yield _line(f"and {len(classes) - _MOST_ROWS:,} smaller ones")


def _suspects(report: _Report) -> Iterator[RenderableType]:
    for one in report.get("suspects", ()):  # a service of release 0.2.0 has none
        labels = f"labelled {_name(one['label'])}, but may be {_name(one['likely_label'])}"
        yield _line(f"{_name(one['id'])}: {labels}. {one['why']}")


def _features(report: _Report) -> Iterator[RenderableType]:
    rows = (
        (_name(one["feature"]), _name(one["class"]), f"{one['weight']:+.4g}")
        for one in report["top_features"][:_MOST_ROWS]
    )
    yield from _table(("", "class", "weight"), rows)


def _join(report: _Report) -> Iterator[RenderableType]:
    join = report["join"]
    counts = ("joined", "defaulted", "expired", "dropped", "unmatched", "changed", "repeated")
    if used := [name for name in counts if join[name]]:
        yield _line(_figures(join, ["waiting", *used, "share_joined", "median_delay_seconds"]))


def _fields(report: _Report) -> Iterator[RenderableType]:
    by_reading = defaultdict(list)
    for field, reading in report["fields"].items():
        by_reading[reading].append(field)
    for reading, fields in by_reading.items():
        yield _line(f"{reading}: {_some(fields)}")


def _rejections(report: _Report) -> Iterator[RenderableType]:
    if reasons := [reason for reason, count in report["rejected_by_reason"].items() if count]:
        yield _line(_figures(report["rejected_by_reason"], reasons))
    for one in report["rejections"][:_MOST_ROWS]:
        place = where(one) if "row" in one else None
        yield _line(
            f"{place or 'offset {partition}:{offset}'.format_map(defaultdict(str, one))}: {one['message']}"
        )


def _warnings(report: _Report) -> Iterator[RenderableType]:
    return (_line(warning, "yellow") for warning in report["warnings"])
