"""One row of an explanation as a waterfall, and one feature's values as a scatter."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from treedump.metrics.given_values import value_words
from treedump.metrics.shap.explanation import Explanation
from treedump.report.feature_axis import FeatureAxis, feature_axis, has_labels
from treedump.report.figures import (
    BLUE,
    GREY,
    INK,
    LOW_TO_HIGH,
    NAME_WIDTH,
    RED,
    Chart,
    add_title,
    name_rows,
    new_figure,
    plain_ticks,
)
from treedump.report.labels import clipped
from treedump.report.shap_summaries import (
    amount_text,
    common_labels,
    dot_colours,
    dot_rows,
    rows_text,
    subtitle_of,
    top_and_rest,
)
from treedump.schema import Floats, Ints
from treedump.schema.describe import output_unit

_CANDIDATES = 20
"""Only this many of the strongest features are tried for colouring the dots."""
_LEAST_EXPLAINED = 0.1
"""A feature colours the dots only if it accounts for this share of their vertical spread."""


def waterfall(found: Explanation, output: int, row: int, top: int) -> Chart:
    """A figure that goes from the base value at the top, a feature at a time, down to the row's output."""
    values, base = found.values[row, :, output], float(found.base_values[output])
    shown, rest = top_and_rest(abs(values), top)
    names = [
        f"{clipped(name, 28)} = {clipped(value_words(column.iloc[row]), 18)}"
        if found.features[feature] in found.model.used_inputs or pd.notna(column.iloc[row])
        else clipped(name, 28)
        for feature, (name, column) in zip(shown, found.values_of(shown).items(), strict=True)
    ]
    names = ["base value", *names, *([f"{len(rest):,} other features"] if len(rest) else []), "this row"]
    moves = np.append(values[shown], values[rest].sum())[: len(names) - 2]
    stops = base + np.append(0, moves.cumsum())
    span, largest = float(np.ptp(stops)) or 1.0, float(abs(moves).max())
    with new_figure(6, 1.3 + 0.33 * len(names), names) as figure:
        axes, heights = figure.subplots(), np.arange(1, len(moves) + 1)
        colours = [RED if move > 0 else BLUE if move < 0 else GREY for move in moves]
        for height, start, stop, colour in zip(heights, stops[:-1], stops[1:], colours, strict=True):
            neck = stop - np.clip(stop - start, -0.018 * span, 0.018 * span)
            outline = height + 0.31 * np.array([-1, -1, 0, 1, 1])
            axes.fill([start, neck, stop, neck, start], outline, color=colour, linewidth=0)
        axes.vlines(stops, np.arange(len(stops)), np.arange(len(stops)) + 1, GREY, linewidth=0.8, zorder=0.9)
        for height, move, end, colour in zip(
            heights, moves, np.maximum(stops[:-1], stops[1:]), colours, strict=True
        ):
            axes.annotate(
                amount_text(move, largest, "+"),
                (end, height),
                (4, 0),
                textcoords="offset points",
                va="center",
                color=colour,
            )
        raws = found.base_values, found.base_values + found.values[row].sum(axis=0)
        for line, stop, raw in zip((0, len(names) - 1), stops[[0, -1]], raws, strict=True):
            is_right = stop > stops.min() + 0.6 * span
            axes.plot(stop, line, "o", color=INK, markersize=6)
            axes.annotate(
                amount_text(stop, largest) + _score_text(found, output, raw),
                (stop, line),
                (-7 if is_right else 7, 0),
                textcoords="offset points",
                ha="right" if is_right else "left",
                va="center",
                color=INK,
                fontweight="bold",
            )
        axes.set_xlim(stops.min() - 0.04 * span, stops.min() + 1.16 * span)
        axes.grid(axis="y", linestyle=":")
        axes.xaxis.set_major_formatter(plain_ticks())
        axes.set_xlabel(found.unit)
        axes.spines["left"].set_visible(False)
        name_rows(axes, names)
        for position in (0, -1):
            axes.get_yticklabels()[position].set_fontweight("bold")
        add_title(
            figure,
            f"Why row {clipped(found.index[row], 30)} gets its prediction",
            subtitle_of(found, [output]),
        )
    return figure


def _score_text(found: Explanation, output: int, raw: Floats) -> str:
    """The score that a raw output stands for, where that is another number."""
    model, outputs = found.model, found.model.outputs
    if found.output == "score" or not outputs.steps or model.members or model.blocker():
        return ""
    if not (outputs.is_binary or outputs.count == len(outputs.score_names)):
        return ""
    score = outputs.scores(raw[None])[0, output - outputs.count]
    return f"  ({output_unit(model.trees, outputs, 'score')} {amount_text(score, abs(score))})"


def scatter(found: Explanation, output: int, feature: int, colour: int | None) -> Chart:
    """A figure with a dot for each row, at its value of the feature and its SHAP value.

    `colour` is the feature that colours the dots; by default, the one that interacts with this one most.
    """
    drawn, name = dot_rows(len(found.values)), clipped(found.feature_names[feature], NAME_WIDTH)
    values = found.values[drawn, feature, output]
    axis = feature_axis(found.values_of([feature]).iloc[drawn, 0])
    if colour is None:
        colour = _strongest_interaction(found, output, feature, axis, drawn)
    spread = np.where(axis.positions == axis.blank_at, 0.02 * np.ptp(axis.edges), 0.28 * axis.step)
    places = axis.positions + spread * np.random.default_rng(1).uniform(-1, 1, len(drawn))
    with new_figure(7, 4.6) as figure:
        axes, strip = figure.subplots(2, sharex=True, height_ratios=[7, 1])
        column = None if colour is None else found.values_of([colour]).iloc[drawn, 0]
        colours = BLUE if column is None else dot_colours(column)
        size = float(np.clip(9000 / len(drawn), 8, 26))
        axes.scatter(places, values, size, colours, alpha=0.8, linewidths=0, rasterized=len(drawn) > 100)
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.grid(axis="y")
        axes.yaxis.set_major_formatter(plain_ticks())
        axes.set_ylabel(f"SHAP value ({found.unit})")
        axes.tick_params(axis="x", length=0)
        axes.spines["bottom"].set_visible(False)
        axis.draw_histogram(strip, name)
        if column is not None:
            _key(figure, axes, column)
        add_title(
            figure,
            f"How {name} moves the output",
            subtitle_of(found, [output], rows_text(len(drawn), len(found.values))),
        )
    return figure


def _key(figure: Figure, axes: Axes, column: pd.Series) -> None:
    """Add a legend or a colour bar for the feature that colours the dots."""
    name = clipped(column.name, 24)
    if has_labels(column):
        colours = common_labels(column)
        marks = [axes.scatter([], [], 24, colour) for colour in colours.values()]
        axes.legend(
            marks, [clipped(one, 18) for one in colours], title=name, loc="upper left", bbox_to_anchor=(1, 1)
        )
        return
    scale = figure.colorbar(ScalarMappable(cmap=LOW_TO_HIGH), ax=axes, aspect=30, pad=0.02, label=name)
    ranks = column.rank().groupby(column).first()
    if len(ranks) > 1:
        places = ((ranks - ranks.min()) / np.ptp(ranks)).to_numpy()
        marked = np.unique(abs(places[:, None] - np.linspace(0, 1, 5)).argmin(axis=0))
        scale.set_ticks(places[marked].tolist(), labels=[value_words(ranks.index[at]) for at in marked])
    scale.ax.spines[:].set_visible(False)


def _strongest_interaction(
    found: Explanation, output: int, feature: int, axis: FeatureAxis, drawn: Ints
) -> int | None:
    """The feature that interacts most with this one; None if none does.

    That is read from the interaction values if there are any. Otherwise it is the feature that best explains
    why rows with the same value of this one have different SHAP values.
    """
    if found.pairs is not None and found.pair_values is not None:
        own = np.flatnonzero((found.pairs == feature).any(axis=1))
        sizes = abs(found.pair_values[:, own, output]).mean(axis=0)
        return int(found.pairs[own[sizes.argmax()]].sum() - feature) if sizes.any() else None
    values, groups = pd.Series(found.values[drawn, feature, output]), _groups(axis.positions, 16)
    spread = values - values.groupby(groups).transform("mean")
    strongest = top_and_rest(abs(found.values[drawn, :, output]).mean(axis=0), _CANDIDATES)[0]
    others, shares = strongest[strongest != feature], []
    for _, column in found.values_of(others).items():
        both = groups * len(drawn) + _groups(feature_axis(column.iloc[drawn]).positions, 3)
        remaining = values - values.groupby(both).transform("mean")
        # More groups always explain more, so each costs a degree of freedom.
        adjustment = (len(drawn) - len(set(groups))) / max(len(drawn) - len(set(both)), 1)
        shares.append(1 - adjustment * (remaining**2).sum() / ((spread**2).sum() or np.nan))
    best = int(np.nan_to_num(shares).argmax()) if shares else None
    return int(others[best]) if best is not None and shares[best] > _LEAST_EXPLAINED else None


def _groups(positions: Floats, count: int) -> Ints:
    """A number for each row: the same for equal values, and for neighbours where there are many."""
    known = np.nan_to_num(positions, nan=np.inf)
    cuts = np.unique(known)
    return (
        cuts.searchsorted(known)
        if len(cuts) <= 2 * count
        else np.sort(known).searchsorted(known) * count // len(known)
    )
