"""Under NUMBA_BOUNDSCHECK every kind of kernel checks its indices, whatever the cache holds."""

import os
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
def in_bare(array, i):
    return array[i]


@jit.subroutine
def _helper(array, i):
    return array[i]


@jit.inline_subroutine
def _hot(array, i):
    array[np.uint64(i)] = 1


@jit.inline_kernel
def _inline(array, i):
    return array[i]


@jit.noalloc_kernel
def in_helper(array, i):
    return _helper(array, i)


@jit.noalloc_kernel
def in_hot(array, i):
    _hot(array, i)


@jit.noalloc_kernel
def in_inline(array, i):
    return _inline(array, i)


def in_bound(array, i):
    return jit.partial_kernel(in_bare, (array,), (0,))(i)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="`make boundscheck` runs it")
@pytest.mark.parametrize("access", [in_kernel, in_bare, in_helper, in_hot, in_inline, in_bound])
def test_an_index_out_of_range_raises(access):
    array = np.zeros(4)[:3]
    access(array, 2)
    with pytest.raises(IndexError):
        access(array, 3)


def test_checked_and_unchecked_machine_code_are_cached_apart(tmp_path):
    # The element after the view exists, so the unchecked read is harmless.
    code = "from tests.test_jit import in_bare, np; print(in_bare(np.arange(4)[:3], 3))"

    def run(checked):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": checked}
        root = Path(__file__).parents[1]
        return subprocess.run([sys.executable, "-c", code], env=env, cwd=root, capture_output=True, text=True)

    assert run("0").stdout == "3\n"
    assert "IndexError" in run("1").stderr
    assert run("0").stdout == "3\n"
