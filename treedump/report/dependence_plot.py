"""Partial dependence as a figure: a curve for numbers, dots for labels, and a heat map for two features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from treedump.arguments import check_choice
from treedump.metrics.dependence import Dependence
from treedump.metrics.dependence_means import over_rows
from treedump.metrics.statistics import member_notes
from treedump.report.feature_axis import FeatureAxis, label_axis, number_axis
from treedump.report.figures import (
    CLASS_COLOURS,
    INK,
    NAME_WIDTH,
    Chart,
    add_title,
    new_figure,
    output_title,
    plain_ticks,
)
from treedump.report.labels import clipped
from treedump.schema import Floats, Ints
from treedump.schema.describe import output_unit
from treedump.text import counted

_MOST_OUTPUTS, _MOST_LABELS, _MOST_CURVES = 6, 20, 80
_WIDTH = 7.0
"""In inches. A narrower figure has fewer ticks, and its legend below."""
_FAR = 1e30
"""A threshold beyond this only parts missing or infinite values from the rest."""


@dataclass(frozen=True, eq=False)
class _Layout:
    """Where one feature's `Lines`, the values at which dependence was found, stand along its axis."""

    name: str
    axis: FeatureAxis
    joined: Ints
    """The positions of the lines that make up the curve, or of the labels that are shown."""
    edges: Floats
    """The places on the axis between those lines, and at both ends."""
    blank: Ints
    """The position of the blank's line, if it has a place of its own; otherwise empty."""


def dependence_figure(
    found: Dependence, output: object = None, *, individual: bool = False, width: float = _WIDTH
) -> Chart:
    """The figure of a partial dependence.

    `output` names the class or output. With `individual`, some rows' own curves lie behind their mean.
    """
    model, names = found.model, found.model.output_names(found.output)
    shown = _shown_outputs(found, output, individual)
    layouts = [_layout(found, position, shown[0]) for position in range(len(found.lines))]
    unit = output_unit(model.trees, model.outputs, found.output)
    titles = [output_title(model.outputs, names[at]) for at in shown]
    with new_figure(width, (4.6 if len(layouts) == 1 else 5.4) * (width / _WIDTH) ** 0.5) as figure:
        if len(layouts) == 2:
            _heat_map(figure, found, layouts, found.means[..., shown[0]], unit)
        else:
            _curves(figure, found, layouts[0], shown, titles, unit, individual)
        over = (
            "weighted by covers" if found.sample is None else f"over {counted(found.sample.n_given, 'row')}"
        )
        is_of_mean = found.is_score_of_mean
        parts = [
            titles[0] if len(shown) == 1 else "",
            f"{'score of the ' if is_of_mean else ''}mean {over}",
            "members' raw outputs, not the score" if member_notes(model, found.output) else "",
        ]
        features = " and ".join(layout.name for layout in layouts)
        add_title(figure, f"Partial dependence on {features}", " · ".join(filter(None, parts)))
    return figure


def _shown_outputs(found: Dependence, output: object, individual: bool) -> list[int]:
    """The outputs to draw: the named one, the last if one is enough, or else those that vary most."""
    model, names = found.model, found.model.output_names(found.output)
    if output is not None:
        check_choice("an output of the model", str(output), names)
        return [names.index(str(output))]
    is_mirrored = len(model.outputs.classes) == 1 and len(names) == 2 and names == model.outputs.score_names
    if individual or len(found.lines) > 1 or is_mirrored:
        return [len(names) - 1]
    return sorted(np.argsort(-np.ptp(found.means, axis=0), kind="stable")[:_MOST_OUTPUTS].tolist())


def _layout(found: Dependence, position: int, output: int) -> _Layout:
    """The layout of the first or second feature, as numbers if it can be, and otherwise as labels."""
    lines = found.lines[position]
    name = clipped(found.model.features.name(lines.feature), NAME_WIDTH)
    given = None if found.sample is None else found.sample.given.iloc[:, position]
    is_number = (lines.high > -_FAR) & (lines.low < _FAR)
    numbers, others = np.flatnonzero(is_number), np.flatnonzero(np.isnan(lines.low))
    blank = others[np.isnan(lines.seen[others])][-1:]
    categories = found.model.features.categories.get(lines.feature)
    if categories is not None or not len(numbers) or len(others) > len(blank) + 1:
        return _label_layout(found, position, output, name, given)
    cuts = lines.high[numbers[:-1]] / 2 + lines.low[numbers[1:]] / 2
    if given is not None and given.dtype.kind != "O" and given.notna().any() and found.sample is not None:
        values = given.to_numpy(np.float64)
        if lines.feature in found.sample.rows.features:  # A marker counts as missing.
            values = np.where(np.isnan(found.sample.rows.column(lines.feature)), np.nan, values)
        axis = number_axis(values)
    else:
        margin = 0.06 * np.ptp(cuts) if len(cuts) > 1 else 0.5
        ends = np.append(cuts, [cuts[0] - margin, cuts[-1] + margin] if len(cuts) else [])
        axis = number_axis(ends, with_blank=bool(len(blank)))
    edges = np.concatenate([[-np.inf], cuts, [np.inf]]).clip(*axis.edges[[0, -1]])
    return _Layout(name, axis, numbers, edges, blank[: 0 if axis.blank_at is None else 1])


def _label_layout(
    found: Dependence, position: int, output: int, name: str, given: pd.Series | None
) -> _Layout:
    """Labels in the order of their effect: those commonest in the rows or, without rows, the strongest."""
    lines = found.lines[position]
    effects = np.moveaxis(found.means[..., output], position, 0).reshape(len(lines), -1).mean(axis=1)
    weights, words = abs(effects - np.median(effects)), pd.Series([], dtype=object)
    chosen = np.arange(len(lines))
    if given is not None and found.sample is not None and lines.feature in found.sample.rows.features:
        seen = pd.Series(found.sample.rows.column(lines.feature), dtype=np.float64)
        line_of = pd.Series(chosen, lines.seen).groupby(level=0, dropna=False).last()
        held = line_of.reindex(seen).dropna().to_numpy(np.intp)
        weights, words = (
            np.bincount(held, minlength=len(lines)),
            pd.Series(np.array(lines.words, dtype=object)[held]),
        )
        chosen = np.flatnonzero(weights) if weights.any() else chosen
    chosen = chosen[np.argsort(-weights[chosen], kind="stable")[:_MOST_LABELS]]
    chosen = chosen[np.argsort(effects[chosen], kind="stable")]
    order = list(dict.fromkeys(lines.words[at] for at in chosen))
    chosen = np.array([next(at for at in chosen if lines.words[at] == word) for word in order])
    axis = label_axis(words[words.isin(order)], order)
    name = name if len(lines) <= _MOST_LABELS else f"{name} ({len(chosen)} of {len(lines):,} values)"
    return _Layout(name, axis, chosen, axis.edges, chosen[:0])


def _curves(
    figure: Chart,
    found: Dependence,
    layout: _Layout,
    shown: list[int],
    titles: list[str],
    unit: str,
    individual: bool,
) -> None:
    """Draw one feature's curves and, if there are rows, their histogram beneath."""
    if found.sample is None:
        axes = figure.subplots()
        layout.axis.mark(axes, round(figure.get_figwidth()))
        axes.set_xlabel(layout.name)
    else:
        axes, strip = figure.subplots(2, sharex=True, height_ratios=[7, 1])
        layout.axis.draw_histogram(strip, layout.name)
        layout.axis.mark(strip, round(figure.get_figwidth()))
        axes.tick_params(axis="x", length=0)
        axes.spines["bottom"].set_visible(False)
        if individual:
            rows = found.sample.rows[
                np.random.default_rng(0).permutation(len(found.sample.rows))[:_MOST_CURVES]
            ]
            own = over_rows(found.model, found.lines, found.output, rows, summed=False)[..., shown[0]]
            marks = _draw(axes, found, layout, own.T, CLASS_COLOURS[0], is_faint=True)
    means = [
        _draw(axes, found, layout, found.means[:, [output]], INK if individual else colour, is_faint=False)
        for output, colour in zip(shown, CLASS_COLOURS, strict=False)
    ]
    if individual and found.sample is not None:
        key = axes.legend(
            [means[0], marks],
            ["mean", f"{counted(len(rows), 'row')}, one by one"],
            ncols=2,
            loc="lower right",
            bbox_to_anchor=(1, 0.98),
        )
        key.get_lines()[1].set_alpha(0.7)
    elif len(shown) > 1 and figure.get_figwidth() < _WIDTH:
        figure.legend(means, titles, loc="outside lower center", ncols=3 if max(map(len, titles)) < 18 else 1)
    elif len(shown) > 1:
        axes.legend(means, titles, loc="upper left", bbox_to_anchor=(1, 1))
    axes.grid(axis="y")
    axes.yaxis.set_major_formatter(plain_ticks())
    axes.set_ylabel(unit)


def _draw(
    axes: Axes, found: Dependence, layout: _Layout, values: Floats, colour: str, *, is_faint: bool
) -> Line2D:
    """Draw a curve for each column of `values`, and return one of them for a legend."""
    style: dict[str, Any] = {
        "color": colour,
        "alpha": 0.2 if is_faint else 1,
        "linewidth": 0.7 if is_faint else 2,
    }
    dots = {**style, "marker": "o", "markersize": 3 if is_faint else 7, "markeredgewidth": 0}
    lines, joined = found.lines[0], values[layout.joined]
    for line in layout.blank:
        axes.plot(np.full(values.shape[1], layout.axis.blank_at), values[line], linestyle="", **dots)
    if layout.axis.labels is not None:
        return axes.plot(joined, linestyle="-" if is_faint else "", **dots)[0]
    if lines.cells is None:  # The output changes between these numbers too.
        is_near = (lines.low[layout.joined] >= layout.edges[0]) & (
            lines.low[layout.joined] <= layout.edges[-1]
        )
        return axes.plot(lines.low[layout.joined][is_near], joined[is_near], **style)[0]
    edges = layout.edges
    if layout.axis.step and found.sample is not None:  # Between whole numbers, a step belongs halfway.
        edges = np.floor(edges) + 0.5
    is_shown = np.diff(edges) > 0
    ends = np.column_stack([edges[:-1], edges[1:]])[is_shown].ravel()
    return axes.plot(ends, joined[is_shown].repeat(2, axis=0), **style)[0]


def _heat_map(figure: Chart, found: Dependence, layouts: list[_Layout], means: Floats, unit: str) -> None:
    """Draw the mean output over two features, with a dot for each of some rows."""
    axes, (across, up) = figure.subplots(), layouts
    scale: dict[str, Any] = {
        "cmap": "RdYlBu_r",
        "vmin": np.nanmin(means),
        "vmax": np.nanmax(means),
        "rasterized": True,
    }
    for columns, x_edges in _blocks(across, found.sample is not None):
        for rows, y_edges in _blocks(up, found.sample is not None):
            mesh = axes.pcolormesh(x_edges, y_edges, means[np.ix_(columns, rows)].T, **scale)
    if found.sample is not None and len(across.axis.positions) == len(up.axis.positions):
        random = np.random.default_rng(0)
        drawn = random.permutation(len(up.axis.positions))[:600]
        x, y = (
            one.axis.positions[drawn] + one.axis.step * random.uniform(-0.35, 0.35, len(drawn))
            for one in layouts
        )
        axes.scatter(x, y, 7, INK, alpha=0.6, linewidths=0.3, edgecolors="white")
    up.axis.mark(axes)
    axes.set_yticks(axes.get_xticks(), [text.get_text() for text in axes.get_xticklabels()])
    axes.tick_params(axis="x", labelrotation=0)
    across.axis.mark(axes)
    axes.set(xlabel=across.name, ylabel=up.name, ylim=up.axis.limits)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label=unit, aspect=30, pad=0.02, format=plain_ticks()).ax.spines[:].set_visible(
        False
    )


def _blocks(layout: _Layout, has_rows: bool) -> list[tuple[Ints, Floats]]:
    """The stretches of a heat map's axis, each as its lines and their edges: the numbers, then the blank."""
    edges, blank_at = layout.edges, layout.axis.blank_at
    blocks = [(layout.joined, np.floor(edges) + 0.5 if layout.axis.step and has_rows else edges)]
    if len(layout.blank) and blank_at is not None:
        blocks.append((layout.blank, blank_at + 0.04 * np.ptp(edges) * np.array([-1, 1])))
    return blocks
