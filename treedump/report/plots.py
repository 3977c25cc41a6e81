"""Plots of the leading features' importances, drawn from a table of them."""

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from treedump.arguments import check_count
from treedump.errors import UsageError
from treedump.metrics.importance.selection import leaders_by_class
from treedump.metrics.importance.types import TYPES
from treedump.report.figures import (
    BLUE,
    GREY,
    Chart,
    add_title,
    grid_shape,
    name_rows,
    new_figure,
    panels_of,
    short_names,
    top_title,
)
from treedump.text import number_text, percent_text

_MOST_ROWS = 100
_MOST_CLASSES = 30
_PANELS_ACROSS = 4
_ROW_INCHES = 0.27
_LABEL_ROOM = 0.3
"""The room for the figure at the end of a bar, as a share of the longest bar."""
_FAINT = 0.005
"""A cell under this share of the largest gets no figure, so that the drivers stand out."""
_MOST_UNASKED = 6
_MAIN_TYPES = ("total_gain", "weight", "prediction_change", "shap", "permutation")
"""A table with more than `_MOST_UNASKED` types is taken for the default one, and only these are drawn."""


def table_figure(frame: pd.DataFrame, top: int) -> Chart:
    """The figure that suits the result of `importance` or of `class_importance`."""
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise UsageError("plot_importance takes the table that importance or class_importance returns.")
    check_count("top", top)
    if "method" in frame.attrs:
        return class_figure(frame, top)
    types = [name for name in frame.columns if name in TYPES]
    if len(types) > _MOST_UNASKED:
        spare = [name for name in types if name not in _MAIN_TYPES]
        frame = frame.drop(columns=spare) if len(spare) < len(types) else frame
    return importance_figure(frame, top)


def importance_figure(frame: pd.DataFrame, n_rows: int) -> Chart:
    """Bars for each type in the result of `importance`, for the first `n_rows` by its first type."""
    types = [name for name in frame.columns if name in TYPES] or [
        name for name in frame.columns if name != "baseline" and not str(name).endswith("_std")
    ]
    if not types:
        raise UsageError("there are no importances to draw.")
    is_rising = types[0] in TYPES and TYPES[types[0]].less_is_more
    top = frame.sort_values(types[0], ascending=is_rising, kind="stable").iloc[: min(n_rows, _MOST_ROWS)]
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
            lines = 0 if spread is None else spread.fillna(0)
            low, high = min((top[kind] - lines).min(), 0), max((top[kind] + lines).max(), 0)
            room = _LABEL_ROOM * (high - low) if high > low else 1
            axes.set_xlim(
                np.nan_to_num(low) - (room if (top[kind] < 0).any() else 0), np.nan_to_num(high) + room
            )
            axes.axvline(0, color=GREY, linewidth=0.8)
            axes.set_xticks([])
            axes.spines[:].set_visible(False)
            name_rows(axes, names)
        has_lines = any(f"{kind}_std" in top for kind in types)
        legend = "Lines show one standard deviation to each side of the mean." if has_lines else ""
        add_title(figure, top_title("Importance", len(top), len(frame)), legend)
    return figure


def class_figure(frame: pd.DataFrame, n_rows: int) -> Chart:
    """A heat map of the result of `class_importance`, for its `n_rows` leading features."""
    order = leaders_by_class(frame.to_numpy(), min(n_rows, _MOST_ROWS))
    label, are_shares = "share of the class's gain", frame.attrs.get("method") not in ("shap", "permutation")
    if not are_shares:
        metric, unit = frame.attrs.get("metric"), frame.attrs.get("unit")
        label = f"worsening of {metric} when shuffled" if metric else f"mean size of the SHAP value ({unit})"
    top = frame.iloc[order, :_MOST_CLASSES]
    names, classes, shares = short_names(top.index), short_names(top.columns), top.to_numpy()
    with new_figure(3.3 + 0.6 * len(classes), _height(names) + 1.2, [*names, *classes]) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.6 * np.nanmax(shares) else "black"
            text = percent_text(share) if are_shares else number_text(share, 2)
            if abs(share) < _FAINT * np.nanmax(shares):
                continue
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
        axes.set_xticks(range(len(classes)), classes)
        if max(map(len, classes)) > 5:
            axes.set_xticks(range(len(classes)), classes, rotation=35, ha="right", rotation_mode="anchor")
        axes.spines[:].set_visible(False)
        name_rows(axes, names)
        figure.colorbar(image, label=label, format=PercentFormatter(1) if are_shares else None, aspect=30)
        is_cut = frame.shape[1] > _MOST_CLASSES
        figure.notes = (f"The plot shows only the first {_MOST_CLASSES} classes.",) if is_cut else ()
        add_title(figure, top_title("Importance by class", len(top), len(frame)), " ".join(figure.notes))
    return figure


def _height(names: list[str]) -> float:
    return 0.5 + _ROW_INCHES * max(len(names), 4)
