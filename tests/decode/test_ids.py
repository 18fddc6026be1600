import pytest

from stream_perc.decode.ids import id_in_key


@pytest.mark.parametrize("number", [b"1e999", b"-1e999", b"1" + b"0" * 30])
def test_a_huge_number_in_a_key_is_spelled_as_in_an_event(number):
    key = b'{"id": %s, "shop": "a"}' % number
    assert id_in_key(key, ["id"]) == (number, True)
    assert id_in_key(key, ["id", "shop"]) == (b'[%s,"a"]' % number, True)
