"""Our settings as kafka-python's."""

import logging
import ssl
from typing import Any

from stream_perc.errors import UserError
from stream_perc.kafka.http import tls_context
from stream_perc.kafka.interface import Refused
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire.token_provider import TokenProvider

REQUEST_SECONDS = 15.0
"""Longer than the 10 s that a broker is given to replicate a write or to create a topic."""


def connection_options(settings: KafkaSettings) -> dict[str, Any]:
    # It logs every failed connection, and at debug level whole requests, which hold passwords and events.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    tokens, extensions = settings.sasl_oauthbearer_tokens, dict(settings.sasl_oauthbearer_extensions)
    return {
        "bootstrap_servers": list(settings.bootstrap),
        "client_id": "stream-perc",
        "request_timeout_ms": int(REQUEST_SECONDS * 1000),
        # Below the length that a TLS alert spells when it is read as plain text.
        "receive_message_max_bytes": 256 << 20,
        "security_protocol": settings.security_protocol,
        "ssl_context": _tls(settings) if settings.uses_tls else None,
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": settings.sasl_password,
        "sasl_oauth_token_provider": tokens and TokenProvider(tokens, extensions),
    }


def _tls(settings: KafkaSettings) -> ssl.SSLContext:
    files = settings.ssl_cafile, settings.ssl_certfile, settings.ssl_keyfile
    try:
        context = tls_context(*files, settings.ssl_password or "")
    except UserError as error:
        raise Refused(str(error)) from None
    context.check_hostname = settings.ssl_check_hostname
    # A cluster's private authority may also have been added to the system's.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
