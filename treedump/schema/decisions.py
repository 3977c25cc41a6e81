"""How scores become labels."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from treedump.schema.arrays import Floats, Ints
from treedump.schema.proportions import ratio


@dataclass(frozen=True)
class Argmax:
    """The class with the highest score."""

    ties_to_last: bool = False
    """Of classes with equal scores, the last one and not the first."""

    def winners(self, scores: Floats) -> Ints:
        """The position of each row's class, from scores of shape (rows, classes)."""
        if self.ties_to_last:
            return np.asarray(scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1))
        return np.asarray(scores.argmax(axis=1))


@dataclass(frozen=True)
class Threshold:
    """Of two classes, the `positive` one where its score is above `value`, and otherwise the other."""

    value: float
    inclusive: bool = False
    """A score of exactly `value` counts as above it."""
    positive: int = 1

    def winners(self, scores: Floats) -> Ints:
        """Each row's class, 0 or 1, from scores of shape (rows, 2)."""
        own = scores[:, self.positive]
        return np.where(
            own >= self.value if self.inclusive else own > self.value, self.positive, 1 - self.positive
        )


@dataclass(frozen=True)
class ClassThresholds:
    """The first class with the highest ratio of score to threshold. A threshold of 0 always wins."""

    values: tuple[float, ...]

    def winners(self, scores: Floats) -> Ints:
        """The position of each row's class, from scores of shape (rows, classes)."""
        return np.asarray(ratio(scores, np.array(self.values), otherwise=np.inf).argmax(axis=1))


@dataclass(frozen=True)
class Outliers:
    """The label is -1 where the score is below this value, and otherwise 1."""

    below: float


@dataclass(frozen=True)
class HighOutliers:
    """The label is 1 where the score is above this value, and otherwise 0."""

    above: float


Decision: TypeAlias = Argmax | Threshold | ClassThresholds | Outliers | HighOutliers
