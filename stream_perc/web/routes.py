"""What each URL answers."""

import asyncio
import contextlib
import functools
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import msgspec
from aiohttp import web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from stream_perc.service.errors import ServiceUnavailable
from stream_perc.service.service import Service
from stream_perc.web import assets
from stream_perc.web.bodies import BodyReader, as_list
from stream_perc.web.cached import Cached
from stream_perc.web.guard import STATIC, HttpError
from stream_perc.web.history import History
from stream_perc.web.metrics import Report, ReportCollector

logger = logging.getLogger(__name__)

SCRAPE_SECONDS = 3
"""A scrape waits this long for a report, then gives the probes' gauges alone."""


class Controls(Protocol):
    """What a visitor may do to the demo's stream."""

    def state(self) -> dict[str, Any]: ...

    def change(self, request: object) -> None:
        """Apply a request's JSON, or raise a UserError that names the field."""


class Routes:
    def __init__(self, service: Service, controls: Controls | None) -> None:
        self._service, self._controls = service, controls
        self._bodies, self._history, self._metrics = BodyReader(), History(), ReportCollector(service)
        self._report = Cached(lambda: service.report(fingerprint=False), cpu_fraction=0.01, min_age=0.5)
        self._status = Cached(self._fetch_status, cpu_fraction=0.05, min_age=0.02)
        self._export = Cached(lambda: msgspec.json.encode(service.export()), cpu_fraction=0.05, min_age=0.02)
        self._scraped: tuple[object, bytes] = (None, b"")
        self._offered: Report | None = None
        # One thread predicts, so that however many clients ask, they take the model's lock one at a time.
        self._predictor = ThreadPoolExecutor(1, "predict")
        self._appenders = ThreadPoolExecutor(8, "append")

    def table(self) -> list[web.RouteDef]:
        files = {"/": "index.html", "/openapi.json": "openapi.json"} | {STATIC + n: n for n in assets.NAMES}
        return [
            *(web.get(path, functools.partial(assets.respond, name=name)) for path, name in files.items()),
            web.get("/api/status", self.status),
            web.get("/api/export", self.export),
            web.get("/api/dashboard", self.dashboard),
            web.get("/metrics", self.metrics),
            web.get("/healthz", self.healthz),
            web.get("/readyz", self.readyz),
            web.post("/predict", self.predict),
            web.post("/events", self.events),
            web.post("/api/demo", self.demo),
        ]

    async def record_history(self) -> None:
        while True:
            try:
                self._history.add(time.time(), await self._report.get())
            except ServiceUnavailable:
                pass
            except Exception:
                logger.exception("could not make the report")
            await asyncio.sleep(1)

    def close(self) -> None:
        for executor in (self._predictor, self._appenders):
            executor.shutdown(wait=False, cancel_futures=True)

    async def status(self, _request: web.Request) -> web.Response:
        report, text = await self._status.current()
        if report is not self._offered:
            # A scrape is then never older than a status that was read before it.
            self._offered = report
            self._report.offer(report)
        return _json(text)

    def _fetch_status(self) -> tuple[Report, bytes]:
        report = self._service.report(fingerprint=True)
        return report, msgspec.json.encode(report)

    async def export(self, _request: web.Request) -> web.Response:
        return _json(await self._export.current())

    async def dashboard(self, request: web.Request) -> web.Response:
        try:
            after = float(request.query.get("after", 0))
        except ValueError:
            raise HttpError(400, "'after' must be a number of seconds since 1970") from None
        view = {
            "report": await self._report.get(),
            "history": self._history.after(after),
            "demo": self._controls.state() if self._controls else None,
        }
        return _json(msgspec.json.encode(view))

    async def metrics(self, _request: web.Request) -> web.Response:
        report = None
        with contextlib.suppress(ServiceUnavailable, TimeoutError):
            report = await asyncio.wait_for(self._report.get(), SCRAPE_SECONDS)
        # Rendering would otherwise be half the cost of a scrape.
        if report is None or report is not self._scraped[0]:
            self._scraped = report, self._metrics.render(report)
        return web.Response(body=self._scraped[1], headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(self, _request: web.Request) -> web.Response:
        return _probe(self._service.alive(), "the service has work, and makes no progress")

    async def readyz(self, _request: web.Request) -> web.Response:
        reason = "the state is not restored or is behind, or Kafka does not answer"
        return _probe(self._service.ready(), reason)

    async def predict(self, request: web.Request) -> web.Response:
        def answer(value: object) -> bytes:
            predictions = b",".join(self._service.predict(as_list(value)))
            return b"[%b]" % predictions if isinstance(value, list) else predictions

        return _json(await self._bodies.answer(request, self._predictor, answer))

    async def events(self, request: web.Request) -> web.Response:
        def answer(value: object) -> bytes:
            self._service.append(events := as_list(value))
            return msgspec.json.encode({"accepted": len(events)})

        return _json(await self._bodies.answer(request, self._appenders, answer), 202)

    async def demo(self, request: web.Request) -> web.Response:
        def answer(value: object) -> bytes:
            if self._controls is None:
                raise HttpError(404, "only the demo has controls")
            self._controls.change(value)
            return msgspec.json.encode(self._controls.state())

        return _json(await self._bodies.answer(request, self._predictor, answer))


def _probe(good: bool, otherwise: str) -> web.Response:
    if not good:
        raise ServiceUnavailable(otherwise)
    return _json(b'{"ok":true}')


def _json(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")
