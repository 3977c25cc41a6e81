"""Given rows on their way down one tree, and the small chart of those that reach a split."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from treedump.data.dataset import Dataset
from treedump.errors import DataError
from treedump.metrics.given_values import given_values
from treedump.metrics.samples import rows_with_target, sampled_rows
from treedump.model import Model
from treedump.report.feature_axis import has_labels, label_axis, label_words, number_axis
from treedump.report.figures import (
    BLUE,
    CLASS_COLOURS,
    GREY,
    INK,
    RED,
)
from treedump.report.labels import clipped
from treedump.schema import Floats, Ints
from treedump.text import counted, number_text

_MOST_ROWS, _MOST_DOTS = 50_000, 400
_STANDS_FOR_INFINITY = 1e30
"""A split with a threshold this large only parts missing values from the rest."""


@dataclass(frozen=True, eq=False)
class RowsAtNodes:
    """Which rows reach each drawn node, and their values."""

    at: dict[int, Ints]
    """By node, the rows that reach it."""
    seen: dict[int, Floats]
    """By feature, the number that the splits compare for each row."""
    given: pd.DataFrame
    """The same features, as the caller gave them."""
    target: np.ndarray | None
    """Each row's class position or number."""
    about: str
    """How many rows these are, for the subtitle."""


def flow_of(whole: Model, member: Model, nodes: list[int], data: Dataset) -> RowsAtNodes:
    """Send a sample of `data` down one tree of `member`, which is `whole` or one of its members.

    `nodes` has the root, and then the drawn splits, parents first.
    """
    if data.target is None:
        (rows, n_given), target = sampled_rows(whole, data, _MOST_ROWS), None
    else:
        rows, targets, n_given = rows_with_target(whole, data, _MOST_ROWS)
        target = targets[:, 0]
    if not n_given:
        raise DataError("there are no rows to draw.")
    trees, at = member.trees, dict[int, Ints]({nodes[0]: np.arange(len(rows))})
    features = np.unique(trees.feature[nodes[1:]])
    seen = {int(feature): rows.column(feature).astype(trees.precision) for feature in features}
    for node in nodes[1:]:
        goes_left = trees.goes_left(node, seen[int(trees.feature[node])][at[node]])
        at[int(trees.left[node])], at[int(trees.right[node])] = at[node][goes_left], at[node][~goes_left]
    about = (
        counted(n_given, "row") if len(rows) == n_given else f"{len(rows):,} of {n_given:,} rows, at random"
    )
    return RowsAtNodes(at, seen, given_values(whole, [Dataset(rows)], features), target, about)


def class_colour(position: int) -> str:
    """The colour of a class. Those past the end of the palette share its last."""
    return CLASS_COLOURS[min(position, len(CLASS_COLOURS) - 1)]


def draw_distribution(axes: Axes, model: Model, node: int, flow: RowsAtNodes, n_classes: int) -> None:
    """Draw the node's rows along its feature: by class, against a numeric target, or simply counted."""
    trees, rows, feature = model.trees, flow.at[node], int(model.trees.feature[node])
    column, seen = flow.given[model.features.name(feature)].iloc[rows], flow.seen[feature][rows]
    goes_left, threshold = trees.goes_left(node, seen), float(trees.threshold[node])
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.tick_params(labelsize=6.5, length=2, pad=1)
    if not len(rows):
        axes.set_xticks([])
        return
    if has_labels(column) or np.isnan(threshold):
        words = label_words(column)
        left, right = (words[side].value_counts().index[:3].tolist() for side in (goes_left, ~goes_left))
        axis, cut = label_axis(words, list(dict.fromkeys([*left, *right]))), len(left) - 0.5
        axis = replace(
            axis, labels=[clipped(label, 30 // len(axis.labels or "-")) for label in axis.labels or ()]
        )
    else:
        axis = number_axis(
            seen.astype(np.float64),
            n_bins=24,
            cut=threshold if abs(threshold) < _STANDS_FOR_INFINITY else None,
        )
        cut = np.floor(threshold) + 0.5 if axis.step else threshold
    if flow.target is not None and not n_classes:
        target, jitter = flow.target[rows], axis.step * np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
        step = -(-len(rows) // _MOST_DOTS)
        axes.scatter((axis.positions + jitter)[::step], target[::step], 4, BLUE, alpha=0.35, linewidths=0)
        for side, end in ((goes_left, axis.edges[0]), (~goes_left, axis.edges[-1])):
            axes.plot(
                [end, cut], [target[side].mean() if side.any() else np.nan] * 2, color=RED, linewidth=1.4
            )
        low, high = flow.target.min(), flow.target.max()
        axes.set_yticks([low, high], [number_text(end) for end in (low, high)])
        axes.spines["left"].set_visible(True)
    else:
        centres, widths, bins = axis.bars()
        below = np.zeros(len(centres))
        groups = (
            np.zeros(len(rows), int)
            if flow.target is None
            else flow.target[rows].clip(max=len(CLASS_COLOURS) - 1)
        )
        for group in np.unique(groups):
            counts = np.bincount(bins[(groups == group) & (bins >= 0)], minlength=len(centres))
            colour = GREY if flow.target is None else class_colour(group)
            axes.bar(centres, counts, widths, below, color=colour, edgecolor="white", linewidth=0.3)
            below = below + counts
    axes.axvline(cut, color=INK, linewidth=1, linestyle=(0, (3, 1.5)))
    axis.mark(axes, most_ticks=4)
