"""How to reach a Kafka cluster."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stream_perc.errors import UserError

if TYPE_CHECKING:
    from stream_perc.kafka.oauth import ClientCredentials

SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")


@dataclass(frozen=True)
class KafkaSettings:
    """The names are Kafka's own. Secrets are left out of the repr."""

    bootstrap: tuple[str, ...] = ("127.0.0.1:9092",)
    security_protocol: str = "PLAINTEXT"
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_cafile: Path | None = None
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None
    ssl_password: str | None = field(default=None, repr=False)
    ssl_check_hostname: bool = True
    session_timeout: float = 6.0
    """Seconds for which a silent member keeps its partitions. Brokers allow no less by default."""
    transaction_timeout: float = 60.0
    """Seconds after which the broker aborts a transaction that is still open."""
    sasl_oauthbearer_tokens: "ClientCredentials | None" = field(default=None, repr=False)
    sasl_oauthbearer_extensions: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        if not self.bootstrap:
            raise UserError("--bootstrap needs at least one HOST:PORT")
        for address in self.bootstrap:
            host, _, port = address.rpartition(":")
            if not host or "/" in host or "@" in host or not port.isdecimal() or not 0 < int(port) < 65536:
                raise UserError(f"--bootstrap takes HOST:PORT, not {address.rpartition('@')[2]!r}")
        if self.security_protocol not in SECURITY_PROTOCOLS:
            raise UserError(f"--security-protocol must be one of {', '.join(SECURITY_PROTOCOLS)}")
        if self.sasl_mechanism not in SASL_MECHANISMS:
            raise UserError(f"--sasl-mechanism must be one of {', '.join(SASL_MECHANISMS)}")
        if self.sasl_mechanism == "OAUTHBEARER":
            if not (self.uses_sasl and self.sasl_oauthbearer_tokens):
                raise UserError(
                    "OAUTHBEARER needs a token endpoint, and --security-protocol SASL_SSL or SASL_PLAINTEXT"
                )
            if self.sasl_username or self.sasl_password:
                raise UserError("OAUTHBEARER takes a client id and secret, not a SASL username or password")
        elif self.uses_sasl and not (self.sasl_username and self.sasl_password):
            raise UserError(f"{self.security_protocol} needs a SASL username and password")
        if not self.uses_sasl and (self.sasl_username or self.sasl_password):
            raise UserError(
                "a SASL username or password needs --security-protocol SASL_SSL or SASL_PLAINTEXT"
            )
        if not self.uses_tls and (self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile):
            raise UserError("a TLS certificate or key needs --security-protocol SSL or SASL_SSL")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise UserError("--ssl-keyfile needs --ssl-certfile")
        if not (self.session_timeout > 0 and self.transaction_timeout > 0):
            raise UserError("the session and transaction timeouts must be above zero")

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")
