"""Our settings as kafka-python's."""

import logging
import ssl
from typing import Any

from stream_perc.kafka.interface import Refused
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire.token_provider import TokenProvider

REQUEST_SECONDS = 15.0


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
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = settings.ssl_check_hostname
    try:
        if settings.ssl_cafile:
            context.load_verify_locations(settings.ssl_cafile)
        else:
            context.load_default_certs()
    except OSError as error:
        raise Refused(f"--ssl-cafile {settings.ssl_cafile} is not a readable PEM certificate") from error
    if settings.ssl_certfile:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, settings.ssl_password or "")
        except OSError as error:
            raise Refused(
                f"cannot load the TLS certificate {settings.ssl_certfile} with its key: "
                "both must be readable PEM files that match, with the right password"
            ) from error
    return context
