import time

import pytest

from stream_perc.service import service as service_module

EVENTS = [{"id": i, "x": i % 7} for i in range(30)]


@pytest.mark.parametrize("parallel", [False, True])
def test_before_the_first_label_it_waits_for_the_label_topic(stage, caplog, monkeypatch, parallel):
    monkeypatch.setattr(service_module, "_MONITOR_SECONDS", 0.05)
    stage.send(EVENTS, 1)
    stage.send([], 1, topic="outcomes")
    with stage.service(label_topic="outcomes", parallel=parallel) as service:

        def warnings_once(ready):
            deadline = time.monotonic() + 20
            while not ready(report := service.report()):
                assert time.monotonic() < deadline
                time.sleep(0.02)
            return report["warnings"]

        stage.drain(service)
        (warning,) = warnings_once(
            lambda report: report["events"] and "waiting for labels on outcomes" in caplog.text
        )
        assert warning.endswith("waiting for labels on outcomes.")
        assert "--label" not in caplog.text

        stage.send([{"id": 1, "outcome": "paid"}], topic="outcomes")
        (warning,) = warnings_once(lambda report: report["rejected"])
        assert "missing or bad label in 'label' (1 so far): check --label." in warning
        assert warning.endswith("start over with `stream-perc reset --name events-perc`.")

        stage.send([{"id": 1, "label": "paid"}], topic="outcomes")
        assert warnings_once(lambda report: report["labelled"]) == []
