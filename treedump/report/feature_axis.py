"""A feature's values along a plot's axis: numbers to scale or labels in turn, and a place for blanks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from treedump.metrics.given_values import value_words
from treedump.report.figures import GREY, plain_ticks, short_names
from treedump.schema import Floats
from treedump.text import counted

_MOST_LABELS = 15
_FAR = 1.0
"""A value is left off the axis if it lies this many times the span of the middle 98% beyond that span."""


@dataclass(frozen=True, eq=False)
class FeatureAxis:
    """Where each row stands along one feature's axis, and how the axis is marked."""

    positions: Floats
    """Each row's position. It is NaN for a row that is too far out to be shown."""
    edges: Floats
    """The edges of a histogram's bins."""
    labels: list[str] | None
    """For a categorical feature, the labels at 0, 1 and so on."""
    blank_at: float | None
    """The position of blanks, to the right of the numbers, if there are any."""
    step: float
    """The distance between neighbouring values, if they are few or whole; otherwise 0."""

    @property
    def limits(self) -> tuple[float, float]:
        """The two ends of the axis, with a margin."""
        margin = 0.02 * float(self.edges[-1] - self.edges[0])
        return self.edges[0] - margin, (
            self.edges[-1] if self.blank_at is None else self.blank_at + 2 * margin
        ) + margin

    def mark(self, axes: Axes, most_ticks: int = 7) -> None:
        """Set the limits and ticks of the x axis."""
        if self.labels is not None:
            is_crowded = max(map(len, self.labels)) * len(self.labels) > 10 * most_ticks
            slanted = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
            axes.set_xticks(range(len(self.labels)), self.labels, **slanted)  # type: ignore[arg-type]
        else:
            locator = MaxNLocator(most_ticks, steps=[1, 2, 5, 10], integer=self.step >= 1)
            low, high = self.edges[[0, -1]]
            last = high if self.blank_at is None else high - 0.3 * (high - low) / most_ticks
            ticks = [tick for tick in np.asarray(locator.tick_values(low, high)) if low <= tick <= last]
            texts = [plain_ticks()(tick) for tick in ticks]
            if self.blank_at is not None:
                ticks, texts = [*ticks, self.blank_at], [*texts, "missing"]
            axes.set_xticks(ticks, texts)
        axes.set_xlim(self.limits)

    def bars(self) -> tuple[Floats, Floats, Floats]:
        """The centres and widths of a histogram's bars, the blanks' last; and each row's bar, or -1."""
        centres, widths = (
            (self.edges[1:] + self.edges[:-1]) / 2,
            np.diff(self.edges) * (0.8 if self.step else 1),
        )
        bins = (self.edges.searchsorted(self.positions) - 1).clip(0, len(centres) - 1)
        if self.blank_at is not None:
            bins = np.where(self.positions == self.blank_at, len(centres), bins)
            centres, widths = np.append(centres, self.blank_at), np.append(widths, 0.04 * np.ptp(self.edges))
        return centres, widths, np.where(np.isnan(self.positions), -1, bins)

    def draw_histogram(self, axes: Axes, name: str) -> None:
        """Fill a low strip with the rows' distribution, and name the feature under it."""
        centres, widths, bins = self.bars()
        axes.bar(centres, np.bincount(bins[bins >= 0], minlength=len(centres)), widths, color=GREY, alpha=0.6)
        axes.set_yticks([])
        axes.set_ylabel("rows", rotation=0, ha="right", va="center", color=GREY)
        axes.spines["left"].set_visible(False)
        n_far = int((bins < 0).sum())
        axes.set_xlabel(f"{name} ({counted(n_far, 'outlier')} not shown)" if n_far else name)
        self.mark(axes)


def has_labels(column: pd.Series) -> bool:
    """Whether the column holds text or booleans, and not numbers."""
    return column.dtype.kind in "Ob"


def label_words(column: pd.Series) -> pd.Series:
    """Each value of the column as people read it."""
    return column.astype(object).map(value_words)


def label_axis(column: pd.Series, order: list[str] | None = None) -> FeatureAxis:
    """An axis of labels in the given order, or else the commonest first. The rest share one last place."""
    words = label_words(column)
    order = words.value_counts().index[:_MOST_LABELS].tolist() if order is None else order
    codes = pd.Index(order).get_indexer(pd.Index(words))
    labels = [*short_names(order, 18), *(["(others)"] if (codes < 0).any() else [])]
    positions = np.where(codes < 0, len(order), codes).astype(np.float64)
    return FeatureAxis(positions, np.arange(len(labels) + 1) - 0.5, labels, None, 1.0)


def number_axis(
    numbers: Floats, *, with_blank: bool = False, n_bins: int = 40, cut: float | None = None
) -> FeatureAxis:
    """An axis that spans the numbers, except far outliers. A `cut` is kept in view, at the edge of a bin."""
    known = np.append(numbers[np.isfinite(numbers)], [] if cut is None else [cut]).astype(np.float64)
    known = known if len(known) else np.zeros(1)
    low, high = np.quantile(known, [0.01, 0.99], method="nearest")
    near = known[(abs(known - known.clip(low, high)) <= _FAR * (high - low)) | (known == cut) | (low == high)]
    low, high = float(near.min()), float(near.max())
    values = numbers[(numbers >= low) & (numbers <= high)]
    if (values % 1 == 0).all() and high - low < 2**40:
        step = 1.0 if high - low <= n_bins else 0.0
        width = max(np.ceil((high - low) / n_bins), 1.0)
        edges = np.arange(np.floor(low) - 0.5, np.ceil(high) + width, width)
    else:
        step, pad = 0.0, 0.0 if high > low else abs(low) / 2 + 0.5
        edges = np.linspace(low - pad, high + pad, n_bins + 1)
    if cut is not None and not step and cut not in edges:
        width = edges[1] - edges[0]
        edges = np.append(edges, edges[-1] + width) - (edges[0] - cut) % width
    has_blank = with_blank or bool(np.isnan(numbers).any())
    blank_at = float(edges[-1] + 0.09 * np.ptp(edges)) if has_blank else None
    positions = np.where((numbers >= low) & (numbers <= high), numbers, np.nan).astype(np.float64)
    positions[np.isnan(numbers)] = np.nan if blank_at is None else blank_at
    return FeatureAxis(positions, edges, None, blank_at, step)


def feature_axis(column: pd.Series) -> FeatureAxis:
    """An axis for a column of either kind."""
    return label_axis(column) if has_labels(column) else number_axis(column.to_numpy(np.float64))
