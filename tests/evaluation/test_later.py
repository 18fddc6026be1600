import sys

import pytest

from stream_perc.evaluation.baselines.lazy_imports import put_off


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "heavy").mkdir()
    (tmp_path / "heavy/__init__.py").write_text("")
    (tmp_path / "heavy/sums.py").write_text("def twice(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("heavy", "heavy.sums"):
        sys.modules.pop(name, None)


def test_a_package_is_imported_only_when_it_is_used(package):
    with put_off("heavy"):
        from heavy import sums
        from heavy.sums import twice
    assert "heavy" not in sys.modules
    assert (sums.twice(2), twice(3)) == (4, 6)
    assert sys.modules["heavy.sums"].__file__.endswith("sums.py")


def test_it_may_be_used_within_the_block(package):
    with put_off("heavy"):
        from heavy.sums import twice

        assert twice(2) == 4
    assert sys.modules["heavy.sums"].twice(1) == 2
