"""Compile a kernel once, and keep it on disk."""

import gc
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

_Function = TypeVar("_Function", bound=Callable[..., Any])

index = cast(Callable[[Any], int], np.uint64)
"""In a kernel, an unsigned index spares the test for a negative one. Do not add it to a signed integer."""

_NOTICE = "treedump: compiling for this machine, once for each kind of job and model. It takes a few seconds."


def kernel(function: _Function) -> _Function:
    """Compile on first use and release the GIL. In a read-only install, Numba caches in the user's folder."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        compiled.enable_caching()
    return cast(_Function, compiled)


def inlined(function: _Function) -> _Function:
    """A part of other kernels. It allocates nothing, so it can do without counting references to arrays."""
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(error_model="numpy", **options)(function))


@cache
def _announce() -> None:
    print(_NOTICE, file=sys.stderr)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba sends these events only when its cache does not have the kernel."""

    seconds = 0.0
    """Spent on compiling so far."""
    _depth = 0
    _collects_garbage = True

    @property
    def is_compiling(self) -> bool:
        return self._depth > 0

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("treedump."):
            _announce()
        if not self._depth:
            # Numba makes so many objects that collecting them meanwhile takes a sixth of its time.
            self._collects_garbage = gc.isenabled()
            gc.disable()
            self.seconds -= time.monotonic()
        self._depth += 1

    def on_end(self, compilation: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self.seconds += time.monotonic()
            if self._collects_garbage:
                gc.enable()


_announcer = _Announcer()
event.register("numba:compile", _announcer)


def working_time() -> float:
    """A clock for time limits. It stands still while kernels compile, so a first run loses nothing."""
    return -_announcer.seconds if _announcer.is_compiling else time.monotonic() - _announcer.seconds
