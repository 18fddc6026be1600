"""What kafka-python's errors mean for the user."""

import re
from typing import Any

from kafka import errors
from kafka.util import ensure_valid_topic_name

from stream_perc.kafka.interface import BrokerError, BrokerUnavailable, Fenced, Refused
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire.token_provider import NoToken

FENCED = errors.ProducerFencedError, errors.InvalidProducerEpochError
_BAD_SETTINGS = (
    errors.InvalidTopicError,
    errors.InvalidPartitionsError,
    errors.InvalidReplicationFactorError,
    errors.InvalidConfigurationError,
    errors.PolicyViolationError,
    errors.InvalidGroupIdError,
    errors.GroupMaxSizeReachedError,
    errors.InvalidRecordError,
    errors.InvalidTimestampError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.UnsupportedCompressionTypeError,
    errors.UnsupportedForMessageFormatError,
)
_TRANSIENT = (
    errors.RetriableError,
    errors.UnknownError,
    errors.CorruptRecordError,
    errors.BrokerNotAvailableError,
)
"""The Java client tries the second again for a fetch, and the third for a write."""
_TRANSACTIONS = "; without transactions, use --delivery at-least-once"
_WITHOUT_API = {
    **dict.fromkeys(
        ("InitProducerId", "AddPartitionsToTxn", "AddOffsetsToTxn", "TxnOffsetCommit", "EndTxn"),
        _TRANSACTIONS,
    ),
    "CreateTopics": "; create the topics yourself",
}
_ADVICE = {
    errors.InvalidSessionTimeoutError: "--session-timeout is outside the range that the broker allows",
    errors.InvalidTransactionTimeoutError: "--transaction-timeout is longer than the broker allows",
    errors.InconsistentGroupProtocolError: (
        "the group has another kind of consumer: all processes of one --name must agree on --parallel"
    ),
}


def check(answer: Any, subject: str, code: int | None = None) -> None:
    """Raise the error that part of a response carries, saying what it is about."""
    if code := answer.error_code if code is None else code:
        detail = getattr(answer, "error_message", None)
        raise errors.for_code(code)(f"{subject} ({detail})" if detail else subject)


def check_name(topic: str) -> None:
    try:
        ensure_valid_topic_name(topic)
    except ValueError:
        raise Refused(
            f"{topic[:300]!r} cannot name a topic: Kafka allows 1 to 249 letters, digits, '.', '_' and '-'"
        ) from None


def explain(error: Exception, settings: KafkaSettings) -> BrokerError | Refused:
    """One line that names the cause."""
    text = " ".join(str(error.args[0] if error.args else "").split())
    name, cluster = type(error).__name__.removesuffix("Error"), f"Kafka at {','.join(settings.bootstrap)}"
    if refusal := _refusal(error, text, settings):
        return Refused(f"{cluster} {refusal}")
    if isinstance(error, errors.AuthorizationError):
        return Refused(f"{cluster} denies access to {text or name}: an ACL is missing")
    if isinstance(error, _BAD_SETTINGS):
        return Refused(f"{cluster} refuses {text}: {name}")
    if type(error) in _ADVICE:
        return Refused(_ADVICE[type(error)])
    if isinstance(error, FENCED):
        return Fenced(f"{text} timed out, or another writer took it over")
    if isinstance(error, errors.KafkaConnectionError):
        dropped = re.search("disconnected|reset by peer|Handshake", text)
        hint = f"; is {settings.security_protocol} the right --security-protocol?" if dropped else ""
        return BrokerUnavailable(f"cannot reach {cluster} ({text or 'no connection'}){hint}")
    if isinstance(error, _TRANSIENT):
        return BrokerUnavailable(f"{cluster} is not ready: {name} {text}".rstrip())
    return BrokerError(f"{cluster} failed: {name} {text}".rstrip())


def _refusal(error: Exception, text: str, settings: KafkaSettings) -> str | None:
    """Why a connection can never be made. kafka-python passes on TLS errors only as text."""
    if isinstance(error, NoToken):
        return f"needs an OAuth token, but {text}"
    if isinstance(error, errors.SaslAuthenticationFailedError):
        if tokens := settings.sasl_oauthbearer_tokens:
            cause = tokens.redact(text.removeprefix("SaslAuthenticationFailedError: "))
            return f"refused the OAuth token of client {tokens.client_id!r} ({cause})"
        return f"refused the password for SASL user {settings.sasl_username!r} ({settings.sasl_mechanism})"
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return f"does not offer the SASL mechanism {settings.sasl_mechanism}"
    if isinstance(error, errors.IllegalSaslStateError):
        return "does not use SASL on this port: check --security-protocol"
    if isinstance(error, errors.InvalidReceiveError) or "WRONG_VERSION_NUMBER" in text:
        return (
            f"does not answer in Kafka's {settings.security_protocol}: check the port and --security-protocol"
        )
    if isinstance(error, errors.IncompatibleBrokerVersion) and (found := re.search(r"'(\w+)Request'", text)):
        return (
            f"does not offer the {found[1]} API in a version that can be used{_WITHOUT_API.get(found[1], '')}"
        )
    if isinstance(error, errors.UnsupportedVersionError):
        return f"does not support {text or 'a request'}{_TRANSACTIONS * ('transaction' in text)}"
    if found := re.search(r"certificate verify failed: (.*?)\.? \(", text):
        return (
            f"has a TLS certificate that cannot be trusted ({found[1]}): check --ssl-cafile and the host name"
        )
    if re.search("ALERT_(BAD_CERTIFICATE|CERTIFICATE|UNKNOWN_CA)", text):
        return "refused this client's TLS certificate, or wants one: check --ssl-certfile"
    return None
