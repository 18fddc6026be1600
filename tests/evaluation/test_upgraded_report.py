"""The figures of a model that release 0.2.0 stored, which counted some things otherwise."""

from dataclasses import replace

from stream_perc.core.packing import unpack
from stream_perc.model.model import Model
from stream_perc.persistence import format_1, snapshot
from tests.stored.examples import stored


def test_recall_leaves_out_the_late_labels_of_null_predictions():
    report = snapshot.load(stored("label-wait.model")).report()
    missed = sum(row["support"] - row["hits"] for row in report["per_class"].values())
    assert report["unscored"] > 500 and missed == report["mistakes"]


def test_mistakes_under_a_threshold_are_not_shown_as_mistakes_without_one():
    settings, _, packed = snapshot._open(stored("label-wait.model"))
    model = Model(settings := replace(settings, threshold=0.2))
    model.restore(format_1.model(unpack(packed), settings))
    report = model.report()
    assert report["mistakes"] > 0 and not any(row["events"] for row in report["learners"].values())
