"""All the rows and the leading features of an explanation: a beeswarm, and bars."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba_array

from treedump.metrics.shap.explanation import Explanation
from treedump.report.feature_axis import has_labels, label_words
from treedump.report.figures import (
    CLASS_COLOURS,
    GREY,
    INK,
    LABEL_COLOURS,
    LOW_TO_HIGH,
    Chart,
    add_title,
    grid_shape,
    name_rows,
    new_figure,
    output_title,
    panels_of,
    plain_ticks,
    short_names,
)
from treedump.report.labels import clipped
from treedump.schema import Floats, Ints
from treedump.text import counted

_MOST_DOTS = 3_000
_BINS = 110
"""A beeswarm stacks its dots in this many narrow bins, each about one dot wide."""


@dataclass(frozen=True)
class _Lines:
    """The lines of dots in one panel of a beeswarm. The last may be the sum of the other features."""

    names: list[str]
    values: Floats
    """SHAP values, in the shape (dots, lines)."""
    given: list[pd.Series]
    """Each feature's own values, which colour its dots."""


def subtitle_of(found: Explanation, outputs: list[int], *more: str) -> str:
    """A line on what a reader must know of the values: their output, their rows, and any rescaling."""
    n_background = sum(len(found.model.read_rows(batch)) for batch in found.background)
    n_outputs = len(found.output_names)
    parts = [
        output_title(found.model.outputs, found.output_names[outputs[0]]) if len(outputs) == 1 else "",
        f"the {len(outputs)} largest of {n_outputs:,} outputs" if 1 < len(outputs) < n_outputs else "",
        *more,
        f"against {counted(n_background, 'background row')}" if n_background else "",
        "rescaled to the score, so not exact Shapley values" if found.is_rescaled else "",
    ]
    return " · ".join(filter(None, parts))


def top_and_rest(sizes: Floats, top: int) -> tuple[Ints, Ints]:
    """The features to show, the largest first; and the rest, of which there is never just one."""
    order = np.argsort(-sizes, kind="stable")
    n_shown = len(order) if len(order) <= top + 1 else top
    return order[:n_shown], order[n_shown:]


def dot_rows(n_rows: int) -> Ints:
    """The rows to draw, in random order, so that no kind of row covers the others."""
    return np.random.default_rng(0).permutation(n_rows)[:_MOST_DOTS]


def rows_text(n_drawn: int, n_rows: int) -> str:
    """How many rows a plot shows, such as "3,000 of 10,000 rows, at random"."""
    return counted(n_rows, "row") if n_drawn == n_rows else f"{n_drawn:,} of {n_rows:,} rows, at random"


def bars(found: Explanation, outputs: list[int], top: int) -> Chart:
    """A figure with a bar for each of the `top` features: its mean absolute SHAP value, stacked by output."""
    sizes = abs(found.values[:, :, outputs]).mean(axis=0)
    shown, rest = top_and_rest(sizes.sum(axis=1), top)
    names, lengths = _names(found, shown, rest), np.vstack([sizes[shown], sizes[rest].sum(axis=0)])
    lengths = lengths[: len(names)]
    with new_figure(6, 1.3 + 0.3 * max(len(names), 3), names) as figure:
        axes, ends = figure.subplots(), lengths.cumsum(axis=1)
        for column, output in enumerate(outputs):
            colours = [CLASS_COLOURS[column]] * len(shown) + [
                GREY if len(outputs) == 1 else CLASS_COLOURS[column]
            ]
            name = output_title(found.model.outputs, found.output_names[output])
            starts = ends[:, column] - lengths[:, column]
            drawn = axes.barh(range(len(names)), lengths[:, column], 0.68, starts, color=colours, label=name)
        axes.bar_label(drawn, [amount_text(end, ends.max()) for end in ends[:, -1]], padding=4, color=INK)
        if len(outputs) > 1:
            axes.legend(loc="lower right")
        axes.set_xlim(0, 1.12 * ends.max() or 1)
        axes.xaxis.set_major_formatter(plain_ticks())
        axes.set_xlabel(f"mean size of the SHAP value ({found.unit})")
        name_rows(axes, names)
        add_title(
            figure,
            "What moves the output most",
            subtitle_of(found, outputs, counted(len(found.values), "row")),
        )
    return figure


def beeswarm(found: Explanation, outputs: list[int], top: int) -> Chart:
    """A figure with a panel for each output, which has a line of dots for each of its own `top` features."""
    drawn, (down, across) = dot_rows(len(found.values)), grid_shape(len(outputs), 3)
    lines = [_lines(found, output, drawn, top) for output in outputs]
    all_values = np.concatenate([one.values for one in lines], axis=1)
    ends = float(np.nanmin(all_values, initial=0)), float(np.nanmax(all_values, initial=0))
    longest = max((name for one in lines for name in one.names), key=len)
    width = 6.6 if across == 1 else 1 + 3 * across
    height = 1.3 + down * 0.44 * max(len(lines[0].names), 3)
    # Each column of panels needs room for its own names.
    with new_figure(width, height, [longest * across]) as figure:
        panels = panels_of(figure, len(outputs), down, across, share="x")
        for panel, (axes, output, own) in enumerate(zip(panels, outputs, lines, strict=True)):
            _draw_dots(axes, own, ends, 14 * (width - 1) / across)
            axes.set_title(
                output_title(found.model.outputs, found.output_names[output]) if len(outputs) > 1 else ""
            )
            if panel >= len(outputs) - across:
                axes.set_xlabel(f"SHAP value ({found.unit})")
                axes.tick_params(labelbottom=True)
        scale = figure.colorbar(
            ScalarMappable(cmap=LOW_TO_HIGH), ax=panels, aspect=30, shrink=0.6 / down, pad=0.02
        )
        scale.set_ticks([0, 1], labels=["low", "high"])
        has_blanks = any(column.isna().any() for one in lines for column in one.given)
        scale.set_label("feature value\n(grey: missing)" if has_blanks else "feature value", labelpad=-12)
        scale.ax.tick_params(length=0)
        scale.ax.spines[:].set_visible(False)
        add_title(
            figure,
            "How each feature moves the output",
            subtitle_of(found, outputs, rows_text(len(drawn), len(found.values))),
        )
    return figure


def _lines(found: Explanation, output: int, drawn: Ints, top: int) -> _Lines:
    shown, rest = top_and_rest(abs(found.values[:, :, output]).mean(axis=0), top)
    names, values = _names(found, shown, rest), found.values[drawn, :, output]
    values = np.column_stack([values[:, shown], values[:, rest].sum(axis=1)])[:, : len(names)]
    return _Lines(names, values, [column.iloc[drawn] for _, column in found.values_of(shown).items()])


def _draw_dots(axes: Axes, lines: _Lines, ends: tuple[float, float], n_letters: float) -> None:
    colours = [*map(dot_colours, lines.given), to_rgba_array([GREY] * len(lines.values))]
    for row, own in enumerate(lines.values.T):
        is_labelled = row < len(lines.given) and has_labels(lines.given[row])
        heights = row + (0.14 + 0.6 * _swarm(own, ends) if is_labelled else _swarm(own, ends))
        size = float(np.clip(5000 / len(own), 5, 22))
        axes.scatter(own, heights, size, colours[row], linewidths=0, rasterized=len(own) > 100)
        if is_labelled:
            _name_labels(axes, row, own, lines.given[row], ends, n_letters)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.grid(axis="y", linestyle=":")
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_formatter(plain_ticks())
    name_rows(axes, lines.names)


def amount_text(amount: float, largest: float, sign: str = "") -> str:
    """An amount with as many decimals as give `largest` three digits, so that a plot's amounts agree."""
    decimals = int(np.clip(2 - np.floor(np.log10(largest)), 0, 12)) if 0 < largest < np.inf else 2
    return f"{amount + 0:{sign},.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def common_labels(column: pd.Series) -> dict[str, str]:
    """A colour for each of the commonest labels."""
    return dict(zip(label_words(column.dropna()).value_counts().index, LABEL_COLOURS, strict=False))


def dot_colours(column: pd.Series) -> Floats:
    """Each row's RGBA colour: a number's by its rank, a common label's own, and grey for the rest.

    Ranks keep an outlier from washing out the other colours.
    """
    if has_labels(column):
        colours = common_labels(column)
        return to_rgba_array([colours.get(label, GREY) for label in label_words(column)])
    ranks = column.rank().to_numpy(np.float64, na_value=np.nan)
    low, high = np.nanmin(ranks, initial=np.inf), np.nanmax(ranks, initial=-np.inf)
    return np.asarray(LOW_TO_HIGH((ranks - low) / (high - low) if high > low else 0 * ranks + 0.5))


def _names(found: Explanation, shown: Ints, rest: Ints) -> list[str]:
    names = short_names(found.feature_names[feature] for feature in shown)
    return [*names, f"{len(rest):,} other features"] if len(rest) else names


def _swarm(values: Floats, ends: tuple[float, float]) -> Floats:
    """Vertical offsets that stack the dots of each narrow bin outward from the line."""
    bins = np.rint(_BINS * (np.nan_to_num(values) - ends[0]) / (ends[1] - ends[0] or 1)).astype(np.intp)
    counts, place = np.bincount(bins), pd.Series(bins).groupby(bins).cumcount().to_numpy()
    # The square root keeps a sparse tail in view beside one crowded bin.
    heights = np.minimum(0.09 * (counts - 1), 0.76 * np.sqrt(counts / counts.max()))
    return np.asarray((place / np.maximum(counts - 1, 1)[bins] - 0.5) * heights[bins])


def _name_labels(
    axes: Axes, row: int, values: Floats, column: pd.Series, ends: tuple[float, float], n_letters: float
) -> None:
    """Write each common label above its dots, in their colour. `n_letters` fit between the axis's `ends`."""
    words, colours = label_words(column).to_numpy(), common_labels(column)
    centres = {label: float(np.median(values[words == label])) for label in colours}
    if not (labels := sorted(centres, key=centres.__getitem__)):
        return
    wanted = np.array([centres[label] for label in labels])
    texts = [clipped(label, int(np.clip(n_letters / len(labels), 8, 24))) for label in labels]
    halves = np.array([len(text) + 1 for text in texts]) * (ends[1] - ends[0]) / n_letters / 2
    # Neighbours give way to each other, and none may reach into the features' names on the left.
    room = np.append(0, (halves[1:] + halves[:-1]).cumsum())
    starts = (np.maximum.accumulate(wanted - room) + np.minimum.accumulate((wanted - room)[::-1])[::-1]) / 2
    places = np.maximum(np.minimum(starts, ends[1] - room[-1] - halves[-1]), ends[0] + halves[0]) + room
    for label, text, place in zip(labels, texts, places, strict=True):
        axes.text(place, row - 0.13, text, color=colours[label], ha="center", va="bottom", fontsize=7.5)
