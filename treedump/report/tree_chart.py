"""The geometry of the top of one tree, with its root on the left. `templates/drawings.html` draws it."""

from collections.abc import Iterator
from dataclasses import dataclass

from treedump.model import Model
from treedump.report.labels import clipped
from treedump.report.outline import locate_tree
from treedump.schema.describe import (
    BRIEF_THRESHOLDS,
    STAR,
    leaf_lines,
    output_names,
    split_text,
    takes_missing,
)
from treedump.text import percent_text

_DEPTH = 3
_COLUMN, _ROW = 204, 56
"""The distances between boxes, in pixels."""
_CHARACTERS = 24


@dataclass(frozen=True, kw_only=True)
class ChartNode:
    """One box of the chart."""

    x: float
    y: float
    lines: list[str]
    title: str
    """The text in full."""
    is_leaf: bool
    parent: tuple[float, float] | None
    """The x and y of the box that leads here."""
    answer: str
    """The word on the edge that leads here, such as "yes"."""


@dataclass(frozen=True, kw_only=True)
class TreeChart:
    """All that the template needs to draw one tree."""

    boxes: list[ChartNode]
    height: float
    caption: str


def tree_chart(model: Model) -> TreeChart:
    """The chart of the model's first tree that has a split."""
    splits = model.trees.splits
    title, model, tree = locate_tree(model, int(model.trees.tree[splits[0]]) if len(splits) else 0)
    trees = model.trees
    nodes = [int(trees.roots[tree])]
    children: dict[int, tuple[int, int]] = {}
    for node in nodes:
        if trees.left[node] >= 0 and trees.depth[node] < _DEPTH:
            children[node] = (int(trees.left[node]), int(trees.right[node]))
            nodes += children[node]

    n_rows, first_row = dict.fromkeys(nodes, 1), {nodes[0]: 0}
    for node, (yes, no) in reversed(children.items()):
        n_rows[node] = n_rows[yes] + n_rows[no]
    for node, (yes, no) in children.items():
        first_row[yes], first_row[no] = first_row[node], first_row[node] + n_rows[yes]
    places = {
        node: (_COLUMN * int(trees.depth[node]), _ROW * (first_row[node] + n_rows[node] / 2))
        for node in nodes
    }
    boxes = [_box(model, node, places) for node in nodes]
    legend = [STAR] if any("*" in box.answer for box in boxes) else []
    caption = " ".join([f"{title}, counted from 0.", BRIEF_THRESHOLDS, *_about(model, tree), *legend])
    return TreeChart(boxes=boxes, height=_ROW * n_rows[nodes[0]], caption=caption)


def _box(model: Model, node: int, places: dict[int, tuple[int, float]]) -> ChartNode:
    trees, parent = model.trees, int(model.trees.parent[node])
    is_leaf = bool(trees.left[node] < 0)
    if is_leaf:
        first, *rest = leaf_lines(trees, model.features, model.outputs, node, most=1)
        lines = [first, " ".join(rest)] if rest else [first]
    else:
        name = model.features.name(int(trees.feature[node]))
        question = split_text(trees, model.features, model.provenance, node, brief=True)
        lines = [name, question.removeprefix(name).strip()]
    answer = "" if parent < 0 else "yes" if node == trees.left[parent] else "no"
    return ChartNode(
        x=places[node][0],
        y=places[node][1],
        lines=[clipped(line, _CHARACTERS) for line in (*lines, *_share(model, node))],
        title=" ".join(lines),
        is_leaf=is_leaf,
        parent=places.get(parent),
        answer=f"{answer}*" if takes_missing(trees, model.features, node) else answer,
    )


def _share(model: Model, node: int) -> list[str]:
    trees = model.trees
    sizes, unit = (trees.cover, "cover") if trees.count is None else (trees.count, "rows")
    total = 0 if sizes is None else sizes[trees.roots[trees.tree[node]]]
    if sizes is None or total <= 0:
        return []
    share = sizes[node] / total
    return [f"{percent_text(share, 0)} of {unit}"]


def _about(model: Model, tree: int) -> Iterator[str]:
    trees = model.trees
    if (depth := int(trees.depth[trees.offsets[tree + 1] - 1])) > _DEPTH:
        yield f"It is {depth} splits deep, and only the first {_DEPTH} levels are shown."
    if trees.width > 1:
        yield "Each leaf shows only its largest output."
    elif model.outputs.count > 1:
        yield f"Its leaves are for {output_names(model.outputs)[trees.output[tree]]}."
