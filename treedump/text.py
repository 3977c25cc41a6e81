"""Lists and counts as they stand in a sentence."""

from collections.abc import Iterable, Sequence


def listed(words: Sequence[str], last: str = "and", *, most: int | None = None) -> str:
    """Join words as "a, b and c" or, past the first `most`, as "a, b and 3 more"."""
    if most is not None and len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def quoted(names: Iterable[object], last: str = "and", *, most: int | None = 5) -> str:
    """`listed`, with each name in quotes."""
    return listed([repr(str(name)) for name in names], last, most=most)


def counted(count: float, noun: str) -> str:
    """A count and its noun, such as "1 row" or "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,.0f} {noun}s"
