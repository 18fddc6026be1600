import pytest

from stream_perc.explain import gradient_descent


@pytest.fixture(autouse=True)
def short_descents(monkeypatch):
    monkeypatch.setattr(gradient_descent, "MAX_PASSES", 300)
