"""Compile kernels once, and run them on a pool of threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and release the GIL."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def map_blocks(work: Callable[[int, int], _Result], n_items: int, block: int) -> list[_Result]:
    """Call `work(start, stop)` for each block, in threads, and give the results in order.

    Choose `block` without regard to the number of threads, so that results do not depend on it, and
    small enough to take a fraction of a second, since Ctrl-C is noticed between blocks.
    """
    starts = range(0, n_items, block)
    stops = [min(start + block, n_items) for start in starts]
    n_threads = min(int(os.environ.get("TREEDUMP_THREADS", os.cpu_count() or 1)), len(starts))
    if n_threads <= 1:
        return list(map(work, starts, stops))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(work, starts, stops))
