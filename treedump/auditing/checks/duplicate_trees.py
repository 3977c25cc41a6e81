"""Trees that repeat an earlier one exactly, and so count twice.

That is a warning unless training explains it: consecutive rounds under a clipped loss, weighted trees, copies
with other covers or gains, small trees, or leaves so small that the booster has converged.
"""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2b

import numpy as np

from treedump.auditing.findings import Finding, Result
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.schema import Trees
from treedump.schema.node_values import tree_scales

_NEGLIGIBLE = 1e-3
"""A copy whose leaves span less than this share of the widest tree's is what a converged booster makes."""
_TINY_TREE, _TINY_OBLIVIOUS_TREE, _LARGE_TREE = 5, 7, 40
"""In nodes. Two draws of rows can agree on two splits, or two levels, but hardly on twenty splits."""
_NEIGHBOURS = 3
"""The trees on each side whose leaves show whether a cap was in force."""


def duplicate_trees(subject: Subject, _: Profile | None) -> Iterator[Result]:
    """Yield one finding for all the copies, if there are any."""
    trees = subject.model.trees
    groups = _equal_trees(trees)
    if not groups:
        return
    lowest, highest = subject.boxes.extremes(trees.value)
    spans = ((highest - lowest)[trees.roots] * abs(tree_scales(trees, subject.model.outputs))).max(axis=1)
    unexplained = [
        group
        for group in groups
        if spans[group[0]] > _NEGLIGIBLE * spans.max() and _is_unexplained(subject, group)
    ]
    shown = unexplained or groups
    copies = [tree for group in shown for tree in group[1:]]
    advice = (
        "Training rarely does that. Ask whether the file was merged or edited, "
        "or the forest has no randomness."
        if unexplained
        else "Ordinary training can do that, when trees are small or their leaves are capped."
    )
    verb = "repeats" if len(copies) == 1 else "repeat"
    yield Finding(
        check="duplicate-trees",
        severity="warning" if unexplained else "info",
        certainty="proved",
        message=f"Of the {len(trees):,} trees, {len(copies):,} {verb} an earlier one "
        f"exactly; tree {shown[0][1]} is the same as tree {shown[0][0]}. {advice}",
        rows=subject.rows_across_split(int(trees.roots[shown[0][0]]))[0],
        details={"groups": shown},
    )


def _equal_trees(trees: Trees) -> list[list[int]]:
    """Groups of trees, apart from lone leaves, with the same splits, leaves and output."""
    values = np.where(trees.left[:, None] < 0, trees.value, 0)
    tests = np.column_stack([trees.feature, np.nan_to_num(trees.threshold), trees.missing_left])
    by_digest = defaultdict(list)
    for tree in np.flatnonzero(np.diff(trees.offsets) > 1).tolist():
        nodes = slice(*trees.offsets[tree : tree + 2])
        digest = blake2b(tests[nodes].tobytes() + values[nodes].tobytes()).digest()
        by_digest[digest, trees.output[tree]].append(tree)
    by_content = defaultdict(list)
    for key, group in by_digest.items():
        for tree in group if len(group) > 1 else ():
            by_content[key, _sets_of(trees, tree)].append(tree)
    return [group for group in by_content.values() if len(group) > 1]


def _sets_of(trees: Trees, tree: int) -> tuple[bytes, ...]:
    nodes = range(*trees.offsets[tree : tree + 2]) if trees.sets is not None else ()
    return tuple(members.tobytes() for node in nodes if (members := trees.set_of(node)) is not None)


def _is_unexplained(subject: Subject, group: list[int]) -> bool:
    """Whether chance and ordinary boosting fail to explain the copies."""
    trees = subject.model.trees
    nodes = np.arange(*trees.offsets[group[0] : group[0] + 2])
    # Trees that were fitted apart have statistics of their own.
    alike = trees.roots[group][:, None] + nodes - nodes[0]
    for statistic in (trees.cover, trees.gain):
        if statistic is not None and len(np.unique(statistic[alike], axis=0)) == len(group):
            return False
    # A booster fits the same tree again while its gradients stay put: after a dropout, or when clipped.
    is_run = bool((np.diff(trees.round[group]) == 1).all())
    is_hinge = subject.model.outputs.has_link("step")
    if np.ptp(trees.weight) > 0 or (is_run and (is_hinge or _looks_clipped(trees, group))):
        return False
    leaves = trees.value[nodes[trees.left[nodes] < 0]]
    # Independent draws of rows can give the same tree if it is tiny, or if its leaves are just votes.
    is_boosted = subject.model.outputs.aggregation == "sum" and trees.gain is not None
    is_tiny = len(nodes) <= (_TINY_OBLIVIOUS_TREE if subject.model.training.oblivious else _TINY_TREE)
    is_too_detailed_for_chance = (is_boosted or not is_tiny) and len(np.unique(abs(leaves))) > 2
    return is_too_detailed_for_chance or len(nodes) >= _LARGE_TREE


def _looks_clipped(trees: Trees, group: list[int]) -> bool:
    """Whether the copies' largest leaf is as large as that of a tree beside them, as under a cap."""
    first, last = max(group[0] - _NEIGHBOURS, 0), min(group[-1] + _NEIGHBOURS, len(trees) - 1)
    nodes = slice(trees.offsets[first], trees.offsets[last + 1])
    sizes = np.where(trees.left[nodes] < 0, abs(trees.value[nodes]).max(axis=1), 0)
    largest = np.maximum.reduceat(sizes, trees.roots[first : last + 1] - trees.offsets[first])
    others = np.delete(largest, np.array(group) - first)
    # A long run needs no other sign: an edit makes a copy or two.
    return len(group) > 3 or bool(np.isclose(others, largest[group[0] - first], rtol=0.001, atol=0).any())
