"""Run blocks of work on threads. Numba's own parallel layers are unsafe under fork or concurrent callers."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from treedump.errors import UsageError

_Result = TypeVar("_Result")

# The setting lives in the environment, so that a process started from this one inherits it.
_SETTING = "TREEDUMP_THREADS"


def set_threads(count: int | None) -> None:
    """Use this many threads from now on; None means one for each core. Results do not depend on it."""
    if count is None:
        os.environ.pop(_SETTING, None)
    else:
        os.environ[_SETTING] = str(_checked(str(count), "threads"))


def thread_count() -> int:
    if setting := os.environ.get(_SETTING):
        return _checked(setting, _SETTING)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _checked(count: str, name: str) -> int:
    if not count.isdecimal() or int(count) < 1:
        raise UsageError(f"{name} must be a whole number from 1 up, not {count!r}.")
    return int(count)


def map_blocks(work: Callable[[int, int], _Result], n_items: int, block: int) -> list[_Result]:
    """Call `work(start, stop)` for each block, in threads, and give the results in order.

    Choose `block` without regard to the number of threads, so that results do not depend on it, and
    small enough to take a fraction of a second, since Ctrl-C is noticed between blocks.
    """
    starts = range(0, n_items, block)
    stops = [min(start + block, n_items) for start in starts]
    if len(starts) <= 1 or thread_count() == 1:
        return list(map(work, starts, stops))
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, starts, stops))
