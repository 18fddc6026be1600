"""`stream-perc run` and `stream-perc demo`."""

import contextlib

from stream_perc.cli.models import read_saved, settings_over_saved
from stream_perc.cli.option_sources import Options, secret
from stream_perc.cli.options import LISTEN, SCENARIOS
from stream_perc.cli.process import on_signals, use_one_heap
from stream_perc.cli.settings import kafka_settings, registry, service_settings
from stream_perc.kafka.registry import LookupCancelled


def demo(options: Options) -> None:
    from stream_perc.demo import scenarios
    from stream_perc.demo.run import Demo
    from stream_perc.web.server import serve

    scenario, token = scenarios.SCENARIOS[options.get("scenario", SCENARIOS[0])], secret("token", options)
    demo = Demo(scenario)
    on_signals(demo.service.stop)
    with serve(demo.service, options.get("listen", LISTEN), token, demo.controls) as url:
        print(f"{scenario.summary}\nWatch it learn at {url}/ and stop it with Ctrl-C.", flush=True)
        demo.run()


def run(options: Options) -> None:
    settings, kafka = service_settings(options), kafka_settings(options)
    model = settings_over_saved(options, read_saved(options))
    schemas = registry(options)
    use_one_heap()

    # Imported after the checks, so that a wrong option is refused at once.
    from stream_perc.cli.compiling import load_kernels
    from stream_perc.kafka.broker import KafkaBroker
    from stream_perc.service.service import Service
    from stream_perc.web.server import serve

    broker = KafkaBroker(kafka)
    service = Service(broker, settings, model, schemas, load_kernels)

    def stop() -> None:
        service.stop()
        if schemas:
            schemas.stop()

    on_signals(stop)
    web = serve(
        service, options.get("listen", LISTEN), secret("token", options), hosts=options.get("allow_host", ())
    )
    with contextlib.closing(broker), web, contextlib.suppress(LookupCancelled):
        service.run()
