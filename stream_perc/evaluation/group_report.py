"""One report for a parallel group, from those of its partitions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from stream_perc.averaging.model_update import ModelUpdate
from stream_perc.averaging.witness import pooled_witness
from stream_perc.certificate.verdict import VERDICTS, no_classifier_fits
from stream_perc.core.packing import digest
from stream_perc.evaluation.prequential import of_class
from stream_perc.evaluation.ranking import ratio
from stream_perc.evaluation.suspects.suspects import merged
from stream_perc.evaluation.thresholds import bands_of, calibration, threshold_figures, threshold_warning
from stream_perc.features.labels import identity, text_of

Report = dict[str, Any]

_SUMMED = (
    *("events", "label_records", "rejected", "skipped", "waiting", "version"),
    *("labelled", "unscored", "mistakes", "recent_labels"),
)
_RANKED = ("auc", "average_precision", "recent_auc", "recent_average_precision")
_NO_SETTINGS = {"positive": None, "threshold": None}
_LISTED = 20
_CLEAR = ("separable", "converged")
"""Release 0.2.0 gives an aged witness under these."""
_URGENCY = [
    *(verdict for verdict in VERDICTS if verdict not in ("warming_up", "converged")),
    "converged",
    "warming_up",
]


def group_report(reports: Mapping[int, Report], updates: Iterable[ModelUpdate]) -> Report:
    """Counts are sums and rates are weighted means. AUC and average precision do not add, and are null."""
    parts = list(reports.values())
    total = {key: sum(part[key] for part in parts) for key in _SUMMED}
    classes = list({identity(name): name for part in parts for name in part["classes"]}.values())
    whole = {
        "settings": next((part["settings"] for part in parts if "settings" in part), _NO_SETTINGS),
        **max(parts, key=lambda part: part["version"]),
        **total,
        "rejected_by_reason": dict(sum((Counter(part["rejected_by_reason"]) for part in parts), Counter())),
        "classes": classes,
        "error_rate": ratio(total["mistakes"], total["labelled"] - total["unscored"]),
        **{key: _mean(parts, key, "labelled") for key in ("recent_error", "log_loss")},
        "recent_log_loss": _mean(parts, "recent_log_loss", "recent_labels"),
        **dict.fromkeys(_RANKED),
        **_calibration(parts, classes),
        "per_class": {text_of(name): _of_class(name, parts) for name in classes},
        "learners": {
            name: {
                "events": (events := _sum(rows, "events")),
                "mistakes": (count := _sum(rows, "mistakes")),
                "error_rate": ratio(count, events),
            }
            for name, rows in _by_name(part["learners"] for part in parts).items()
        },
        "baselines": {
            name: _merged(rows, "events") | dict.fromkeys(("average_precision", "twin_average_precision"))
            for name, rows in _by_name(p["baselines"] for p in parts).items()
        },
        "join": _merged([part["join"] for part in parts], "joined"),
        "certificate": _certificate(reports, updates),
        "partitions": {str(partition): report["certificate"] for partition, report in reports.items()},
        "suspects": merged(part["suspects"] for part in parts),
        "fields": {name: reading for part in parts for name, reading in part["fields"].items()},
        "rejections": [rejection for part in parts for rejection in part["rejections"]][-_LISTED:],
        "fingerprint": digest({str(number): report["fingerprint"] for number, report in reports.items()}),
    }
    whole |= threshold_figures(whole)
    # The advice on a threshold is given once, from the labels of all the partitions.
    return whole | {"warnings": list(filter(None, [threshold_warning(whole), *_warnings(reports)]))[:_LISTED]}


def _calibration(parts: Sequence[Report], classes: Sequence[Any]) -> Report:
    """With two classes, the partitions may differ in which is the positive one."""
    binary = len(classes) == 2
    alike = [part for part in parts if (part["positive"] is not None if binary else len(part["classes"]) > 2)]
    positive = max(alike, key=lambda part: part["version"])["positive"] if alike else None
    bands = bands_of([])
    for part in alike:
        flip = binary and identity(part["positive"]) != identity(str(positive))
        bands += bands_of(calibration(bands_of(part["calibration"]), flip))
    named = (
        text_of(name) for name in classes if positive is not None and identity(name) == identity(positive)
    )
    return {"positive": next(named, None), "calibration": calibration(bands)}


def _certificate(reports: Mapping[int, Report], updates: Iterable[ModelUpdate]) -> Report:
    """Each partition's updates are within its bound, so their sum is within the sum of the bounds."""
    parts = [report["certificate"] for report in reports.values()]
    partition = min(reports, key=lambda number: _URGENCY.index(reports[number]["certificate"]["verdict"]))
    worst = reports[partition]["certificate"]
    bound = _sum(parts, "bound")
    bounded = all(part["bound"] is not None or not part["updates"] for part in parts)
    witnessed = next(
        (part for part in [worst, *parts] if part["witness"] and part["verdict"] not in _CLEAR), None
    )
    aged: Report = min(
        (part for part in parts if part.get("last_witness")), key=itemgetter("witness_age"), default={}
    )
    whole: Report = {
        **worst,
        **{key: _sum(parts, key) for key in ("examples", "updates", "updates_total")},
        "kind": "hinge" if any(part["kind"] == "hinge" for part in parts) else "novikoff",
        "witness": witnessed["witness"] if witnessed else [],
        "last_witness": [] if witnessed else aged.get("last_witness", []),
        "witness_age": (witnessed or aged).get("witness_age"),
        **{
            key: _pick(max, parts, key)
            for key in ("radius", "expected_ratio", "belief_refuted")
            if key in worst
        },
        "margin": _pick(min, parts, "margin"),
        "hinge_loss": _pick(sum, parts, "hinge_loss"),
        "bound": bound if bounded and bound else None,
        "ratio": (ratio(_sum(parts, "updates"), bound) or 0.0) if bounded else None,
        "explanation": f"Partition {partition}: {worst['explanation']}",
    }
    if worst["verdict"] in ("drifting", "nonlinear", "noisy"):
        return whole
    if witnessed and worst["verdict"] == "warming_up":
        return whole
    updates = list(updates)
    if witnessed:  # in a partition that is still warming up
        source = "and they are of one partition, which has too few labels yet to say more"
        advice = "Wait for that partition's own verdict."
    elif witness := pooled_witness(updates):
        whole |= {"witness": witness, "last_witness": [], "witness_age": None}
        source = "though no partition has lately contradicted itself"
        advice = (
            "The records may all be right: compare how their partitions are labelled. If the partitions "
            "follow different rules, add the field that the records are keyed by, or another that tells them "
            "apart, as a feature."
        )
    else:
        return whole
    proof = no_classifier_fits(len(whole["witness"]), all(update.bias for update in updates))
    return whole | {"verdict": "noisy", "explanation": f"{proof}, {source}.", "advice": advice}


def _warnings(reports: Mapping[int, Report]) -> list[str]:
    """A warning and its counts are of one partition's records, and may be false of the others'."""
    partitions = defaultdict(list)
    for number in sorted(reports):
        on_threshold = threshold_warning(reports[number])
        for warning in reports[number]["warnings"]:
            if warning != on_threshold:
                partitions[warning].append(str(number))
    return [
        f"Partition{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {warning}"
        for warning, numbers in partitions.items()
    ]


def _of_class(name: Any, parts: Sequence[Report]) -> Report:
    rows = [
        row for part in parts for key, row in part["per_class"].items() if identity(key) == identity(name)
    ]
    return of_class(*(_sum(rows, key) for key in ("support", "predicted", "hits")))


def _by_name(tables: Iterable[Report]) -> dict[str, list[Report]]:
    rows = defaultdict(list)
    for table in tables:
        for name, row in table.items():
            rows[name].append(row)
    return rows


def _merged(rows: Sequence[Report], weight: str) -> Report:
    """Whole numbers are counts, and add; the rest are rates."""
    counts = {key for key in rows[0] if all(isinstance(row[key], int) for row in rows)}
    return {key: _sum(rows, key) if key in counts else _mean(rows, key, weight) for key in rows[0]}


def _sum(rows: Sequence[Report], key: str) -> Any:
    return sum(row[key] or 0 for row in rows)


def _mean(rows: Sequence[Report], key: str, weight: str) -> float | None:
    defined = [row for row in rows if row[key] is not None]
    return ratio(sum(row[key] * row[weight] for row in defined), _sum(defined, weight))


def _pick(choose: Callable[[list[Any]], Any], rows: Sequence[Report], key: str) -> Any:
    values = [row[key] for row in rows if row[key] is not None]
    return choose(values) if values else None
