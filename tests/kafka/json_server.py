"""A JSON server on the loopback address, over TLS if it is given a certificate."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class JsonServer(ThreadingHTTPServer):
    """It serves within a `with` block. `answer(request)` gives the status, the body and perhaps headers."""

    def __init__(self, identity=None, client_cafile=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"{'https' if identity else 'http'}://127.0.0.1:{self.server_port}"
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*identity)
            if client_cafile:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(client_cafile)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client may hang up on a long answer."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body, *headers = self.server.answer(self)
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_POST(self):
        self.form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.do_GET()

    def log_message(self, *_):
        pass
