"""The report as Prometheus metrics.

Every member of a group can report on the whole model. So that a sum over the members counts it once, only the
member that learns from partition 0 exports the model's metrics. Each exports those of its own process.
"""

import heapq
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from stream_perc import __version__
from stream_perc.certificate.verdict import VERDICTS
from stream_perc.decode.events import REASONS
from stream_perc.service.service import Service
from stream_perc.service.task import Role

Report = dict[str, Any]

PREFIX = "stream_perc_"
MAX_CLASSES = 30
MAX_LABEL_LENGTH = 100

COUNTS = {
    "events": "Records accepted, late labels too.",
    "label_records": "Those of them that were only late labels.",
    "labelled": "Events that have met their label.",
    "unscored": "Labelled events whose prediction was null, and so is neither right nor wrong.",
    "skipped": "Tombstones and deletes.",
}
QUALITY = {
    "recent_error": "The serving learner's error on recent labels.",
    "log_loss": "Mean negative log of the probability given to the true class.",
    "auc": "Area under the ROC curve, with two classes.",
    "average_precision": "Area under the precision-recall curve, with two classes.",
    "recent_log_loss": "The log loss of recent labels.",
    "recent_auc": "The AUC of recent labels.",
    "recent_average_precision": "The average precision of recent labels.",
}
BASELINE_RANKING = {
    "average_precision": "A baseline's average precision, with two classes.",
    "twin_average_precision": "Our learner's, on the same events.",
}
CERTIFICATE = {
    "radius": ("radius", "R, the length of the longest example."),
    "margin": ("margin", "The estimate of the margin; the soft margin once there is a witness."),
    "mistake_bound": ("bound", "The most updates that the theorem allows."),
    "bounded_updates": ("updates", "The updates that the bound is on: all, or those of the last window."),
    "mistake_bound_ratio": ("ratio", "The share of the bound that is used."),
    "expected_bound_ratio": ("expected_ratio", "Above 1, the margin that was believed in is proven false."),
    "belief_refuted": ("belief_refuted", "1 once the expected margin or the reference is proven wrong."),
    "hinge_loss": ("hinge_loss", "The hinge loss behind the bound, once there is a witness."),
}
LATE_LABELS = {
    "joined": "Late labels that met their event.",
    "defaulted": "Events that were given the default label.",
    "expired": "Events whose wait ended with no label.",
    "dropped": "Events dropped because too many were waiting.",
    "changed": "Labels that changed after their event was learned.",
    "repeated": "Late labels that came again.",
}
WAITING = {
    "waiting": "Events that wait for a label.",
    "waiting_bytes": "The memory that they take.",
    "unmatched": "Late labels that have met no event so far.",
    "share_joined": "Of the events that waited, the share that met a label.",
    "median_delay_seconds": "From an event to its late label, in record time.",
}
PROCESS_COUNTS = {
    "commits": "Commits to Kafka.",
    "snapshots": "Snapshots stored.",
    "recoveries": "Times that the model was restored from its stored state.",
    "inexact_recoveries": "Recoveries whose replay did not match the journal.",
    "damaged_snapshots": "Snapshots that could not be read.",
    "mixes": "Times that weights were averaged across partitions.",
    "throttled_seconds": "Time for which Kafka has had a connection wait, under a quota.",
}
LATENCY = {
    "end_to_end": "From an event's timestamp to the commit of its prediction.",
    "step": "The model's work on one batch.",
    "commit": "One commit.",
}


class ReportCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._report: Report | None = None
        self._highest: dict[tuple[str, str], float] = {}
        self._baselines = _MonotonicTotals()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self, report: Report | None) -> bytes:
        """The text of one scrape. There may be no report yet."""
        self._report = report
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield _gauge("alive", "0 when there is work and no progress.", self._service.alive())
        yield _gauge(
            "ready", "1 when the state is restored and current, and Kafka answers.", self._service.ready()
        )
        if self._report is None:
            return
        service = self._report["service"]
        yield from _process(service)
        if 0 in service["partitions"] and service["role"] == "active":
            yield from self._counts(self._report)
            yield from self._baseline_counts(self._report["baselines"])
            yield from _quality(self._report)
            yield from _certificate(self._report["certificate"])

    def _counts(self, report: Report) -> Iterator[Metric]:
        for name, text in COUNTS.items():
            yield self._counter(name, text, report[name])
        rejected = dict.fromkeys(REASONS, 0) | report["rejected_by_reason"]
        yield self._counter("rejected", "Records sent to the rejected topic.", rejected, "reason")
        mistakes = {name: line["mistakes"] for name, line in report["learners"].items()}
        yield self._counter(
            "mistakes", "Wrong predictions by any learner, with no threshold.", mistakes, "learner"
        )
        yield self._counter("served_mistakes", "Wrong predictions that were published.", report["mistakes"])
        updates = report["certificate"]["updates_total"]
        yield self._counter("updates", "Updates of the certified perceptron.", updates)
        for name, text in LATE_LABELS.items():
            yield self._counter(f"join_{name}", text, report["join"][name])
        for name, text in WAITING.items():
            yield _gauge(f"join_{name}", text, report["join"][name])

    def _counter(self, name: str, text: str, value: Any, label: str | None = None) -> Metric:
        """After a failed commit the model goes back and counts records again, so its highest is held."""
        values = value if label else {"": value}
        for key, count in values.items():
            self._highest[name, key] = max(count, self._highest.get((name, key), 0))
        held = {key: self._highest[name, key] for key in values}
        return _family(CounterMetricFamily, name, text, held, label)

    def _baseline_counts(self, baselines: Report) -> Iterator[Metric]:
        events, mistakes, matched = {}, {}, {}
        for name, line in baselines.items():
            matched_mistakes = round((line["twin_error_rate"] or 0) * line["events"])
            counts = self._baselines.add(name, (line["events"], line["mistakes"], matched_mistakes))
            events[name], mistakes[name], matched[name] = counts
        for name, text, values in (
            ("baseline_events", "Labelled events that a baseline has seen.", events),
            ("baseline_mistakes", "Its mistakes on them.", mistakes),
            (
                "baseline_twin_mistakes",
                "Our learner's mistakes on them, with the same labels known and no threshold.",
                matched,
            ),
        ):
            yield _family(CounterMetricFamily, name, text, values, "baseline")


class _MonotonicTotals:
    """Running totals of counts that fall whenever the model, or one partition's, is restored."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, ...]] = {}
        self._total: dict[str, list[int]] = {}

    def add(self, name: str, counts: tuple[int, ...]) -> list[int]:
        zeros = (0,) * len(counts)
        last = self._last.get(name, zeros)
        self._last[name] = counts
        rows = zip(self._total.get(name, zeros), counts, last, strict=True)
        self._total[name] = [total + max(now - before, 0) for total, now, before in rows]
        return self._total[name]


def _quality(report: Report) -> Iterator[Metric]:
    for name, text in QUALITY.items():
        yield _gauge(name, text, report[name])
    yield _gauge("warnings", "Warnings in the report.", len(report["warnings"]))
    for name, text in BASELINE_RANKING.items():
        yield _gauge(
            f"baseline_{name}",
            text,
            {key: line[name] for key, line in report["baselines"].items()},
            "baseline",
        )
    classes = report["per_class"]
    commonest = heapq.nlargest(MAX_CLASSES, classes, key=lambda name: classes[name]["support"])
    for figure in ("precision", "recall"):
        values = {name[:MAX_LABEL_LENGTH]: classes[name][figure] for name in commonest}
        yield _gauge(figure, f"The {figure} of each of the commonest classes.", values, "class")


def _certificate(certificate: Report) -> Iterator[Metric]:
    for name, (key, text) in CERTIFICATE.items():
        yield _gauge(name, text, certificate.get(key))
    verdicts = {verdict: verdict == certificate["verdict"] for verdict in VERDICTS}
    yield _gauge("verdict", "1 for the verdict that holds.", verdicts, "verdict")
    yield _gauge("witness_records", "Records in the witness, until it ages out.", len(certificate["witness"]))


def _process(service: Report) -> Iterator[Metric]:
    about = {"version": __version__, "name": service["name"], "delivery": service["delivery"]}
    yield InfoMetricFamily(f"{PREFIX}service", "What this process is.", about)
    roles = {role: role == service["role"] for role in get_args(Role)}
    yield _gauge("role", "1 for what this process is doing.", roles, "role")
    yield _gauge("consumer_lag", "Offsets not yet committed.", service["lag"], "partition")
    text = "For how long the state topic has held something that this standby has not applied."
    yield _gauge("standby_lag_seconds", text, service["standby_lag_seconds"])
    yield _gauge("snapshot_bytes", "The size of the latest snapshot.", service["snapshot_bytes"])
    for name, text in PROCESS_COUNTS.items():
        yield CounterMetricFamily(PREFIX + name, text, service[name])
    text = "Times that input was aged out, compacted, truncated, unreadable, made again or given partitions."
    yield _family(CounterMetricFamily, "input_faults", text, service["input_faults"], "fault")
    for name, text in LATENCY.items():
        yield _histogram(f"{name}_seconds", text, service["latency"][name])


def _histogram(name: str, text: str, histogram: Report) -> Metric:
    bounds = [*map(str, histogram["bounds"]), "+Inf"]
    buckets = list(zip(bounds, itertools.accumulate(histogram["counts"]), strict=True))
    return HistogramMetricFamily(PREFIX + name, text, buckets, histogram["sum"])


def _gauge(name: str, text: str, value: Any, label: str | None = None) -> Metric:
    return _family(GaugeMetricFamily, name, text, value if label else {"": value}, label)


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    text: str,
    values: Mapping[str, float | None],
    label: str | None,
) -> Metric:
    """A sample for each value that is defined."""
    family = kind(PREFIX + name, text, labels=[label] if label else [])
    for key, value in values.items():
        if value is not None and math.isfinite(value):
            family.add_metric([key] if label else [], value)
    return family
