"""Ratios, shares and ranks that are defined for zeros and NaN too."""

import numpy as np

from treedump.schema.arrays import Floats, Ints


def ratio(part: Floats | Ints, whole: Floats | Ints | float, otherwise: float = 0.0) -> Floats:
    """`part / whole`, and `otherwise` where the whole is not positive."""
    return np.asarray(np.divide(part, whole, out=np.full(part.shape, otherwise), where=np.greater(whole, 0)))


def shares(values: Floats) -> Floats:
    """The values, scaled so that the absolute values of each column sum to 1. All zeros stay zeros."""
    return ratio(values, np.nansum(np.abs(values), axis=0))


def ranks(values: Floats) -> Floats:
    """Each value's rank, from 1 for the largest. Ties share their best rank, and NaN has none."""
    return np.where(np.isnan(values), np.nan, np.searchsorted(np.sort(-values), -values) + 1)
