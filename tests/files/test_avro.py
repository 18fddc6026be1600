import pytest

from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.errors import UserError
from stream_perc.files import avro
from tests.files.reading import read
from tests.files.writing import container

FIELDS = {"note": "string", "tags": {"type": "array", "items": "long"}}
RECORDS = [{"note": f"n{i}", "tags": list(range(i % 4))} for i in range(50)]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"])
@pytest.mark.parametrize("block", [30, 10_000])
def test_every_codec_in_any_blocks(tmp_path, any_blocks, monkeypatch, codec, block):
    monkeypatch.setattr(avro, "_MOST_ROWS", 16)
    assert read(tmp_path, container(FIELDS, RECORDS, codec=codec, sync_interval=block)).rows == RECORDS


def test_a_record_over_the_limit_is_rejected_alone(tmp_path):
    got = read(tmp_path, container(FIELDS, [RECORDS[1], {"note": "x" * MAX_BYTES, "tags": []}, RECORDS[2]]))
    assert got.rows == [RECORDS[1], None, RECORDS[2]]
    assert "over the limit" in got.problems[0]


def test_records_that_make_too_much_json_together_are_read_in_halves(tmp_path):
    records = [{"n" * 100_000: i} for i in range(100)]
    assert read(tmp_path, container({"n" * 100_000: "long"}, records)).rows == records


def test_a_block_over_the_limit_or_cut_short_is_refused(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="cut short"):
        read(tmp_path, container(FIELDS, RECORDS)[:-20])
    monkeypatch.setattr(avro, "MAX_BLOCK", 1000)
    with pytest.raises(UserError, match="over the limit"):
        read(tmp_path, container(FIELDS, [{"note": "x" * 2000, "tags": []}], codec="deflate"))
