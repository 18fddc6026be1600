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

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from stream_perc([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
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
    """A `noalloc_kernel` that only kernels may call: with no entry from Python, it compiles sooner."""
    return _for_any_constant(_compile(function, _nrt=False, no_cpython_wrapper=True))


def inline_subroutine(function: F) -> F:
    """A `subroutine` whose machine code is inlined into its callers, for the innermost loops."""
    return _for_any_constant(_compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True))


def inline_kernel(function: F) -> F:
    """A small kernel that numba inlines into its callers before it infers their types."""
    return _compile(function, inline="always")


def partial_kernel(
    function: Callable[..., T], fixed: tuple[Any, ...], trial_args: tuple[int, ...]
) -> Callable[..., T]:
    """A kernel with its first arguments fixed, which skips numba's check of their types at each call.

    The others are integers. One ordinary call makes that check, with `trial_args`, which must change nothing.
    """
    function(*fixed, *trial_args)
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
    """A hash of a module's source and of every module of this package that it imports, directly or not."""
    modules = [path]
    for module in modules:
        modules += [imported for imported in _imports(module) if imported not in modules]
    return hashlib.sha256(b"".join(module.read_bytes() for module in modules)).hexdigest()[:16]


@functools.cache
def _imports(path: Path) -> list[Path]:
    """The files that a module's top-level imports name. In `from a import b`, a or b may be the module."""
    candidates = []
    for source, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        origin = _PACKAGE.joinpath(*source.split("."))
        candidates += [origin, *(origin / name for name in re.findall(r"\w+", names))]
    return [file for stem in candidates if (file := stem.with_suffix(".py")).exists()]
