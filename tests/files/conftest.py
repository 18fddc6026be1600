import pytest

from stream_perc.files import stream


@pytest.fixture(params=[7, 1 << 16], ids=["small blocks", "one block"])
def any_blocks(request, monkeypatch):
    """Nothing may depend on where the reads happen to end."""
    monkeypatch.setattr(stream, "BLOCK", request.param)
