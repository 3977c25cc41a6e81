"""Checks of a caller's arguments, so that one kind of mistake always gets one kind of message."""

from collections.abc import Sequence
from difflib import get_close_matches
from numbers import Integral, Real

from treedump.errors import UsageError
from treedump.text import listed, quoted


def check_count(name: str, count: object, least: int = 1) -> None:
    """Refuse anything but a whole number from `least` up, for the argument `name`."""
    if not (isinstance(count, Integral) and int(count) >= least):
        raise UsageError(f"{name} must be a whole number from {least} up, not {count!r}.")


def check_share(name: str, share: object) -> None:
    """Refuse anything but a number from 0 to 1, for the argument `name`."""
    if not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise UsageError(f"{name} must be from 0 to 1, such as 0.9 for 90%, not {share!r}.")


def check_choice(what: str, given: object, choices: Sequence[str]) -> None:
    """Refuse anything but one of the `choices`. `what` names their kind, such as "a metric"."""
    if not isinstance(given, str) or given not in choices:
        hint = suggestion(given, choices)
        raise UsageError(f"{given!r} is not {what}.{hint} Choose from {listed(choices)}.")


def suggestion(given: object, choices: Sequence[str]) -> str:
    """A sentence that offers the nearest choice, with a space before it; empty if none is near."""
    return "".join(f" Did you mean {close!r}?" for close in get_close_matches(str(given), choices, n=1))


def feature_position(feature: object, names: Sequence[str], source: str) -> int:
    """The position of an input feature that is given by its name or position."""
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    if str(feature) not in names:
        hint = suggestion(feature, names) or f" It has {quoted(names, most=8)}."
        raise UsageError(f"{source}: there is no feature {feature!r}.{hint}")
    return names.index(str(feature))
