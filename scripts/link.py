"""A TCP proxy on the loopback address, to stand for a network link that is slow or cut."""

import contextlib
import socket
import threading
import time

_PIECE = 8 << 10


class Link(contextlib.AbstractContextManager):
    def __init__(self, target: int) -> None:
        self.target = target
        self.rate: float | None = None
        """Bytes a second each way, shared by all connections."""
        self.passing = threading.Event()
        """While it is clear, connections are accepted and nothing gets through."""
        self.passing.set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._lock = threading.Lock()
        self._busy_until = {True: 0.0, False: 0.0}
        threading.Thread(target=self._accept, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.rate = None
        self.passing.set()
        _hang_up(self._server)

    def serve(self, client: socket.socket, server: socket.socket) -> None:
        back = threading.Thread(target=self._pump, args=(server, client, False), daemon=True)
        back.start()
        self._pump(client, server, True)
        back.join()

    def _accept(self) -> None:
        with self._server, contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._connect, args=(self._server.accept()[0],), daemon=True).start()

    def _connect(self, client: socket.socket) -> None:
        self.passing.wait()
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.target)) as server,
        ):
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.serve(client, server)

    def _pump(self, source: socket.socket, sink: socket.socket, inward: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(_PIECE if self.rate else 1 << 20):
                for at in range(0, len(data), size := _PIECE if self.rate else len(data)):
                    self._take_turn(len(piece := data[at : at + size]), inward)
                    sink.sendall(piece)
        _hang_up(source)
        _hang_up(sink)

    def _take_turn(self, size: int, inward: bool) -> None:
        self.passing.wait()
        if rate := self.rate:
            with self._lock:
                due = self._busy_until[inward] = max(self._busy_until[inward], time.monotonic()) + size / rate
            time.sleep(max(due - time.monotonic(), 0))


def _hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
