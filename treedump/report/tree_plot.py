"""One tree as a figure, with the distribution of the rows at each split and their classes at each leaf."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch
from matplotlib.path import Path

from treedump.arguments import check_count
from treedump.data.dataset import Dataset
from treedump.errors import DataError, UsageError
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
    Chart,
    add_title,
    new_figure,
    output_title,
)
from treedump.report.labels import clipped
from treedump.report.outline import locate_tree
from treedump.report.terminal import number_text
from treedump.schema import Floats, Ints
from treedump.schema.describe import STAR, leaf_lines, split_text, takes_missing
from treedump.text import counted

DEPTH = 3
_MOST_DEPTH, _MOST_ROWS, _MOST_DOTS = 6, 50_000, 400
_COLUMN, _LEVEL, _HEADER = 1.2, 1.75, 0.75
"""Inches: the width that a leaf takes, the height of a level, and that of the title."""
_CHART = (1.9, 0.72)


@dataclass(frozen=True, eq=False)
class _Flow:
    """Rows on their way down the tree."""

    at: dict[int, Ints]
    """By node, the rows that reach it."""
    seen: dict[int, Floats]
    given: pd.DataFrame
    """Both have every row's value of each feature that is drawn."""
    target: np.ndarray | None
    about: str


def tree_figure(model: Model, tree: int = 0, *, depth: int = DEPTH, data: Dataset | None = None) -> Chart:
    """The arguments are those of `treedump.plot_tree`."""
    check_count("tree", tree, least=0)
    check_count("depth", depth, least=0)
    if tree >= len(model.trees):
        raise UsageError(
            f"{model.provenance.source}: there is no tree {tree}; the last is {len(model.trees) - 1}."
        )
    if depth > _MOST_DEPTH:
        raise UsageError(f"a picture has room for {_MOST_DEPTH} levels of splits, not {depth}.")
    title, member, tree = locate_tree(model, tree)
    trees, root = member.trees, int(member.trees.roots[tree])
    places = _places(member, root, depth)
    splits = [node for node in places if trees.left[node] in places]
    flow = None if data is None else _flow(model, member, [root, *splits], data)
    classes = _classes(model if flow is not None and flow.target is not None else member, flow)
    width = max(max(x for x, _ in places.values()) + 1.1, 6.5)
    height = max(y for _, y in places.values()) + 1.55
    if flow is None:  # A split is only a line of text then.
        places = {node: (x, 0.55 * y + 0.1) for node, (x, y) in places.items()}
        height = max(y for _, y in places.values()) + 1.55
    shift = (width - min(x for x, _ in places.values()) - max(x for x, _ in places.values())) / 2
    places = {node: (x + shift, y) for node, (x, y) in places.items()}
    with new_figure(width, height) as figure:
        figure.set_layout_engine("none")
        canvas = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        canvas.set_axis_off()
        sizes, unit = _sizes(member, list(places), flow)
        for node, (x, y) in places.items():
            if node != root:
                _edge(
                    canvas,
                    member,
                    node,
                    places,
                    sizes[node] / (sizes[root] or 1),
                    0.0 if flow is None else _CHART[1] + 0.2,
                )
            if node in splits:
                question = split_text(trees, model.features, member.provenance, node, most=3, brief=True)
                canvas.text(
                    x,
                    y + 0.14,
                    clipped(question, 32),
                    ha="center",
                    va="center",
                    fontweight="bold",
                    color=INK,
                    fontsize=8.5,
                )
                if flow is not None:
                    chart = canvas.inset_axes(
                        (x - _CHART[0] / 2, y + 0.27, *_CHART), transform=canvas.transData
                    )
                    _distribution(chart, member, node, flow, len(classes))
            else:
                _leaf(
                    canvas,
                    member,
                    node,
                    (x, y),
                    _shares(member, node, flow, len(classes)),
                    unit.format(sizes[node]),
                    flow,
                )
        if classes:
            marks = [
                Patch(color=_colour(position)) for position in range(min(len(classes), len(CLASS_COLOURS)))
            ]
            names = classes if len(marks) == len(classes) else [*classes[: len(marks) - 1], "other classes"]
            canvas.legend(marks, names, loc="upper right", handlelength=1)
        has_star = any(takes_missing(trees, model.features, node) for node in places)
        feeds = (
            member.outputs.raw_names[trees.output[tree]]
            if trees.width == 1 and member.outputs.count > 1
            else None
        )
        parts = [
            flow.about if flow else "",
            f"its leaves are for {output_title(member.outputs, feeds)}" if feeds else "",
            STAR if has_star else "",
        ]
        add_title(figure, clipped(title, 70), " · ".join(filter(None, parts)))
    return figure


def _places(model: Model, root: int, depth: int) -> dict[int, tuple[float, float]]:
    """The top middle of each drawn node, in inches from the top left. A parent comes before its children."""
    trees, places, n_ends = model.trees, dict[int, tuple[float, float]](), 0.0

    def place(node: int) -> float:
        nonlocal n_ends
        level = int(trees.depth[node])
        places[node] = (0, 0)
        if trees.left[node] < 0 or level == depth:
            x, n_ends = _COLUMN * (n_ends + 0.9), n_ends + 1
        else:
            x = (place(int(trees.left[node])) + place(int(trees.right[node]))) / 2
        places[node] = (x, _HEADER + _LEVEL * level - 0.15)
        return x

    place(root)
    return places


def _flow(whole: Model, member: Model, nodes: list[int], data: Dataset) -> _Flow:
    """`nodes` has the root, and then the drawn splits, parents first."""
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
    return _Flow(at, seen, given_values(whole, [Dataset(rows)], features), target, about)


def _classes(model: Model, flow: _Flow | None) -> list[str]:
    """The names of the classes whose shares are known: from the rows' target, or else from the file."""
    is_known = (flow is not None and flow.target is not None) or (
        model.trees.class_shares is not None and len(model.outputs.classes) == 1
    )
    return (
        [f"class {clipped(label, 20)}" for label in model.outputs.classes[0]]
        if is_known and model.outputs.classes
        else []
    )


def _colour(position: int) -> str:
    return CLASS_COLOURS[min(position, len(CLASS_COLOURS) - 1)]


def _sizes(model: Model, nodes: list[int], flow: _Flow | None) -> tuple[dict[int, float], str]:
    """How much reaches each node, and a template to say so."""
    trees = model.trees
    if flow is not None:
        return {node: len(flow.at[node]) for node in nodes}, "n = {:,.0f}"
    if trees.count is not None:
        return {node: trees.count[node] for node in nodes}, "n = {:,.0f}"
    if trees.cover is not None:
        return {node: trees.cover[node] for node in nodes}, "cover {:,.4g}"
    return dict.fromkeys(nodes, 0.0), ""


def _shares(model: Model, node: int, flow: _Flow | None, n_classes: int) -> Floats | None:
    if n_classes and flow is not None and flow.target is not None:
        return np.bincount(flow.target[flow.at[node]], minlength=n_classes) / max(len(flow.at[node]), 1)
    return model.trees.class_shares[node] if n_classes and model.trees.class_shares is not None else None


def _edge(
    canvas: Axes,
    model: Model,
    node: int,
    places: dict[int, tuple[float, float]],
    share: float,
    chart_height: float,
) -> None:
    """As wide as the share of all rows that takes it."""
    parent = int(model.trees.parent[node])
    (x0, y0), (x1, y1), is_left = places[parent], places[node], node == model.trees.left[parent]
    x0, y0 = x0 + (-0.12 if is_left else 0.12), y0 + 0.3 + chart_height
    middle = (y0 + y1) / 2
    curve = Path([(x0, y0), (x0, middle), (x1, middle), (x1, y1)], [Path.MOVETO, *[Path.CURVE4] * 3])
    canvas.add_patch(PathPatch(curve, fill=False, color="#c9d0d7", linewidth=0.8 + 9 * max(share, 0)))
    answer = ("yes" if is_left else "no") + ("*" if takes_missing(model.trees, model.features, node) else "")
    backing = {"facecolor": "white", "edgecolor": "none", "boxstyle": "round,pad=0.15"}
    canvas.text(
        (x0 + x1) / 2, middle, answer, ha="center", va="center", fontsize=7.5, color=INK, bbox=backing
    )


def _distribution(axes: Axes, model: Model, node: int, flow: _Flow, n_classes: int) -> None:
    """The node's rows along its feature: by class, against a numeric target, or simply counted."""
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
        words = _label_words(model, feature, column, seen)
        left, right = (words[side].value_counts().index[:3].tolist() for side in (goes_left, ~goes_left))
        axis, cut = label_axis(words, list(dict.fromkeys([*left, *right]))), len(left) - 0.5
        axis = replace(
            axis, labels=[clipped(label, 30 // len(axis.labels or "-")) for label in axis.labels or ()]
        )
    else:
        axis = number_axis(
            seen.astype(np.float64), n_bins=24, include=threshold if abs(threshold) < 1e30 else None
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
        axes.set_yticks([low, high], [number_text(float(f"{end:.3g}")) for end in (low, high)])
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
            colour = GREY if flow.target is None else _colour(group)
            axes.bar(centres, counts, widths, below, color=colour, edgecolor="white", linewidth=0.3)
            below = below + counts
    axes.axvline(cut, color=INK, linewidth=1, linestyle=(0, (3, 1.5)))
    axis.mark(axes, most_ticks=4)


def _label_words(model: Model, feature: int, column: pd.Series, seen: Floats) -> pd.Series:
    categories = model.features.categories.get(feature)
    if categories is None or not categories.hashed:
        return label_words(column)
    return pd.Series([categories.text(int(code)) if code >= 0 else "other" for code in seen], dtype=object)


def _leaf(
    canvas: Axes,
    model: Model,
    node: int,
    place: tuple[float, float],
    shares: Floats | None,
    size: str,
    flow: _Flow | None,
) -> None:
    """A leaf, or a split below which the picture stops."""
    (x, y), trees, width = place, model.trees, _COLUMN - 0.14
    is_leaf, lines = trees.left[node] < 0, [size]
    canvas.add_patch(
        FancyBboxPatch(
            (x - width / 2, y),
            width,
            0.92,
            "round,pad=0,rounding_size=0.06",
            facecolor="#f5f7f9",
            edgecolor=GREY,
            linewidth=0.7,
            linestyle="-" if is_leaf else ":",
        )
    )
    if shares is not None and shares.any():
        bar, colours = (width - 0.16) * shares, [_colour(position) for position in range(len(shares))]
        canvas.barh(y + 0.18, bar, 0.17, x - width / 2 + 0.08 + bar.cumsum() - bar, color=colours)
        labels = model.outputs.classes[0] if model.outputs.classes else range(len(shares))
        lines.insert(0, f"{shares.max():.0%} {clipped(f'class {labels[int(shares.argmax())]}', 12)}")
    elif flow is not None and flow.target is not None and len(flow.at[node]):
        lines.insert(0, f"mean {number_text(float(flow.target[flow.at[node]].mean()))}")
    value = leaf_lines(trees, model.features, model.outputs, node, most=1) if is_leaf else []
    if not is_leaf:
        lines.append("splits on…")
    elif trees.width == 1:
        lines.append(f"leaf {value[0]}" + (" + …" if len(value) > 1 else ""))
    elif shares is None:
        lines.append(value[0])
    top = y + (0.59 if shares is not None and shares.any() else 0.46)
    text = "\n".join(clipped(line, 18) for line in lines if line)
    canvas.text(x, top, text, ha="center", va="center", fontsize=7.5, color=INK, linespacing=1.35)
