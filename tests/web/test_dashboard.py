"""The page, in real Chromium."""

import pytest
from playwright.sync_api import expect

from stream_perc.settings import ModelSettings
from stream_perc.web.server import serve
from tests.evaluation.streams import logistic_stream, with_late_labels
from tests.web.support import Client, demo, events, eventually, make_broker, served, write

expect.set_options(timeout=90_000)

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a breach of the content policy, or a request to anywhere else."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request))
    yield page
    page.close()
    assert faults == []


def test_the_controls_change_the_verdict(page):
    with demo("separable", rate=2500) as client:
        page.goto(client.url)
        verdict = page.locator("#verdict")
        expect(verdict).to_have_text("converged")
        expect(page.locator("#standing")).to_contain_text("ahead of always guessing the majority class")
        page.get_by_label("Bend the boundary").check()
        expect(verdict).to_have_text("nonlinear")
        expect(page.locator("#witness tbody tr").first).to_be_visible()
        page.get_by_label("Bend the boundary").uncheck()
        page.get_by_label("Label noise").fill("0.1")
        expect(verdict).to_have_text("noisy")

        def drifts():
            """At this pace the verdict lasts under two seconds, so the page may miss one."""
            page.get_by_role("button", name="Cause drift").click()
            page.wait_for_timeout(1000)
            return verdict.inner_text() == "drifting"

        eventually(drifts, 60)


def test_the_page_updates_and_hostile_text_stays_text(page):
    broker = make_broker()
    with served(broker, baselines="none") as client:
        page.goto(client.url)
        expect(page.locator("#standing")).to_contain_text("0 events so far")
        expect(page.locator("#demo")).to_be_hidden()
        stream = [
            {"id": f"{MARKUP}{e['id']}", "label": MARKUP + e["label"], MARKUP: e["x"], "y": e["y"]}
            for e in events("noisy", 400)
        ]
        write(broker, [*stream, {"id": MARKUP, "x": 1, "label": {MARKUP: 1}}, {"id": "waits", "y": 1}])
        expect(page.locator("#standing")).to_contain_text("of 399 wrong")
        for panel in ("classes", "features", "witness", "fields"):
            expect(page.locator(f"#{panel}")).to_contain_text(MARKUP)
        expect(page.locator("#rejections")).to_contain_text("0:400")
        expect(page.locator("#join")).to_contain_text("Events waiting for a label1")
        expect(page.locator("#bound-chart .js-line")).to_have_count(2)
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("window.ran") is None

        page.set_viewport_size({"width": 360, "height": 700})
        eventually(lambda: page.evaluate("document.documentElement.scrollWidth") <= 360, 20)
    expect(page.locator("#trouble")).to_contain_text("does not answer")


def test_the_page_shows_a_parallel_group_as_one(page):
    broker = make_broker(2)
    write(broker, events("separable", 400), 0)
    write(broker, events("noisy", 600), 1)
    with served(broker, baselines="none", parallel=True) as client:
        page.goto(client.url)
        expect(page.locator("#standing")).to_contain_text("of 998 wrong")
        expect(page.locator("#partitions td:nth-child(2)")).to_have_text(["separable", "noisy"])


def test_the_page_asks_for_the_token_and_a_fresh_tab_has_history(page, service):
    with serve(service, "127.0.0.1:0", "a-secret") as url:
        eventually(lambda: len(Client(url, "a-secret").get("/api/dashboard").json["history"]) >= 2)
        page.emulate_media(color_scheme="dark")
        page.goto(url)
        for token, shown in [("wrong", "The token is not"), ("a-secret", "A hyperplane fits")]:
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Open the dashboard").click()
            expect(page.get_by_text(shown)).to_be_visible()
        assert "from 0 s ago" not in page.locator("#timeline-start").inner_text()
        expect(page.locator("#margin-chart .scatterlayer .js-line")).to_have_count(2)
        expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 24)")


@pytest.mark.parametrize("intercept", [0.0, -5.0])
def test_with_late_labels_and_a_threshold_the_sentence_agrees_with_the_table(page, intercept):
    broker, rare = make_broker(), intercept < 0
    write(broker, with_late_labels(logistic_stream(0, 4000, intercept), 300))
    with served(broker, ModelSettings(positive="1", threshold=0.05), baselines="all") as client:
        client.report(lambda report: report["baselines"].get("river.Perceptron", {}).get("events") == 3399)
        page.goto(client.url)
        expect(page.locator("#baselines td:nth-child(2)")).to_have_text(["3,399"] * 6)
        expect(page.locator("#figures")).to_contain_text("Events4,000")
        sentence = page.locator("#standing").inner_text()
        rows = [row.split("\t") for row in page.locator("#baselines tbody tr").all_inner_texts()]
    best = (max if rare else min)(rows, key=lambda row: float(row[2].rstrip("%")))
    assert best == rows[0] and f"the best baseline, {best[0]} (" in sentence
    assert f"{best[2]} to our {best[3]}" in sentence and "behind" not in sentence
    assert ("of the rare class" in sentence, "average precision" in sentence) == (rare, rare)
