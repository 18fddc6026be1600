"""`stream-perc run` and `stream-perc demo`."""

import contextlib

from stream_perc.cli.given import Options, secret
from stream_perc.cli.models import read_saved, settings_over_saved
from stream_perc.cli.options import LISTEN, SCENARIOS
from stream_perc.cli.process import on_signals
from stream_perc.cli.settings import kafka_settings, registry, service_settings
from stream_perc.kafka.registry import LookupCancelled


def demo(given: Options) -> None:
    from stream_perc.demo.run import run_demo

    run_demo(given.get("scenario", SCENARIOS[0]), given.get("listen", LISTEN), secret("token", given))


def run(given: Options) -> None:
    settings, kafka = service_settings(given), kafka_settings(given)
    model = settings_over_saved(given, read_saved(given))
    schemas = registry(given)

    # Imported after the checks, so that a wrong option is refused at once.
    from stream_perc.cli.compiling import load_kernels
    from stream_perc.kafka.broker import KafkaBroker
    from stream_perc.service.service import Service
    from stream_perc.web.server import serve

    log = KafkaBroker(kafka)
    service = Service(log, settings, model, schemas, load_kernels)

    def stop() -> None:
        service.stop()
        if schemas:
            schemas.stop()

    on_signals(stop)
    web = serve(
        service, given.get("listen", LISTEN), secret("token", given), hosts=given.get("allow_host", ())
    )
    with contextlib.closing(log), web, contextlib.suppress(LookupCancelled):
        service.run()
