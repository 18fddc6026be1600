"""Every figure of quality, computed again from the published predictions with scikit-learn."""

import json
from collections import Counter

import numpy as np
import pytest
from river import linear_model, preprocessing
from sklearn import metrics

from stream_perc.evaluation.group_report import group_report
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.evaluation.streams import logistic_stream, report_of, with_late_labels
from tests.streams import as_events, cuts, planted, predictions

CASES = {
    "immediate": (0.0, 0, {}),
    "late": (0.0, 700, {}),
    "rare": (-6.5, 0, {}),
    "rare and late": (-6.5, 1500, {}),
    "threshold": (-5.0, 300, {"threshold": 0.1}),
    "another learner": (-2.0, 300, {"learner": "perceptron"}),
    "positive first": (3.0, 0, {"learner": "logistic"}),
}


def published(pipeline, records, seed=0):
    made = predictions(
        pipeline, records, cuts(seed, len(records)) if len(records) < 3000 else thousands(records)
    )
    made = [json.loads(one) if isinstance(one, bytes | str) else one for one in made]
    labels = {record["id"]: record["label"] for record in records if "label" in record}
    return [(one, labels[one["id"]]) for one in made if one["id"] in labels]


def thousands(records):
    return [slice(start, start + 1777) for start in range(0, len(records), 1777)]


def assert_probability_figures(report, prefix, pairs):
    y = [label for _, label in pairs]
    p = [one["probabilities"].get("1", 0.0) for one, _ in pairs]
    assert report[f"{prefix}auc"] == pytest.approx(metrics.roc_auc_score(y, p), abs=5e-4)
    assert report[f"{prefix}average_precision"] == pytest.approx(
        metrics.average_precision_score(y, p), abs=2e-3
    )
    known = [k for k, (one, label) in enumerate(pairs) if str(label) in one["probabilities"]]
    loss = metrics.log_loss(np.take(y, known), np.take(p, known))
    assert report[f"{prefix}log_loss"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_two_classes(case):
    intercept, delay, options = CASES[case]
    records = with_late_labels(logistic_stream(len(case), 26_000, intercept), delay)
    pipeline = Pipeline(Model(ModelSettings(positive="1", **options)), baselines="none")
    everything, report = published(pipeline, records), pipeline.report()
    pairs = [(one, label) for one, label in everything if one["prediction"] is not None]
    y, predicted = np.array([label for _, label in pairs]), np.array([one["prediction"] for one, _ in pairs])

    assert (report["labelled"], report["unscored"]) == (len(everything), delay + 1)
    assert report["events"] - report["label_records"] == 26_000
    assert report["mistakes"] == metrics.zero_one_loss(y, predicted, normalize=False)
    assert report["error_rate"] == pytest.approx(metrics.zero_one_loss(y, predicted))
    assert report["recent_error"] == pytest.approx(metrics.zero_one_loss(y[-1000:], predicted[-1000:]))
    by_class = metrics.precision_recall_fscore_support(y, predicted, zero_division=0)
    for c, (precision, recall, _, support) in enumerate(zip(*by_class, strict=True)):
        own = report["per_class"][str(c)]
        assert (own["precision"] or 0, own["recall"], own["support"]) == pytest.approx(
            (precision, recall, support)
        )
    assert_probability_figures(report, "", pairs)

    recent, y = pairs[-report["recent_labels"] :], y[-report["recent_labels"] :]
    assert len(recent) >= 10_000 and (y.sum() >= 100 or len(recent) == len(pairs))
    assert len(recent) <= 11_000 or y.sum() < 130
    assert_probability_figures(report, "recent_", recent)
    p = np.array([one["probabilities"].get("1", 0.0) for one, _ in recent])
    assert sum(band["count"] for band in report["calibration"]) == len(recent)
    for band in report["calibration"]:
        inside = (p >= band["from"]) & ((p < band["to"]) | (band["to"] == 1))
        assert band["count"] == inside.sum()
        assert (band["predicted"], band["actual"]) == pytest.approx(
            (p[inside].mean(), y[inside].mean()), abs=1e-6
        )
    assert len(report["thresholds"]) >= 10
    for row in report["thresholds"]:
        flagged = p >= row["threshold"]
        expected = flagged.mean(), metrics.precision_score(y, flagged), metrics.recall_score(y, flagged)
        assert (row["flagged"], row["precision"], row["recall"]) == pytest.approx(expected)


def test_many_classes():
    records = [
        event | {"id": i} for i, event in enumerate(as_events(*planted(3, 2500, classes=4, noise=0.1)))
    ]
    pipeline = Pipeline(Model(ModelSettings()), baselines="none")
    pairs, report = published(pipeline, records)[1:], pipeline.report()
    given = [one["probabilities"][label] for one, label in pairs if label in one["probabilities"]]
    for key in "log_loss", "recent_log_loss":
        assert report[key] == pytest.approx(-np.log(given).mean(), rel=1e-4)
    assert (report["auc"], report["recent_auc"], report["thresholds"]) == (None, None, [])
    pairs = [(one, label) for one, label in pairs if len(one["probabilities"]) > 2]
    top = np.array([max(one["probabilities"].values()) for one, _ in pairs])
    right = np.array([one["prediction"] == label for one, label in pairs])
    for band in report["calibration"]:
        inside = (top >= band["from"]) & (top < band["to"])
        assert (band["count"], band["actual"]) == pytest.approx((inside.sum(), right[inside].mean()))


def test_late_labels_of_a_third_class_cost_nothing_for_events_from_before_it():
    events = logistic_stream(7, 3000, 0.0)
    events[1500:] = [event | {"label": 2} if event["b"] > 0.5 else event for event in events[1500:]]
    pipeline = Pipeline(Model(ModelSettings()), baselines="none")
    pairs = [
        (one["probabilities"] or {}, str(y)) for one, y in published(pipeline, with_late_labels(events, 400))
    ]
    given = [probabilities[label] for probabilities, label in pairs if label in probabilities]
    assert pipeline.report()["log_loss"] == pytest.approx(-np.log(given).mean(), rel=1e-3)


def test_with_late_labels_every_learner_and_baseline_knows_only_what_the_model_knew():
    # The labels come in runs, so knowing the latest is worth much.
    delay, events = 200, logistic_stream(1, 3000, 0.0)
    events = [event | {"label": event["id"] // 25 % 3 == 0} for event in events]
    report = report_of(with_late_labels(events, delay), baselines="all")
    labels = [event["label"] for event in events[:-delay]]
    scored = range(delay + 1, len(labels))
    assert {row["events"] for row in (report["learners"] | report["baselines"]).values()} == {len(scored)}
    assert {line["twin_error_rate"] for line in report["baselines"].values()} == {report["error_rate"]}
    assert report["baselines"]["repeat-last"]["mistakes"] == sum(
        labels[i] != labels[i - delay - 1] for i in scored
    )

    river, counts, leader, mistakes = (
        preprocessing.StandardScaler() | linear_model.Perceptron(),
        Counter(),
        None,
        Counter(),
    )
    for i in scored:
        known = events[i - delay - 1]
        river.learn_one({key: known[key] for key in "ab"}, not known["label"])
        counts[known["label"]] += 1
        leader = known["label"] if counts[known["label"]] > counts[leader] else leader
        guess = not river.predict_one({key: events[i][key] for key in "ab"}) if len(counts) == 2 else leader
        mistakes.update(majority=leader != labels[i], river=guess != labels[i])
    assert report["baselines"]["majority"]["mistakes"] == mistakes["majority"]
    assert report["baselines"]["river.Perceptron"]["mistakes"] == mistakes["river"]

    alone = report_of(with_late_labels(events, delay), learner="perceptron")
    assert report["learners"]["perceptron"]["mistakes"] == alone["mistakes"]
    alone = report_of(with_late_labels(events, delay), learner="logistic")
    assert report["learners"]["logistic"]["mistakes"] == pytest.approx(alone["mistakes"], rel=0.1)


@pytest.mark.parametrize("learner", ["auto", "arow", "perceptron"])
def test_a_threshold_changes_what_is_published_and_no_comparison(learner):
    records = with_late_labels(logistic_stream(2, 6000, -5.0), 100)
    options = {"positive": "1", "learner": learner, "baselines": "all"}
    plain, flagging = report_of(records, **options), report_of(records, threshold=0.02, **options)
    assert flagging["mistakes"] > 2 * plain["mistakes"]
    assert flagging["learners"][learner]["mistakes"] == plain["mistakes"]
    for name, line in flagging["baselines"].items():
        assert line["twin_error_rate"] == plain["baselines"][name]["twin_error_rate"]
        assert line["average_precision"] == plain["baselines"][name]["average_precision"]
        assert line["twin_average_precision"] == pytest.approx(flagging["average_precision"], abs=2e-3)
    share = plain["per_class"]["1"]["support"] / (plain["labelled"] - plain["unscored"])
    assert plain["baselines"]["majority"]["average_precision"] == pytest.approx(share, rel=0.05)


def test_the_figures_depend_on_neither_batches_nor_restarts():
    records = with_late_labels(logistic_stream(4, 14_000, -3.0), 500)
    settings, reports = ModelSettings(learner="logistic", positive="1"), []
    for slices in [slice(0, None)], thousands(records):
        model = Model(settings)
        for part in slices:
            predictions(Pipeline(model, baselines="none"), records[part], [slice(0, None)])
            model = snapshot.load(snapshot.dump(model))
        reports.append(
            {key: value for key, value in model.report().items() if key not in ("certificate", "suspects")}
        )
    assert reports[0] == reports[1]


def test_a_groups_tables_are_of_all_its_partitions_whichever_class_each_met_first():
    streams = [logistic_stream(seed, 4000, -5.0) for seed in (5, 6)]
    streams[1][0]["label"] = 1
    reports = {task: report_of(events, learner="logistic") for task, events in enumerate(streams)}
    assert [report["classes"] for report in reports.values()] == [[0, 1], [1, 0]]
    whole = group_report(reports, [])
    assert (whole["positive"], whole["rare_class"], whole["unscored"]) == ("1", "1", 2)
    assert whole["error_rate"] == whole["mistakes"] / 7998
    found = sum(band["count"] * band["actual"] for band in whole["calibration"])
    assert found == pytest.approx(whole["per_class"]["1"]["support"])
    assert sum("--threshold" in warning for warning in whole["warnings"]) == 1
