"""A connection to each broker, driven on the caller's own thread."""

import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from kafka import errors
from kafka.net.selector import NetworkSelector

from stream_perc.kafka.congestion import Throttle
from stream_perc.kafka.interface import BrokerUnavailable
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire.options import REQUEST_SECONDS, connection_options
from stream_perc.kafka.wire.private import Connections, socket_of

Node: TypeAlias = int | str

_NEVER_MS = 24 * 3_600_000
"""kafka-python's own time limit would cut off a large response that is still arriving."""


def _low_water(sock: socket.socket, size: int) -> None:
    """The socket may have been closed, and not every system has such a mark."""
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)


class _Selector(selectors.PollSelector):
    """kafka-python registers a socket anew for every wait, which under poll takes no system call."""

    def get_key(self, fileobj: Any) -> selectors.SelectorKey:
        # The usual error spells out the socket's addresses, and gives up the GIL for each.
        for key in self.get_map().values():
            if key.fileobj is fileobj:
                return key
        raise KeyError(fileobj)


class ConnectionPool:
    """It serves one thread at a time, but any thread may close it, which ends a call under way.

    A connection is given up once nothing has moved on it for REQUEST_SECONDS, which is also the longest that
    a throttle is waited out.
    """

    def __init__(self, settings: KafkaSettings, throttle: Throttle) -> None:
        self.settings, self.throttle = settings, throttle
        options = connection_options(settings)
        self._loop = NetworkSelector(selector=_Selector, slow_task_threshold_secs=0)
        self._connections = Connections(
            self._loop, reconnect_backoff_ms=0, reconnect_backoff_max_ms=0, **options
        )
        self._gathering: list[socket.socket] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def ready(self, node: Node) -> bool:
        """Whether a request can go to this broker now. Only `wait` ends a throttle."""
        if self._connection(node).paused:
            self.wait(0)
        if self._connection(node).paused:
            self.expire(node, 0)
        return not self._connection(node).paused

    def send(self, node: Node, request: Any) -> Any:
        """A future for the response. The response comes, and a large request leaves, only during `wait`."""
        while not self.ready(node):
            self.wait(1)
        connection = self._connection(node)
        with self._open():
            return connection.send_request(request, _NEVER_MS).add_callback(self._note_throttle)

    def gather(self, node: Node, size: int) -> None:
        """Have the system take in up to `size` bytes from a broker, from now until the next `wait`.

        Linux is slow to acknowledge what nobody reads, which stalls the broker, unless it is below the
        socket's low-water mark.
        """
        if sock := socket_of(self._connection(node)):
            _low_water(sock, size)
            self._gathering.append(sock)

    def wait(self, timeout: float) -> None:
        """Move bytes once, waiting at most `timeout` for there to be any."""
        with self._open():
            while self._gathering:
                _low_water(self._gathering.pop(), 1)
            self._loop.poll(timeout_ms=max(timeout, 0) * 1000)

    def expire(self, node: Node, since: float) -> None:
        """After a `wait`, disconnect if no byte has moved for too long, counting from `since` at the most."""
        transport = self._connection(node).transport
        if time.monotonic() - max(since, transport.last_activity if transport else 0) > REQUEST_SECONDS:
            self.disconnect(node)

    def disconnect(self, node: Node) -> None:
        """Fail every request to a broker that has not answered."""
        connection = self._connection(node)
        with self._open():
            connection.close(errors.KafkaConnectionError(f"no answer in {REQUEST_SECONDS:.0f} s"))

    def result(self, node: Node, future: Any) -> Any:
        began = time.monotonic()
        while not future.is_done:
            self.wait(1)
            if not future.is_done:
                self.expire(node, began)
        if future.failed():
            raise future.exception
        return future.value

    def call(self, node: Node, request: Any) -> Any:
        return self.result(node, self.send(node, request))

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        self._loop.wakeup()
        # Only a look-up of a host's name can keep the lock, and then the sockets are left to the collector.
        if self._lock.acquire(timeout=0.5):
            try:
                self._connections.close()
                self._loop.close()
            finally:
                self._lock.release()

    def _connection(self, node: Node) -> Any:
        with self._open():
            # Left alone, it holds every connection to the versions of the first broker that it met.
            self._connections.broker_version_data = None
            try:
                return self._connections.get_connection(node, refresh_metadata_on_err=False)
            except errors.UnknownBrokerIdError:
                raise errors.NodeNotReadyError(f"broker {node}") from None

    def _note_throttle(self, response: Any) -> None:
        if milliseconds := getattr(response, "throttle_time_ms", 0):
            moves_records = response.name in ("FetchResponse", "ProduceResponse")
            self.throttle.note(min(milliseconds / 1000, REQUEST_SECONDS), moves_records)

    @contextmanager
    def _open(self) -> Iterator[None]:
        if not self._closed.is_set():
            with self._lock:
                if not self._closed.is_set():
                    yield
                    return
        raise BrokerUnavailable("the connection to Kafka was closed")
