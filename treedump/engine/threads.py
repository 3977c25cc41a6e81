"""Run blocks of work on threads. Numba's own parallel layers are unsafe under fork or concurrent callers."""

import os
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from treedump.arguments import check_count
from treedump.progress import track

_Result = TypeVar("_Result")

# The setting lives in the environment, so that a process started from this one inherits it.
_SETTING = "TREEDUMP_THREADS"
_BLOCKS_PER_UPDATE = 64
_this_thread = threading.local()


def set_threads(count: int | None) -> None:
    """Use this many threads from now on, as `TREEDUMP_THREADS` does. Results do not depend on it.

    Args:
        count: None, the default, means one for each core.

    Example:
        >>> treedump.set_threads(1)
    """
    if count is None:
        os.environ.pop(_SETTING, None)
    else:
        os.environ[_SETTING] = str(_checked(str(count), "threads"))


def thread_count() -> int:
    """How many threads a job may use: the setting, or else one for each core that the process has."""
    if setting := os.environ.get(_SETTING):
        return _checked(setting, _SETTING)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _checked(count: str, name: str) -> int:
    check_count(name, int(count) if count.isdecimal() else count)
    return int(count)


def map_blocks(work: Callable[[int, int], _Result], n_items: int, block: int) -> list[_Result]:
    """Call `work(start, stop)` for each block, in threads, and give the results in order.

    Choose `block` without regard to the number of threads, so that results do not depend on it, and
    small enough to take a fraction of a second, since Ctrl-C is noticed between blocks. Work that calls
    this again does its inner blocks in its own thread, so there are never more threads than were set.
    """
    starts = range(0, n_items, block)
    stops = [min(start + block, n_items) for start in starts]
    if len(starts) <= 1 or thread_count() == 1 or hasattr(_this_thread, "is_worker"):
        return list(map(work, starts, stops))
    from concurrent.futures import ThreadPoolExecutor  # It loads `logging`, which start-up can do without.

    with ThreadPoolExecutor(
        thread_count(), initializer=partial(setattr, _this_thread, "is_worker", True)
    ) as pool:
        return list(pool.map(work, starts, stops))


def tracked_blocks(
    work: Callable[[int, int], _Result], n_items: int, block: int, doing: str, held: int = _BLOCKS_PER_UPDATE
) -> Iterator[_Result]:
    """`map_blocks` with its progress shown, about `held` blocks at a time, so that few results wait."""

    def shifted(first: int, start: int, stop: int) -> _Result:
        return work(first + start, first + stop)

    firsts = range(0, n_items, block * max(held, thread_count()))
    for first in track(firsts, doing, len(firsts)):
        yield from map_blocks(partial(shifted, first), min(firsts.step, n_items - first), block)
