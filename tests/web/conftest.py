import pytest

from stream_perc.web.server import serve
from tests.web.support import Client, events, eventually, make_broker, running, write


@pytest.fixture(scope="module")
def service():
    """It has learned 300 events, and the tests that share it teach it nothing more."""
    broker = make_broker()
    write(broker, events("separable", 300))
    with running(broker, baselines="none") as service:
        eventually(lambda: service.report(False)["events"] == 300)
        yield service


@pytest.fixture(scope="module")
def client(service):
    with serve(service, "127.0.0.1:0", None) as url:
        yield Client(url)
