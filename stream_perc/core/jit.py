"""The one way in which a function becomes a compiled kernel."""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_ROOT = Path(__file__).parent
_IMPORT = re.compile(r"^from stream_perc\.([\w.]+) import", re.MULTILINE)
_CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("stream-perc"))
# numba's cache does not tell machine code that was compiled under NUMBA_BOUNDSCHECK from the rest.
_SUFFIX = "-boundscheck" if numba.config.BOUNDSCHECK else ""


def kernel(function: F) -> F:
    """Compile on first use, without the GIL, and keep the machine code on disk.

    There is no fastmath: it reorders sums, and results must be the same on every machine.
    """
    return _compile(function)


def noalloc_kernel(function: F) -> F:
    """A kernel that allocates and returns no array, and so need not count references to any."""
    return _compile(function, _nrt=False)


def subroutine(function: F) -> F:
    """A bare kernel that only other kernels may call: it has no entry from Python, so it compiles sooner."""
    return _for_any_constant(_compile(function, _nrt=False, no_cpython_wrapper=True))


def inline_subroutine(function: F) -> F:
    """A helper whose machine code is pasted into its callers, for the innermost loops."""
    return _for_any_constant(_compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True))


def inline_kernel(function: F) -> F:
    """A small kernel that is pasted into its callers."""
    return _compile(function, inline="always")


def partial_kernel(
    function: Callable[..., T], fixed: tuple[Any, ...], harmless: tuple[int, ...]
) -> Callable[..., T]:
    """A kernel with its first arguments fixed, which skips numba's check of their types at each call.

    The others are integers. One ordinary call, with the `harmless` ones, makes that check.
    """
    function(*fixed, *harmless)
    versions = list(getattr(function, "overloads", {}).values())
    return functools.partial(versions[0].entry_point if len(versions) == 1 else function, *fixed)


def _for_any_constant(function: F) -> F:
    """Left alone, numba compiles a function again for each constant that it is called with."""
    if not numba.config.DISABLE_JIT:
        compiled: Any = function
        resolve = compiled.get_call_template
        compiled.get_call_template = lambda args, kws: resolve(tuple(map(numba.types.unliteral, args)), kws)
    return function


def _compile(function: F, **options: object) -> F:
    # numba's cache misses an edit to a kernel or constant in another file, so each module gets a folder
    # named after all the source that it imports. numba reads the folder's name as it decorates.
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE / (_digest(Path(function.__code__.co_filename)) + _SUFFIX))
    try:
        jit = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
        return cast(F, jit(function))
    finally:
        numba.config.CACHE_DIR = usual


@functools.cache
def _digest(path: Path) -> str:
    source = path.read_text(encoding="utf-8")
    imported = (_ROOT / f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(source))
    parts = [source, *(_digest(module) for module in imported if module.exists())]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
