"""Turn the strongest paths of a model into rules that a business reader can use.

A rule is the path to a node, with the tests on each feature merged. Paths are ranked by support * effect **
2, which is the squared error that the node removes. One is left out if it differs from a stronger rule only
in its thresholds, or if its last test accounts for under a tenth of its effect.
"""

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
from treedump.schema.describe import BRIEF_THRESHOLDS, STAR, output_unit
from treedump.schema.node_values import node_means
from treedump.schema.proportions import ratio
from treedump.space.conditions import Condition, Conditions

_LEAST_CONTRIBUTION = 0.1
"""A last condition that accounts for a smaller share of the effect only makes a rule longer."""
_PATHS_PER_RULE = 250
"""The most paths to read for each rule that is asked for. Thousands of trees may all say the same."""


@dataclass(frozen=True)
class _Paths:
    """Nodes that could be rules, the strongest first. Each array has an entry for each."""

    node: Ints
    output: Ints
    support: Floats
    effect: Floats
    topic: Ints
    """Rules repeat each other only within a topic: an output, or the like outputs of several members."""


def list_rules(
    model: Model, *, top: int, max_conditions: int = 3, min_support: float = 0.01, data: Dataset | None = None
) -> Listing:
    """The table of `treedump.rules`, which has the same arguments, in plain columns."""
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
    distinct = _distinct_rules(Conditions(model, max_conditions), paths, top * _PATHS_PER_RULE)
    rules = dict(islice(distinct, top))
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
    unit = output_unit(model.trees, model.outputs, "raw")
    legend = [
        *([STAR] if any("*" in brief for brief in briefs) else []),
        f"Support is a rule's share of {counted}.",
        f"Effect is how far one tree moves the {unit} of those rows from its average.",
        BRIEF_THRESHOLDS,
    ]
    notes = [*recomputed_notes(model, ["cover"]), *_caveats(model, data)]
    if not rules:
        notes.append(
            "No path has few enough conditions and enough rows to be a rule. "
            "Raise --max-conditions or lower --min-support (max_conditions=, min_support= in Python)."
        )
    return Listing(columns, tuple(notes), tuple(legend))


def _sizes(model: Model, data: Dataset | None) -> tuple[Floats, str]:
    """Per node: how many rows reach it, or the nearest thing that is known. Also the words for what was
    counted.
    """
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
    """The paths of all the members. Their effects have different units, so each is ranked against its
    member's strongest.
    """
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
    """Among the first `most` paths, the position and conditions of each that does not repeat a
    stronger one."""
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
        yield (
            f"{source}: the file does not count rows, so support is a share of the hessian. "
            "For a share of rows, give --data (data= in Python)."
        )
    if any(kind.may_be_misplaced for kind in model.features.categories.values()):
        yield f"{source}: the file does not say which column has which labels. To see them, give --data."
    if model.trees.linear is not None:
        linear = "some of its members or leaves are" if model.members else "its leaves are"
        yield f"{source}: {linear} linear models, whose coefficients the effects leave out."
    if blocker := model.blocker("raw"):
        yield f"{source}: effects are those of the bare trees, since {blocker.reason}"
