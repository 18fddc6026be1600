"""Access tokens by OAuth 2.0's client credentials grant (RFC 6749, section 4.4)."""

import logging
import math
import threading
import time
from pathlib import Path
from typing import Annotated

import msgspec

from stream_perc.errors import UserError
from stream_perc.kafka.http import BadTls, Unreachable, basic, parsed, request, split_url, tls_context

_URL_OPTION = "--sasl-oauthbearer-token-endpoint-url"
_TIMEOUT, _RETRY_SECONDS, _MOST_BYTES = 10.0, 1.0, 1 << 20
_WAIT_WITH_TOKEN, _WAIT_WITHOUT = 0.25, 5.0
"""How long a caller waits for a request under way. Heartbeats share the caller's thread."""
_EXPIRY_MARGIN, _REFRESH_FACTOR = 30.0, 0.8
"""A token is used until this many seconds before it expires, and is replaced after this share of that."""
_log = logging.getLogger(__name__)


class _TokenResponse(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] = 120.0


class _ErrorResponse(msgspec.Struct):
    error: str
    error_description: str = ""


class ClientCredentials:
    """One token for all threads, which is replaced in the background before it expires."""

    def __init__(
        self, url: str, client_id: str, secret: str, scope: str | None = None, cafile: Path | None = None
    ) -> None:
        shown, in_url = split_url(url, _URL_OPTION)
        if in_url or "://" not in url:
            raise UserError(f"{_URL_OPTION} must begin with https:// or http://, and hold no credentials")
        self.client_id = client_id
        self._url, self._name = url, f"the token endpoint {shown}"
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._secret, self._authorization = secret, basic(f"{client_id}:{secret}")
        self._tls = tls_context(cafile)
        self._lock = threading.Lock()
        self._request: threading.Thread | None = None
        self._token = ""
        self._asked = self._refresh_at = self._usable_until = -math.inf
        self._failure: Exception | None = None

    def token(self) -> str:
        """Raises UserError if the endpoint refuses to give one, and Unreachable if it may yet."""
        with self._lock:
            if time.monotonic() >= self._refresh_at and not (self._request and self._request.is_alive()):
                self._asked = time.monotonic()
                self._request = threading.Thread(target=self._refresh, name="oauth", daemon=True)
                self._request.start()
            thread, asked = self._request, self._asked
        if thread:
            wait = _WAIT_WITH_TOKEN if time.monotonic() < self._usable_until else _WAIT_WITHOUT
            thread.join(asked + wait - time.monotonic())
        with self._lock:
            if time.monotonic() < self._usable_until:
                return self._token
            if self._failure:
                raise type(self._failure)(*self._failure.args)
        raise Unreachable(f"{self._name} has not answered yet")

    def redact(self, text: str) -> str:
        """A server's own words, which may repeat what it was sent, as one line with no secret."""
        for secret in filter(None, (self._token, self._authorization.removeprefix("Basic "), self._secret)):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]

    def _refresh(self) -> None:
        try:
            grant = self._ask()
        except (Unreachable, UserError) as error:
            if not self._failure and time.monotonic() < self._usable_until:
                _log.warning("%s; the last token is used until it expires", error)
            with self._lock:
                self._failure, self._refresh_at = error, time.monotonic() + _RETRY_SECONDS
        else:
            # A broker's refusal is final, so it must never be shown a token that is about to expire.
            usable = grant.expires_in - min(_EXPIRY_MARGIN, grant.expires_in / 2)
            with self._lock:
                self._token, self._failure = grant.access_token, None
                self._refresh_at = self._asked + _REFRESH_FACTOR * usable
                self._usable_until = self._asked + usable

    def _ask(self) -> _TokenResponse:
        try:
            status, body = request(
                self._url, self._authorization, _TIMEOUT, self._tls, _MOST_BYTES, self._form
            )
        except BadTls as error:
            raise UserError(f"{self._name} {error}: check its URL and --sasl-oauthbearer-cafile") from None
        except Unreachable as error:
            raise Unreachable(f"{self._name} does not answer: {self.redact(str(error))}") from None
        if status == 200 and (grant := parsed(body, _TokenResponse)):
            return grant
        if status in (400, 401, 403):
            denial = parsed(body, _ErrorResponse)
            cause = (
                self.redact(f"{denial.error} {denial.error_description}") if denial else f"status {status}"
            )
            raise UserError(f"{self._name} refused the client {self.client_id!r} ({cause})")
        # A URL that has given a token is the right one, whatever a proxy says while the server is away.
        if status >= 500 or status in (408, 429) or self._token:
            raise Unreachable(f"{self._name} gives no token: status {status}")
        answer = "a redirect, which is not followed" if status // 100 == 3 else "no access token"
        raise UserError(f"{self._name} answers with {answer} (status {status}): check {_URL_OPTION}")
