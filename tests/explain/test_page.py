"""The page, in real Chromium."""

import json

import pytest
from sklearn.datasets import load_iris

from stream_perc.cli.main import execute
from tests.explain.data import SIX, XOR, explained, table

MARKUP = '<b>a</b></script><img src=x onerror="window.ran=1">'


@pytest.fixture
def show(browser, tmp_path):
    """Fails the test on a script's error, an empty plot, or a request for anything else."""
    page, faults, requests = browser.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", requests.append)

    def opened(html):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        drawn = page.locator(".plot").evaluate_all(
            "all => all.map(plot => !!plot.querySelector('.trace, .hm'))"
        )
        assert len(drawn) > 3
        assert all(drawn)
        assert page.locator("section").count() == page.locator("section > h2 + .finding").count()
        return page

    yield opened
    page.close()
    assert (faults, len(requests)) == ([], 1)


def test_the_command_writes_a_page_with_the_proof(show, tmp_path, capsys):
    (tmp_path / "six.json").write_text(json.dumps(table(*SIX)))
    output = tmp_path / "six.html"
    assert (
        execute(["explain", str(tmp_path / "six.json"), "--scale=none", "--json", f"--output={output}"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["orders"]["given"] == 5
    page = show(output.read_text(encoding="utf-8"))
    assert "margin of 0.2791" in page.inner_text("#separator .finding")
    assert "stopped after 5 updates" in page.inner_text("#proof .finding")
    assert page.locator("#proof .plot").count() == 4
    line = page.evaluate("document.getElementById('plot-plane').data.find(trace => trace.name == 'w*')")
    # The widest line, with the bias counted in its length, is x + y = 1.1.
    assert [x + y for x, y in zip(line["x"][:2], line["y"][:2], strict=True)] == pytest.approx([1.1] * 2)


def test_xor_gets_its_witness_and_the_pocket(show):
    page = show(explained(table(*XOR), scale="standard").html())
    assert "all 4 records of this witness" in page.inner_text("#separator .finding")
    assert "pocket ended at 25%" in page.inner_text("#pocket .finding")


def test_the_users_text_stays_text(show):
    points, labels = load_iris(return_X_y=True)
    events = [
        {"id": f"{MARKUP}{i}", "label": f"{label}{MARKUP}", MARKUP: point[2], "y": point[3]}
        for i, (point, label) in enumerate(zip(points.tolist(), labels.tolist(), strict=True))
    ]
    page = show(explained(events, title=MARKUP).html())
    assert page.inner_text("h1") == MARKUP
    assert MARKUP in page.inner_text("#separator table")
    for place in (
        "#plot-plane .legend",
        "#plot-plane .infolayer > [class^=g-][class$=title]",
        "#plot-means .xtick",
    ):
        assert any("<b>a</b></script>" in text for text in page.locator(place).all_text_contents())
    assert (page.locator("img, b").count(), page.evaluate("window.ran")) == (0, None)
