import contextlib
import copy
import math
import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_perc.web import history, metrics
from stream_perc.web.metrics import ReportCollector
from tests.programs import program
from tests.web.support import events, eventually, make_broker, served, write

HOSTILE = 'a"} 1\nstream_perc_forged 1\\'


def samples(text):
    families = text_string_to_metric_families(text.decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.fixture(scope="module")
def busy():
    """A service that has met noise, a rejection, a late label and a hostile class."""
    broker = make_broker()
    extras = [b"{", {"id": "late", "x": 1}, {"id": "late", "label": "blue"}]
    extras += [{"x": 2, "label": HOSTILE}] * 3
    write(broker, [*events("noisy", 600), *extras])
    with served(broker, baselines="all") as client:
        client.report(lambda report: report["events"] == 605 and report["service"]["lag"] == {"0": 0})
        client.report(lambda report: report["baselines"].get("river.Perceptron", {}).get("events") == 601)
        yield client


def test_metrics_say_what_the_report_says(busy):
    report, found = busy.report(), busy.metrics()
    certificate, [reason] = report["certificate"], report["rejected_by_reason"]
    expected = {
        ("events_total",): 605,
        ("label_records_total",): 1,
        ("labelled_total",): 604,
        ("unscored_total",): 1,
        ("rejected_total", reason): 1,
        ("mistakes_total", "perceptron"): report["mistakes"],
        ("updates_total",): certificate["updates_total"],
        ("radius",): certificate["radius"],
        ("margin",): certificate["margin"],
        ("mistake_bound",): certificate["bound"],
        ("mistake_bound_ratio",): certificate["ratio"],
        ("verdict", certificate["verdict"]): 1,
        ("verdict", "warming_up"): 0,
        ("baseline_events_total", "river.Perceptron"): report["baselines"]["river.Perceptron"]["events"],
        ("baseline_mistakes_total", "river.Perceptron"): report["baselines"]["river.Perceptron"]["mistakes"],
        ("consumer_lag", "0"): 0,
        ("join_joined_total",): 1,
        ("recall", "blue"): report["per_class"]["blue"]["recall"],
        ("recall", HOSTILE): 0,
        ("end_to_end_seconds_count",): 604,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert ("forged",) not in found


def test_promtool_passes_the_metrics(busy):
    text = busy.get("/metrics").body
    done = subprocess.run([*program("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_every_metric_is_documented(busy):
    page = (Path(__file__).parents[2] / "docs/metrics.md").read_text(encoding="utf-8")
    names = re.findall(r"# TYPE stream_perc_(\w+)", busy.get("/metrics").body.decode())
    assert len(names) > 30
    assert [name for name in names if not re.search(rf"`{name}[`{{]", page)] == []


def test_counters_start_at_zero_and_undefined_gauges_are_left_out():
    with served(make_broker(), baselines="none") as client:
        client.report(lambda report: report["service"]["role"] == "active")
        found = client.metrics()
    assert found["events_total",] == found["updates_total",] == found["mistakes_total", "perceptron"] == 0
    assert {value for key, value in found.items() if key[0] == "rejected_total"} == {0}
    assert not {("margin",), ("expected_bound_ratio",), ("auc",)} & set(found)
    assert all(map(math.isfinite, found.values()))


def test_counters_never_fall_when_the_model_goes_back(service, busy):
    collector, report, seen = ReportCollector(service), busy.report(), []
    for accepted, baseline in [(100, 100), (90, 0), (120, 30)]:
        report = copy.deepcopy(report) | {"events": accepted}
        report["baselines"]["river.Perceptron"]["events"] = baseline
        found = samples(collector.render(report))
        seen += [
            (
                found["stream_perc_events_total",],
                found["stream_perc_baseline_events_total", "river.Perceptron"],
            )
        ]
    assert seen == [(100, 100), (100, 100), (120, 130)]


def test_classes_are_bounded_in_number_and_length(service, busy):
    line = {"support": 1, "precision": 1.0, "recall": 1.0}
    report = busy.report() | {"per_class": {f"{i}{'x' * 1000}": line for i in range(1000)}}
    names = [
        key[1] for key in samples(ReportCollector(service).render(report)) if key[0] == "stream_perc_recall"
    ]
    assert (len(names), max(map(len, names))) == (metrics.MAX_CLASSES, metrics.MAX_LABEL_LENGTH)


@pytest.mark.parametrize("parallel", [False, True])
def test_a_sum_over_the_members_counts_each_event_and_partition_once(parallel):
    broker = make_broker(4)
    with contextlib.ExitStack() as stack:
        members = [stack.enter_context(served(broker, baselines="none", parallel=parallel)) for _ in range(2)]
        for partition in range(4):
            write(broker, events("separable", 100), partition)
        for member in members:
            member.report(lambda report: report["events"] == 400)

        def counted_once():
            found = [sample for member in members for sample in member.metrics().items()]
            totals = [value for key, value in found if key == ("events_total",)]
            lags = sorted(key[1] for key, _ in found if key[0] == "consumer_lag")
            return (totals, lags) == ([400], ["0", "1", "2", "3"])

        eventually(counted_once, 30)


def test_history_is_bounded(busy):
    kept, report = history.History(), busy.report()
    for second in range(1, 3 * history.POINTS + 1):
        kept.add(second, report)
    assert len(kept.after(0)) == history.POINTS
    assert [point["time"] for point in kept.after(second - 2)] == [second - 1, second]
