"""Plots of the leading features' importances, as PNG or SVG. Each function returns notes for the user."""

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from treedump.aliases import FilePath
from treedump.errors import UsageError
from treedump.metrics.importance.types import TYPES
from treedump.report.figures import (
    BLUE,
    GREY,
    grid_shape,
    name_rows,
    new_figure,
    panels_of,
    save_figure,
    short_names,
    top_title,
)
from treedump.text import number_text

_TOP = 20
_MOST_CLASSES = 30
_PANELS_ACROSS = 4
_ROW_INCHES = 0.27


def save_importance_plot(frame: pd.DataFrame, path: FilePath) -> list[str]:
    """Write bars for each type in the result of `importance`, in the order of its first type."""
    types = [name for name in frame.columns if name in TYPES] or list(frame.columns)
    if not types:
        raise UsageError(f"{path}: there are no importances to draw.")
    is_rising = types[0] in TYPES and TYPES[types[0]].less_is_more
    top = frame.sort_values(types[0], ascending=is_rising, kind="stable").iloc[:_TOP]
    names = short_names(top.index)
    down, across = grid_shape(len(types), _PANELS_ACROSS)
    with new_figure(2.6 * max(across, 2), 0.4 + down * _height(names), names) as figure:
        panels = panels_of(figure, len(types), down, across)
        for axes, kind in zip(panels, types, strict=True):
            spread = top.get(f"{kind}_std")
            bars = axes.barh(range(len(top)), top[kind].fillna(0), 0.7, xerr=spread, color=BLUE, ecolor=GREY)
            axes.bar_label(bars, [number_text(value) for value in top[kind]], padding=3, fontsize=8)
            marks = [mark for mark in ("recomputed", "shares") if kind in frame.attrs.get(mark, ())]
            axes.set_title(f"{kind} ({', '.join(marks)})" if marks else kind, loc="left")
            axes.margins(x=0.35)
            axes.set_xticks([])
            axes.spines["bottom"].set_visible(False)
            name_rows(axes, names)
        figure.suptitle(top_title("Importance", len(top), len(frame)))
    return save_figure(figure, path)


def save_class_plot(frame: pd.DataFrame, path: FilePath) -> list[str]:
    """Write a heat map of the result of `class_importance`."""
    order = np.argsort(-frame.max(axis=1).to_numpy(), kind="stable")
    label, are_shares = "share of the class's gain", frame.attrs.get("method") not in ("shap", "permutation")
    if not are_shares:
        metric, unit = frame.attrs.get("metric"), frame.attrs.get("unit")
        label = f"worsening of {metric} when shuffled" if metric else f"mean size of the SHAP value ({unit})"
    top = frame.iloc[order[:_TOP], :_MOST_CLASSES]
    names, classes, shares = short_names(top.index), short_names(top.columns), top.to_numpy()
    notes = (
        [f"The plot shows only the first {_MOST_CLASSES} classes."] if frame.shape[1] > _MOST_CLASSES else []
    )
    with new_figure(3.3 + 0.5 * len(classes), _height(names) + 1.2, [*names, *classes]) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.6 * np.nanmax(shares) else "black"
            text = f"{share:.0%}" if are_shares else f"{share:.2g}"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
        axes.set_xticks(range(len(classes)), classes)
        if max(map(len, classes)) > 5:
            axes.set_xticks(range(len(classes)), classes, rotation=35, ha="right", rotation_mode="anchor")
        axes.spines[:].set_visible(False)
        name_rows(axes, names)
        figure.colorbar(image, label=label, format=PercentFormatter(1) if are_shares else None, aspect=30)
        figure.suptitle(top_title("Importance by class", len(top), len(frame)))
    return [*notes, *save_figure(figure, path)]


def _height(names: list[str]) -> float:
    return 0.5 + _ROW_INCHES * max(len(names), 4)
