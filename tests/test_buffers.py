import numpy as np
import pytest

from stream_perc.core.arrays import Rows, Spans
from stream_perc.core.buffers import MAX_PARTS, ExampleBuffer
from stream_perc.core.examples import Examples, Origins, StoredOrigins
from stream_perc.core.state import SchemaError, Stateful


def numbered(first, count):
    """Example n has the label n, the id n, and n % 3 entries that are all n."""
    numbers = np.arange(first, first + count, dtype=np.int32)
    indices = np.array([j for n in numbers for j in range(n % 3)], np.int32)
    rows = Rows(np.append(0, np.cumsum(numbers % 3)), indices, np.repeat(numbers, numbers % 3).astype(float))
    origins = Origins.numbered(count)._replace(ids=Spans.of([b"%d" % n for n in numbers]))
    return Examples.of(rows, numbers, origins=origins)


def numbers_in(examples):
    rows, numbers = examples.rows, examples.labels.tolist()
    assert [rows.data[a:b].tolist() for a, b in zip(rows.indptr, rows.indptr[1:], strict=False)] == [
        [n] * (n % 3) for n in numbers
    ]
    return numbers


def test_a_buffer_holds_what_a_list_would():
    rng, buffer, expected = np.random.default_rng(0), ExampleBuffer(), []
    for step in range(3 * MAX_PARTS):
        part = numbered(5 * step, rng.integers(5))
        which = np.flatnonzero(rng.random(part.size) < 0.7) if step % 2 else None
        buffer.append(part, which)
        expected += numbers_in(part if which is None else part.take(which))
        if step % 7 == 0:
            count = min(int(rng.integers(6)), buffer.size)
            assert [n for old in buffer.drop_oldest(count) for n in numbers_in(old)] == expected[:count]
            del expected[:count]
        if step == 2 * MAX_PARTS:
            buffer.keep(np.arange(0, buffer.size, 2))
            expected = expected[::2]
        assert buffer.size == len(expected)
    assert numbers_in(buffer.held) == expected
    assert buffer.held.origins.ids.tolist() == [b"%d" % n for n in expected]

    restored = ExampleBuffer()
    restored.restore(buffer.state())
    assert (restored.size, numbers_in(restored.held)) == (len(expected), expected)
    buffer.drop_oldest(buffer.size)
    assert numbers_in(buffer.held) == []


def test_copied_rows_let_go_of_their_batch():
    buffer, batch = ExampleBuffer(), numbered(0, 9)
    buffer.append(batch, np.array([2, 5]))
    assert not np.shares_memory(buffer.held.rows.data, batch.rows.data)
    assert not np.shares_memory(buffer.held.origins.ids.data, batch.origins.ids.data)


def test_stored_origins_come_back_and_are_checked():
    class Holder(Stateful):
        schema = {"origins": StoredOrigins()}
        origins = None

    first, second = Holder(), Holder()
    first.origins = Origins.numbered(3)._replace(ids=Spans.of([b"a", None, b"bc"])).take(np.array([2, 1]))
    second.restore(state := first.state())
    assert [second.origins.describe(i) for i in range(2)] == [{"id": "bc"}, {"id": 2}]
    state["origins"]["ids"]["lengths"][0] += 1
    with pytest.raises(SchemaError, match="origins: ids: has lengths"):
        second.restore(state)
