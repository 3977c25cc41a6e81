"""Hand the functions that `compiled.py` has marked to Numba, and keep the result on disk."""

import gc
import hashlib
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from inspect import unwrap
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import event

from treedump.engine import intrinsics
from treedump.engine.compiled import ROLES, compiling
from treedump.errors import UsageError

_NOTICE = "treedump: compiling for this machine, once for each kind of job and model. It takes a few seconds."
_INLINED = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
"""A part allocates nothing, so it can do without counting references to arrays."""


@cache
def compiled_form(marked: Callable[..., Any]) -> Any:
    """What Numba takes in place of a marked function: a copy that calls the compiled forms of its parts."""
    if numba.config.DISABLE_JIT:
        raise UsageError(
            "this job needs compiled code, which NUMBA_DISABLE_JIT turns off. Unset that variable."
        )
    function = unwrap(marked)
    if ROLES[marked] == "primitive":
        return getattr(intrinsics, function.__name__)
    parts = {name: compiled_form(part) for name, part in _parts(function).items()}
    copy = FunctionType(function.__code__, function.__globals__ | parts, argdefs=function.__defaults__)
    if ROLES[marked] == "pasted":
        return numba.njit(inline="always")(copy)
    if ROLES[marked] == "inlined":
        return _typed_without_literals(numba.njit(error_model="numpy", **_INLINED)(copy))
    # Numba names a cache file after the function, and would notice a change only to the kernel's own source.
    copy.__qualname__ += "_" + _digest(_built_from(function) | {_source(intrinsics.__file__)})
    counts_references = ROLES[marked] != "lean kernel"
    dispatcher = numba.njit(error_model="numpy", nogil=True, no_cfunc_wrapper=True, _nrt=counts_references)(
        copy
    )
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        dispatcher.enable_caching()
    return dispatcher


def _typed_without_literals(part: Any) -> Any:
    """Numba would compile a part again for each constant that is passed to it, which LLVM folds anyway."""
    typed = part.get_call_template
    part.get_call_template = lambda given, named: typed(tuple(map(numba.types.unliteral, given)), named)
    return part


def _parts(function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """The marked functions that a function calls, by the names that it has for them."""
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {name: one for name, one in named.items() if isinstance(one, FunctionType) and one in ROLES}


@cache
def _built_from(function: Callable[..., Any]) -> frozenset[bytes]:
    """The source files of a function and of all its parts, and the constants and named tuples that they use.

    Those last may come from a file that has no part in it.
    """
    found = {_source(function.__code__.co_filename)}
    for name in function.__code__.co_names:
        named = function.__globals__.get(name)
        meaning = getattr(named, "_fields", named) if isinstance(named, type) else named
        if isinstance(meaning, int | float | tuple | np.generic):
            found.add(f"{name} = {meaning!r}".encode())
    return frozenset(found).union(*(_built_from(unwrap(part)) for part in _parts(function).values()))


@cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()


def _digest(pieces: frozenset[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(pieces))).hexdigest()[:8]


@cache
def _announce() -> None:
    print(_NOTICE, file=sys.stderr)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba sends these events, one inside another, only when its cache does not have the kernel."""

    def __init__(self) -> None:
        self._open: list[ExitStack] = []

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("treedump."):
            _announce()
        self._open.append(until_end := ExitStack())
        until_end.enter_context(compiling())
        if gc.isenabled():
            # Numba makes so many objects that collecting them meanwhile takes a sixth of its time.
            gc.disable()
            until_end.callback(gc.enable)

    def on_end(self, compilation: Any) -> None:
        self._open.pop().close()


event.register("numba:compile", _Announcer())
