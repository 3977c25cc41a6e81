"""The output steps that only a wrapper around models needs: means, votes and a transformed target."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.decisions import Argmax, Threshold
from treedump.schema.limits import MAX_OUTPUTS
from treedump.schema.output_steps import Bounds, Mix, Moves, OutputStep, competing, require_finite


@dataclass(frozen=True)
class Mean(OutputStep):
    """The weighted mean of members that each give the same number of values.

    It adds before it divides, so that 8 votes of 10 are exactly 0.8, and equal votes stay equal.
    """

    weights: tuple[float, ...]

    def apply(self, values: Floats) -> Floats:
        width = values.shape[1] // len(self.weights)
        total = np.zeros((len(values), width))
        for member, weight in enumerate(self.weights):
            if weight:
                total += weight * values[:, member * width : (member + 1) * width]
        return total / sum(self.weights)

    def width(self, n_in: int) -> int:
        require_finite("a member's weight", *self.weights)
        if not sum(self.weights) or n_in % len(self.weights):
            raise ValueError("its members cannot be averaged")
        return n_in // len(self.weights)

    def as_mix(self, n_in: int) -> Mix:
        """The same step, but for rounding."""
        shares, width = np.divide(self.weights, sum(self.weights)), self.width(n_in)
        return Mix(np.kron(shares[:, None], np.eye(width)), np.zeros(width))

    def moves(self, inputs: Moves) -> Moves:
        return self.as_mix(inputs.rises.shape[1]).moves(inputs)

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        is_turned = np.repeat(np.multiply(self.weights, sum(self.weights)) < 0, self.width(len(low)))
        return super().bounds(np.where(is_turned, high, low), np.where(is_turned, low, high))


@dataclass(frozen=True)
class Vote(OutputStep):
    """1 for the class that the decision picks, and 0 for the others. A lone score is the second of two."""

    decision: Argmax | Threshold

    def apply(self, values: Floats) -> Floats:
        scores = np.hstack([1 - values, values]) if values.shape[1] == 1 else values
        return np.asarray(self.decision.winners(scores)[:, None] == np.arange(scores.shape[1]), np.float64)

    def width(self, n_in: int) -> int:
        if isinstance(self.decision, Threshold) and n_in > 2:
            raise ValueError("a member's threshold does not part two classes")
        return max(n_in, 2)

    def moves(self, inputs: Moves) -> Moves:
        rises, falls = inputs
        is_lone = rises.shape[1] == 1
        return Moves(np.hstack([falls, rises]), np.hstack([rises, falls])) if is_lone else competing(inputs)

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        if len(low) == 1:
            votes = self.apply(np.stack([low, high]))
            return votes.min(axis=0), votes.max(axis=0)
        is_own = np.eye(len(low), dtype=bool)
        worst, best = np.where(is_own, low, high), np.where(is_own, high, low)
        return self.apply(worst).diagonal(), self.apply(best).diagonal()


@dataclass(frozen=True)
class InversePower(OutputStep):
    """Undoes a Box-Cox or Yeo-Johnson transform. A value that the transform never gives becomes NaN."""

    method: Literal["box-cox", "yeo-johnson"]
    power: float

    def apply(self, values: Floats) -> Floats:
        if self.method == "box-cox":
            return np.exp(_logarithm(values, self.power))
        above, below = _logarithm(values, self.power), _logarithm(-values, 2 - self.power)
        return np.where(values >= 0, np.expm1(above), -np.expm1(below))

    def width(self, n_in: int) -> int:
        require_finite("the power of its target's transform", self.power)
        return n_in


@dataclass(frozen=True)
class NotReplayed(OutputStep):
    """Stands where a model is blocked, so that its classes are known though its scores are not."""

    n_out: int

    def apply(self, values: Floats) -> Floats:
        return np.full((len(values), self.n_out), np.nan)

    def width(self, n_in: int) -> int:
        if not 0 < self.n_out <= MAX_OUTPUTS:
            raise ValueError("its number of scores is impossible")
        return self.n_out

    def moves(self, inputs: Moves) -> Moves:
        either_way = np.ones((len(inputs.rises), self.n_out), dtype=bool)
        return Moves(either_way, either_way)


def _logarithm(transformed: Floats, power: float) -> Floats:
    """log(x), where `transformed` is (x ** power - 1) / power."""
    return transformed if abs(power) < np.spacing(1.0) else np.log1p(transformed * power) / power
