"""A batch that is too large, or that holds a record which raises an exception, is decoded in parts."""

import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from stream_perc import Classifier
from stream_perc.decode import decoder as decoding
from stream_perc.decode import parts
from stream_perc.decode.decoder import Decoder, largest
from stream_perc.decode.schemas import Schema
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.tables import Table
from stream_perc.errors import BadEvent, UserError
from stream_perc.files.event_file import EventFile
from stream_perc.files.settings import FileSettings
from tests.decode.reading import decode, ids_of, labels_of, named, reasons_of
from tests.decode.test_framing import avro, framed, record_of
from tests.decode.test_records import change
from tests.streams import as_records, messy, pipeline_for, predictions

PLAIN = [{"label": i % 2, "x": i} for i in range(9)]


@pytest.fixture
def small_parts(monkeypatch):
    def shrink(kept):
        monkeypatch.setattr(parts, "PART_BYTES", 4000)
        monkeypatch.setattr(parts, "KEPT_BYTES", kept)

    return shrink


@pytest.fixture
def poison(monkeypatch):
    """Any batch that holds the string `poison` raises the exception."""

    def raising(error):
        def to_nfc(cells):
            if b"poison" in cells.text.tobytes():
                raise error
            return cells

        monkeypatch.setattr(decoding, "to_nfc", to_nfc)

    return raising


def peak_of(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kept", [0, 100_000, 1 << 30])
def test_parts_give_the_same_predictions_and_model(small_parts, kept):
    stream = messy(1, 600)

    def outcome():
        pipeline = pipeline_for(learner="perceptron", events=EventSettings(copy=("level",)))
        asked = [{"x00": i / 50 - 3} for i in range(300)]
        return predictions(pipeline, stream), pipeline.predict(asked), pipeline.report()

    whole = outcome()
    small_parts(kept)
    assert len(decode(*stream).parts) > 10
    assert outcome() == whole


def test_a_batch_in_parts_can_be_read_as_a_whole(small_parts):
    stream = [*messy(2, 300), change("u", {"id": 1, "label": "old"}, {"id": 1, "label": "new"})]

    def seen():
        events = decode(*stream)
        columns = events.record_kind.tolist(), events.time.tolist(), largest(events).tolist(), ids_of(events)
        before = events.labels[events.label_before[-1]]
        assert events.examples.rows.indptr.tolist() == [0] * (len(stream) + 1)
        assert events.examples.classes > events.label.max()
        return columns, labels_of(events), before, events.rejections, named(events)

    whole = seen()
    small_parts(0)
    assert seen() == whole


def test_long_names_take_bounded_memory(monkeypatch):
    """These names come to 320 MB."""
    monkeypatch.setattr(parts, "KEPT_BYTES", 0)
    stream = [{"label": 1, f"{i:06}" + "k" * 990: [None] * 16_000} for i in range(20)]
    pipeline = pipeline_for(learner="perceptron")
    predictions(pipeline, PLAIN)
    published, peak = peak_of(lambda: predictions(pipeline, stream))
    assert len(published) == len(stream)
    assert peak < 200 << 20


def test_avro_that_expands_is_decoded_a_little_at_a_time():
    kind = record_of(
        "Row", x={"type": "array", "items": {"type": "enum", "name": "E", "symbols": ["s" * 999]}}
    )
    record = framed(1, avro(kind, {"x": ["s" * 999] * 1000}))
    events = decode(*[record] * 40, schemas={1: Schema("AVRO", json.dumps(kind))}.get)
    assert not events.rejections
    assert max(part.cells.text.size for _, part in events.split()) < 2 * parts.PART_BYTES


def test_the_reason_for_a_rejection_does_not_depend_on_the_names_before_it():
    wide = b'{"x":[%b0]' % (b"0," * 100_010)
    twice = wide + b',"x":1}'
    assert reasons_of(decode(twice)) == reasons_of(decode(wide.replace(b"0", b"null") + b"}", twice))[1:]


def test_an_exception_rejects_its_record_alone(poison):
    stream = [*PLAIN[:3], {"id": "a", "x": "poison"}, *PLAIN[3:], {"x": "poison"}]
    poison(KeyError("poison"))
    pipeline, clean = pipeline_for(learner="perceptron"), pipeline_for(learner="perceptron")
    outcome = pipeline.step(pipeline.decode(as_records(stream)))
    why = "malformed", "the record could not be decoded (KeyError)"
    assert outcome.rejections == {3: why, 10: why}
    assert outcome.predicted.tolist() == [0, 1, 2, *range(4, 10)]
    predictions(clean, PLAIN)
    assert pipeline.fingerprint() == clean.fingerprint()


@pytest.mark.parametrize("text", ["label,x\n1,2\n0,poison\n1\n1,3\n", "1 1:2\n0 1:1 2:1\n1 x\n1 1:3\n"])
def test_an_exception_rejects_a_row_of_a_table_alone(tmp_path, monkeypatch, text):
    def to_tape(table, *args, real=decoding.to_tape, **options):
        if 2 in table.numbers:
            raise IndexError
        return real(table, *args, **options)

    monkeypatch.setattr(decoding, "to_tape", to_tape)
    (tmp_path / "table").write_text(text)
    with EventFile(tmp_path / "table", FileSettings(), EventSettings()) as file:
        (events,) = (Decoder(file.events).decode(chunk.rows) for chunk in file.chunks())
    assert (list(events.rejections), ids_of(events)) == ([1, 2], [1, 2, 3, 4])
    assert [list(row.values()) for row in named(events)] == [[2], [3]]


def test_a_date_that_python_cannot_hold_rejects_its_row():
    days = pa.array([[0], [2**31 - 1], [1]], pa.list_(pa.int32())).cast(pa.list_(pa.date32()))
    table = Table(pa.record_batch({"days": days}), np.arange(3), typed=True)
    assert reasons_of(Decoder(EventSettings()).decode(table)) == [None, "malformed", None]


def test_an_exception_makes_a_bad_event_of_one_that_is_handed_over(poison):
    class Awkward(float):
        def __float__(self):
            raise ZeroDivisionError

    poison(KeyError())
    with pytest.raises(BadEvent, match="event 2: the record could not be decoded"):
        pipeline_for().predict([{"x": 1}, {"x": "poison"}])
    with pytest.raises(BadEvent, match="cannot be read"):
        Classifier("perceptron").learn_one({"x": Awkward()}, 1)


@pytest.mark.parametrize("kind", [MemoryError, OSError, ImportError, UserError])
def test_a_failure_of_the_process_rejects_nothing(poison, kind):
    poison(kind())
    with pytest.raises(kind):
        decode(*PLAIN, {"x": "poison"})


def test_whatever_the_registry_raises_passes_through():
    def schemas(*_):
        raise KeyError

    with pytest.raises(KeyError):
        decode(*PLAIN, framed(1, b""), schemas=schemas)
