"""The geometry of the top of one tree, with its root on the left. `templates/drawings.html` draws it."""

from dataclasses import dataclass

from treedump.model import Model
from treedump.report.labels import clipped
from treedump.report.outline import takes_missing
from treedump.report.terminal import number_text
from treedump.schema import Floats
from treedump.schema.describe import BRIEF_THRESHOLDS, split_text

_DEPTH = 3
_COLUMN, _ROW, _CELLS = 204, 56, 24


@dataclass(frozen=True, kw_only=True)
class Box:
    x: float
    y: float
    lines: list[str]
    title: str
    """The text in full."""
    is_leaf: bool
    parent: tuple[float, float] | None = None
    answer: str = ""


@dataclass(frozen=True, kw_only=True)
class TreeChart:
    boxes: list[Box]
    height: float
    caption: str


def tree_chart(model: Model) -> TreeChart:
    """The first tree that splits."""
    trees = model.trees
    tree = int(trees.tree[trees.splits[0]]) if len(trees.splits) else 0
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
    return TreeChart(boxes=boxes, height=_ROW * n_rows[nodes[0]], caption=_caption(model, tree))


def _box(model: Model, node: int, places: dict[int, tuple[int, float]]) -> Box:
    trees, parent = model.trees, int(model.trees.parent[node])
    is_leaf = bool(trees.left[node] < 0)
    if is_leaf:
        lines = [_leaf_text(model, node)]
    else:
        name = model.features.name(int(trees.feature[node]))
        question = split_text(trees, model.features, model.provenance, node, brief=True)
        lines = [name, question.removeprefix(name).strip()]
    answer = ""
    if parent >= 0:
        answer = ("yes" if node == trees.left[parent] else "no") + "*" * takes_missing(model, parent, node)
    return Box(
        x=places[node][0],
        y=places[node][1],
        lines=[clipped(line, _CELLS) for line in (*lines, *_share(model, node))],
        title=" ".join(lines),
        is_leaf=is_leaf,
        parent=places.get(parent),
        answer=answer,
    )


def _leaf_text(model: Model, node: int) -> str:
    trees = model.trees
    if trees.linear_model is not None and trees.linear_model[node] >= 0:
        return "a linear formula"
    values: Floats = trees.value[node]
    if len(values) == 1:
        return number_text(values[0])
    largest = int(values.argmax())
    return f"{_output_name(model, trees.output[trees.tree[node]] + largest)}: {number_text(values[largest])}"


def _output_name(model: Model, output: int) -> str:
    return "class " * (len(model.outputs.classes) == 1) + model.outputs.raw_names[output]


def _share(model: Model, node: int) -> list[str]:
    trees = model.trees
    sizes, unit = (trees.cover, "cover") if trees.count is None else (trees.count, "rows")
    total = 0 if sizes is None else sizes[trees.roots[trees.tree[node]]]
    if sizes is None or total <= 0:
        return []
    share = sizes[node] / total
    return [f"{'<1%' if 0 < share < 0.01 else f'{share:.0%}'} of {unit}"]


def _caption(model: Model, tree: int) -> str:
    trees = model.trees
    depth = int(trees.depth[trees.offsets[tree + 1] - 1])
    parts = [f"Tree {tree} of {len(trees):,}, counted from 0.", BRIEF_THRESHOLDS]
    if depth > _DEPTH:
        parts.append(f"It is {depth} splits deep, and goes on past the splits on the right.")
    if trees.width > 1:
        parts.append("A leaf shows its largest output.")
    elif model.outputs.count > 1:
        parts.append(f"Its leaves are for {_output_name(model, trees.output[tree])}.")
    return " ".join(parts)
