"""The HTTP server, on a thread of its own."""

import asyncio
import contextlib
import ipaddress
import logging
import socket
import threading
from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stream_perc.errors import UserError
from stream_perc.service.errors import ServiceUnavailable
from stream_perc.service.service import Service
from stream_perc.web import assets
from stream_perc.web.guard import Guard, HttpError
from stream_perc.web.routes import Controls, Routes

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 512
"""The oldest are closed past this, so that idle clients cannot take the files that Kafka's sockets need."""

# The hash is that of the empty text: plotly makes an empty <style> and fills it by script.
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextlib.contextmanager
def serve(
    service: Service,
    listen: str,
    token: str | None,
    controls: Controls | None = None,
    hosts: Collection[str] = (),
) -> Iterator[str]:
    """Answer at `listen` (HOST:PORT) until the block ends. Gives the URL."""
    with _bind(listen) as listener:
        host, port = listener.getsockname()[:2]
        guard = Guard(ipaddress.ip_address(host).is_loopback, (token or "").strip() or None, hosts)
        if not guard.loopback and not guard.token:
            logger.warning("only /metrics and the probes will answer on %s: set STREAM_PERC_TOKEN", listen)
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        loop, stop = runner.get_loop(), asyncio.Event()

        def run() -> None:
            with runner:
                runner.run(_run(Routes(service, controls), guard, listener, stop))

        thread = threading.Thread(target=run, name="http", daemon=True)
        thread.start()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logger.info("listening on %s", url)
        try:
            yield url
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join(2)


def _bind(listen: str) -> socket.socket:
    try:
        address = urlsplit(f"//{listen}")
        host, port = address.hostname, address.port
    except ValueError:
        host = port = None
    if not host or port is None:
        raise UserError(f"--listen takes HOST:PORT, such as 127.0.0.1:9464 or 0.0.0.0:9464, not {listen!r}")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(
            f"cannot listen on {listen}: {error.strerror}; choose another with --listen"
        ) from None


async def _run(routes: Routes, guard: Guard, listener: socket.socket, stop: asyncio.Event) -> None:
    app = web.Application(middlewares=[_guarded(guard)])
    app.add_routes(routes.table())
    # Our own faults are logged by the middleware. aiohttp would add clients' malformed bytes, headers too.
    silent = logging.Logger("aiohttp", logging.CRITICAL)
    runner = web.AppRunner(app, logger=silent, access_log=None, auto_decompress=False, shutdown_timeout=0.5)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    assert runner.server is not None
    background = list(map(asyncio.create_task, [routes.record_history(), _limit_connections(runner.server)]))
    await stop.wait()
    for task in background:
        task.cancel()
    await runner.cleanup()
    routes.close()


async def _limit_connections(server: web.Server) -> None:
    while True:
        await asyncio.sleep(0.5)
        for connection in server.connections[:-MAX_CONNECTIONS]:
            if connection.transport:
                connection.transport.abort()


def _guarded(guard: Guard) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            guard.check(request.path, request.host, request.headers.get("Authorization", ""))
            response = await handler(request)
        except Exception as error:
            response = await _refuse(request, error)
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return guarded


async def _refuse(request: web.Request, error: Exception) -> web.Response:
    status, message, headers = 500, "the service met a fault, which is in its log", {}
    match error:
        case HttpError():
            status, message = error.status, str(error)
        case UserError():
            status, message = 400, str(error)
        case ServiceUnavailable():
            status, message = 503, str(error)
        case web.HTTPException():
            status, message = error.status, f"{error.reason.lower()}: see /openapi.json"
            headers = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
        case _:
            logger.error("could not answer %r", request.path, exc_info=error)
    if status == 401 and request.path == "/" and "text/html" in request.headers.get("Accept", ""):
        # The page holds no data, and is what asks for the token.
        response = await assets.respond(request, "index.html", status)
    else:
        response = web.json_response({"error": message}, status=status, headers=headers)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
