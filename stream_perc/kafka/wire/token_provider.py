"""A source of OAuth tokens as kafka-python's OAUTHBEARER mechanism wants it."""

from collections.abc import Mapping

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_perc.errors import UserError
from stream_perc.kafka.oauth import ClientCredentials


class NoToken(errors.SaslAuthenticationFailedError):  # type: ignore[misc]
    """The token endpoint refuses to give one."""


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """It is asked whenever a connection authenticates, and what it raises fails that connection."""

    def __init__(self, tokens: ClientCredentials, extensions: Mapping[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        try:
            return self._tokens.token()
        except UserError as error:
            raise NoToken(str(error)) from None
        except ConnectionError as error:
            raise errors.KafkaConnectionError(str(error)) from None

    def extensions(self) -> Mapping[str, str]:
        return self._extensions
