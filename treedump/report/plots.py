"""Plots of the leading features, as PNG or SVG. Each function returns notes for the user."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from treedump.errors import UsageError
from treedump.files import replacing
from treedump.metrics.importance.types import TYPES
from treedump.metrics.shap.explanation import Explanation
from treedump.report.fonts import fonts_for
from treedump.report.labels import clipped
from treedump.report.terminal import number_text
from treedump.schema import Floats

_TOP = 20
_MOST_CLASSES = 30
_PANELS_ACROSS = 4
_NAME_WIDTH = 36
_ROW_INCHES = 0.27
_BLUE, _GREY = "#3b6ea5", "#9aa3ad"


def save_importance_plot(frame: pd.DataFrame, path: str | os.PathLike[str]) -> list[str]:
    """A panel of bars for each type of an `importance` frame, in the order of its first type."""
    types = [name for name in frame.columns if name in TYPES] or list(frame.columns)
    if not types:
        raise UsageError(f"{path}: there are no importances to draw.")
    is_rising = types[0] in TYPES and TYPES[types[0]].less_is_more
    top = frame.sort_values(types[0], ascending=is_rising, kind="stable").iloc[:_TOP]
    names, notes = _names(top.index), list[str]()
    down, across = _layout(len(types), _PANELS_ACROSS)
    with _figure(path, names, 2.5 * max(across, 2), down * _height(names), notes) as figure:
        panels = _panels(figure, len(types), down, across)
        for axes, kind in zip(panels, types, strict=True):
            spread = top.get(f"{kind}_std")
            bars = axes.barh(
                range(len(top)), top[kind].fillna(0), 0.7, xerr=spread, color=_BLUE, ecolor=_GREY
            )
            axes.bar_label(bars, [number_text(value) for value in top[kind]], padding=3, fontsize=8)
            marks = [mark for mark in ("recomputed", "shares") if kind in frame.attrs.get(mark, ())]
            axes.set_title(f"{kind} ({', '.join(marks)})" if marks else kind, loc="left")
            axes.margins(x=0.35)
            axes.set_xticks([])
            axes.spines["bottom"].set_visible(False)
            _name_rows(axes, names)
        figure.suptitle(_title("Importance", len(top), len(frame)))
    return notes


def save_class_plot(frame: pd.DataFrame, path: str | os.PathLike[str]) -> list[str]:
    """A heat map of a `class_importance` frame."""
    order = np.argsort(-frame.max(axis=1).to_numpy(), kind="stable")
    label, are_shares = "share of the class's gain", frame.attrs.get("method") not in ("shap", "permutation")
    if not are_shares:
        metric, unit = frame.attrs.get("metric"), frame.attrs.get("unit")
        label = f"worsening of {metric} when shuffled" if metric else f"mean size of the SHAP value ({unit})"
    top = frame.iloc[order[:_TOP], :_MOST_CLASSES]
    names, classes, shares = _names(top.index), _names(top.columns), top.to_numpy()
    notes = [f"The plot has the first {_MOST_CLASSES} classes."] if frame.shape[1] > _MOST_CLASSES else []
    with _figure(path, [*names, *classes], 3 + 0.5 * len(classes), _height(names) + 0.8, notes) as figure:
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
        _name_rows(axes, names)
        figure.colorbar(image, label=label, format=PercentFormatter(1) if are_shares else None, aspect=30)
        figure.suptitle(_title("Importance by class", len(top), len(frame)))
    return notes


def save_shap_plot(
    explanation: Explanation, rows: pd.DataFrame | None, path: str | os.PathLike[str]
) -> list[str]:
    """A dot for each row and feature, coloured by the feature's value in `rows`.

    Of many raw outputs, the six with the largest values get a panel each.
    """
    if not len(explanation.values):
        raise UsageError(f"{path}: there are no rows to draw.")
    sizes = abs(explanation.values).mean(axis=0)
    features = np.argsort(-sizes.sum(axis=1), kind="stable")[:_TOP]
    outputs = np.sort(np.argsort(-sizes.sum(axis=0), kind="stable")[:6])
    full_names = [explanation.feature_names[feature] for feature in features]
    names, titles = _names(full_names), _names(explanation.output_names[output] for output in outputs)
    shades = np.array([_shades(rows, name, len(explanation.values)) for name in full_names])
    gradient = LinearSegmentedColormap.from_list("value", ["#2a7de1", "#8c4fb5", "#e0263c"])
    colours = gradient.with_extremes(bad=_GREY)
    cut = f"The plot has the {len(outputs)} of {sizes.shape[1]:,} outputs with the largest values."
    notes, (down, across) = [cut] if len(outputs) < sizes.shape[1] else [], _layout(len(outputs), 3)
    with _figure(path, [*names, *titles], 3 + 2.8 * across, down * (_height(names) + 0.5), notes) as figure:
        panels = _panels(figure, len(outputs), down, across, sharex=True)
        for axes, output, title in zip(panels, outputs, titles, strict=True):
            values = explanation.values[:, features, output].T
            heights = [row + _swarm(one) for row, one in enumerate(values)]
            axes.axvline(0, color=_GREY, linewidth=0.8, zorder=0)
            axes.scatter(values, heights, 7, colours(shades.ravel()), linewidths=0, rasterized=True)
            axes.set_title(f"output {title}" if sizes.shape[1] > 1 else "", loc="left")
            axes.spines["left"].set_visible(False)
            _name_rows(axes, names)
        scale = figure.colorbar(ScalarMappable(cmap=colours), ax=panels, aspect=40, shrink=1 / down)
        scale.set_ticks([0, 1], labels=["low", "high"])
        scale.set_label("feature value (grey: label, missing or derived)")
        figure.supxlabel("contribution to the raw output", fontsize=9)
        figure.suptitle(_title("SHAP values", len(features), len(sizes)))
    return notes


@contextmanager
def _figure(
    path: str | os.PathLike[str], texts: list[str], width: float, height: float, notes: list[str]
) -> Iterator[Figure]:
    """A figure that is saved when the block ends. `width` is in inches, besides the room for `texts`."""
    kind = Path(path).suffix.lower().removeprefix(".")
    families, lacking = fonts_for("".join(texts))
    if lacking and kind == "png":
        notes.append(
            f"No installed font has {clipped(lacking, 20)}, so the plot shows boxes there. "
            "Install one, such as Noto Sans CJK, or write an SVG."
        )
    settings: dict[Any, Any] = {
        "font.family": [*families, "sans-serif"],
        "font.size": 9,
        "text.parse_math": False,
        "text.usetex": False,
        "svg.fonttype": "none",
        "axes.titlesize": 10,
        "axes.edgecolor": _GREY,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "figure.titleweight": "bold",
    }
    with rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        room = 0.11 * max(map(len, texts), default=0)
        figure = Figure(figsize=(width + room, height + 0.4), dpi=150, layout="constrained")
        yield figure
        with replacing(path) as draft:
            figure.savefig(draft, format=kind)


def _names(names: Iterable[object]) -> list[str]:
    return [clipped(name, _NAME_WIDTH) for name in names]


def _layout(n_panels: int, most_across: int) -> tuple[int, int]:
    down = math.ceil(n_panels / most_across)
    return down, math.ceil(n_panels / down)


def _panels(figure: Figure, count: int, down: int, across: int, *, sharex: bool = False) -> list[Axes]:
    panels = list(figure.subplots(down, across, sharex=sharex, sharey=True, squeeze=False).flat)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def _height(names: list[str]) -> float:
    return 0.5 + _ROW_INCHES * max(len(names), 4)


def _title(what: str, n_shown: int, n_features: int) -> str:
    return what if n_shown == n_features else f"{what}: the top {n_shown} of {n_features:,} features"


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def _shades(rows: pd.DataFrame | None, name: str, n_rows: int) -> Floats:
    """Each value's rank from 0 to 1, which no outlier can wash out; NaN for labels and missing values."""
    if rows is None or name not in rows or not pd.api.types.is_numeric_dtype(rows[name]):
        return np.full(n_rows, np.nan)
    ranks = rows[name].rank(method="dense")
    return np.asarray((ranks - 1) / max(ranks.max() - 1, 1), dtype=np.float64)


def _swarm(values: Floats) -> Floats:
    """Vertical offsets that spread the dots most where they are densest."""
    bins = np.rint(40 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.intp)
    density = np.bincount(bins)[bins]
    return np.asarray(
        np.random.default_rng(0).uniform(-0.38, 0.38, len(values)) * np.sqrt(density / density.max())
    )
