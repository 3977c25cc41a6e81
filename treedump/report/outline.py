"""One tree as indented lines of text."""

from collections.abc import Iterator

from treedump.metrics.wording import or_missing
from treedump.model import Model
from treedump.schema.describe import leaf_lines, output_names, split_text, statistics_texts, takes_missing
from treedump.text import listed

_MOST_VALUES = 6
# Past this depth lines move no further right, or a chain of splits would print as a square.
_WIDEST_INDENT = 3 * 40


def outline(model: Model, tree: int, depth: int | None = None) -> Iterator[str]:
    """A heading, and a line for each node down to `depth`. Each split is a question, with "yes" first."""
    title, model, tree = locate_tree(model, tree)
    trees = model.trees
    yield "; ".join([title, *_about(model, tree)])
    waiting = [(int(trees.roots[tree]), "", "")]
    while waiting:
        node, lead, indent = waiting.pop()
        left = int(trees.left[node])
        is_cut = left >= 0 and trees.depth[node] == depth
        yield f"{lead}{_node_text(model, node)}{' ...' if is_cut else ''}"
        if left >= 0 and not is_cut:
            for child, branch, below in ((left + 1, "└─ no", "   "), (left, "├─ yes", "│  ")):
                is_marked = takes_missing(trees, model.features, child)
                mark = or_missing(model, int(trees.feature[node])) if is_marked else ""
                waiting.append((child, f"{indent}{branch}{mark}: ", (indent + below)[-_WIDEST_INDENT:]))


def locate_tree(model: Model, tree: int) -> tuple[str, Model, int]:
    """A tree's title, the member that has it (or else the model), and its number there.

    A member knows what the joined trees lose: the tree's own statistics, and what its leaves are for.
    """
    title = f"Tree {tree} of {len(model.trees):,}"
    for position, member in enumerate(model.members):
        if tree < len(member.trees):
            return f"{title}, in the member {member.name!r}", model.member_models[position], tree
        tree -= len(member.trees)
    return title, model, tree


def _about(model: Model, tree: int) -> Iterator[str]:
    trees = model.trees
    if model.outputs.count > 1:
        names = output_names(model.outputs)[trees.output[tree] :][: trees.width]
        yield f"leaves are for {listed(names, most=_MOST_VALUES)}"
    if trees.weight[tree] != 1:
        yield f"weight {trees.weight[tree]:.6g}"


def _node_text(model: Model, node: int) -> str:
    trees = model.trees
    if trees.left[node] >= 0:
        text = split_text(trees, model.features, model.provenance, node, brief=True) + "?"
    else:
        lines = leaf_lines(trees, model.features, model.outputs, node, _MOST_VALUES)
        text = "leaf " + (", " if trees.width > 1 else " ").join(lines)
    statistics = ", ".join(statistics_texts(trees, node))
    return f"{text}  ({statistics})" if statistics else text
