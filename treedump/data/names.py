"""Match feature names across spellings, between a model and a table or two models; and number repeats."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence


def plain_spelling(name: str) -> str:
    """A name without its case and spacing. LightGBM itself stores a space as an underscore."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def spelled_alike(models: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each model's feature names, respelled so that a feature has the same name in all: its first.

    Names are one if they differ only in case or spacing, unless some model has both. So are names at the
    same position in two models, if one has underscores for the other's punctuation.
    """
    plain = [list(map(plain_spelling, names)) for names in models]
    ambiguous = {key for keys in plain for key, times in Counter(keys).items() if times > 1}
    first: dict[str, str] = {}
    alike: list[list[str]] = []
    for given, keys in zip(models, plain, strict=True):
        pairs = zip(given, keys, strict=True)
        names = [name if key in ambiguous else first.setdefault(key, name) for name, key in pairs]
        for earlier in alike:
            unshared = set(names) ^ set(earlier)
            for position, (name, other) in enumerate(zip(names, earlier, strict=False)):
                if {name, other} <= unshared and _is_escaped(name, other):
                    names[position] = other
        alike.append(names)
    return alike


def _is_escaped(one: str, other: str) -> bool:
    """Whether one name has underscores for the other's punctuation. "x<1" and "x>1" stay two names."""
    return len(one) == len(other) and all(
        first == second or re.fullmatch(r"_\W|\W_", first + second)
        for first, second in zip(one, other, strict=True)
    )


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a number after any that repeats an earlier one."""
    taken: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in taken:
            taken[name] += 1
            candidate = f"{name} ({taken[name]})"
        taken[candidate] = 1
    return tuple(taken)
