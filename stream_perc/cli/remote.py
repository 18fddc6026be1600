"""`stream-perc status` and `stream-perc export`."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from stream_perc.cli.option_sources import Options, secret
from stream_perc.cli.process import announce_compiling
from stream_perc.cli.terminal import print_json
from stream_perc.errors import UserError
from stream_perc.kafka.http import Unreachable, request, split_url

_TIMEOUT = 30.0
_ADDRESS = re.compile(r"\w+://.*|[\w.\[\]:-]+:\d+/?")


def status(options: Options, url: str) -> None:
    report = _fetch(url, "/api/status", "events", options)
    if options.get("json"):
        print_json(report)
    else:
        from stream_perc.cli.report import show

        show(report, sys.stdout)


def export(options: Options, model: str) -> None:
    if _ADDRESS.fullmatch(model) and ("://" in model or not Path(model).exists()):
        print_json(_fetch(model, "/api/export", "weights", options))
        return
    saved = sys.stdin.buffer.read() if model == "-" else Path(model).read_bytes()
    announce_compiling()
    from stream_perc.cli.models import naming_file
    from stream_perc.persistence import snapshot

    with naming_file(Path(model)):
        print_json(snapshot.load(saved).export())


def _fetch(url: str, path: str, key: str, options: Options) -> dict[str, Any]:
    """The service's answer, known by having `key`."""
    base = split_url(url, "the service's address")[0].removesuffix(path)
    token = (secret("token", options) or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UserError("STREAM_PERC_TOKEN must be printable ASCII")
    try:
        code, body = request(base + path, token and f"Bearer {token}", _TIMEOUT)
        answer = json.loads(body)
    except Unreachable as error:
        raise UserError(f"no service answers at {base}: {error}") from None
    except ValueError:
        answer = None
    if isinstance(answer, dict) and code == 200 and key in answer:
        return answer
    if code == 401:
        raise UserError(
            f"{base} needs its token in STREAM_PERC_TOKEN" + (", and that one is wrong" if token else "")
        )
    if isinstance(answer, dict) and "error" in answer:
        raise UserError(f"{base} answered {code}: {answer['error']}")
    raise UserError(f"{base} does not answer as stream-perc does (status {code})")
