"""Labels, ids and times, and the records that are only a label."""

import math

import numpy as np
import pytest

from stream_perc.core.records import NO_TIME
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.events import EVENT, LATE_LABEL, REJECTED
from stream_perc.decode.settings import EventSettings
from tests.decode.reading import decode, ids_of, labels_of, named, reasons_of, records


def test_labels_keep_their_type_and_spelling():
    labels = [1, 1.0, "1", True, " Yes", -1, "<script>\n", 10**30, 1]
    events = decode(*({"label": label, "x": 1} for label in labels))
    assert list(map(repr, labels_of(events))) == list(map(repr, labels))
    assert len(events.labels) == 8


@pytest.mark.parametrize("label", [None, "", "  ", math.nan])
def test_a_blank_label_is_no_label(label):
    events = decode({"id": 1, "label": label, "x": 1}, {"x": 1})
    assert (events.record_kind.tolist(), labels_of(events)) == ([EVENT, EVENT], [None, None])


@pytest.mark.parametrize(
    "label", [b'{"a":1}', b"[1]", b"[]", b"1e999", b'"' + b"x" * 1025 + b'"'], ids=lambda b: b[:8]
)
def test_what_cannot_be_a_label_is_rejected(label):
    events = decode(b'{"x":1,"y":' + label + b"}", {"y": "a"}, label="y")
    assert (reasons_of(events), labels_of(events)) == (["label", None], [None, "a"])
    assert "'y'" in events.rejections[0].message


def test_ids_are_compared_as_text_and_keep_their_type():
    ids = [17, "17", 17.0, 2**63 + 1, 'a"\n', {"$oid": "f"}, None, ""]
    events = decode(*({"id": id, "x": 1} for id in ids))
    assert events.origins.ids.tolist()[:3] == [b"17"] * 3
    assert list(map(repr, ids_of(events))) == list(map(repr, [17, "17", 17, *ids[3:6], 7, 8]))
    assert named(events) == [{"x": 1}] * len(ids)
    assert reasons_of(decode({"id": "x" * 1025})) == ["id"]


def test_a_composite_id_is_a_list_in_the_order_named():
    rows = [{"u": {"n": 17}, "day": 'é"'}, {"day": 'é"', "u.n": "17"}, {"day": "007"}, {"x": 1}]
    events = decode(*rows, id=("u.n", "day"))
    assert ids_of(events) == [[17, 'é"'], [17, 'é"'], [None, "007"], 4]
    assert events.origins.ids.at(0) == events.origins.ids.at(1)


@pytest.mark.parametrize(
    "time",
    [
        1700000000.25,
        "1700000000.25",
        1700000000250,
        1700000000250999,
        1700000000250999999,
        "2023-11-14T22:13:20.250Z",
        "2023-11-14 22:13:20.25",
        "2023-11-15T00:13:20.250999999+02:00",
        "2023-11-14 22:13:20.250 UTC",
    ],
)
def test_times_in_any_unit_are_milliseconds(time):
    events = decode({"at": {"t": time}, "x": 1}, time="at.t")
    assert (events.time.tolist(), named(events)) == ([1700000000250], [{"x": 1}])


def test_a_missing_time_is_the_records_and_an_unreadable_one_is_rejected():
    batch = records([{"x": 1}, {"t": "yesterday"}, {"t": True}, {"t": {"a": 1}}, {"t": 1e300}, {"t": 0}])
    events = Decoder(EventSettings(time="t")).decode(batch._replace(timestamp=np.full(6, 5)))
    assert reasons_of(events) == [None, "time", "time", "time", "time", None]
    assert (events.time[[0, 5]].tolist(), events.timestamp.tolist()) == ([5, 0], [5] * 6)
    assert decode({"x": 1}).time.tolist() == [NO_TIME]


def test_an_id_and_a_label_without_a_feature_are_a_late_label():
    late = {"id": 1, "label": "a"}
    rows = [late, late | {"t": 5, "junk": 1, "x": None}, late | {"x": 0}, {"label": "a"}, {"id": 1}]
    assert decode(*rows, time="t", ignore=("junk",)).record_kind.tolist() == [LATE_LABEL] * 2 + [EVENT] * 3


def test_all_of_the_label_topic_is_late_labels_whose_key_can_be_the_id():
    rows = [{"id": 1, "label": "a", "by": "bob"}, {"label": "a"}, {"label": "a"}, {"id": 1}]
    events = decode(*rows, keys=[b"9", b"k7", None, None], is_label=True)
    assert events.record_kind.tolist() == [LATE_LABEL, LATE_LABEL, REJECTED, REJECTED]
    assert (reasons_of(events)[2:], ids_of(events)[:2], named(events)) == (
        ["id", "label"],
        [1, "k7"],
        [{}, {}],
    )
