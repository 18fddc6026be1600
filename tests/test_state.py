"""The stored schema."""

import numpy as np
import pytest

from stream_perc.core.arrays import Rows
from stream_perc.core.packing import digest, pack, unpack
from stream_perc.core.state import Array, Csr, Named, Part, Parts, SchemaError, Size, Stateful, Value


class Table(Stateful):
    schema = {
        "weights": Array(float, None, "classes", trim=True),
        "winner": Array(np.int32, 1, within=(0, "classes")),
    }

    def __init__(self):
        self.weights, self.winner = np.zeros((5, 2)), np.zeros(1, np.int32)


class Whole(Stateful):
    schema = {
        "classes": Size("classes"),
        "counts": Named("seen", "wrong"),
        "recent": Array(bool, 8, trim=True),
        "rows": Csr("examples"),
        "labels": Array(np.int32, "examples"),
        "note": Value(str, hashed=False),
        "members": Parts(),
        "spare": Part(Table),
    }

    def __init__(self):
        self.classes, self.counts, self.recent, self.note = 2, np.zeros(2, np.int64), np.zeros(8, bool), ""
        self.rows, self.labels = Rows.dense(np.zeros((0, 0))), np.zeros(0, np.int32)
        self.members, self.spare = {"a": Table(), "b": Table()}, None


@pytest.fixture
def used():
    whole = Whole()
    whole.counts[:], whole.recent[2], whole.note, whole.spare = (7, 3), True, "x", Table()
    whole.rows, whole.labels = Rows.dense(np.eye(4)).take(slice(1, 3)), np.ones(2, np.int32)
    whole.members["a"].weights[1] = whole.members["b"].weights[0] = 1
    return whole


def restored(state):
    whole = Whole()
    whole.restore(unpack(pack(state)))
    return whole


def test_a_state_comes_back_whole_and_writable_without_spare_capacity(used):
    again = restored(used.state())
    assert pack(again.state()) == pack(used.state())
    assert (len(used.state()["recent"]), len(again.recent), len(again.members["a"].weights)) == (3, 8, 2)
    assert used.state()["counts"] == {"seen": 7, "wrong": 3}
    assert again.labels.flags.writeable and again.rows.indptr.tolist() == [0, 4, 8]


def test_a_part_that_a_state_lacks_stays_as_it_was_made(used):
    state = used.state()
    del state["members"]["a"]
    members = restored(state).members
    assert (members["a"].weights.any(), members["b"].weights.any()) == (False, True)


def test_the_hash_ignores_attribute_names_and_unhashed_fields(used):
    class Renamed(Whole):
        schema = Whole.schema | {"classes": Size("classes", at="n_classes")}
        n_classes = 0

    before, renamed = digest(used.state(hashed_only=True)), Renamed()
    renamed.restore(used.state() | {"note": "another"})
    assert (renamed.n_classes, digest(renamed.state(hashed_only=True))) == (2, before)
    renamed.counts[0] += 1
    assert digest(renamed.state(hashed_only=True)) != before


TABLE, ROWS = Table().state(), Whole().state()["rows"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": 3}, r"members: a: weights: has a size of 2, not 3 \(classes\)"),
        ({"classes": "2"}, "classes: Expected `int`"),
        ({"counts": {"seen": 1}}, "counts: wrong: is missing"),
        ({"recent": np.ones(9, bool)}, "recent: has a size of 9, not 8"),
        ({"labels": np.ones(2)}, "labels: is not a 1-dimensional array of int32"),
        ({"labels": np.ones(3, np.int32)}, r"labels: has a size of 3, not 2 \(examples\)"),
        ({"rows": ROWS | {"indptr": np.array([0, 1, 2])}}, "rows: is not a sparse matrix"),
        ({"spare": TABLE | {"winner": np.full(1, 2, np.int32)}}, "spare: winner: has an index out of range"),
        ({"members": {"c": TABLE}}, "members: c: is unknown to this release"),
        ({"extra": 1}, "extra: is unknown to this release"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_with_the_place(used, change, message):
    with pytest.raises(SchemaError, match=message):
        restored(used.state() | change)
