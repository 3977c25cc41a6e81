"""Write one tree as a Graphviz drawing."""

import unicodedata

from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema.describe import leaf_lines, split_text, statistics_texts, takes_missing
from treedump.text import counted
from treedump.writers.protocol import FOR_READING, Request, Writer

_MOST_VALUES = 8


def _encode(model: Model, request: Request) -> bytes:
    trees, tree = model.trees, request.options.get("tree", 0)
    if not 0 <= tree < len(trees):
        raise UsageError(
            f"{model.provenance.source}: has no tree {tree}. "
            f"It has {counted(len(trees), 'tree')}, numbered from 0."
        )
    first, stop = trees.offsets[tree : tree + 2].tolist()
    lines = [
        f"digraph tree_{tree} {{",
        '  node [shape=box, fontname="sans-serif"];',
        '  edge [fontname="sans-serif"];',
    ]
    for node in range(first, stop):
        style = ", style=rounded" if trees.left[node] < 0 else ""
        label = r"\n".join(map(_escaped, [*_label(model, node), *statistics_texts(trees, node)]))
        lines.append(f'  {node - first} [label="{label}"{style}];')
        if trees.left[node] >= 0:
            for child, answer in ((trees.left[node], "yes"), (trees.right[node], "no")):
                missing = ", missing" if takes_missing(trees, model.features, child) else ""
                lines.append(f'  {node - first} -> {child - first} [label="{answer}{missing}"];')
    return "\n".join([*lines, "}\n"]).encode(errors="backslashreplace")


def _label(model: Model, node: int) -> list[str]:
    if model.trees.left[node] >= 0:
        return [split_text(model.trees, model.features, model.provenance, node, brief=True)]
    return leaf_lines(model.trees, model.features, model.outputs, node, _MOST_VALUES)


def _escaped(text: str) -> str:
    """The text with backslashes, quotes and entities escaped, which Graphviz would otherwise interpret."""
    shown = "".join(repr(one)[1:-1] if unicodedata.category(one) == "Cc" else one for one in text)
    return shown.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


WRITER = Writer(encode=_encode, read_back=lambda prepared: None, guarantee=FOR_READING, scores_rows=False)
