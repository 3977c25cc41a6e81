"""Questions about a chain of transforms, and a way to run many alike chains as one."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from treedump.schema.transforms import (
    Arithmetic,
    Bins,
    Computation,
    Curve,
    Lookup,
    Replace,
    Transform,
    is_missing,
)

Kind = TypeVar("Kind", bound=Computation)


def shape_of(chain: Iterable[Computation]) -> Hashable:
    """A key that is equal for chains that differ only in their operands and fills."""

    def kind(step: Computation) -> Hashable:
        if isinstance(step, Arithmetic):
            return step.operation, step.precision
        return "fill" if isinstance(step, Replace) and is_missing(step.old) else step

    return tuple(map(kind, chain))


def stack(chains: Sequence[Sequence[Kind]]) -> list[Kind]:
    """Chains of one shape as a single chain, whose operands and fills have an entry for each."""

    def as_one(peers: tuple[Any, ...]) -> Any:
        if isinstance(first := peers[0], Arithmetic):
            return Arithmetic(first.operation, np.array([peer.operand for peer in peers]), first.precision)
        if isinstance(first, Replace) and is_missing(first.old):
            return Replace(math.nan, np.array([peer.new for peer in peers], dtype=np.float64))
        return first

    return [as_one(peers) for peers in zip(*chains, strict=True)]


def first_lookup(
    steps: tuple[Transform, ...],
) -> tuple[tuple[Transform, ...], Lookup | None, tuple[Transform, ...]]:
    """The steps before a chain's first lookup, that lookup, and the steps after it."""
    for position, step in enumerate(steps):
        if isinstance(step, Lookup):
            return steps[:position], step, steps[position + 1 :]
    return steps, None, ()


def computes(steps: Iterable[Transform]) -> bool:
    """Whether the steps change an ordinary number by more than rounding."""
    return any(
        isinstance(step, Bins | Curve) or (isinstance(step, Arithmetic) and step.operation != "cast")
        for step in steps
    )
