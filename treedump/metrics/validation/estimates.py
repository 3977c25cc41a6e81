"""Figures from a sample of rows, with their 95% intervals."""

import math
from dataclasses import dataclass

import numpy as np

from treedump.schema import Floats, Ints
from treedump.schema.proportions import ratio

Z_95 = 1.959964
STANDARD_ERRORS = 3
"""What a gap must exceed to raise an alarm."""
RARELY = math.erfc(STANDARD_ERRORS / math.sqrt(2)) / 2
"""How often chance does that: about once in 700 times."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure, and each row's influence on it: to first order, its error is the mean of the influences.

    Influences of two figures on the same rows subtract, which gives the error of their difference.
    """

    value: float
    influence: Floats
    limits: tuple[float, float] = (-np.inf, np.inf)
    """The values that it can take."""

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.linalg.norm(self.influence) / len(self.influence))

    @property
    def interval(self) -> list[float]:
        """The two ends of the 95% interval, within `limits`."""
        margin = Z_95 * self.error
        return [max(self.value - margin, self.limits[0]), min(self.value + margin, self.limits[1])]

    def minus(self, other: "Estimate") -> "Estimate":
        """This figure minus another on the same rows."""
        return Estimate(self.value - other.value, self.influence - other.influence)


def mean_of(values: Floats, limits: tuple[float, float] = (0, np.inf)) -> Estimate:
    """The mean of a value for each row."""
    return Estimate(float(values.mean()), values - values.mean(), limits)


def wilson_interval(hits: Floats | Ints, rows: Floats | Ints) -> tuple[Floats, Floats]:
    """Wilson's interval for each share `hits / rows`, which holds for few rows too. NaN without rows."""
    z = Z_95
    centre = hits + z**2 / 2
    margin = z * np.sqrt(ratio(hits * (rows - hits), rows, np.nan) + z**2 / 4)
    return ((centre - margin) / (rows + z**2)).clip(0, 1), ((centre + margin) / (rows + z**2)).clip(0, 1)


def ratio_interval(hits: Floats, rows: Floats, reference: int) -> tuple[Floats, Floats]:
    """Bounds on each share over the share at `reference`, from their Wilson intervals (Donner and Zou)."""
    shares, (low, high) = ratio(hits, rows, np.nan), wilson_interval(hits, rows)
    base = shares[reference]

    def end(own: Floats, other: float, sign: int) -> Floats:
        own_term, other_term = own * (2 * shares - own), other * (2 * base - other)
        root = np.sqrt((np.square(shares * base) - own_term * other_term).clip(min=0))
        # This form of the quadratic's root stays finite where either term is 0.
        if sign < 0:
            return ratio(own_term, shares * base + root)
        return ratio(shares * base + root, other_term, np.nan)

    return end(low, high[reference], -1), end(high, low[reference], 1)


def chance_of_so_few(hits: int, rows: int, other_hits: int, other_rows: int) -> float:
    """Fisher's exact test, one-sided: the chance of this few `hits` if both groups had the same rate."""

    def log_ways(total: int, chosen: int) -> float:
        return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)

    all_hits = hits + other_hits
    log_chance = (
        log_ways(rows, hits) + log_ways(other_rows, other_hits) - log_ways(rows + other_rows, all_hits)
    )
    counts = np.arange(hits, max(all_hits - other_rows, 0), -1.0)
    to_one_fewer = counts * (other_rows - all_hits + counts) / ((all_hits - counts + 1) * (rows - counts + 1))
    return math.exp(log_chance) * float(1 + to_one_fewer.cumprod().sum())


def group_means(groups: Ints, values: Floats, n_groups: int) -> tuple[Floats, Floats, Floats]:
    """Each group's mean, and the two ends of its interval, which are NaN for a single row."""
    rows = np.bincount(groups, minlength=n_groups)
    means = ratio(np.bincount(groups, values, n_groups), rows, np.nan)
    squares = np.bincount(groups, np.square(values - means[groups]), n_groups)
    margins = Z_95 * np.sqrt(ratio(squares, rows * (rows - 1), np.nan))
    return means, means - margins, means + margins
