"""How large a model may be. Past these, a file is refused before memory is spent on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from treedump.errors import ModelFileError

MAX_FEATURES = 2**24
MAX_OUTPUTS = 2**16
MAX_NODES = 2**31 - 2
MAX_DEPTH = 20_000
MAX_MEMBERS = 1000

# Some formats are terser than the schema (oblivious trees, sparse leaves, compression).
# What is unpacked from a file may always take the allowance, and beyond it this many times the file.
EXPANSION_ALLOWANCE = 256 * 2**20
EXPANSION_RATIO = 100


def check_limit(what: str, count: int, limit: int) -> None:
    """Refuse a file that declares more of `what` than the limit, or a negative number."""
    if not 0 <= count <= limit:
        raise ModelFileError(f"it declares {count:,} {what}; the limit is {limit:,}.")


def expansion_limit(stored_bytes: int) -> int:
    """The most bytes that may be unpacked from a file of this size."""
    return max(EXPANSION_ALLOWANCE, EXPANSION_RATIO * stored_bytes)


@dataclass
class SizeBudget:
    """How far the source that is being read may expand."""

    stored_bytes: int = 0
    """Its size before any compression was taken off."""
    unpacked_bytes: int = 0

    @property
    def limit(self) -> int:
        """The most bytes that may be unpacked in all."""
        return expansion_limit(self.stored_bytes)

    def spend(self, what: str, n_bytes: int, parsed_bytes: int = 0) -> None:
        """Count what is unpacked, so that many streams get no more room than one.

        `parsed_bytes` is what the stream so far will take once it is parsed.
        """
        self.unpacked_bytes += n_bytes
        if max(self.unpacked_bytes, parsed_bytes) > self.limit:
            raise ModelFileError(
                f"its {what} would take over {self.limit // 2**20:,} MB, the limit for a file of this size. "
                "If you trust the file, unpack it first."
            )


# Every layer of every parser asks, so the budget goes with the context, as NumPy's error state does.
_BUDGET: ContextVar[SizeBudget] = ContextVar("size budget")


@contextmanager
def size_budget(stored_bytes: int) -> Iterator[None]:
    """Give the code in the block a fresh budget, for a source of this size."""
    token = _BUDGET.set(SizeBudget(stored_bytes))
    try:
        yield
    finally:
        _BUDGET.reset(token)


def budget() -> SizeBudget:
    """The budget of the source that is being read. Outside a load, it is the allowance alone."""
    return _BUDGET.get(SizeBudget())


def check_expansion(what: str, needed_bytes: int, stored_bytes: int | None = None) -> None:
    """Refuse to build something out of all proportion to the source that is being read.

    Work on a model that is already loaded has no source, and gives `stored_bytes` to measure against.
    """
    limit = budget().limit if stored_bytes is None else expansion_limit(stored_bytes)
    if needed_bytes > limit:
        raise ModelFileError(
            f"{what} would take {needed_bytes // 2**20:,} MB; "
            f"the limit for a file of this size is {limit // 2**20:,} MB."
        )
