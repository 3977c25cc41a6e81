"""The population stability index (PSI): how far a column's distribution has moved from a baseline's."""

from typing import NamedTuple

import numpy as np

from treedump.metrics.validation.estimates import STANDARD_ERRORS
from treedump.schema import Floats

N_BINS = 10
MOST_LABELS = 30
"""Rarer labels share a bin, since a bin with hardly any rows adds only noise."""


class Stability(NamedTuple):
    """A column's PSI, and what it must exceed to mean anything."""

    psi: float
    by_chance: float
    """The PSI that two samples of these sizes from one population rarely exceed."""


def stability_of(baseline: Floats, now: Floats, is_categorical: bool = False) -> Stability:
    """The sum, over bins, of (share now - share in the baseline) * ln(share now / share in the baseline).

    The bins are the baseline's tenths, or its values if it has no more than ten. Blanks have a bin of their
    own, and a bin that is empty on one side counts half a row there.
    """
    counts = np.array(_bin_counts(baseline, now, is_categorical))
    counts = counts[:, counts.any(axis=0)]
    before, after = np.maximum(counts, 0.5) / counts.sum(axis=1, keepdims=True)
    # By chance, PSI is chi-squared times the sum of 1 / rows. This is Wilson and Hilferty's quantile of it.
    freedom = max(len(before) - 1, 1)
    spread = 2 / (9 * freedom)
    quantile = freedom * (1 - spread + STANDARD_ERRORS * np.sqrt(spread)) ** 3
    psi = ((after - before) * np.log(after / before)).sum()
    return Stability(float(psi), float(quantile * (1 / len(baseline) + 1 / len(now))))


def _bin_counts(baseline: Floats, now: Floats, is_categorical: bool) -> list[Floats]:
    known = np.sort(baseline[~np.isnan(baseline)])
    distinct, sizes = np.unique(known, return_counts=True)
    if is_categorical:
        edges = np.sort(distinct[np.argsort(-sizes, kind="stable")[:MOST_LABELS]])
    elif len(distinct) <= N_BINS:
        edges = distinct
    else:
        edges = np.unique(known[np.arange(1, N_BINS) * len(known) // N_BINS - 1])
        if edges[-1] == distinct[-1]:  # Many rows sit at a cap, and a fall from it must leave their bin.
            edges = np.union1d(edges, distinct[-2])

    def counted(values: Floats) -> Floats:
        bins = edges.searchsorted(values)
        if is_categorical or len(distinct) <= 1:  # A constant has moved if it has any other value.
            bins[~np.isin(values, edges)] = len(edges)
        bins[np.isnan(values)] = len(edges) + 1
        return np.bincount(bins, minlength=len(edges) + 2).astype(np.float64)

    return [counted(baseline), counted(now)]


def as_in_baseline(baseline: Floats, now: Floats) -> Floats:
    """Each of the values in `now`, replaced by the baseline's value of the same rank."""
    ranks = np.argsort(np.argsort(now, kind="stable"))
    return np.sort(baseline)[((ranks + 0.5) * len(baseline) / len(now)).astype(np.intp)]
