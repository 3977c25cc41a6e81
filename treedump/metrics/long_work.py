"""Work in threads that shows its progress."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from treedump.engine.threads import map_blocks
from treedump.progress import track

_Result = TypeVar("_Result")

_BLOCKS_PER_UPDATE = 64


def tracked_blocks(
    work: Callable[[int, int], _Result], n_items: int, block: int, doing: str
) -> Iterator[_Result]:
    """`map_blocks`, a stretch of blocks at a time, so that few results are held at once."""

    def shifted(first: int, start: int, stop: int) -> _Result:
        return work(first + start, first + stop)

    firsts = range(0, n_items, block * _BLOCKS_PER_UPDATE)
    for first in track(firsts, doing, len(firsts)):
        yield from map_blocks(partial(shifted, first), min(firsts.step, n_items - first), block)
