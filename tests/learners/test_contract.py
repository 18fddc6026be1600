"""What all nine learners promise."""

from itertools import pairwise, starmap

import numpy as np
import pytest

from stream_perc.core.arrays import Rows
from stream_perc.core.examples import LEVEL, NUMBER, WORD, Examples, Origins
from stream_perc.core.packing import digest, pack, unpack
from stream_perc.learners.base import Linear
from stream_perc.learners.factory import make_learner
from stream_perc.learners.serving import Serving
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


def reloaded(name, learner):
    clone = make(name)
    clone.restore(unpack(pack(learner.state())))
    return clone


def assert_goes_on_as_if_restored(name, learner, batch):
    clone = reloaded(name, learner)
    scores = learner.run(batch)
    np.testing.assert_array_equal(clone.run(batch), scores)
    assert digest(clone.state()) == digest(learner.state())
    return scores


def blobs(seed, labels):
    """Each class lies about an axis of its own."""
    labels = np.array(labels)
    return 6 * np.eye(5)[labels] + np.random.default_rng(seed).normal(size=(len(labels), 5)), labels


@every_learner
@pytest.mark.parametrize("after", [100, 1900])
def test_forgotten_features_change_no_score(name, after):
    batch, learner = untidy(14), make(name)
    learner.run(batch.take(slice(after)))
    forgotten = np.arange(1, min(len(batch.kinds), 512), 2)
    learner.forget_features(np.append(forgotten, 10**6))
    later = unlabelled(batch.take(np.arange(after, after + 300)))
    numbers = np.arange(len(batch.kinds), dtype=np.int32)
    numbers[forgotten] = -1
    without = later._replace(rows=later.rows.mapped(numbers))
    np.testing.assert_array_equal(learner.run(later), learner.run(without))
    assert_goes_on_as_if_restored(name, learner, batch.take(slice(after, None)))


@every_learner
def test_nothing_of_a_forgotten_feature_is_stored(name):
    points, labels = planted(15, 200, width=3)
    points[:, 1] = 123456.789
    learner, value = make(name), np.float64(123456.789).tobytes()

    def holds(part):
        if isinstance(part, dict):
            return any(map(holds, part.values()))
        return isinstance(part, np.ndarray) and value in part.tobytes()

    learner.run(as_batch(points, labels))
    assert holds(learner.state())
    learner.forget_features(np.array([1]))
    assert not holds(learner.state())


@every_learner
def test_the_numbers_of_forgotten_features_serve_others(name):
    learner, (points, labels) = make(name), planted(16, 1000, width=3, margin=0.1)
    learner.run(as_batch(points * 1e6 + 1e7, labels))
    learner.forget_features(np.arange(3))
    labels = np.random.default_rng(16).integers(2, size=3000).astype(np.int32)
    levels = Examples.of(
        Rows(np.arange(3001), labels, np.ones(3000)), labels, kinds=np.full(3, LEVEL, np.uint8)
    )
    scores = assert_goes_on_as_if_restored(name, learner, levels)
    assert error(scores, labels, 300) < 0.02


def test_forgotten_terms_make_room():
    learner, labels = make("auto"), np.arange(500, dtype=np.int32) % 2
    rows = Rows(np.arange(501), np.arange(500, dtype=np.int32), np.ones(500))
    learner.run(Examples.of(rows, labels, kinds=np.full(500, LEVEL, np.uint8)))
    before = learner.run(asked := Examples.of(rows, labels * 0 - 1, kinds=np.full(500, LEVEL, np.uint8)))
    learner.forget_features(np.arange(401))
    assert learner.current.shared.terms.size[0] == 2 + 99
    np.testing.assert_allclose(np.diff(learner.run(asked)[401:]), np.diff(before[401:]), atol=0.3)
    assert len(learner.state()["current"]["members"]["additive"]["weights"]) == 2 + 99


@every_learner
@pytest.mark.parametrize("after", [100, 1200])
@pytest.mark.parametrize("mapping", [[1, 0], [2, 0, 3, 1], [0, -1, 1, 2], [-1, 1, -1, 0], [1, 0, 2, 0]])
def test_remapped_classes_keep_what_was_learned(name, after, mapping):
    mapping, learner = np.array(mapping, np.int32), make(name)
    old = np.arange(after) % len(mapping)
    old[7::12] = 1  # So it is commoner than class 3.
    learner.run(as_batch(*blobs(17, old)))
    learner.remap_classes(mapping)
    points, labels = blobs(18, np.resize(np.flatnonzero(mapping >= 0), 900))
    batch = as_batch(points, mapping[labels])
    asked = np.flatnonzero((labels != 3) | (mapping[1] != mapping[-1]))  # The rarer may be lost.
    at_once = learner.run(unlabelled(batch.take(asked)))
    assert at_once.shape[1] == mapping.max() + 1
    assert error(at_once, batch.labels[asked], len(asked)) < 0.06
    assert error(assert_goes_on_as_if_restored(name, learner, batch), batch.labels, 300) < 0.03


@every_learner
@pytest.mark.parametrize("mapping", [[], [-1, -1, -1], [-1, 0, -1], [0, 0, 0]])
def test_learning_goes_on_from_one_class_or_none(name, mapping):
    learner = make(name)
    learner.run(as_batch(*blobs(19, np.arange(600) % 3)))
    learner.remap_classes(np.array(mapping, np.int32))
    points, labels = blobs(20, np.arange(600) % 3 + 1)
    scores = assert_goes_on_as_if_restored(name, learner, as_batch(points, labels - 1))
    assert error(scores, labels - 1, 200) < 0.05


@every_learner
def test_retired_classes_leave_no_room_behind(name):
    points, labels = planted(21, 1500, margin=0.1)
    clean, littered = (Serving(ModelSettings(learner=name), None) for _ in range(2))
    junk = as_batch(points[:100], np.arange(2, 102))
    for serving in clean, littered:
        serving.run(as_batch(points[:1000], labels[:1000]))
    clean.run(as_batch(points[:100], labels[:100]))
    littered.run(junk)
    littered.remap_classes(np.append([0, 1], np.full(100, -1)).astype(np.int32))
    clean.start_over(None)
    for serving in clean, littered:
        scores = serving.run(as_batch(points[1000:], labels[1000:]))
        assert scores.served.shape == scores.perceptron.shape == (500, 2)
        assert error(scores.probabilities, labels, 300) < 0.08
    sizes = [len(pack(serving.state())) for serving in (clean, littered)]
    assert sizes[1] < (2.1 if name == "auto" else 1.3) * sizes[0]  # The junk may leave a pre-drift model.
