"""What is said of a rare class, and of labels that change."""

import io
import re

import numpy as np
import pytest

from stream_perc.cli.report import show
from stream_perc.evaluation.label_shares import LabelShares
from tests.evaluation.streams import logistic_stream, report_of, with_late_labels


def shown(report):
    show(report, text := io.StringIO())
    return " ".join(text.getvalue().split())


def about(report, words):
    return [warning for warning in report["warnings"] if words in warning]


def test_the_report_leads_with_the_rare_class_and_names_a_threshold_that_catches_it():
    events = logistic_stream(0, 20_000, -7.0)
    report = report_of(events, positive="1")
    own, text = report["per_class"]["1"], shown(report)
    assert own["recall"] < 0.15 and report["auc"] > 0.85
    lead = f"auto: caught {own['hits']} of {own['support']} of the rare class 1"
    assert text.index(lead) < text.index("error") < text.index("Thresholds") < text.index("Certificate")
    (warning,) = about(report, "--threshold")
    threshold = float(re.search(r"With --threshold (\S+) it", warning)[1])
    assert threshold == report["suggested_threshold"]

    followed = report_of(events, positive="1", threshold=threshold)
    row = next(row for row in report["thresholds"] if row["threshold"] == threshold)
    assert followed["per_class"]["1"]["recall"] == pytest.approx(row["recall"], abs=0.05)
    assert row["recall"] > 2 * own["recall"]
    assert not about(followed, "--threshold")
    assert f"auto at --threshold {threshold:g}: caught" in shown(followed)
    assert "all without --threshold" in shown(followed)
    assert about(report_of(events, positive="1", threshold=0.95), "--threshold")


@pytest.mark.parametrize("first", [0, 1])
def test_without_positive_the_figures_are_for_the_rare_class_whichever_came_first(first):
    events = logistic_stream(0, 12_000, -6.5)
    events[0]["label"] = first
    report, named = report_of(events), report_of(events, positive="1")
    assert (report["positive"], report["rare_class"]) == ("1", "1")
    assert report["average_precision"] == pytest.approx(named["average_precision"], abs=1e-3)
    assert about(report, "A new one with --positive 1 --threshold")


def test_no_threshold_is_named_where_none_would_help():
    events = logistic_stream(1, 12_000, -6.5)
    assert not about(report_of([event | {"a": 0} for event in events], positive="1"), "--threshold")
    assert not about(report_of(events, positive="0"), "--threshold")
    balanced = report_of(logistic_stream(1, 3000, 0.0), positive="1")
    assert balanced["rare_class"] is None and not balanced["warnings"] and "Thresholds" not in shown(balanced)


def test_people_read_of_events_and_of_label_records():
    text = shown(report_of(with_late_labels(logistic_stream(0, 1200, 0.0), 100), learner="perceptron"))
    assert "events 1,200, labelled 1,100, label records 1,100, unscored 101" in text


@pytest.mark.parametrize("intercept", [-5.0, -8.0])
def test_a_day_of_flipped_labels_is_named_and_then_forgotten(intercept):
    day, start = 3000, 1_800_057_600
    events = [
        event | {"at": start + event["id"] * 86_400 // day} for event in logistic_stream(2, 75_000, intercept)
    ]
    for event in events[4 * day : 5 * day]:
        event["label"] ^= 1
    options = {"positive": "1", "time": "at"}
    (during,) = about(report_of(events[: 4 * day + 200], **options), "shares jumped")
    assert re.search(r"at about label 12,000 \(2027-01-20 00:00 UTC\)\.", during)
    assert about(report_of(with_late_labels(events[: 5 * day], 2000), **options), "(2027-01-20 00:00 UTC)")
    after = report_of(events[: 6 * day], **options)
    assert re.search(
        r"12,000 \(2027-01-20 .*, and from 9.* 15,000 \(2027-01-21", about(after, "shares jumped")[0]
    )
    later = report_of(events, **options)
    assert not about(later, "jumped") and not about(after, "shuffle") and not about(later, "shuffle")
    if intercept > -6:  # With the rarer class, 100 of it still reach back to that day.
        assert later["recent_auc"] > 0.88 and later["recent_labels"] < 12_000
        assert abs(later["recent_average_precision"] - later["average_precision"]) > 0.2


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.998, 0.002], [1 / 300] * 300])
def test_steady_shares_never_jump(shares):
    rng, monitor = np.random.default_rng(0), LabelShares()
    for _ in range(150):
        labels = rng.choice(len(shares), 1111, p=shares).astype(np.int32)
        monitor.add(labels, np.zeros(len(labels), np.int64), len(shares))
        assert monitor.warning(list(map(str, range(len(shares))))) is None


def test_a_frozen_model_is_not_told_to_shuffle():
    events = sorted(logistic_stream(0, 2000, 0.0), key=lambda event: event["label"])
    assert about(report_of(events), "shuffle") and not about(report_of(events), "jumped")
    assert not about(report_of(events, freeze=True), "shuffle")


def test_a_class_with_no_labels_does_not_lead_and_average_precision_names_a_common_class():
    events = logistic_stream(0, 2000, -5.0)
    assert "average precision is of the --positive class 0" in shown(report_of(events, positive="0"))
    assert "average precision is of" not in shown(report_of(events, positive="1"))
    events[0]["label"] = 1  # It is unscored.
    events[1:] = [event | {"label": 0} for event in events[1:]]
    assert "auto: mistakes" in shown(report_of(events))


def test_a_held_back_label_does_not_make_all_the_rest_recent():
    events = logistic_stream(0, 600, 0.0)
    events[-1]["label"] = "Total"
    assert "on the last" not in shown(report_of(events))


def test_a_services_counts_are_not_all_put_down_to_its_present_threshold():
    report = report_of(logistic_stream(0, 300, 0.0), positive="1", threshold=0.3)
    service = dict.fromkeys(("name", "topic", "role", "delivery", "problem"), "")
    service |= {"events_per_second": 0, "lag": {}}
    assert "auto, now at --threshold 0.3: mistakes" in shown(report | {"service": service})
