"""The given options as the settings of each layer, checked against one another."""

import dataclasses
import json
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from stream_perc.cli.option_sources import Options, read_text, secret
from stream_perc.cli.options import variable
from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.features.labels import identity, renamed
from stream_perc.files.settings import FileSettings
from stream_perc.kafka.http import tls_context
from stream_perc.kafka.oauth import ClientCredentials
from stream_perc.kafka.registry import Registry
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.service.settings import ServiceSettings
from stream_perc.settings import ModelSettings

S = TypeVar("S", EventSettings, FileSettings, KafkaSettings, ModelSettings, ServiceSettings)


def _overlaid(base: S, options: Options, **others: Any) -> S:
    """`base` with each field that an option is named after; `--no-x` sets the field x."""
    options = options | {
        key.removeprefix("no_"): not value for key, value in options.items() if key.startswith("no_")
    }
    changes = {field.name: options[field.name] for field in dataclasses.fields(base) if field.name in options}
    return dataclasses.replace(base, **changes | others)


def required(options: Options, name: str) -> Any:
    if name not in options:
        raise UserError(f"--{name.replace('_', '-')} is needed")
    return options[name]


def file_settings(options: Options) -> FileSettings:
    return _overlaid(FileSettings(), options)


def event_settings(options: Options) -> EventSettings:
    return _overlaid(EventSettings(), options)


def model_settings(options: Options, stored: ModelSettings | None = None) -> ModelSettings:
    """`stored` is a saved model's settings, which stand in for options not given."""
    base = dataclasses.replace(stored, freeze=False) if stored else ModelSettings()
    others: dict[str, Any] = {"events": _overlaid(base.events, options)}
    if "reference" in options:
        others["reference"] = _reference(options["reference"])
    if hypotheses := sorted(options.keys() & {"expect_margin", "reference"}):
        if options.get("scale", "none") != "none":
            option = hypotheses[0].replace("_", "-")
            raise UserError(f"--{option} is in raw units, so it cannot go with --scale {options['scale']}")
        others["scale"] = "none"
    settings = _overlaid(base, options, **others)
    check_fields(settings.events)
    _check_labels(settings)
    return settings


def check_fields(events: EventSettings) -> None:
    roles = {"id": events.id, "time": (events.time,), "ignore": events.ignore}
    for option, fields in roles.items():
        if events.label in fields:
            raise UserError(f"{events.label!r} is the label, so it cannot also be given to --{option}")


def _check_labels(settings: ModelSettings) -> None:
    if settings.threshold is not None and settings.positive is None:
        raise UserError("--threshold needs --positive, the class that it is for")
    if settings.default_label is not None and settings.label_wait is None:
        raise UserError("--default-label needs --label-wait, the time after which it applies")
    if len(settings.classes) == 1:
        raise UserError("--classes needs at least two; for one class against the rest, use --positive")
    for old, new in settings.rename_class:
        if identity(renamed(old, settings)) != identity(new):
            raise UserError(f"--rename-class gives {old!r} two new names")
    for _, new in settings.rename_class:
        if identity(renamed(new, settings)) != identity(new):
            raise UserError(
                f"--rename-class has {new!r} as a new name and as an old one: give each its last name"
            )
    allowed = {identity(renamed(name, settings)) for name in settings.classes}
    for option, label in (("positive", settings.positive), ("default-label", settings.default_label)):
        if allowed and label is not None and identity(renamed(label, settings)) not in allowed:
            raise UserError(f"--{option} {label!r} is not among --classes")


def _reference(path: Path) -> dict[str, Any]:
    try:
        reference = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"--reference {path} is not JSON: {error}") from None
    if not isinstance(reference, dict) or not isinstance(reference.get("weights"), dict):
        raise UserError(
            f'--reference {path} needs "weights": {{class: {{feature: number}}}}, as `export` prints'
        )
    return reference


def kafka_settings(options: Options) -> KafkaSettings:
    for option in ("ssl_cafile", "ssl_certfile", "ssl_keyfile"):
        if option in options and not options[option].is_file():
            raise UserError(f"--{option.replace('_', '-')} {options[option]} is not a file")
    secrets = {name.replace("-", "_"): secret(name, options) for name in ("sasl-password", "ssl-password")}
    return _overlaid(KafkaSettings(), options, **secrets, sasl_oauthbearer_tokens=_tokens(options))


def _tokens(options: Options) -> ClientCredentials | None:
    if options.get("sasl_mechanism") != "OAUTHBEARER":
        if stray := sorted(key for key in options if key.startswith("sasl_oauthbearer_")):
            raise UserError(f"--{stray[0].replace('_', '-')} needs --sasl-mechanism OAUTHBEARER")
        return None
    url = required(options, "sasl_oauthbearer_token_endpoint_url")
    client_id = required(options, "sasl_oauthbearer_client_id")
    if not (client_secret := secret(name := "sasl-oauthbearer-client-secret", options)):
        raise UserError(f"OAUTHBEARER needs the client's secret, in {variable(name)} or --{name}-file")
    scope, cafile = options.get("sasl_oauthbearer_scope"), options.get("sasl_oauthbearer_cafile")
    return ClientCredentials(url, client_id, client_secret, scope, cafile)


def registry(options: Options) -> Registry | None:
    if not (url := options.get("schema_registry")):
        return None
    cafile, certfile, keyfile = (options.get(f"schema_registry_{name}file") for name in ("ca", "cert", "key"))
    if keyfile and not certfile:
        raise UserError("--schema-registry-keyfile needs --schema-registry-certfile")
    password = secret("schema-registry-key-password", options) or ""
    tls = tls_context(cafile, certfile, keyfile, password) if cafile or certfile else None
    token = partial(secret, "schema-registry-token", options)
    return Registry(url, secret("schema-registry-auth", options), token, tls)


def service_settings(options: Options) -> ServiceSettings:
    settings = _overlaid(ServiceSettings(required(options, "topic")), options, start=options.get("from"))
    own = settings.topics
    if settings.label_topic == settings.topic:
        raise UserError("--label-topic must differ from --topic, in which late labels are joined anyway")
    for topic in (settings.topic, settings.label_topic):
        if topic in (own.predictions, own.rejected, own.state, own.mix):
            raise UserError(f"the service named {settings.name} writes to {topic}; give it another --name")
    return settings


def service_name(options: Options) -> str:
    if "topic" in options:
        return ServiceSettings(options["topic"], options.get("name", "")).name
    return str(required(options, "name"))
