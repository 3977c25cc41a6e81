"""The steps that take a model's raw outputs to its scores. Each works on a matrix of rows by outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from treedump.schema.arrays import Flags, Floats, offsets_of

LinkName: TypeAlias = Literal[
    "identity",
    "sigmoid",  # of each output
    "softmax",
    "softmax_zero",  # outputs within 1e-7 of zero score 0 and are left out of the sum
    "exp",
    "softplus",  # log(1 + exp(m))
    "signed_square",  # sign(m) * m * m
    "step",  # 1 if m > 0, else 0
    "probit",  # Winitzki's approximation, which is the one that ONNX Runtime computes
    "isolation",  # -2 ** -m
    "sorted",  # each row in rising order
    "expectiles",  # m[0], then the last output + 1e-6 + softplus(m[j])
    "mean_variance",  # m[0], exp(2 * m[1])
]


class OutputStep(ABC):
    """A step says what it computes and which way it responds. Its bounds follow from those two."""

    @abstractmethod
    def apply(self, values: Floats) -> Floats: ...

    def width(self, n_in: int) -> int:
        """How many outputs it makes of `n_in`. Raises ValueError if it cannot take that many."""
        return n_in

    def slopes(self, n_in: int) -> Floats:
        """Shape (n_in, outputs): 1 where an output never falls as an input rises, -1 where it never rises,
        0 where it does not depend on the input, and NaN where it can go either way."""
        return np.eye(n_in)

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The lowest and highest value of each output, while each input stays between its two ends."""
        slopes = self.slopes(len(low)).T
        is_unknown = np.isnan(slopes).any(axis=1)
        least, most = (
            self.apply(np.where(slopes < 0, *ends)).diagonal() for ends in ((high, low), (low, high))
        )
        return (
            np.where(is_unknown | np.isnan(least), -np.inf, least),
            np.where(is_unknown | np.isnan(most), np.inf, most),
        )


@dataclass(frozen=True)
class Affine(OutputStep):
    """`scale * value + shift`, for each output."""

    scale: float
    shift: float = 0.0

    def apply(self, values: Floats) -> Floats:
        return values * self.scale + self.shift if self.shift else values * self.scale

    def slopes(self, n_in: int) -> Floats:
        return np.asarray(np.eye(n_in) * np.sign(self.scale))


@dataclass(frozen=True)
class Link(OutputStep):
    name: LinkName

    def apply(self, values: Floats) -> Floats:
        return _LINKS[self.name](values)

    def width(self, n_in: int) -> int:
        if self.name == "mean_variance" and n_in != 2:
            raise ValueError("a mean and a variance need two outputs")
        return n_in

    def slopes(self, n_in: int) -> Floats:
        match self.name:
            case "softmax":
                return 2 * np.eye(n_in) - 1
            case "softmax_zero":
                return np.full((n_in, n_in), np.nan)
            case "sorted":
                return np.ones((n_in, n_in))
            case "expectiles":
                return np.triu(np.ones((n_in, n_in)))
        return np.eye(n_in)


@dataclass(frozen=True, eq=False)
class Mix(OutputStep):
    """`values @ weights + shift`: a weighted mean of members, a linear model, or a choice of outputs."""

    weights: Floats
    shift: Floats

    def apply(self, values: Floats) -> Floats:
        # A matrix product rounds a row by its place in the batch, and turns 0 * inf into NaN.
        mixed = np.zeros((self.weights.shape[1], len(values)))
        for source, output in zip(*self.weights.nonzero(), strict=True):
            mixed[output] += self.weights[source, output] * values[:, source]
        return np.ascontiguousarray(mixed.T) + self.shift

    def width(self, n_in: int) -> int:
        if self.shift.ndim != 1 or self.weights.shape != (n_in, len(self.shift)):
            raise ValueError("the weights that mix its outputs do not fit them")
        return len(self.shift)

    def slopes(self, n_in: int) -> Floats:
        return np.sign(self.weights)


@dataclass(frozen=True, eq=False)
class SideBySide(OutputStep):
    """The first `widths[0]` outputs go through `branches[0]`, the next ones through the next, and so on."""

    widths: tuple[int, ...]
    branches: tuple[tuple[OutputStep, ...], ...]

    def apply(self, values: Floats) -> Floats:
        parts = np.split(values, offsets_of(self.widths)[1:-1], axis=1)
        return np.hstack([apply_steps(*pair) for pair in zip(self.branches, parts, strict=True)])

    def width(self, n_in: int) -> int:
        if sum(self.widths) != n_in or len(self.widths) != len(self.branches) or min(self.widths) < 1:
            raise ValueError("the outputs of its members do not add up")
        return sum(map(width_after, self.branches, self.widths))

    def slopes(self, n_in: int) -> Floats:
        slopes, row, column = np.zeros((n_in, self.width(n_in))), 0, 0
        for block in map(slopes_through, self.branches, self.widths):
            slopes[row : row + block.shape[0], column : column + block.shape[1]] = block
            row, column = row + block.shape[0], column + block.shape[1]
        return slopes


def apply_steps(steps: Sequence[OutputStep], values: Floats) -> Floats:
    for step in steps:
        values = step.apply(values)
    return values


def width_after(steps: Sequence[OutputStep], n_in: int) -> int:
    for step in steps:
        n_in = step.width(n_in)
    return n_in


def slopes_through(steps: Sequence[OutputStep], n_in: int) -> Floats:
    """`OutputStep.slopes` of several steps in a row."""
    rises, falls = np.eye(n_in), np.zeros((n_in, n_in))
    for step in steps:
        slopes = step.slopes(rises.shape[1])
        up, down = 1.0 - (slopes <= 0), 1.0 - (slopes >= 0)  # NaN counts as both.
        rises, falls = np.sign(rises @ up + falls @ down), np.sign(rises @ down + falls @ up)
    return np.where(rises * falls > 0, np.nan, rises - falls)


def link_steps(name: LinkName, scale: float = 1.0, score_scale: float = 1.0) -> tuple[OutputStep, ...]:
    """The steps of `score_scale * link(scale * raw)`, less those that would do nothing."""
    steps = (Affine(scale), Link(name), Affine(score_scale))
    return tuple(step for step in steps if step not in (Affine(1.0), Link("identity")))


def _sigmoid(raw: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-raw)))


def _softplus(raw: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, raw))


def _softmax(raw: Floats, counts: Flags | bool = True) -> Floats:
    powers = np.exp(raw - raw.max(axis=1, keepdims=True)) * counts
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def _probit(raw: Floats) -> Floats:
    centred = 2 * raw - 1
    log = np.log(1 - centred * centred)
    shift = 2 / (3.14159 * 0.147) + log / 2
    return np.asarray(np.sign(centred) * np.sqrt(2 * (np.sqrt(shift * shift - log / 0.147) - shift)))


_LINKS: dict[LinkName, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "sigmoid": _sigmoid,
    "softmax": _softmax,
    "softmax_zero": lambda raw: _softmax(raw, np.abs(raw) > 1e-7),
    "exp": np.exp,
    "softplus": _softplus,
    "signed_square": lambda raw: raw * np.abs(raw),
    "step": lambda raw: (raw > 0).astype(np.float64),
    "probit": _probit,
    "isolation": lambda raw: -np.exp2(-raw),
    "sorted": lambda raw: np.sort(raw, axis=1),
    "expectiles": lambda raw: np.hstack([raw[:, :1], 1e-6 + _softplus(raw[:, 1:])]).cumsum(axis=1),
    "mean_variance": lambda raw: np.hstack([raw[:, :1], np.exp(2 * raw[:, 1:])]),
}
