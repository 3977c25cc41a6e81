"""One tree as a Graphviz drawing."""

import unicodedata

import numpy as np

from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema.display import split_text

_MOST_VALUES = 8


def encode(model: Model, tree: int) -> bytes:
    trees = model.trees
    if not 0 <= tree < len(trees):
        raise UsageError(f"{model.provenance.source}: has trees 0 to {len(trees) - 1}, and no tree {tree}.")
    first, stop = trees.offsets[tree : tree + 2].tolist()
    lines = [
        f"digraph tree_{tree} {{",
        '  node [shape=box, fontname="sans-serif"];',
        '  edge [fontname="sans-serif"];',
    ]
    for node in range(first, stop):
        style = ", style=rounded" if trees.left[node] < 0 else ""
        label = r"\n".join(map(_escaped, _label(model, node)))
        lines.append(f'  {node - first} [label="{label}"{style}];')
        if trees.left[node] >= 0:
            for side, answer in enumerate(_answers(model, node)):
                lines.append(f'  {node - first} -> {trees.left[node] + side - first} [label="{answer}"];')
    return "\n".join([*lines, "}\n"]).encode(errors="backslashreplace")


def _label(model: Model, node: int) -> list[str]:
    trees = model.trees
    cover = [] if trees.cover is None else [f"cover {trees.cover[node]:.6g}"]
    if trees.left[node] >= 0:
        gain = [] if trees.gain is None else [f"gain {trees.gain[node]:.6g}"]
        return [split_text(trees, model.features, model.provenance, node, brief=True), *gain, *cover]
    if (
        trees.linear is not None
        and trees.linear_model is not None
        and (index := trees.linear_model[node]) >= 0
    ):
        linear = trees.linear
        terms = [
            f"{linear.coefficient[term]:+.6g} * {model.features.name(linear.feature[term])}"
            for term in range(linear.offsets[index], linear.offsets[index + 1])
        ]
        return [
            f"{linear.constant[index]:.6g}",
            *terms,
            f"if any is missing: {trees.value[node, 0]:.6g}",
            *cover,
        ]
    if trees.width == 1:
        return [f"{trees.value[node, 0]:.6g}", *cover]
    names, values = model.outputs.raw_names[trees.output[trees.tree[node]] :], trees.value[node]
    largest = np.sort(np.argsort(-np.abs(values), kind="stable")[:_MOST_VALUES])
    more = [f"and {trees.width - _MOST_VALUES:,} more"] if trees.width > _MOST_VALUES else []
    return [*(f"{names[output]}: {values[output]:.6g}" for output in largest), *more, *cover]


def _answers(model: Model, node: int) -> tuple[str, str]:
    rejects = model.features.rejects_missing
    if rejects is not None and rejects[model.trees.feature[node]]:
        return "yes", "no"
    return ("yes, missing", "no") if model.trees.missing_left[node] else ("yes", "no, missing")


def _escaped(text: str) -> str:
    """Graphviz would read backslashes and entities as instructions."""
    shown = "".join(repr(one)[1:-1] if unicodedata.category(one) == "Cc" else one for one in text)
    return shown.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
