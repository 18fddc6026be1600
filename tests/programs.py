"""The programs that tests run. Without one a test skips and says why; under CI=true it fails."""

import functools
import os
import shutil
import subprocess

import pytest


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(*commands, probe="--version"):
    """The words of the first command that works, as `docker compose` does not without its plugin."""
    for command in commands:
        name, *words = command.split()
        if (path := shutil.which(name)) and _succeeds(path, *words, *probe.split()):
            return [path, *words]
    return missing(f"`{commands[0]}` is not on PATH, or does not run")


@functools.cache
def _succeeds(*command):
    try:
        return not subprocess.run(command, capture_output=True, timeout=60).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False
