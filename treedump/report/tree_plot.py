"""One tree as a figure, with the distribution of the rows at each split and their classes at each leaf."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch
from matplotlib.path import Path

from treedump.arguments import check_count
from treedump.data.dataset import Dataset
from treedump.errors import UsageError
from treedump.metrics.label_texts import with_label_texts
from treedump.model import Model
from treedump.report.figures import (
    CLASS_COLOURS,
    GREY,
    INK,
    Chart,
    add_title,
    new_figure,
    output_title,
)
from treedump.report.labels import clipped
from treedump.report.outline import locate_tree
from treedump.report.tree_rows import RowsAtNodes, class_colour, draw_distribution, flow_of
from treedump.schema import Floats
from treedump.schema.describe import STAR, leaf_lines, split_text, takes_missing
from treedump.text import number_text

DEPTH = 3
_MOST_DEPTH = 6
_COLUMN, _LEVEL, _HEADER = 1.2, 1.75, 0.6
"""Inches: the width that a leaf takes, the height of a level, and that of the title."""
_CHART_WIDTH, _CHART_HEIGHT = 1.9, 0.72
"""Inches, for the distribution of the rows at a split."""
_QUESTION_WIDTH = 32


def tree_figure(model: Model, tree: int = 0, *, depth: int = DEPTH, data: Dataset | None = None) -> Chart:
    """The figure of one tree's top levels. The arguments are those of `treedump.plot_tree`."""
    check_count("tree", tree, least=0)
    check_count("depth", depth, least=0)
    if tree >= len(model.trees):
        raise UsageError(
            f"{model.provenance.source}: there is no tree {tree}; the last is {len(model.trees) - 1}."
        )
    if depth > _MOST_DEPTH:
        raise UsageError(f"a picture has room for {_MOST_DEPTH} levels of splits, not {depth}.")
    model = with_label_texts(model, data)
    title, member, tree = locate_tree(model, tree)
    trees, root = member.trees, int(member.trees.roots[tree])
    # Without rows, a split is only a line of text.
    places, width, height = _layout(member, root, depth, _LEVEL if data else _LEVEL - _CHART_HEIGHT)
    splits = [node for node in places if trees.left[node] in places]
    flow = None if data is None else flow_of(model, member, [root, *splits], data)
    classes = _classes(model if flow is not None and flow.target is not None else member, flow)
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
                    0.0 if flow is None else _CHART_HEIGHT + 0.2,
                )
            if node in splits:
                canvas.text(
                    x,
                    y + 0.21,
                    _question(model, member, node),
                    ha="center",
                    va="bottom",
                    bbox={"facecolor": "white", "linewidth": 0, "pad": 0},
                    fontweight="bold",
                    color=INK,
                    fontsize=8.5,
                )
                if flow is not None:
                    chart = canvas.inset_axes(
                        (x - _CHART_WIDTH / 2, y + 0.27, _CHART_WIDTH, _CHART_HEIGHT),
                        transform=canvas.transData,
                    )
                    draw_distribution(chart, member, node, flow, len(classes))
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
                Patch(color=class_colour(position))
                for position in range(min(len(classes), len(CLASS_COLOURS)))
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


def _question(model: Model, member: Model, node: int) -> str:
    """A split's condition, on two lines if it is long, since its end says which values go left."""
    question = split_text(member.trees, model.features, member.provenance, node, most=3, brief=True)
    name = model.features.name(int(member.trees.feature[node]))
    is_long = len(question) > _QUESTION_WIDTH and question.startswith(name)
    lines = [name, question.removeprefix(name).strip()] if is_long else [question]
    return "\n".join(clipped(line, _QUESTION_WIDTH) for line in lines)


def _layout(
    model: Model, root: int, depth: int, level_height: float
) -> tuple[dict[int, tuple[float, float]], float, float]:
    """The top middle of each drawn node, parents first; and the figure's width and height, in inches."""
    trees, columns, n_ends = model.trees, dict[int, float](), 0

    def column_of(node: int) -> float:
        nonlocal n_ends
        columns[node] = n_ends
        if trees.left[node] < 0 or trees.depth[node] == depth:
            n_ends += 1
        else:
            columns[node] = (column_of(int(trees.left[node])) + column_of(int(trees.right[node]))) / 2
        return columns[node]

    column_of(root)
    width = max(_COLUMN * n_ends + 0.5, 6.5)
    places = {
        node: (
            width / 2 + _COLUMN * (column - (n_ends - 1) / 2),
            _HEADER + level_height * int(trees.depth[node]),
        )
        for node, column in columns.items()
    }
    return places, width, max(y for _, y in places.values()) + 1.1


def _classes(model: Model, flow: RowsAtNodes | None) -> list[str]:
    """The names of the classes whose shares are known: from the rows' target, or else from the file."""
    is_known = (flow is not None and flow.target is not None) or (
        model.trees.class_shares is not None and len(model.outputs.classes) == 1
    )
    return (
        [f"class {clipped(label, 20)}" for label in model.outputs.classes[0]]
        if is_known and model.outputs.classes
        else []
    )


def _sizes(model: Model, nodes: list[int], flow: RowsAtNodes | None) -> tuple[dict[int, float], str]:
    """How much reaches each node, and a template to say so."""
    trees = model.trees
    if flow is not None:
        return {node: len(flow.at[node]) for node in nodes}, "n = {:,.0f}"
    if trees.count is not None:
        return {node: trees.count[node] for node in nodes}, "n = {:,.0f}"
    if trees.cover is not None:
        return {node: trees.cover[node] for node in nodes}, "cover {:,.4g}"
    return dict.fromkeys(nodes, 0.0), ""


def _shares(model: Model, node: int, flow: RowsAtNodes | None, n_classes: int) -> Floats | None:
    """Each class's share of the node's rows: from the given rows, or else from the file, if known."""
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
    """Draw the edge that leads to a node, as wide as the `share` of all rows that take it."""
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


def _leaf(
    canvas: Axes,
    model: Model,
    node: int,
    place: tuple[float, float],
    shares: Floats | None,
    size: str,
    flow: RowsAtNodes | None,
) -> None:
    """Draw a leaf, or a split below which the picture stops."""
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
        bar, colours = (width - 0.16) * shares, [class_colour(position) for position in range(len(shares))]
        canvas.barh(y + 0.18, bar, 0.17, x - width / 2 + 0.08 + bar.cumsum() - bar, color=colours)
        labels = model.outputs.classes[0] if model.outputs.classes else range(len(shares))
        lines.insert(0, f"{shares.max():.0%} {clipped(f'class {labels[int(shares.argmax())]}', 12)}")
    elif flow is not None and flow.target is not None and len(flow.at[node]):
        lines.insert(0, f"mean {number_text(float(flow.target[flow.at[node]].mean()))}")
    value = leaf_lines(trees, model.features, model.outputs, node, most=1) if is_leaf else []
    if not is_leaf:
        lines.append("more splits below")
    elif trees.width == 1:
        lines.append(f"value {value[0]}" + (" + …" if len(value) > 1 else ""))
    elif shares is None:
        lines.append(value[0])
    top = y + (0.59 if shares is not None and shares.any() else 0.46)
    text = "\n".join(clipped(line, 18) for line in lines if line)
    canvas.text(x, top, text, ha="center", va="center", fontsize=7.5, color=INK, linespacing=1.35)
