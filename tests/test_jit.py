"""The cache of machine code is never stale, and under NUMBA_BOUNDSCHECK every kernel checks its indices."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from stream_perc.core import jit


@jit.kernel
def in_kernel(array, i):
    return array[i]


@jit.noalloc_kernel
def in_noalloc(array, i):
    return array[i]


@jit.subroutine
def _subroutine(array, i):
    return array[i]


@jit.inline_subroutine
def _inline_subroutine(array, i):
    array[np.uint64(i)] = 1


@jit.inline_kernel
def _inline(array, i):
    return array[i]


@jit.noalloc_kernel
def in_subroutine(array, i):
    return _subroutine(array, i)


@jit.noalloc_kernel
def in_inline_subroutine(array, i):
    _inline_subroutine(array, i)


@jit.noalloc_kernel
def in_inline(array, i):
    return _inline(array, i)


def in_partial(array, i):
    return jit.partial_kernel(in_noalloc, (array,), (0,))(i)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="`make boundscheck` runs it")
@pytest.mark.parametrize(
    "access", [in_kernel, in_noalloc, in_subroutine, in_inline_subroutine, in_inline, in_partial]
)
def test_an_index_out_of_range_raises(access):
    array = np.zeros(4)[:3]
    access(array, 2)
    with pytest.raises(IndexError):
        access(array, 3)


def test_checked_and_unchecked_machine_code_are_cached_apart(tmp_path):
    # The element after the view exists, so the unchecked read is harmless.
    code = "from tests.test_jit import in_noalloc, np; print(in_noalloc(np.arange(4)[:3], 3))"

    def run(checked):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": checked}
        root = Path(__file__).parents[1]
        return subprocess.run([sys.executable, "-c", code], env=env, cwd=root, capture_output=True, text=True)

    assert run("0").stdout == "3\n"
    assert "IndexError" in run("1").stderr
    assert run("0").stdout == "3\n"


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
@pytest.mark.parametrize(
    "statement",
    [
        "from stream_perc.core.constants import VALUE",
        "from stream_perc.core import (\n    jit,\n    constants,\n)\nVALUE = constants.VALUE",
    ],
    ids=["a name", "a module"],
)
def test_an_edit_to_an_indirectly_imported_module_is_compiled(tmp_path, statement):
    package = tmp_path / "stream_perc"
    (package / "core").mkdir(parents=True)
    (package / "__init__.py").touch()
    shutil.copy(jit.__file__, package / "core")
    (package / "between.py").write_text(statement)
    (package / "user.py").write_text(
        "from stream_perc.between import VALUE\n"
        "from stream_perc.core.jit import kernel\n"
        "@kernel\n"
        "def value(): return VALUE\n"
        "print(value())\n"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for value in 1, 2:
        (package / "core/constants.py").write_text(f"VALUE = {value}")
        command = [sys.executable, "-B", "-m", "stream_perc.user"]
        assert int(subprocess.check_output(command, env=env, cwd=tmp_path)) == value
