"""Report the progress of long work. Silent unless a display is switched on, as the command line does."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

_Item = TypeVar("_Item")
Display: TypeAlias = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

# A new thread starts without a display, so only the thread that switched it on draws.
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[_Item], description: str, total: int | None = None) -> Iterator[_Item]:
    """Give the items unchanged, counting each as a step of the work."""
    display = _display.get()
    yield from items if display is None else display(items, description, total)


@contextmanager
def displayed(display: Display | None) -> Iterator[None]:
    """Within the block, tracked work passes through `display`; None is silence."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
