"""A stand-in for a schema registry, with the requests of its documented API that a consumer needs."""

import json
import re
import urllib.parse

from tests.kafka.json_server import JsonServer


class StandIn(JsonServer):
    def __init__(self, *tls):
        super().__init__(*tls)
        self.schemas, self.subjects, self.requests = {}, {}, []
        self.authorization = None
        """The header that it demands."""
        self.failures = 0
        """This many requests are answered with 500."""
        self.overrides = {}
        """The answers to the paths that match these patterns."""

    def register(self, subject, schema, kind="AVRO", references=()):
        """Returns the id. As in the real one, Avro's type and an empty list of references are left out."""
        entry = {"schema": json.dumps(schema)} | ({} if kind == "AVRO" else {"schemaType": kind})
        if references:
            entry["references"] = [{"name": name, "subject": name, "version": 1} for name in references]
        id = 100_001 + len(self.schemas)
        self.schemas[id] = entry
        self.subjects[subject] = entry | {"subject": subject, "id": id, "version": 1}
        return id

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
        if path == "/subjects":
            return 200, list(self.subjects)
        if (match := re.fullmatch(r"/schemas/ids/(\d+)", path)) and int(match[1]) < 2**31:
            entry, code = self.schemas.get(int(match[1])), 40403
        elif match := re.fullmatch(r"/subjects/([^/]+)/versions/(1|latest)", path):
            entry, code = self.subjects.get(urllib.parse.unquote(match[1])), 40401
        else:
            entry, code = None, 404
        return (200, entry) if entry else (404, {"error_code": code, "message": "Not found"})
