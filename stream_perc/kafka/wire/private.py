"""Every use of a name that kafka-python keeps private. They are why its version is pinned exactly."""

import contextlib
import socket
import ssl
from collections.abc import Callable
from typing import Any

from kafka.errors import KafkaConnectionError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.protocol.frame import KafkaBytes

_READ_BYTES, _TLS_RECORD_BYTES = 1 << 20, 16 << 10
_NOT_YET = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Moves large requests and responses in few calls, which saves about an eighth of the service's CPU.

    Left alone, the transport reads 4 KB at a time, giving up the GIL for each. Under TLS it would copy the
    rest of a request after every 16 KB.
    """

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        queue = transport.write
        transport._sock_recv = lambda: _receive(transport._sock, transport.get_protocol().parser._rbuffer)
        transport.write = lambda data: _send(transport, memoryview(data), queue)
        return transport


class _Frame(KafkaBytes):  # type: ignore[misc]
    """A response whose body is decoded where it lies. Copying a fetch would hold the GIL for long."""

    def read(self, nbytes: int | None = None) -> Any:
        return memoryview(self)[self.tell() :] if nbytes is None else super().read(nbytes)


def _send(transport: Any, data: memoryview, queue: Callable[[memoryview], None]) -> None:
    """Write at once, so that a prefetch leaves now. The rest is queued, and any error recurs there."""
    if not (transport._writing or transport.is_closing()):
        with contextlib.suppress(OSError):
            data = data[transport._sock.send(data) :]
    if data:
        queue(data)


def _receive(sock: socket.socket, frame: KafkaBytes | None) -> tuple[bytes, Exception | None]:
    # TLS hands over one record at a time, and all of it, so what is left still wakes the selector.
    size = _TLS_RECORD_BYTES if isinstance(sock, ssl.SSLSocket) else _READ_BYTES
    in_place, parts = frame and size == _READ_BYTES, list[bytes]()
    try:
        for _ in range(_READ_BYTES // size):
            if not (part := _fill(sock, frame) if in_place else sock.recv(size)):
                break
            parts.append(part)
    except _NOT_YET:
        return b"".join(parts), None
    except OSError as error:
        return b"", KafkaConnectionError(error)
    return b"".join(parts), None if parts else KafkaConnectionError("socket disconnected")


def _fill(sock: socket.socket, frame: KafkaBytes) -> bytes:
    """Read on into a response that has begun. The parser is handed the last byte, to see if it ends there."""
    frame.__class__ = _Frame
    if not (size := sock.recv_into(memoryview(frame)[frame.tell() :])):
        return b""
    frame.seek(last := frame.tell() + size - 1)
    return bytes([frame[last]])


def socket_of(connection: Any) -> socket.socket | None:
    return connection.transport._sock if connection.transport else None


def consumer_client(versions: Any, **config: Any) -> Any:
    """For a consumer's `kafka_client`, with what its own options cannot set."""
    client = KafkaNetClient(**config)
    # Given a release instead, it would use all of that one's versions, whatever the broker offers.
    client._manager.broker_version_data = versions
    # It takes `allow_auto_create_topics`, but does not pass it on to the part that asks.
    client._manager.cluster.config["allow_auto_create_topics"] = False
    # For a broker that is silent. It doubles after each failure.
    client._manager.config["socket_connection_setup_timeout_ms"] = 2000
    return client


def set_intervals(consumer: Any, heartbeat_ms: int, metadata_ms: int) -> None:
    consumer._coordinator.heartbeat.config["heartbeat_interval_ms"] = heartbeat_ms
    consumer._cluster.config["metadata_max_age_ms"] = metadata_ms


def poll_coordinator(consumer: Any, timeout: float) -> bool:
    """The half of a consumer's `poll` that joins and rejoins, without the half that fetches."""
    return bool(consumer._coordinator.poll(timeout_ms=timeout * 1000))


def last_heartbeat(consumer: Any) -> float:
    """When the group last answered a heartbeat, on the monotonic clock."""
    heartbeat = consumer._coordinator.heartbeat
    # An answer that lay unread while the process was stopped is as old as its request.
    return float(min(heartbeat.last_send, heartbeat.last_receive))
