"""The strongest paths of a model, as rules that a business reader can use."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from treedump.arguments import check_count, check_share
from treedump.data.dataset import Dataset
from treedump.metrics.label_texts import with_label_texts
from treedump.metrics.listing import Listing
from treedump.metrics.statistics import recomputed_notes, rows_by_node, with_statistics
from treedump.metrics.wording import rule_text, stretch_of
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.describe import BRIEF_THRESHOLDS, STAR
from treedump.schema.node_values import node_means
from treedump.schema.proportions import ratio
from treedump.space.conditions import Condition, Conditions

# A last condition that accounts for less of the effect than this only makes a rule longer.
_LEAST_CONTRIBUTION = 0.1
# Thousands of trees may all say the same, and each path is read in Python.
_PATHS_PER_RULE = 250


@dataclass(frozen=True)
class _Paths:
    """Nodes that could be rules, the strongest first."""

    node: Ints
    output: Ints
    support: Floats
    effect: Floats
    topic: Ints
    """Rules repeat each other only within a topic: an output, or the like outputs of several members."""


def list_rules(
    model: Model, *, top: int, max_conditions: int = 3, min_support: float = 0.01, data: Dataset | None = None
) -> Listing:
    check_count("top", top)
    check_count("max_conditions", max_conditions)
    check_share("min_support", min_support)
    model = with_statistics(with_label_texts(model, data), ["cover"], data, "the support and effect of rules")
    sizes, counted = _sizes(model, data)
    if model.members:
        paths = _paths_of_members(model, sizes if data else None, max_conditions, min_support)
    else:
        paths = _strong_paths(model, sizes, max_conditions, min_support)
    top = min(top, len(paths.node))
    rules = dict(
        islice(_distinct_rules(Conditions(model, max_conditions), paths, top * _PATHS_PER_RULE), top)
    )
    chosen = np.fromiter(rules, dtype=np.intp)
    nodes, names = paths.node[chosen], model.outputs.raw_names
    briefs = [rule_text(rule, brief=True) for rule in rules.values()]
    columns = {
        "rule": [rule_text(rule) for rule in rules.values()],
        "output": [names[output] for output in paths.output[chosen].tolist()],
        "support": paths.support[chosen],
        "effect": paths.effect[chosen],
        "tree": model.trees.tree[nodes],
        "node": nodes - model.trees.roots[model.trees.tree[nodes]],
        "brief": briefs,
    }
    legend = [
        *([STAR] if any("*" in brief for brief in briefs) else []),
        f"Support is a rule's share of {counted}.",
        "Effect is how far its tree's raw output there lies from the average.",
        BRIEF_THRESHOLDS,
    ]
    notes = [*recomputed_notes(model, ["cover"]), *_caveats(model, data)]
    if not rules:
        notes.append("No path is both short enough and wide enough to be a rule.")
    return Listing(columns, tuple(notes), tuple(legend))


def _sizes(model: Model, data: Dataset | None) -> tuple[Floats, str]:
    """How many rows reach each node, or the nearest thing to it; and what was counted."""
    trees = model.trees
    assert trees.cover is not None
    if "cover" in model.training.recomputed:
        return trees.cover, "the given rows"
    if data is not None:
        return rows_by_node(model, data), "the given rows"
    # In a forest, `count` leaves out the repeats of the bootstrap, which changes shares but little.
    sizes = trees.cover if trees.count is None else trees.count
    return sizes, "the hessian" if _has_only_hessians(model) else "the training rows"


def _has_only_hessians(model: Model) -> bool:
    return model.trees.count is None and model.training.cover_unit == "hessian"


def _strong_paths(model: Model, sizes: Floats, max_conditions: int, min_support: float) -> _Paths:
    trees = model.trees
    assert trees.cover is not None
    node = np.flatnonzero((trees.depth > 0) & (trees.depth <= max_conditions))
    tree = trees.tree[node]
    support = ratio(sizes[node], sizes[trees.roots[tree]])

    # A summed tree adds its weighted leaves; any other tree is an estimate of the whole output.
    means = node_means(trees, trees.cover)
    scale = trees.weight[tree] if model.outputs.aggregation == "sum" else 1.0
    changes = means[node] - means[trees.roots[tree]]
    is_two_class = trees.width == 2 and len(model.outputs.classes) == 1
    column = np.ones(len(node), dtype=np.intp) if is_two_class else np.abs(changes).argmax(axis=1)
    change = changes[np.arange(len(node)), column]
    last_change = means[node, column] - means[trees.parent[node], column]

    is_fit = (
        (support >= min_support) & (support > 0) & (last_change * change > _LEAST_CONTRIBUTION * change**2)
    )
    effect = scale * change
    order = np.flatnonzero(is_fit)[np.argsort(-(support * effect**2)[is_fit], kind="stable")]
    output = (trees.output[tree] + column)[order]
    return _Paths(node[order], output, support[order], effect[order], output)


def _paths_of_members(model: Model, sizes: Floats | None, max_conditions: int, min_support: float) -> _Paths:
    """Effects are in each member's own units, so a path is ranked against its member's strongest."""
    found, strengths, first_node, first_output = [], [], 0, 0
    for member, one in zip(model.members, model.member_models, strict=True):
        nodes, outputs = slice(first_node, first_node + one.trees.n_nodes), one.outputs
        assert model.trees.cover is not None
        one = replace(one, trees=replace(one.trees, cover=model.trees.cover[nodes]))
        own = _strong_paths(
            one, _sizes(one, None)[0] if sizes is None else sizes[nodes], max_conditions, min_support
        )
        output = first_output + own.output
        # Members that score the same thing repeat each other's rules.
        is_alike = outputs.score_names == model.outputs.score_names
        topic = own.output - outputs.count if is_alike else output
        found.append((first_node + own.node, output, own.support, own.effect, topic))
        strength = own.support * own.effect**2
        strengths.append(abs(member.weight) * ratio(strength, float(strength.max(initial=0))))
        first_node, first_output = nodes.stop, first_output + outputs.count
    order = np.argsort(-np.concatenate(strengths), kind="stable")
    return _Paths(*(np.concatenate(column)[order] for column in zip(*found, strict=True)))


def _distinct_rules(
    conditions: Conditions, paths: _Paths, most: int
) -> Iterator[tuple[int, dict[int, Condition]]]:
    """Positions in `paths` and their conditions, without those that repeat a stronger rule."""
    seen: set[Hashable] = set()
    for position, node in enumerate(paths.node[:most].tolist()):
        rule = conditions.of(node)
        shape = frozenset((feature, _shape(one)) for feature, one in rule.items())
        gist = (paths.topic[position], paths.effect[position] > 0, shape)
        if gist not in seen and all(one.passes.any() for one in rule.values()) and rule_text(rule):
            seen.add(gist)
            yield position, rule


def _shape(condition: Condition) -> Hashable:
    """What is left of a condition without its numeric thresholds and the side that missing values take."""
    reading, stretch = condition.axis.readings[0], stretch_of(condition)
    if reading.domain.categories or len(reading.members):
        return condition.passes.tobytes()
    return stretch and (np.isnan(stretch[0]), np.isnan(stretch[1]))


def _caveats(model: Model, data: Dataset | None) -> Iterator[str]:
    source = model.provenance.source
    if len(model.members) > 1:
        yield f"{source}: each effect is on the raw output of one member, in that member's own units."
    if any(map(_has_only_hessians, model.member_models)) and data is None:
        yield f"{source}: the file does not count rows. For true support, give --data (data= in Python)."
    if any(kind.may_be_misplaced for kind in model.features.categories.values()):
        yield f"{source}: the file does not say which column has which labels. To see them, give --data."
    if model.trees.linear is not None:
        linear = "some of its members or leaves are" if model.members else "its leaves are"
        yield f"{source}: {linear} linear models, and effects leave out their terms."
    if blocker := model.blocker("raw"):
        yield f"{source}: effects are those of the bare trees, since {blocker.reason}"
