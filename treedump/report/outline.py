"""One tree as indented lines of text."""

from collections.abc import Iterator

import numpy as np

from treedump.metrics.wording import or_missing
from treedump.model import Model
from treedump.schema.describe import split_text

_MOST_VALUES = 6
# Past this depth lines move no further right, or a chain of splits would print as a square.
_WIDEST_INDENT = 3 * 40


def outline(model: Model, tree: int, depth: int | None = None) -> Iterator[str]:
    """A heading, and a line for each node down to `depth`. Each split is a question, with "yes" first."""
    trees = model.trees
    yield _heading(model, tree)
    waiting = [(int(trees.roots[tree]), "", "")]
    while waiting:
        node, lead, indent = waiting.pop()
        left = int(trees.left[node])
        is_cut = left >= 0 and trees.depth[node] == depth
        yield f"{lead}{_node_text(model, node)}{_statistics(model, node)}{' ...' * bool(is_cut)}"
        if left >= 0 and not is_cut:
            for child, branch, below in ((left + 1, "└─ no", "   "), (left, "├─ yes", "│  ")):
                mark = or_missing(model, int(trees.feature[node])) * takes_missing(model, node, child)
                waiting.append((child, f"{indent}{branch}{mark}: ", (indent + below)[-_WIDEST_INDENT:]))


def _heading(model: Model, tree: int) -> str:
    trees, outputs = model.trees, model.outputs
    parts = [f"Tree {tree} of {len(trees):,}"]
    if outputs.count > 1:
        first = int(trees.output[tree])
        parts.append(f"leaves are for {_some(outputs.raw_names[first : first + trees.width])}")
    if trees.weight[tree] != 1:
        parts.append(f"weight {trees.weight[tree]:.6g}")
    return "; ".join(parts)


def takes_missing(model: Model, split: int, child: int) -> bool:
    trees, rejects = model.trees, model.features.rejects_missing
    is_accepted = rejects is None or not rejects[trees.feature[split]]
    return bool(is_accepted and trees.missing_left[split] == (child == trees.left[split]))


def _node_text(model: Model, node: int) -> str:
    trees = model.trees
    if trees.left[node] >= 0:
        return split_text(trees, model.features, model.provenance, node, brief=True) + "?"
    values = _some([f"{value:.6g}" for value in trees.value[node]])
    if trees.linear is None or trees.linear_model is None or (index := trees.linear_model[node]) < 0:
        return f"leaf {values}"
    linear = trees.linear
    terms = [
        f" {'-' if np.signbit(linear.coefficient[term]) else '+'} {abs(linear.coefficient[term]):.6g}"
        f" * {model.features.name(int(linear.feature[term]))}"
        for term in range(linear.offsets[index], linear.offsets[index + 1])
    ]
    return f"leaf {linear.constant[index]:.6g}{''.join(terms)}" + f", or {values} if one is missing" * bool(
        terms
    )


def _statistics(model: Model, node: int) -> str:
    trees = model.trees
    known = {"gain": trees.gain if trees.left[node] >= 0 else None, "cover": trees.cover}
    parts = [f"{name} {values[node]:.6g}" for name, values in known.items() if values is not None]
    return f"  ({', '.join(parts)})" if parts else ""


def _some(items: list[str]) -> str:
    return ", ".join(items[:_MOST_VALUES]) + ", ..." * (len(items) > _MOST_VALUES)
