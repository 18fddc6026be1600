"""Who may ask for what."""

import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

PROBES = ("/healthz", "/readyz")
STATIC = "/static/"
"""The page's scripts and styles, which hold no data and are needed to ask for the token."""


class HttpError(Exception):
    """An answer of `{"error": message}` with this status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Guard:
    loopback: bool
    """Only this machine can connect."""
    token: str | None
    hosts: Collection[str] = ()
    """Other names under which a loopback server is reached, through a proxy."""

    def check(self, path: str, host: str, authorization: str) -> None:
        if path in PROBES:
            return
        # A page from elsewhere can point its own name at 127.0.0.1, but cannot change the Host that it sends.
        # Off loopback the right names are unknown, and such a page is kept out by the token.
        if self.loopback:
            self._check_host(host)
        if (self.token or not self.loopback) and path != "/metrics" and not path.startswith(STATIC):
            self._check_token(authorization)

    def _check_host(self, host: str) -> None:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if not _is_local(name) and name not in map(str.lower, self.hosts):
            raise HttpError(403, "the Host header must be localhost, or a name given with --allow-host")

    def _check_token(self, authorization: str) -> None:
        if not self.token:
            raise HttpError(
                401,
                "the service listens beyond loopback and has no token: start it with a long random secret in "
                "STREAM_PERC_TOKEN, then send that as 'Authorization: Bearer TOKEN'",
            )
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise HttpError(401, "send the service's STREAM_PERC_TOKEN as 'Authorization: Bearer TOKEN'")
        if not hmac.compare_digest(_bytes(given), _bytes(self.token)):
            raise HttpError(401, "the token is not the one in the service's STREAM_PERC_TOKEN")


def _is_local(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _bytes(secret: str) -> bytes:
    return secret.strip().encode(errors="surrogateescape")
