"""The recipes of docs/late-labels.md, run as the page gives them, on the real broker."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from stream_perc.cli.main import execute
from tests.service.harness import until

PAGE = (Path(__file__).parents[2] / "docs" / "late-labels.md").read_text(encoding="utf-8")
RECIPES = re.findall(r"```sh\n(.*?)```.*?```json\n(.*?)```", PAGE, re.DOTALL)


def like(report, shape):
    """The part of a report that has these keys."""
    return (
        {key: like(report[key], part) for key, part in shape.items()} if isinstance(shape, dict) else report
    )


@pytest.mark.parametrize("number", range(3), ids=["chargebacks", "conversions", "change feed"])
def test_recipe(number, bootstrap, topic, capsys):
    script, expected = RECIPES[number][0], json.loads(RECIPES[number][1])
    script = re.sub(r"(-topic) (\w+)", rf"\1 {topic}-\2", script).replace(
        "stream-perc run", "exec stream-perc run"
    )
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "STREAM_PERC_BOOTSTRAP": bootstrap,
        "STREAM_PERC_LISTEN": address,
    }
    seen = []

    def status_is_as_shown():
        assert service.poll() is None
        answered, printed = execute(["status", f"http://{address}", "--json"]) == 0, capsys.readouterr().out
        seen[:] = [like(json.loads(printed), expected)] if answered else []
        return seen == [expected]

    with subprocess.Popen(["sh", "-ec", script], env=environment) as service:
        try:
            until(status_is_as_shown, seconds=240)
        finally:
            service.terminate()
            print(seen)
