"""The steps that take a model's raw outputs to its scores. Each works on a matrix of rows by outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from treedump.schema.arrays import Flags, Floats, offsets_of
from treedump.schema.links import LINKS, LinkName

Bounds: TypeAlias = tuple[Floats, Floats]
"""The lowest and the highest value of each output."""


class Moves(NamedTuple):
    """Each has shape (causes, outputs): whether an output can rise, or fall, when a cause rises."""

    rises: Flags
    falls: Flags


class OutputStep(ABC):
    """One step from raw outputs towards scores.

    The default methods suit a step that takes each output by itself, and never falls as that rises.
    """

    @abstractmethod
    def apply(self, values: Floats) -> Floats: ...

    def width(self, n_in: int) -> int:
        """How many outputs it makes of `n_in`. Raises ValueError if it cannot take them, or is unsound."""
        return n_in

    def moves(self, inputs: Moves) -> Moves:
        """How its outputs can move, given how its inputs can."""
        return inputs

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        """Bounds on its outputs while each input stays between its two ends. NaN stands for no bound."""
        least, most = self.apply(np.stack([low, high]))
        return least, most


@dataclass(frozen=True)
class Affine(OutputStep):
    """`scale * value + shift`, for each output."""

    scale: float
    shift: float = 0.0

    def apply(self, values: Floats) -> Floats:
        return values * self.scale + self.shift if self.shift else values * self.scale

    def width(self, n_in: int) -> int:
        require_finite("the scale of the scores", self.scale, self.shift)
        return n_in

    def moves(self, inputs: Moves) -> Moves:
        return _turned(inputs, self.scale > 0, self.scale < 0)

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        return super().bounds(high, low) if self.scale < 0 else super().bounds(low, high)


@dataclass(frozen=True)
class Link(OutputStep):
    """One of the link functions in `LINKS`."""

    name: LinkName

    def apply(self, values: Floats) -> Floats:
        return LINKS[self.name](values)

    def width(self, n_in: int) -> int:
        if self.name == "mean_variance" and n_in != 2:
            raise ValueError("a mean and a variance need two outputs")
        return n_in

    def moves(self, inputs: Moves) -> Moves:
        match self.name:
            case "softmax":
                return competing(inputs)
            case "softmax_zero":
                return _turned(_spread(inputs), True, True)
            case "square":
                return _turned(inputs, True, True)
            case "sorted":
                return _spread(inputs)
            case "expectiles":
                return Moves(*(np.logical_or.accumulate(flags, axis=1) for flags in inputs))
        return inputs

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        match self.name:
            case "softmax":
                least = LINKS["sigmoid"](low - _of_the_others(np.logaddexp, high))
                most = LINKS["sigmoid"](high - _of_the_others(np.logaddexp, low))
                return np.fmax(least, 0), np.fmin(most, 1)
            case "softmax_zero":
                return np.zeros(len(low)), np.ones(len(low))
            case "square":
                return np.clip(0, low, high) ** 2, np.maximum(low**2, high**2)
        return super().bounds(low, high)


@dataclass(frozen=True, eq=False)
class PiecewiseLinear(OutputStep):
    """Straight lines through the points (x, y), and level beyond the first and the last."""

    x: Floats
    y: Floats

    def apply(self, values: Floats) -> Floats:
        return np.asarray(np.interp(values, self.x, self.y))

    def width(self, n_in: int) -> int:
        require_finite("a point of its calibration curve", self.x, self.y)
        if self.x.shape != (self.y.size,) or self.y.ndim != 1 or not self.x.size:
            raise ValueError("the points of its calibration curve do not pair up")
        if (np.diff(self.x) <= 0).any():
            raise ValueError("the points of its calibration curve are out of order")
        return n_in

    def moves(self, inputs: Moves) -> Moves:
        rise = np.diff(self.y)
        return _turned(inputs, bool((rise > 0).any()), bool((rise < 0).any()))

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        reached = self.apply(np.clip(self.x, low[:, None], high[:, None]))
        return reached.min(axis=1), reached.max(axis=1)


@dataclass(frozen=True)
class Normalize(OutputStep):
    """Each output's share of their sum. A negative one counts as 0."""

    if_all_zero: Literal["equal", "zero", "nan"] = "equal"

    def apply(self, values: Floats) -> Floats:
        values = np.maximum(values, 0)
        otherwise = {"equal": 1 / values.shape[1], "zero": 0.0, "nan": np.nan}[self.if_all_zero]
        return _shares(values, values.sum(axis=1, keepdims=True), otherwise)

    def moves(self, inputs: Moves) -> Moves:
        return competing(inputs)

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        low, high = np.maximum(low, 0), np.maximum(high, 0)
        least = _shares(low, low + _of_the_others(np.add, high), 0.0)
        most = _shares(high, high + _of_the_others(np.add, low), 1 / len(low))
        return np.fmax(least, 0), np.fmin(most, 1)


@dataclass(frozen=True, eq=False)
class Mix(OutputStep):
    """`values @ weights + shift`: a linear model, or a choice of outputs."""

    weights: Floats
    shift: Floats

    @cached_property
    def _terms(self) -> list[tuple[int, int, float]]:
        """The input, the output and the weight, wherever that is not 0."""
        sources, outputs = self.weights.nonzero()
        weights = self.weights[sources, outputs]
        return list(zip(sources.tolist(), outputs.tolist(), weights.tolist(), strict=True))

    def apply(self, values: Floats) -> Floats:
        # A matrix product rounds a row by its place in the batch, and turns 0 * inf into NaN.
        mixed = np.zeros((len(self.shift), len(values)))
        for source, output, weight in self._terms:
            mixed[output] += weight * values[:, source]
        return np.ascontiguousarray(mixed.T) + self.shift

    def width(self, n_in: int) -> int:
        if self.shift.ndim != 1 or self.weights.shape != (n_in, len(self.shift)):
            raise ValueError("the weights that mix its outputs do not fit them")
        require_finite("a weight that mixes its outputs", self.weights, self.shift)
        return len(self.shift)

    def moves(self, inputs: Moves) -> Moves:
        rises, falls = np.zeros((2, len(self.shift), len(inputs.rises)), dtype=bool)
        for source, output, weight in self._terms:
            up, down = inputs if weight > 0 else reversed(inputs)
            rises[output] |= up[:, source]
            falls[output] |= down[:, source]
        return Moves(rises.T, falls.T)

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        least, most = np.zeros((2, len(self.shift)))
        for source, output, weight in self._terms:
            least[output] += weight * (low if weight > 0 else high)[source]
            most[output] += weight * (high if weight > 0 else low)[source]
        return least + self.shift, most + self.shift


@dataclass(frozen=True, eq=False)
class SideBySide(OutputStep):
    """The first `widths[0]` outputs go through `branches[0]`, the next ones through the next, and so on."""

    widths: tuple[int, ...]
    branches: tuple[tuple[OutputStep, ...], ...]

    @cached_property
    def _parts(self) -> list[tuple[tuple[OutputStep, ...], slice]]:
        """Each branch, with the inputs that it takes."""
        ends = pairwise(offsets_of(self.widths).tolist())
        return [(branch, slice(*pair)) for branch, pair in zip(self.branches, ends, strict=True)]

    @cached_property
    def _are_alike(self) -> bool:
        """All branches do the same, as in one-vs-rest."""
        first = self.branches[0]
        return len(set(self.widths)) == 1 and all(
            len(branch) == len(first) and all(map(_is_same_step, branch, first)) for branch in self.branches
        )

    def apply(self, values: Floats) -> Floats:
        if self._are_alike:  # Each branch's inputs can then be a row of their own.
            stacked = apply_steps(self.branches[0], values.reshape(-1, self.widths[0]))
            return stacked.reshape(len(values), len(self.branches) * stacked.shape[1])
        return np.concatenate([apply_steps(branch, values[:, own]) for branch, own in self._parts], axis=1)

    def width(self, n_in: int) -> int:
        if sum(self.widths) != n_in or len(self.widths) != len(self.branches) or min(self.widths) < 1:
            raise ValueError("the outputs of its members do not add up")
        return sum(map(width_after, self.branches, self.widths))

    def moves(self, inputs: Moves) -> Moves:
        rises, falls = zip(
            *(
                _moves_through(branch, Moves(inputs.rises[:, own], inputs.falls[:, own]))
                for branch, own in self._parts
            ),
            strict=True,
        )
        return Moves(np.hstack(rises), np.hstack(falls))

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        found = [bounds_through(branch, low[own], high[own]) for branch, own in self._parts]
        least, most = np.concatenate(found, axis=1)
        return least, most


def _is_same_step(one: Any, other: Any) -> bool:
    return type(one) is type(other) and all(
        np.array_equal(getattr(one, field.name), getattr(other, field.name)) for field in fields(one)
    )


def apply_steps(steps: Sequence[OutputStep], values: Floats) -> Floats:
    """The values, of shape (rows, outputs), after each step in turn."""
    for step in steps:
        values = step.apply(values)
    return values


def width_after(steps: Sequence[OutputStep], n_in: int) -> int:
    """The number of outputs that the steps make of `n_in`. Raises ValueError if they do not fit."""
    for step in steps:
        n_in = step.width(n_in)
    return n_in


@np.errstate(all="ignore")
def bounds_through(steps: Sequence[OutputStep], low: Floats, high: Floats) -> Bounds:
    """Bounds on what the steps give, while each input stays between its two ends."""
    for step in steps:
        low, high = step.bounds(low, high)
        low, high = np.fmax(low, -np.inf), np.fmin(high, np.inf)
    return low, high


def slopes_through(steps: Sequence[OutputStep], n_in: int) -> Floats:
    """Shape (n_in, outputs): 1 where an output never falls as an input rises, -1 where it never rises,
    0 where it does not depend on the input, and NaN where it may go either way."""
    alone = Moves(np.eye(n_in, dtype=bool, order="F"), np.zeros((n_in, n_in), dtype=bool, order="F"))
    rises, falls = _moves_through(steps, alone)
    return np.where(rises & falls, np.nan, rises.astype(np.float64) - falls)


def _moves_through(steps: Sequence[OutputStep], moves: Moves) -> Moves:
    for step in steps:
        moves = step.moves(moves)
    return moves


def _turned(inputs: Moves, goes_up: bool, goes_down: bool) -> Moves:
    """The moves after a function of each output that somewhere goes up, or down, or both."""
    rises, falls = inputs
    return Moves(rises & goes_up | falls & goes_down, falls & goes_up | rises & goes_down)


def _spread(inputs: Moves) -> Moves:
    """The moves after a step in which every output follows every input."""
    return Moves(*(np.broadcast_to(flags.any(axis=1, keepdims=True), flags.shape) for flags in inputs))


def competing(inputs: Moves) -> Moves:
    """The moves of shares of a total: each rises with its own input, and falls as any other rises."""
    other_rises, other_falls = (flags.sum(axis=1, keepdims=True) > flags for flags in inputs)
    return Moves(inputs.rises | other_falls, inputs.falls | other_rises)


def _of_the_others(add: np.ufunc, values: Floats) -> Floats:
    """For each value, the sum of all the others. Taking it from the total would lose the small ones."""
    before = add.accumulate(np.append(add.identity, values[:-1]))
    after = add.accumulate(np.append(add.identity, values[:0:-1]))[::-1]
    return np.asarray(add(before, after))


def _shares(parts: Floats, totals: Floats, of_nothing: float) -> Floats:
    return np.asarray(np.divide(parts, totals, out=np.full(parts.shape, of_nothing), where=totals != 0))


def require_finite(what: str, *values: Floats | float) -> None:
    """Raise ValueError, naming `what`, if any value is NaN or infinite."""
    if not all(np.isfinite(value).all() for value in values):
        raise ValueError(f"{what} is not finite")


def link_steps(name: LinkName, scale: float = 1.0, score_scale: float = 1.0) -> tuple[OutputStep, ...]:
    """The steps of `score_scale * link(scale * raw)`, less those that would do nothing."""
    steps = (Affine(scale), Link(name), Affine(score_scale))
    return tuple(step for step in steps if step not in (Affine(1.0), Link("identity")))
