import numpy as np
import pytest

from stream_perc.core.arrays import Rows
from stream_perc.core.packing import pack, unpack
from stream_perc.join import label_join as join_module
from stream_perc.join import store
from stream_perc.join.clock import DAY
from stream_perc.join.label_join import LabelJoin
from stream_perc.join.rules import OUTCOMES, PLAN_WORDS
from stream_perc.settings import ModelSettings
from tests.join.naive import NaiveJoin, arrivals, event, label, steps, training_examples, update
from tests.streams import cuts

HOUR = DAY // 24
START = 1_790_000_000_000


def make(wait=None, default=-1, **settings):
    default_label = "no" if default >= 0 else None
    return LabelJoin(ModelSettings(label_wait=wait, default_label=default_label, **settings), default)


def counts(join):
    return {name: count for name, count in join.report().items() if name in OUTCOMES and count}


def muddle(seed, count=1500):
    """Events and labels over a few ids, so that every coincidence happens."""
    rng = np.random.default_rng(seed)
    times = (START + np.cumsum(rng.integers(0, 3, count))).tolist()
    ids = (np.arange(count) // 4 + rng.integers(0, 40, count)).tolist()
    codes = rng.choice([-1, -1, -1, 0, 1, 2], count).tolist()
    return [
        label(id, code, time) if code >= 0 and rng.random() < 0.8 else event(id, time, code)
        for id, code, time in zip(ids, codes, times, strict=True)
    ]


@pytest.fixture
def cramped(monkeypatch):
    """Compact the log, and pause a plan, after every few records."""
    monkeypatch.setattr(store, "MIN_GARBAGE", 4)
    monkeypatch.setattr(store, "_PIECE", 100)
    monkeypatch.setattr(join_module, "SPARE_STEPS", 1)


@pytest.mark.usefixtures("cramped")
@pytest.mark.parametrize("limit", [25, 10_000])
@pytest.mark.parametrize(("wait", "default"), [(None, -1), (90, -1), (90, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_it_does_what_the_plain_join_does(seed, wait, default, limit):
    items, naive = muddle(seed), NaiveJoin(wait, default, limit)
    join = make(wait, default, max_waiting=limit)

    assert steps(join, items, cuts(seed, len(items), 40)) == naive.run(items)
    assert counts(join) == +naive.counts
    assert join.waiting == len(naive.queue)


@pytest.mark.usefixtures("cramped")
@pytest.mark.parametrize("wait", [None, 90])
@pytest.mark.parametrize("seed", range(3))
def test_neither_batch_cuts_nor_restarts_change_anything(seed, wait, monkeypatch):
    monkeypatch.setattr(store, "MAX_STUBS", 30)
    rng, items = np.random.default_rng(seed), muddle(seed, 600)
    for i in rng.integers(0, len(items), 20):
        items[i] = items[i]._replace(time=items[i].time + int(rng.choice([-900, 1, 900])) * DAY)
    for i in rng.integers(0, len(items), 40):
        items[i] = update(items[i].id, int(rng.integers(-2, 2)), items[i].code, items[i].time)
    whole, restarted, taken = make(wait, 0, max_waiting=50), make(wait, 0, max_waiting=50), []

    for cut in cuts(seed, len(items), 150):
        taken += steps(restarted, items, [cut])
        state, restarted = unpack(pack(restarted.state())), make(wait, 0, max_waiting=50)
        restarted.restore(state)

    assert taken == steps(whole, items)
    assert pack(restarted.state()) == pack(whole.state())


def test_a_labelled_stream_goes_through_untouched():
    batch, join = arrivals([event("same", code=i % 2) for i in range(9)]), make()
    (plan,) = join.plans(batch)
    assert plan.examples is batch.examples
    assert join.state()["store"]["log"] == []


def test_a_label_joins_whether_it_comes_after_its_event_or_just_before():
    join = make()
    items = [event("a", START), label("b", 1, START), event("b", START), label("a", 0, START + 5 * HOUR)]
    assert steps(join, [*items, event("c")]) == [
        ("predict", 0, -1),
        ("predict", 2, 1),
        ("learn", 0, 0),
        ("predict", 4, -1),
    ]
    assert join.report()["share_joined"] == pytest.approx(2 / 3)


def test_a_label_from_days_before_is_not_taken_for_a_new_event_with_its_id():
    assert not training_examples(steps(make(), [label("a", 1, START), event("a", START + 3 * DAY)]))


def test_an_event_without_an_id_is_known_by_its_place():
    batch, join = arrivals([event(""), event(""), label("12:1", 1), label("0", 0)]), make()
    batch.examples.origins.ids.length[:2] = -1
    batch.examples.origins.partition[1] = 12
    (plan,) = join.plans(batch)
    assert (plan.examples.origins.offset.tolist(), plan.examples.labels.tolist()) == (
        [0, 1, 1, 0],
        [-1, -1, 1, 0],
    )


def test_the_median_delay():
    join = make()
    steps(
        join, [*(event(i, START) for i in range(101)), *(label(i, 0, START + i * 60_000) for i in range(101))]
    )
    assert join.report()["median_delay_seconds"] == pytest.approx(3000, rel=0.012)


def test_within_the_wait_the_last_label_counts_and_after_it_a_change_is_counted():
    join = make(HOUR, default=0)
    items = [event("a", START), event("b", START), event("c", START, code=1)]
    items += [label("a", 1, START + 1), label("a", 1, START + 2), label("a", 2, START + 3)]
    assert not training_examples(steps(join, items))

    assert training_examples(steps(join, [label("a", 1, START + HOUR), label("b", 1, START + HOUR)])) == [
        (0, 2),
        (1, 0),
        (2, 1),
    ]
    assert counts(join) == {"joined": 1, "repeated": 1, "defaulted": 1, "changed": 2}
    assert "Lengthen --label-wait" in join.warnings()[0]


@pytest.mark.parametrize("limit", [{"max_waiting": 3}, {"max_waiting_bytes": 3 * 80}])
def test_past_a_limit_the_oldest_is_dropped_and_never_given_the_default(limit):
    join = make(HOUR, default=0, **limit)
    taken = steps(join, [*(event(i, START) for i in range(5)), event("x", START + HOUR)])
    assert training_examples(taken) == [(2, 0), (3, 0), (4, 0)]
    assert counts(join) == {"dropped": 2, "defaulted": 3}
    assert "2 events were dropped" in join.warnings()[0]


@pytest.mark.parametrize("stray", [event("stray"), label("stray", 1), label("7", 1)])
@pytest.mark.parametrize(("position", "days"), [(0, 3650), (1, 3650), (300, 3650), (300, 1), (0, -3650)])
def test_one_stray_date_neither_ends_nor_holds_up_the_waits(stray, position, days):
    items = [event(i, START + 1000 * i) for i in range(1500)]
    items.insert(position, stray._replace(time=START + days * DAY))
    published = {}
    for kind, at, _ in steps(make(400_000, default=0), items):
        if kind == "predict":
            latest = at
        elif items[at].id != "stray":
            published[at] = items[latest].time - items[at].time
    assert len(published) == 1100
    assert set(published.values()) == {399_000}


@pytest.mark.parametrize("stray", [2**63 - 1, 2**63 - 10**6, 2**62, 253402300799999, 1 - 2**63, 0, 3 * START])
@pytest.mark.parametrize(
    ("position", "run"), [(0, 1), (0, 4), (0, 40), (50, 4), (50, 40), (700, 4), (700, 300)]
)
def test_a_run_of_wild_dates_neither_ends_nor_holds_up_the_waits(stray, position, run):
    items = [event(i, START + 1000 * i) for i in range(1500)]
    items[position:position] = [event(f"stray {i}", stray) for i in range(run)]
    items.insert(position + run + 20, label(position + 5, 1, START + 1000 * (position + 20)))
    waits, codes, latest = {}, {}, 0
    for kind, at, code in steps(make(400_000, default=0), items):
        if kind == "predict":
            latest = latest if items[at].time == stray else at
        elif items[at].time != stray:
            waits[items[at].id], codes[items[at].id] = items[latest].time - items[at].time, code
    assert (len(waits), set(waits.values())) == (1100, {399_000})
    assert [id for id, code in codes.items() if code] == [str(position + 5)]


@pytest.mark.parametrize("time", [2**63 - 1, 2**63 - 10**7, 1 - 2**63])
def test_a_stored_clock_that_believed_a_wild_date_goes_on(time):
    join = make(10_000, default=0)
    steps(join, [event("stray", time)])
    state, join = unpack(pack(join.state())), make(10_000, default=0)
    state["clock"] |= {"watermark": time, "last_outlier": time, "outliers": 3}
    join.restore(state)
    items = [event("stray"), *(event(i, START + 1000 * i) for i in range(30))]
    assert sorted(training_examples(steps(join, items, [slice(1, None)]))) == [(i, 0) for i in range(21)]


@pytest.mark.parametrize("wait", [2**63 - 1, 10**30])
def test_the_longest_waits_never_end(wait):
    assert not training_examples(
        steps(make(wait, default=0), [event(i, START + i * DAY) for i in range(200)])
    )


def test_wide_events_end_their_waits_in_bounded_plans():
    join, width = make(HOUR, default=0), PLAN_WORDS // 16
    wide = arrivals([event(i, START) for i in range(40)])
    wide = wide._replace(examples=wide.examples._replace(rows=Rows.dense(np.full((40, width), np.pi))))
    list(join.plans(wide))
    sizes = [len(plan.examples.labels) for plan in join.plans(arrivals([event("later", START + HOUR)]))]
    assert sizes == [16, 16, 9]


def test_a_stray_event_is_learned_in_the_end_and_named_in_a_warning():
    join = make(10_000, default=0)
    items = [event(i, START + 1000 * i + (i == 5) * 3650 * DAY) for i in range(40)]
    assert (5, 0) in training_examples(steps(join, items))
    assert "far ahead" in join.warnings()[0]


def test_a_real_gap_is_believed_once_a_few_events_agree_and_comes_in_bounded_plans():
    join = make(HOUR, default=0)
    steps(join, [event(i, START) for i in range(30_000)])
    after = arrivals([event(f"later {i}", START + 90 * DAY) for i in range(4)])
    sizes = [len(plan.examples.labels) for plan in join.plans(after)]
    assert max(sizes) < 10_000
    assert (join.waiting, counts(join)) == (4, {"defaulted": 30_000})


def test_labels_that_carry_another_clock_end_no_wait():
    join = make(HOUR, default=0)
    items = [*(event(i, START) for i in range(20)), *(label(i, 1, START + 900 * DAY) for i in range(10))]
    assert not training_examples(steps(join, items))
    assert counts(join) == {"joined": 10}


@pytest.mark.parametrize("told", [True, False])
def test_an_update_is_a_label_only_where_the_label_changed(told):
    join = make()
    changes = [(-1, -1), (-1, 1), (1, 1), (1, 0)]
    items = [event("a"), *(update("a", before if told else -2, code) for before, code in changes)]
    predictions = [("predict", i, -1) for i in range(5)]
    assert steps(join, items) == [*predictions[:3], ("learn", 0, 1), *predictions[3:]]
    assert counts(join) == {"joined": 1, "changed": 1}


def test_an_update_changes_the_label_that_a_row_was_inserted_with_within_its_wait():
    items = [event("a", START, code=0), update("a", 0, 1, START + 1), event("b", START + HOUR)]
    assert training_examples(steps(make(HOUR), items)) == [(0, 1)]
    join = make()
    assert training_examples(steps(join, items)) == [(0, 0)]
    assert "Give --label-wait" in join.warnings()[0]


def test_an_update_stands_in_for_an_insert_that_was_never_seen():
    assert training_examples(steps(make(), [update("a", -1, -1), update("a", -1, 1)])) == [(0, 1)]


def test_only_conversions_without_a_default_is_warned_of_with_both_options():
    items = [*(event(i, START) for i in range(500)), *(label(i, 0, START) for i in range(5))]
    bare, mended, mixed = make(), make(HOUR, default=1), make()
    for join, stream in [(bare, items), (mended, items), (mixed, [*items, label(9, 1)])]:
        steps(join, stream)
    assert "--label-wait and --default-label" in bare.warnings()[0]
    assert mended.warnings() == mixed.warnings() == []


@pytest.mark.parametrize(
    ("wait", "items", "words"),
    [
        (HOUR, [event("a")], "--time"),
        (None, [label(i, i % 2) for i in range(20)], "met no event"),
        (None, [event("a"), event("a"), label("a", 0)], "the same id"),
    ],
)
def test_warnings(wait, items, words):
    join = make(wait)
    steps(join, items)
    assert [words in warning for warning in join.warnings()] == [True]


def test_memory_is_given_back_and_old_memos_are_forgotten(monkeypatch):
    monkeypatch.setattr(store, "MIN_GARBAGE", 500)
    monkeypatch.setattr(store, "MAX_STUBS", 100)
    join = make()
    steps(join, [item for i in range(5000) for item in (event(i), label(i, 0))])
    assert sum(map(len, join.state()["store"]["log"])) < 1000
    steps(join, [label(4950, 0), label(0, 0)])
    assert counts(join) == {"joined": 5000, "repeated": 1, "unmatched": 1}


def test_what_decides_is_what_waits():
    def decides(*items):
        join = make()
        steps(join, items)
        return join.state(hashed_only=True)

    assert decides(event("a", START)) == decides(event("a", START + 5))
    assert decides(event("a"), label("a", 0)) == decides(event("a", code=0))
    others = [event("b")], [event("x", code=0), event("a")], [event("a"), label("b", 0)]
    assert all(decides(*items) != decides(event("a")) for items in others)
