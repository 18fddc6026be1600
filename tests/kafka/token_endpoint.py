"""A stand-in for an OAuth server. Its tokens are unsigned JWTs, whose expiry and scope a broker checks."""

import base64
import json
import time
import urllib.parse

from tests.kafka.json_server import JsonServer
from tests.kafka_broker import SCOPE, USER

SECRET = "s3cret+of/the=client"


class TokenEndpoint(JsonServer):
    def __init__(self, *tls):
        super().__init__(*tls)
        self.url += "/oauth/token/?tenant=a"
        self.lifetime, self.delay = 3600, 0
        self.override = None
        """The answer to every request."""
        self.requests, self.tokens = [], []

    def answer(self, request):
        self.requests.append(request)
        time.sleep(self.delay)
        if self.override:
            return self.override
        form = dict(urllib.parse.parse_qsl(request.form))
        if request.path != "/oauth/token/?tenant=a":
            return 404, b"Not found"
        if form["grant_type"] != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        sent = base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
        if sent != f"{USER}:{SECRET}":
            return 401, {"error": "invalid_client", "error_description": f"Unknown:\r\n{sent}"}
        claims = {"sub": USER, "scope": form.get("scope", SCOPE), "exp": time.time() + self.lifetime}
        parts = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims)]
        self.tokens.append(".".join([*(part.decode().rstrip("=") for part in parts), ""]))
        return 200, {"access_token": self.tokens[-1], "token_type": "Bearer", "expires_in": self.lifetime}
