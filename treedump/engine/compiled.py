"""Kernels: plain Python functions that Numba compiles, unless the job is too small to be worth that.

Compiling a kernel takes seconds, and even loading it from Numba's cache takes half a second. So a job that is
done once, such as a command, runs the same function uncompiled while the work is small. That is quick where
a kernel's inner loops are written with `simd.each`, which makes each statement one NumPy call.

Nothing imports Numba until a kernel is called compiled; `jit.py` then takes over.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from inspect import getfile, unwrap
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numpy as np

from treedump.arguments import check_choice

_Function = TypeVar("_Function", bound=Callable[..., Any])
Role = Literal["kernel", "lean kernel", "inlined", "pasted", "primitive"]

ROLES: dict[Callable[..., Any], Role] = {}
"""Every function that compiled code may call."""

_SETTING = "TREEDUMP_COMPILE"
_SECONDS_BEFORE_LOADING = 0.4
"""The work that a process does uncompiled, in all, before it loads a kernel from the cache instead."""
_SECONDS_BEFORE_COMPILING = 2.0
"""The same for a kernel that is not cached. It is under the cost of compiling, which later runs gain from."""


@dataclass
class _Process:
    one_off_jobs: int = 0
    uncompiled_seconds: float = 0.0
    compiling_seconds: float = 0.0
    compiling_depth: int = 0


_process = _Process()
_clock_lock = threading.Lock()
"""Threads call a new kernel at the same moment, and each stops the clock."""
_compiled: dict[Callable[..., Any], Callable[..., Any]] = {}


def kernel(function: _Function) -> _Function:
    """Mark a function that Python code calls. Its first call compiles it, or loads it from the cache."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if call not in _compiled:
            commit_to_compiling(call)
        return _compiled[call](*arguments)

    ROLES[call] = "kernel"
    return cast(_Function, call)


def lean_kernel(function: _Function) -> _Function:
    """`kernel`, for one that allocates no array. It saves the time of counting references to them."""
    marked = kernel(function)
    ROLES[marked] = "lean kernel"
    return marked


def commit_to_compiling(marked: Callable[..., Any]) -> None:
    """Run a kernel compiled from now on. Call this before many small calls that are large together."""
    with compiling():
        from treedump.engine.jit import compiled_form

        # Threads that arrive together must share one form, or each of them could compile its own.
        _compiled.setdefault(marked, compiled_form(marked))


def inlined(function: _Function) -> _Function:
    """Mark a part of kernels. It must allocate no array when compiled. Python code calls it uncompiled."""
    ROLES[function] = "inlined"
    return function


def pasted(function: _Function) -> _Function:
    """`inlined`, for a part that mostly calls large ones, which LLVM would otherwise optimise once more."""
    ROLES[function] = "pasted"
    return function


def primitive(function: _Function) -> _Function:
    """Mark the NumPy form of an operation whose compiled form has the same name in `intrinsics.py`."""
    ROLES[function] = "primitive"
    return function


@primitive
def index(position: Any) -> int:
    """A position that is not negative. Compiled, it is unsigned, which spares the test for a negative one.

    Its compiled sum with a signed integer is signed. A variable that is given both kinds becomes a float.
    """
    if isinstance(position, np.ndarray):
        return cast(int, position.astype(np.intp, copy=False))  # In a loop over `each`, it stands for one.
    return int(position)


@primitive
def bare(fields: tuple[Any, ...]) -> tuple[Any, ...]:
    """The fields, with each array reduced to reading and writing one number at a position from 0.

    Compiled, such an array is a pointer, and a kernel that passes dozens around compiles a third faster.
    Uncompiled, it is a memoryview, whose plain Python numbers are three times as quick as NumPy's. The arrays
    must be flat, contiguous, and not of booleans.
    """
    return tuple(one.data if isinstance(one, np.ndarray) else one for one in fields)


@contextmanager
def one_off_job() -> Iterator[None]:
    """Let small work run uncompiled meanwhile. Elsewhere, a caller is expected to call again and again."""
    _process.one_off_jobs += 1
    try:
        yield
    finally:
        _process.one_off_jobs -= 1


def is_one_off() -> bool:
    """Whether a `one_off_job` is under way, for which compiling costs more than a little lost speed."""
    return _process.one_off_jobs > 0


def fits_uncompiled(marked: Callable[..., Any], seconds: float) -> bool:
    """Whether a kernel should run uncompiled, for work that would take about `seconds` that way.

    Estimate `seconds` from sizes and not from a clock, so that a busy machine takes the same route.
    """
    setting = os.environ.get(_SETTING) or "auto"
    if setting != "auto":
        check_choice(f"a value of {_SETTING}", setting, ("auto", "always", "never"))
        return setting == "never"
    if not is_one_off() or marked in _compiled:
        return False
    total = _process.uncompiled_seconds + seconds
    return total <= _SECONDS_BEFORE_LOADING or (total <= _SECONDS_BEFORE_COMPILING and not _is_cached(marked))


@cache
def _is_cached(marked: Callable[..., Any]) -> bool:
    """Whether Numba has a file for the kernel, found without importing Numba. A mistake costs only time."""
    source = Path(getfile(unwrap(marked)))
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or source.parent)
    return any(folder.glob(f"*/{source.stem}.{marked.__name__}_*.nbi"))


def skips_compiling(marked: Callable[..., Any], seconds: float) -> bool:
    """`fits_uncompiled`, for work that the caller is about to do. A yes counts it towards the limits."""
    fits = fits_uncompiled(marked, seconds)
    if fits:
        _process.uncompiled_seconds += seconds
    return fits


def uncompiled(marked: _Function) -> _Function:
    """The kernel as plain Python. Like compiled code, it says nothing of overflow or division by zero."""
    plain = np.errstate(all="ignore")(unwrap(marked))
    # Work that stands in for compiling is kept off the clock, as compiling is.
    return cast(_Function, compiling()(plain) if _process.uncompiled_seconds else plain)


def quickest(marked: _Function, seconds: float) -> _Function:
    """The kernel, compiled or not, for work that would take about `seconds` uncompiled."""
    return uncompiled(marked) if skips_compiling(marked, seconds) else marked


@contextmanager
def compiling() -> Iterator[None]:
    """Stop `working_time` meanwhile."""
    with _clock_lock:
        if not _process.compiling_depth:
            _process.compiling_seconds -= time.monotonic()
        _process.compiling_depth += 1
    try:
        yield
    finally:
        with _clock_lock:
            _process.compiling_depth -= 1
            if not _process.compiling_depth:
                _process.compiling_seconds += time.monotonic()


def working_time() -> float:
    """A clock for time limits. It leaves out compiling and uncompiled work, so a first run loses nothing."""
    with _clock_lock:
        return (0.0 if _process.compiling_depth else time.monotonic()) - _process.compiling_seconds
