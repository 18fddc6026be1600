"""The service, an in-process broker and a feeder, in one process."""

import contextlib
import itertools
import threading
import time

from stream_perc.demo.controls import DemoControls
from stream_perc.demo.scenarios import BLOCK, Scenario
from stream_perc.kafka.memory import MemoryBroker
from stream_perc.service.errors import ServiceUnavailable
from stream_perc.service.service import Service
from stream_perc.service.settings import ServiceSettings

TOPIC = "demo"
RATE = 500
"""Events a second: a verdict within a second, and a window of the certificate in four."""
RETENTION_BYTES = 16 << 20


class Demo:
    def __init__(self, scenario: Scenario, rate: float = RATE) -> None:
        broker = MemoryBroker(RETENTION_BYTES)
        broker.create(TOPIC)
        # At this pace river keeps up, so the baselines see every event.
        self.service = Service(broker, ServiceSettings(TOPIC, baselines="all"), scenario.settings)
        self.controls = DemoControls(scenario)
        self._events = scenario.events(changes=self.controls.changes)
        self._pause = BLOCK / rate
        self._ended = threading.Event()

    def run(self) -> None:
        """Until the service is stopped."""
        threading.Thread(target=self._feed, name="feeder", daemon=True).start()
        try:
            self.service.run()
        finally:
            self._ended.set()

    def _feed(self) -> None:
        # Time that is lost is not made up, so a slow machine gets a slower stream.
        due = 0.0
        while not self._ended.wait(max(0, due - time.monotonic())):
            due = time.monotonic() + self._pause
            if self.service.ready():
                with contextlib.suppress(ServiceUnavailable):
                    self.service.append(list(itertools.islice(self._events, BLOCK)))
