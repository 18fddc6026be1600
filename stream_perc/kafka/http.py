"""HTTP requests whose credentials go nowhere but to the address that they are for."""

import base64
import http.client
import re
import ssl
from pathlib import Path
from typing import TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener

import msgspec

from stream_perc.errors import UserError

T = TypeVar("T")

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Unreachable(ConnectionError):
    """No answer came. The message is the cause, and holds no credentials."""


class BadTls(Unreachable):
    """No answer can come until a certificate or the URL is changed. The message lacks only its subject."""


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def split_url(url: str, what: str) -> tuple[str, str | None]:
    """The URL with a scheme and no final slash, and apart from it the `user:password` that it held."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # An @ past the host means a password with a slash in it, part of which would be taken for the host.
    if not valid or not url.isascii() or not url.isprintable() or " " in url or "@" in "".join(parts[2:]):
        raise UserError(
            f"{what} must be an http or https URL, with any odd letter of a password percent-encoded"
        )
    user, _, host = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}", unquote(user) or None


def basic(credentials: str) -> str:
    """The Authorization header for `user:password`."""
    return f"Basic {base64.b64encode(credentials.encode(errors='surrogateescape')).decode()}"


def tls_context(
    cafile: Path | None, certfile: Path | None = None, keyfile: Path | None = None, password: str = ""
) -> ssl.SSLContext:
    """For HTTPS and for Kafka. It trusts the authorities in `cafile`, or else the system's."""
    try:
        context = ssl.create_default_context(cafile=cafile)
    except OSError:
        raise UserError(f"the CA file {cafile} is not a readable PEM certificate") from None
    if cafile:
        # On from Python 3.13, this refuses many a private authority that other clients accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certfile:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certfile, keyfile, password)
        except OSError:
            raise UserError(
                f"cannot load the TLS certificate {certfile} with its key: "
                "both must be readable PEM files that match, with the right password"
            ) from None
    return context


def parsed(body: bytes, kind: type[T]) -> T | None:
    """None unless the body is JSON of that shape. A number may come as a string."""
    try:
        return msgspec.json.decode(body, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def request(
    url: str,
    authorization: str | None,
    timeout: float,
    tls: ssl.SSLContext | None = None,
    limit: int | None = None,
    form: dict[str, str] | None = None,
) -> tuple[int, bytes]:
    """The status and the body, cut at `limit` bytes.

    A GET follows a redirect, without the credentials. With a `form` it is a POST, which follows none.
    """
    local = urlsplit(url).hostname in _LOOPBACK
    handlers = [ProxyHandler({} if local else None), HTTPSHandler(context=tls)]
    if form:
        sent = Request(url, urlencode(form).encode(), {"Accept": "application/json"})
        handlers.append(_NoRedirects())
    else:
        sent = Request(url, headers={"Cache-Control": "no-cache"})
    if authorization:
        sent.add_unredirected_header("Authorization", authorization)
    try:
        try:
            response = build_opener(*handlers).open(sent, timeout=timeout)
        except HTTPError as refusal:
            response = refusal
        with response:
            body = response.read(limit)
            # Given a limit, `read` does not complain of a body that ends early.
            if limit and len(body) < limit and response.length:
                raise http.client.IncompleteRead(body, response.length)
            return response.status, body
    except (OSError, http.client.HTTPException) as error:
        raise _failure(error.reason if isinstance(error, URLError) else error) from None


def _failure(cause: object) -> Unreachable:
    if isinstance(cause, ssl.SSLCertVerificationError):
        return BadTls(f"has a TLS certificate that cannot be trusted ({cause.verify_message.rstrip('.')})")
    reason = str(cause.reason) if isinstance(cause, ssl.SSLError) else ""
    if re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA|DECRYPT_ERROR)", reason):
        return BadTls("refused this client's TLS certificate, or wants one")
    if "ALERT_HANDSHAKE_FAILURE" in reason:
        return BadTls("refused the TLS handshake, as it may for want of a client certificate")
    if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return BadTls("does not use TLS on this port")
    return Unreachable(" ".join(str(cause).split())[:200])
