"""A client of the Confluent Schema Registry's API."""

import itertools
import logging
import math
import re
import ssl
import threading
import time
import urllib.parse
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar
from uuid import UUID

import msgspec

from stream_perc.decode.schemas import Schema, SchemaId, UnusableSchema
from stream_perc.errors import UserError
from stream_perc.kafka.http import BadTls, Unreachable, basic, parsed, request, split_url, tls_context

T = TypeVar("T")

MAX_SCHEMA_BYTES, MAX_REFERENCES = 4 << 20, 500
"""For a schema together with all that it refers to."""
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's codes for a subject, a version and a schema that it does not have."""
_TIMEOUT, _FIRST_PAUSE, _LONGEST_PAUSE = 3.0, 0.1, 5.0
_SERVER_ERROR_PATIENCE = 10.0
"""How long one schema must get a 5xx, while others are served, before it is given up."""
_REJECTED_FOR, _BUSY_SECONDS = 30.0, 5.0
"""How long a failed look-up is remembered, and how long such look-ups may go on before that is a problem."""
_SUBJECTS_TRIED = 20
_BY_SUBJECT, _SERIALIZED = "?subject=", "format=serialized"
_CACHE_BYTES, _ENTRY_BYTES = 32 << 20, 400
_TOO_LARGE = f"it is over the limit of {MAX_SCHEMA_BYTES >> 20} MiB or {MAX_REFERENCES} references"
_log = logging.getLogger(__name__)


class LookupCancelled(Exception):
    """`stop` was called while the registry was being waited for."""


class _ServerError(Unreachable):
    """A 5xx for one schema, while another is served."""


class _Reference(msgspec.Struct):
    subject: str
    version: int
    name: str = ""


class _ContextId(msgspec.Struct):
    context: str


class _Response(msgspec.Struct, rename="camel"):
    schema: str | None = None
    schema_type: str | None = None
    references: list[_Reference] | None = None
    id: int | None = None
    subject: str | None = None
    error_code: int | None = msgspec.field(default=None, name="error_code")


class _Cache(Generic[T]):
    """Drops its oldest entries to stay within `_CACHE_BYTES`."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: str) -> T | None:
        return self._entries.get(key, (None, 0))[0]

    def put(self, key: str, value: T, size: int = 0) -> None:
        with self._lock:
            self._bytes += size + _ENTRY_BYTES - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size + _ENTRY_BYTES
            while self._bytes > _CACHE_BYTES:
                self._bytes -= self._entries.popitem(last=False)[1][1]


class Registry:
    """Called with an id, it gives that schema, or None if the registry has none, or raises UnusableSchema.

    A failure is blamed on the id only while the registry serves another schema. Otherwise it would hit
    every record, so the registry is waited for, or UserError says which setting is wrong.

    `credentials` are `user:password`, for a URL that holds none. `token` gives the current bearer token.
    """

    def __init__(
        self,
        url: str,
        credentials: str | None = None,
        token: Callable[[], str | None] = lambda: None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._url, in_url = split_url(url, "--schema-registry")
        self._name = f"the schema registry at {self._url}"
        self._credentials, self._token, self._tls = in_url or credentials, token, tls or tls_context(None)
        if tls and not self._url.startswith("https:"):
            raise UserError("a TLS certificate for the schema registry needs an https URL")
        self._authorization()
        self._schemas: _Cache[Schema] = _Cache()
        self._rejected: _Cache[tuple[float, str | None]] = _Cache()
        self._last_served: str | None = None
        self._waited = 0.0
        self._busy_until = self._impatient_until = -math.inf
        self._problems: dict[int, str] = {}
        self._stopped = threading.Event()

    @property
    def problem(self) -> str | None:
        """Why the registry is being waited for, by any thread."""
        busy = self._busy_until > time.monotonic() + _BUSY_SECONDS
        flooded = f"waiting for {self._name}: the records name many ids that it does not serve"
        return next(iter(self._problems.copy().values()), flooded if busy else None)

    def __call__(self, id: SchemaId, subject: str | None = None) -> Schema | None:
        """A schema never changes, but one that is missing or denied may yet be served.

        The registry looks for an id in whichever context has it under `subject`, and else in the default one.
        """
        if isinstance(id, UUID):
            path = f"/schemas/guids/{id}"
        else:
            path = f"/schemas/ids/{id}" + (f"{_BY_SUBJECT}{_quoted(subject)}" if subject else "")
        until, why = self._rejected.get(path) or (-math.inf, None)
        if self._clock() >= until:
            began = time.monotonic()
            try:
                if schema := self._schema(path):
                    return schema
                why = None
            except UnusableSchema as error:
                why = str(error)
            self._note_failed_lookup(began)
            self._rejected.put(path, (self._clock() + _REJECTED_FOR, why))
        if why:
            raise UnusableSchema(why)
        return None

    def stop(self) -> None:
        self._stopped.set()

    def _clock(self) -> float:
        """The time, less that spent on failed look-ups.

        If those outlast a batch's transaction, their results are still cached when the batch is retried.
        """
        return time.monotonic() - self._waited

    def _note_failed_lookup(self, began: float) -> None:
        """`_busy_until` runs ahead of the time once failed look-ups take more than half of it."""
        now = time.monotonic()
        self._waited += now - began
        wait = min(now - began, _TIMEOUT)
        self._busy_until = min(max(self._busy_until, now - wait) + 2 * wait, now + 2 * _BUSY_SECONDS)

    def _schema(self, path: str, referrers: tuple[str, ...] = ()) -> Schema | None:
        """Its references are flattened, each once and after those that it needs."""
        if schema := self._schemas.get(path):
            return schema
        if path in referrers:
            raise UnusableSchema("its references form a cycle")
        if len(referrers) > MAX_REFERENCES:
            raise UnusableSchema(_TOO_LARGE)
        answer = self._wait_for(path)
        kind = answer.schema_type or "AVRO"
        # Only once its kind is known, since a registry may refuse this format for any other.
        if kind == "PROTOBUF" and not path.endswith(_SERIALIZED):
            answer = self._wait_for(_with_query(path, _SERIALIZED))
        if answer.schema is None:
            return None
        size = len(answer.schema)
        needed: dict[Schema, None] = {}
        # A JSON Schema is not parsed.
        for reference in answer.references or () if kind != "JSON" else ():
            subject = reference.subject
            if not _context(subject):
                subject = _context(answer.subject or "") + subject
            # Old records still need a version that has been soft-deleted since.
            place = f"{_versions(subject)}/{reference.version}?deleted=true"
            if kind == "PROTOBUF":
                place = _with_query(place, _SERIALIZED)
            if not (other := self._schema(place, (*referrers, path))):
                raise UnusableSchema("the registry lacks a schema that it refers to")
            name = reference.name if kind == "PROTOBUF" else ""
            needed |= dict.fromkeys((*other.references, other._replace(references=(), name=name)))
            size = len(answer.schema) + sum(len(part.text) for part in needed)
            if size > MAX_SCHEMA_BYTES or len(needed) > MAX_REFERENCES:
                raise UnusableSchema(_TOO_LARGE)
        schema = Schema(kind, answer.schema, tuple(needed))
        self._schemas.put(path, schema, size)
        if not referrers:
            self._last_served = path
        return schema

    def _wait_for(self, path: str) -> _Response:
        thread, pause, since = threading.get_ident(), _FIRST_PAUSE, math.inf
        try:
            while True:
                try:
                    answer = self._ask(path)
                except Unreachable as error:
                    now = time.monotonic()
                    since = min(since, now) if isinstance(error, _ServerError) else math.inf
                    # Only the first of a run of such ids is waited for, or junk would hold the stream up.
                    if now - since >= (0 if now < self._impatient_until else _SERVER_ERROR_PATIENCE):
                        self._impatient_until = now + _REJECTED_FOR
                        raise UnusableSchema(f"the registry answers with {error}") from None
                    problem = f"waiting for {self._name}: {error}"
                    if problem not in self._problems.copy().values():
                        _log.warning("%s", problem)
                    self._problems[thread] = problem
                else:
                    if self._problems.keys() == {thread}:
                        _log.info("the schema registry answers again")
                    return answer
                if self._stopped.wait(pause):
                    raise LookupCancelled
                pause = min(2 * pause, _LONGEST_PAUSE)
        finally:
            self._problems.pop(thread, None)

    def _ask(self, path: str) -> _Response:
        """A schema, or the registry's word that it has none."""
        # The second try is for an outage that has just ended, and the third for servers that take turns.
        for attempt in range(3):
            status, body = self._get(path)
            if status == 200 and len(body) > MAX_SCHEMA_BYTES and body.startswith(b"{"):
                raise UnusableSchema(_TOO_LARGE)
            answer = parsed(body, _Response) or _Response()
            if answer.schema is not None if status == 200 else answer.error_code in _NOT_FOUND:
                if answer.references and answer.schema_type != "JSON" and not answer.subject:
                    answer.subject = self._context_of(path)
                return answer
            if not attempt:
                self._check_others(path, status)
        if status >= 500:
            raise _ServerError(f"status {status}")
        raise UnusableSchema(f"the registry answers with status {status}, and no schema")

    def _context_of(self, path: str) -> str:
        """The context in which a schema was found, and so the one in which its references are."""
        resource, _, query = path.partition("?")
        if by_guid := resource.startswith("/schemas/guids/"):
            status, body = self._get(f"{resource}/ids")
        elif _BY_SUBJECT in path:
            status, body = self._get(f"{resource}/subjects?{query.partition('&')[0]}&deleted=true")
        else:
            return ""
        if status >= 500:
            raise _ServerError(f"status {status}")
        if not by_guid:
            return min(map(_context, parsed(body, list[str]) or ()), default="")
        # The default context sorts first, and the registry tries it first.
        names = [found.context.strip(":") for found in parsed(body, list[_ContextId]) or ()]
        return min((_context(f":{name}:") for name in names if name), default="")

    def _check_others(self, path: str, status: int) -> None:
        """Return only if the registry serves another schema, so that `status` is about this one."""
        statuses = [status]

        def ask(other: str, kind: type[T]) -> T | None:
            code, body = self._get(other)
            statuses.append(code)
            return parsed(body, kind) if code == 200 else None

        def others() -> Iterator[str]:
            yield self._last_served or path
            yield "/schemas/ids/1"
            for subject in itertools.islice(ask("/subjects", list[str]) or (), _SUBJECTS_TRIED):
                if latest := ask(f"{_versions(subject)}/latest", _Response):
                    yield f"/schemas/ids/{latest.id}"

        for other in others():
            if other != path and (answer := ask(other, _Response)) and answer.schema is not None:
                self._last_served = other
                return
        if status == 404 and ask("/subjects", list[str]) == []:
            return
        if max(statuses) >= 500:
            raise Unreachable(f"status {max(statuses)}")
        if status in (401, 403):
            raise UserError(
                f"{self._name} refused access (status {status}); set STREAM_PERC_SCHEMA_REGISTRY_AUTH to "
                "user:password, or STREAM_PERC_SCHEMA_REGISTRY_TOKEN to a bearer token, that may read schemas"
            )
        # A URL that has served a schema is the right one, whatever a proxy says while the registry is away.
        if self._last_served:
            raise Unreachable(f"status {status}")
        raise UserError(f"{self._url} does not answer as a schema registry does (status {status})")

    def _get(self, path: str) -> tuple[int, bytes]:
        try:
            status, body = request(
                self._url + path, self._authorization(), _TIMEOUT, self._tls, MAX_SCHEMA_BYTES + 1
            )
        except BadTls as error:
            raise UserError(
                f"{self._name} {error}: "
                "check its URL, --schema-registry-cafile and --schema-registry-certfile"
            ) from None
        if status in (408, 429):
            raise Unreachable(f"status {status}")
        if 400 <= status < 500 and _BY_SUBJECT in path:
            # The subject is a guess from the topic's name, which a registry need not know or allow.
            return self._get(_without_subject(path))
        return status, body

    def _authorization(self) -> str | None:
        if not (token := (self._token() or "").strip()):
            return self._credentials and basic(self._credentials)
        if self._credentials:
            raise UserError("the schema registry takes a password or a bearer token, not both")
        if not (token.isascii() and token.isprintable()):
            raise UserError("the schema registry's bearer token must be printable ASCII")
        return f"Bearer {token}"


def _versions(subject: str) -> str:
    return f"/subjects/{_quoted(subject)}/versions"


def _quoted(subject: str) -> str:
    return urllib.parse.quote(subject, safe="")


def _context(subject: str) -> str:
    """The start of a qualified subject, such as `:.staging:`. The default context gives an empty one."""
    match = re.match(r":\.[^:]+:", subject)
    return match[0] if match else ""


def _with_query(path: str, parameter: str) -> str:
    return f"{path}{'&' if '?' in path else '?'}{parameter}"


def _without_subject(path: str) -> str:
    resource, _, query = path.partition("?")
    rest = query.partition("&")[2]
    return _with_query(resource, rest) if rest else resource
