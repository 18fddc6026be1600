"""Request bodies, read and answered within limits of size, time and memory."""

import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import Executor

from aiohttp import web

from stream_perc.web.guard import HttpError

MAX_BODY = 8 * 2**20
MAX_HELD = 16 * MAX_BODY
MAX_EVENTS = 500_000
TIMEOUT_SECONDS = 30
LARGE_BODY = 64 * 2**10
PAUSE_FACTOR = 3
"""After a large body the next waits this many times as long as it took: a quarter of a core at most."""

Answer = Callable[[object], bytes]


class BodyReader:
    """Counts the bytes held, not the requests, so that slow clients cannot shut the others out."""

    def __init__(self) -> None:
        self._held_bytes = 0
        self._large_lock = asyncio.Lock()
        self._next_large_time = 0.0

    async def answer(self, request: web.Request, executor: Executor, answer: Answer) -> bytes:
        """Call `answer` with the request's JSON, on another thread."""
        # A browser sends this type to another site only after asking it, and we never say yes.
        if request.content_type != "application/json":
            raise HttpError(415, "the Content-Type must be application/json")
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise HttpError(415, "the body must not be compressed")
        _check_size(request.content_length or 0)
        body = bytearray()
        try:
            await self._read_into(body, request)
            if len(body) > LARGE_BODY:
                return await self._answer_large(body, answer)
            return await asyncio.get_running_loop().run_in_executor(executor, lambda: answer(_parse(body)))
        finally:
            self._held_bytes -= len(body)

    async def _answer_large(self, body: bytearray, answer: Answer) -> bytes:
        """Large bodies hold the interpreter for long, so they go one at a time, and apart from small ones."""

        def timed() -> bytes:
            start = time.thread_time()
            try:
                return answer(_parse(body))
            finally:
                self._next_large_time = time.monotonic() + PAUSE_FACTOR * (time.thread_time() - start)

        async with self._large_lock:
            await asyncio.sleep(self._next_large_time - time.monotonic())
            return await asyncio.to_thread(timed)

    async def _read_into(self, body: bytearray, request: web.Request) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._held_bytes += len(chunk)
                    _check_size(len(body))
                    if self._held_bytes > MAX_HELD:
                        raise HttpError(503, "too many requests are waiting: try again")
        except TimeoutError:
            raise HttpError(408, f"the body did not arrive within {TIMEOUT_SECONDS} seconds") from None
        except (ConnectionError, web.RequestPayloadError):
            raise HttpError(400, "the body was cut short") from None


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise HttpError(413, f"the body is over {MAX_BODY // 2**20} MiB: send fewer events at a time")


def _parse(body: bytearray) -> object:
    """With the standard library, which takes NaN and a byte-order mark, as events on a topic may have."""
    try:
        return json.loads(body)
    except RecursionError:
        raise HttpError(400, "the body is nested too deeply") from None
    except ValueError as error:
        raise HttpError(400, f"the body is not JSON: {error}") from None


def as_list(value: object) -> list[object]:
    """An event, or a list of them, as a list."""
    events = value if isinstance(value, list) else [value]
    if len(events) > MAX_EVENTS:
        raise HttpError(413, f"the list is over {MAX_EVENTS:,} events: send fewer at a time")
    return events
