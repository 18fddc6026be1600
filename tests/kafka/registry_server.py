"""A stand-in for a schema registry, with the requests of its documented API that its clients need."""

import json
import re
import urllib.parse
import uuid

from tests.kafka.json_server import JsonServer


class StandIn(JsonServer):
    def __init__(self, *tls):
        super().__init__(*tls)
        self.schemas, self.subjects, self.requests = {}, {}, []
        self.authorization = None
        """The header that it demands."""
        self.failures = 0
        """This many requests are answered with 500."""
        self.context = ""
        """Where producers register their schemas, such as `:.staging:`."""
        self.overrides = {}
        """The answers to the paths that match these patterns."""

    def register(self, subject, schema, kind="AVRO", references=()):
        """Returns the id. As in the real one, Avro's type and an empty list of references are left out."""
        entry = {"schema": json.dumps(schema)} | ({} if kind == "AVRO" else {"schemaType": kind})
        if references:
            entry["references"] = [{"name": name, "subject": name, "version": 1} for name in references]
        return self._add(subject, entry)["id"]

    def _add(self, subject, entry):
        """Each context counts its own ids."""
        context = _context(subject)
        id = 100_001 + sum(other == context for other, _ in self.schemas)
        guid = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(entry)))
        self.schemas[context, id] = entry
        self.subjects[subject] = entry | {"subject": subject, "id": id, "guid": guid, "version": 1}
        return self.subjects[subject]

    def answer(self, request):
        self.requests.append(path := request.path.partition("?")[0])
        if self.failures:
            self.failures -= 1
            return 500, {"error_code": 50001, "message": "Error in the backend data store"}
        if self.authorization and request.headers["Authorization"] != self.authorization:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        for pattern, answer in self.overrides.copy().items():
            if re.fullmatch(pattern, path):
                return answer
        query = dict(urllib.parse.parse_qsl(request.path.partition("?")[2]))
        entry, code = self._resource(request, path, query.get("subject"))
        if isinstance(entry, dict) and request.command == "GET":
            if entry.get("schemaType") == "PROTOBUF" and query.get("format") != "serialized":
                entry = entry | {"schema": 'syntax = "proto3";'}
            elif entry.get("schemaType") != "PROTOBUF" and "format" in query:
                return 500, {"error_code": 500, "message": "Format not supported"}
        return (404, {"error_code": code, "message": "Not found"}) if entry is None else (200, entry)

    def _resource(self, request, path, subject):
        """The answer or None, and the code of the error for None."""
        if path == "/subjects":
            return list(self.subjects), None
        if (match := re.fullmatch(r"/schemas/ids/(\d+)(/subjects)?", path)) and int(match[1]) < 2**31:
            having = [name for name, entry in self.subjects.items() if entry["id"] == int(match[1])]
            context = min((_context(n) for n in having if n.removeprefix(_context(n)) == subject), default="")
            entry = self.schemas.get((context, int(match[1])))
            return [n for n in having if _context(n) == context] if entry and match[2] else entry, 40403
        if match := re.fullmatch(r"/schemas/guids/([^/]+)(/ids)?", path):
            found = [(_context(n), e["id"]) for n, e in self.subjects.items() if e["guid"] == match[1]]
            ids = [{"context": context.strip(":") or ".", "id": id} for context, id in found]
            return (ids if match[2] else self.schemas[min(found)]) if found else None, 40403
        if match := re.fullmatch(r"/subjects/([^/]+)(/versions(/1|/latest)?)?", path):
            name = urllib.parse.unquote(match[1])
            if request.command == "POST" and match[2]:
                name = self.context + name
                return self.subjects.get(name) or self._add(name, json.loads(request.form)), None
            return self.subjects.get(self.context * (request.command == "POST") + name), 40401
        return None, 404


def _context(subject):
    return subject[: subject.index(":", 1) + 1] if subject.startswith(":.") else ""
