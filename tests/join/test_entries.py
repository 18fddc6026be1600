import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_perc.core.arrays import Rows, Spans
from stream_perc.core.examples import Examples, Origins
from stream_perc.join.entries import pack, unpack

DECIMALS = st.integers(-(2**33), 2**33).flatmap(lambda n: st.sampled_from([n, n / 100, n / 1e6, -0.0]))
VALUES = [DECIMALS, st.floats(allow_nan=False, allow_infinity=False)]
FEATURES = [st.integers(0, top) for top in (3, 40, 70_000, 2**31 - 1)]
ROW = st.one_of(st.dictionaries(keys, values, max_size=12) for keys in FEATURES for values in VALUES)
ORIGIN = st.tuples(
    st.none() | st.binary(max_size=40), st.booleans(), st.integers(-1, 999), st.integers(0, 2**62)
)


def round_trip(rows, origins):
    with np.errstate(over="ignore"):
        entries, starts = pack(Examples.of(rows, np.zeros(rows.size, np.int32), origins=origins))
        return unpack((entries, entries), np.zeros(rows.size, np.int64), starts[:-1])


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.tuples(ROW, ORIGIN), min_size=1, max_size=4))
def test_an_event_comes_back_bit_for_bit(events):
    cells = [sorted(row.items()) for row, _ in events]
    feature = np.array([j for row in cells for j, _ in row], np.int32)
    rows = Rows(
        np.cumsum([0, *map(len, cells)]), feature, np.array([x for row in cells for _, x in row], float)
    )
    ids, literal, partition, offset = zip(*(origin for _, origin in events), strict=True)
    origins = Origins(Spans.of(ids), np.array(literal), np.array(partition, np.int32), np.array(offset))

    rows_back, origins_back = round_trip(rows, origins)

    assert [part.tobytes() for part in rows_back] == [part.tobytes() for part in rows]
    assert origins_back.ids.tolist() == list(ids)
    assert [part.tolist() for part in origins_back[1:]] == [part.tolist() for part in origins[1:]]


def test_twenty_numbers_take_little_more_than_their_values():
    points = np.random.default_rng(0).normal(size=(50, 20))
    origins = Origins.numbered(50)._replace(ids=Spans.of([b"e%07d" % i for i in range(50)]))
    for values, size in [(points, 232), (points.round(4), 152)]:
        with np.errstate(over="ignore"):
            assert (
                8 * pack(Examples.of(Rows.dense(values), np.zeros(50, np.int32), origins=origins))[1][-1]
                == 50 * size
            )
