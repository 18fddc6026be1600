"""Every option, once: its name on the command line is also its variable and its key in a TOML file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stream_perc.cli import values
from stream_perc.decode.settings import EventSettings
from stream_perc.files.settings import FORMATS
from stream_perc.kafka.settings import SASL_MECHANISMS, SECURITY_PROTOCOLS, KafkaSettings
from stream_perc.service.settings import DELIVERIES, ServiceSettings
from stream_perc.settings import KERNELS, LEARNERS, SCALES, ModelSettings

PREFIX = "STREAM_PERC_"
LISTEN = "127.0.0.1:9464"
SCENARIOS = ("sky", "separable", "noisy", "xor", "drift", "tight")
SECRETS = (
    "sasl-password",
    "sasl-oauthbearer-client-secret",
    "ssl-password",
    "schema-registry-auth",
    "schema-registry-token",
    "schema-registry-key-password",
    "token",
)
"""These are never options, since a command line is there for every user of the machine to see."""
_SETTINGS = EventSettings, KafkaSettings, ModelSettings, ServiceSettings


@dataclass(frozen=True)
class Option:
    name: str
    metavar: str | None
    """None for a switch."""
    help: str
    read: Callable[[str], Any] | tuple[str, ...] = values.text
    """Turns text into the value, or lists the choices."""
    default: object = None
    """Only for `--help`. An option not given has no value, so that a saved model's can stand in."""
    many: bool = False

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    @property
    def shown_default(self) -> str:
        """Its own, or else that of the setting which it is named after."""
        found = self.default or next(filter(None, (getattr(kind, self.key, None) for kind in _SETTINGS)), "")
        return ",".join(found) if isinstance(found, tuple) else str(found)


def variable(name: str) -> str:
    return PREFIX + name.replace("-", "_").upper()


def _file(name: str, help: str, default: str | None = None) -> Option:
    return Option(name, "FILE", help, values.path, default)


def _secret_file(name: str, what: str) -> Option:
    return _file(f"{name}-file", f"Holds {what}; or set {variable(name)}.")


FIELDS = (
    Option(
        "label",
        "F",
        "The field with the label, dotted when nested; in a table, also a column's number from 1.",
    ),
    Option("id", "F", "The field or fields that identify an event.", many=True),
    Option("ignore", "F", "Drop this field.", many=True),
    Option("copy", "F", "Pass this field on in the prediction, without learning from it.", many=True),
    Option("categorical", "F", "Read this field's numbers as levels.", many=True),
)
REGISTRY = (
    Option("schema-registry", "URL", "Read Confluent-framed Avro, Protobuf and JSON with this registry."),
    _secret_file("schema-registry-token", "a bearer token for it"),
    _file("schema-registry-cafile", "The authorities to trust for it, as PEM.", "the system's"),
    _file("schema-registry-certfile", "The client's certificate for it, as PEM."),
    _file("schema-registry-keyfile", "That certificate's private key, as PEM."),
    _secret_file("schema-registry-key-password", "the key's password"),
)
EVENTS = (*FIELDS, *REGISTRY)
FILES = (
    Option("no-header", None, "A table's first row is data; its columns are c1, c2, ..."),
    Option("format", "NAME", "The file's format; csv is any delimited table.", FORMATS, "by content"),
    Option(
        "delimiter",
        "C",
        "What separates a table's cells: a character, tab or space.",
        values.delimiter,
        "by content",
    ),
    Option("decimal", "MARK", "The decimal mark in a table's numbers.", ("point", "comma"), "by content"),
    Option("encoding", "NAME", "The text's encoding, such as cp1252.", values.encoding, "UTF-8, 16 or 32"),
    Option(
        "member",
        "NAME",
        "Read only these files or sheets of a folder, archive or workbook; * is any text.",
        many=True,
    ),
)
LABELS = (
    Option("classes", "A,B", "Allow only these labels. A stored model retires its other classes.", many=True),
    Option(
        "rename-class",
        "OLD=NEW",
        "Read one label as another, also in a stored model.",
        values.renaming,
        many=True,
    ),
    Option("positive", "A", "Learn this class against the rest."),
    Option("threshold", "P", "Predict the positive class from this probability up.", values.probability),
    Option(
        "label-wait",
        "D",
        "Learn each event this long after its time (90s, 13h), with the last label that came for it.",
        values.duration,
    ),
    Option("default-label", "L", "The label of an event that got none within the wait."),
    Option("time", "F", "The field with an event's time.", default="Kafka's timestamp"),
    Option("max-waiting", "N", "The most events that may wait for a label.", values.whole(1)),
    Option("max-waiting-bytes", "N", "The most memory that they may take.", values.whole(1)),
)
LABEL_TOPIC = Option("label-topic", "T", "A topic whose records are all late labels.", values.topic)
SAVED = _file("model", "Start from this saved model. Its settings stand in for options not given.")
MODEL = (
    Option("learner", "NAME", "The learner whose predictions are published.", LEARNERS),
    Option("kernel", "NAME", "The kernel learner's kernel.", KERNELS),
    Option(
        "scale", "NAME", "How the perceptron and its pocket, averaged and voted forms scale features.", SCALES
    ),
    Option("no-bias", None, "Hold their hyperplane to the origin."),
    Option("window", "N", "Labelled events in a certificate window.", values.whole(1, 1_000_000)),
    Option(
        "expect-margin",
        "G",
        "The margin that you believe in, in raw units. Implies --scale none.",
        values.positive,
    ),
    _file("reference", "The separator that you believe in, as `export` prints it. Implies --scale none."),
    Option(
        "baselines",
        "MODE",
        "Run river's learners beside ours, on a sample under auto.",
        ("auto", "all", "none"),
    ),
    SAVED,
    Option("freeze", None, "Predict and score without learning."),
)
LEARN = (
    Option(
        "passes",
        "N",
        "Read the file up to N times, ending at the first pass without an update.",
        values.whole(1),
        1,
    ),
    _file("predictions", "Write the predictions as JSON lines; - is standard output."),
    _file("save", "Write the model, for --model."),
)
TOPIC = Option("topic", "T", "The topic of events.", values.topic)
NAME = Option(
    "name", "N", "The service's consumer group, and the prefix of its topics.", values.topic, "TOPIC-perc"
)
FROM = Option(
    "from",
    "WHEN",
    "Where to begin: earliest, latest, or a time such as 2026-03-01T12:00Z.",
    values.start,
    "earliest",
)
ADDRESS = Option("listen", "ADDR", "Where to serve the dashboard, the API and the metrics.", default=LISTEN)
SERVICE = (
    TOPIC,
    NAME,
    FROM,
    Option("no-backfill", None, "At the first start, learn from what the topic holds without publishing it."),
    Option("delivery", "NAME", "What a crash may do to the predictions.", DELIVERIES),
    Option("parallel", None, "Give each partition its own learner, and mix their weights."),
    ADDRESS,
    Option("allow-host", "NAME", "Also answer requests that name this Host.", many=True),
)
FEED = (
    TOPIC,
    Option("rate", "N", "Events a second.", values.positive, "no limit"),
    Option("key", "F", "Key the records by this field, which spreads them over the partitions.", many=True),
    Option("partitions", "N", "Partitions of the topic, if it has to be made.", values.whole(1, 10_000)),
)
KAFKA = (
    Option("bootstrap", "HOST:PORT", "Kafka's brokers.", many=True),
    Option("security-protocol", "NAME", "How to reach them.", SECURITY_PROTOCOLS),
    Option("sasl-mechanism", "NAME", "How to log in.", SASL_MECHANISMS),
    Option("sasl-username", "USER", "Whom to log in as."),
    _secret_file("sasl-password", "the password"),
    Option("sasl-oauthbearer-token-endpoint-url", "URL", "Where OAUTHBEARER gets its tokens."),
    Option("sasl-oauthbearer-client-id", "ID", "The OAuth client to ask as."),
    _secret_file("sasl-oauthbearer-client-secret", "its secret"),
    Option("sasl-oauthbearer-scope", "SCOPE", "The scope to ask for."),
    Option(
        "sasl-oauthbearer-extensions",
        "NAME=VALUE",
        "Sent to the broker with the token.",
        values.extension,
        many=True,
    ),
    _file("sasl-oauthbearer-cafile", "The authorities to trust for the endpoint, as PEM.", "the system's"),
    _file("ssl-cafile", "The authorities to trust, as PEM.", "the system's"),
    _file("ssl-certfile", "The client's certificate, as PEM."),
    _file("ssl-keyfile", "Its private key, as PEM."),
    _secret_file("ssl-password", "the key's password"),
    Option("no-ssl-check-hostname", None, "Accept a broker's certificate that is for another name."),
    Option("session-timeout", "SECONDS", "How long a silent process keeps its partitions.", values.positive),
    Option("transaction-timeout", "SECONDS", "When the broker aborts an open transaction.", values.positive),
)
SCENARIO = Option("scenario", "NAME", "The stream to learn.", SCENARIOS, SCENARIOS[0])
JSON = Option("json", None, "Print JSON, and nothing else, on standard output.")
OUTPUT = _file("output", "Where to write the page.", "FILE's name with .html")
YES = Option("yes", None, "Do not ask first.")
CONFIG = _file("config", "A TOML file whose keys are these options' names.")

GENERAL = (
    Option("log-level", "LEVEL", "The least that is logged.", ("debug", "info", "warning", "error"), "info"),
    CONFIG,
)

_OTHERS = LABEL_TOPIC, SCENARIO, JSON, OUTPUT, YES
_GROUPS = EVENTS, FILES, LABELS, MODEL, LEARN, SERVICE, FEED, KAFKA, GENERAL, _OTHERS
ALL = {option.name: option for group in _GROUPS for option in group}
