"""What all nine learners promise."""

from itertools import pairwise, starmap

import numpy as np
import pytest

from stream_perc.core.arrays import Rows
from stream_perc.core.examples import LEVEL, NUMBER, WORD, Examples, Origins
from stream_perc.core.packing import digest, pack, unpack
from stream_perc.learners.base import Linear
from stream_perc.learners.factory import make_learner
from stream_perc.settings import LEARNERS, ModelSettings
from tests.streams import as_batch, cuts, planted

LINEAR = [name for name in LEARNERS if name not in ("auto", "voted", "kernel")]
MIXED = ["passive-aggressive", "arow", "logistic"]

every_learner = pytest.mark.parametrize("name", LEARNERS)


def make(name):
    return make_learner(ModelSettings(learner=name))


def untidy(seed, count=2600):
    """Numbers of unlike sizes with gaps, a level, words, late features, a late class and a change of rule."""
    rng = np.random.default_rng(seed)
    points, labels = planted(seed, count, width=4, classes=3)
    labels[: count // 4] %= 2
    labels[count * 2 // 3 :] = (labels[count * 2 // 3 :] + 1) % 3
    points = points * [1, 1e6, 1e-3, 5] + [0, 5e6, 0, 0]
    numbering, bounds, entries = {}, [0], []
    for i, point in enumerate(points):
        row = {(NUMBER, j): round(x) if j == 3 else x for j, x in enumerate(point) if rng.random() > 0.1}
        row[LEVEL, rng.integers(3 + i // 500)] = 1
        row |= {(WORD, word): 1 for word in rng.zipf(1.5, rng.integers(4))}
        if i > count // 2:
            row[NUMBER, 4] = rng.random()
        entries += sorted((numbering.setdefault(key, len(numbering)), x) for key, x in row.items())
        bounds.append(len(entries))
    feature, value = zip(*entries, strict=True)
    rows = Rows(np.array(bounds), np.array(feature, np.int32), np.array(value, np.float64))
    return Examples(
        rows, labels, 3, np.array([kind for kind, _ in numbering], np.uint8), Origins.numbered(count)
    )


def as_it_came(batch, cut):
    """A slice that tells of no feature or class that comes after it."""
    features = batch.rows.indices[: batch.rows.indptr[cut.stop]].max(initial=0) + 1
    classes = max(2, int(batch.labels[: cut.stop].max()) + 1)
    return batch.take(cut)._replace(kinds=batch.kinds[:features], classes=classes)


def unlabelled(batch):
    return batch._replace(labels=np.full(batch.rows.size, -1, np.int32))


def error(scores, labels, last):
    return np.mean(scores[-last:].argmax(axis=1) != labels[-last:])


def apply(rule, rows):
    features = len(rule.weights)
    values = np.full((rows.size, max(features, rows.indices.max() + 1)), np.nan)
    for i in range(rows.size):
        entries = slice(rows.indptr[i], rows.indptr[i + 1])
        values[i, rows.indices[entries]] = rows.data[entries]
    values = values[:, :features]
    return rule.bias + np.nan_to_num(values) @ rule.weights + np.isnan(values) @ rule.missing


@every_learner
def test_batch_cuts_decide_nothing(name):
    batch, whole, pieces = untidy(1), make(name), make(name)
    third = int(np.argmax(batch.labels == 2))
    spans = [slice(0, third), slice(third, 2600)]
    expected = [row for span in spans for row in whole.run(as_it_came(batch, span)).tolist()]
    for cut in starmap(slice, pairwise(sorted({*range(40), third, *(c.stop for c in cuts(1, 2600, 30))}))):
        assert pieces.run(as_it_came(batch, cut)).tolist() == expected[cut]
    assert digest(pieces.state()) == digest(whole.state())


@every_learner
def test_rows_without_labels_change_nothing(name):
    batch, plain, asked = untidy(2), make(name), make(name)
    expected = plain.run(batch)
    rng = np.random.default_rng(2)
    order = np.repeat(np.arange(batch.rows.size), 2)
    order[::2] = rng.integers(batch.rows.size, size=batch.rows.size)
    mixed = batch.take(order)
    mixed.labels[::2] = -1
    np.testing.assert_array_equal(asked.run(mixed)[1::2], expected)
    assert digest(asked.state()) == digest(plain.state())


@every_learner
def test_a_row_is_scored_before_its_label_is_seen(name):
    batch = untidy(3)
    twice = batch.take(np.repeat(np.arange(batch.rows.size), 2))
    twice.labels[::2] = -1
    scores = make(name).run(twice)
    np.testing.assert_array_equal(scores[::2], scores[1::2])


@every_learner
def test_features_that_no_label_has_taught_change_no_score(name):
    batch, learner = untidy(4), make(name)
    taught = as_it_came(batch, slice(0, 1200))
    learner.run(taught)
    later = unlabelled(batch.take(np.arange(1400, 1700)))
    kept = later.rows.indices < len(taught.kinds)
    assert not kept.all()
    bounds = np.concatenate([[0], np.cumsum(kept)])[later.rows.indptr]
    known = later._replace(rows=Rows(bounds, later.rows.indices[kept], later.rows.data[kept]))
    np.testing.assert_array_equal(learner.run(later), learner.run(known))


@every_learner
def test_a_restored_learner_goes_on_exactly(name):
    batch, original, restored = untidy(5), make(name), make(name)
    for cut in [slice(0, 1), *(slice(c.start + 1, c.stop + 1) for c in cuts(5, 2599, 12))]:
        state, restored = unpack(pack(restored.state())), make(name)
        restored.restore(state)
        part = as_it_came(batch, cut)
        np.testing.assert_array_equal(restored.run(part), original.run(part))
    assert digest(restored.state()) == digest(original.state())


@every_learner
def test_no_rows_and_empty_rows(name):
    batch, learner = as_batch(np.zeros((50, 0)), np.arange(50) % 2), make(name)
    assert learner.run(batch.take(slice(0))).shape == (0, 2)
    assert np.isfinite(learner.run(batch)).all()


@every_learner
@pytest.mark.parametrize("value", [1e300, -1e300, 1e-300])
@pytest.mark.parametrize("row", [0, 1, 5, 1000])
def test_one_wild_value_does_no_lasting_harm(name, value, row):
    points, labels = planted(6, 4000, width=3, margin=0.1)
    points[:, 2] *= np.arange(4000) > 3
    clean = make(name).run(as_batch(points, labels))
    points[row, [0, 2]] = value
    scores = make(name).run(as_batch(points, labels))
    assert np.isfinite(scores).all()
    assert error(scores, labels, 2000) < error(clean, labels, 2000) + 0.01


@every_learner
def test_units_do_not_matter(name):
    points, labels = planted(7, 3000, width=3, margin=0.1)
    points = np.column_stack([points * [1e6, 1e-3, 1] + [3e7, 0, -50], np.full(3000, 7.0)])
    assert error(make(name).run(as_batch(points, labels)), labels, 1000) < 0.03


@every_learner
def test_a_late_class_is_learned_and_the_others_are_kept(name):
    rng = np.random.default_rng(8)
    labels = np.concatenate([[0, 1], rng.integers(2, size=1998), rng.integers(3, size=1500)])
    points = np.array([[0, 0], [8, 0], [0, 8]])[labels] + rng.normal(size=(3500, 2))
    learner = make(name)
    learner.run(as_batch(points[:2000], labels[:2000]))
    assert error(learner.run(as_batch(points[2000:], labels[2000:])), labels, 500) < 0.03


@every_learner
@pytest.mark.parametrize("before", ["absent", "constant"])
def test_a_late_feature_is_learned(name, before):
    rng = np.random.default_rng(9)
    labels = rng.integers(2, size=5000)
    points = np.column_stack([rng.normal(size=5000), (labels + rng.normal(0, 0.1, 5000)) * 1e4])
    points[:1000, 1], labels[:1000] = 0, np.arange(1000) % 2
    learner = make(name)
    learner.run(as_batch(points[:1000, : 1 + (before == "constant")], labels[:1000]))
    assert error(learner.run(as_batch(points[1000:], labels[1000:])), labels, 1000) < 0.05


@every_learner
def test_the_rest_of_a_row_is_used_when_a_number_is_missing(name):
    rng = np.random.default_rng(10)
    labels = np.append(0, rng.integers(2, size=2999))
    points = labels + rng.normal(0, 0.1, 3000)
    batch = as_batch(np.column_stack([points, 1e6 + rng.normal(size=3000)]), labels)
    kept = (batch.rows.indices == 0) | (rng.random(6000) < 0.75)
    bounds = np.concatenate([[0], np.cumsum(kept)])[batch.rows.indptr]
    batch = batch._replace(rows=Rows(bounds, batch.rows.indices[kept], batch.rows.data[kept]))
    assert error(make(name).run(batch), labels, 1000) < 0.03


@pytest.mark.parametrize("name", LINEAR)
def test_the_linear_rule_gives_the_learners_predictions(name):
    batch, learner = untidy(11), make(name)
    learner.run(batch.take(slice(1500)))
    later = unlabelled(batch.take(np.arange(1500, 2600)))
    later.rows.data[::50] *= np.where(batch.kinds[later.rows.indices[::50]] == NUMBER, 1e9, 1)
    expected = learner.run(later).argmax(axis=1)
    assert set(expected) == {0, 1, 2}
    np.testing.assert_array_equal(apply(learner.linear(), later.rows).argmax(axis=1), expected)


@pytest.mark.parametrize("name", MIXED)
def test_adopting_a_rule_with_new_features_and_classes(name):
    points, labels = planted(12, 600, width=4, classes=3)
    points = points * [1e3, 1, 1e-3, 1] + [5e3, 0, 0, 0]
    teacher, pupil = make(name), make(name)
    teacher.run(as_batch(points, labels))
    pupil.run(as_batch(points[:100, :2], labels[:100] % 2))
    pupil.adopt(Linear(*(part.copy() for part in teacher.linear())))
    asked = unlabelled(as_batch(points, labels))
    np.testing.assert_array_equal(pupil.run(asked).argmax(axis=1), teacher.run(asked).argmax(axis=1))


@pytest.mark.parametrize("name", ["auto", *MIXED])
def test_many_classes(name):
    labels = np.arange(2100) % 21
    points = 4 * np.eye(21)[labels] + np.random.default_rng(13).normal(0, 0.3, (2100, 21))
    learner = make(name)
    assert error(learner.run(as_batch(points, labels)), labels, 500) < 0.03
    assert np.mean(apply(learner.linear(), Rows.dense(points)).argmax(axis=1) != labels) < 0.03
    assert len(learner.linear().bias) == 21
