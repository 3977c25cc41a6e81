"""The strongest paths of a model, as rules that a business reader can use."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from treedump.metrics.importance.split_totals import ratio
from treedump.metrics.listing import Listing, check_count, check_share
from treedump.metrics.statistics import ModelSource, recomputed_notes, supplied
from treedump.metrics.wording import STAR, region_text
from treedump.model import Model
from treedump.parsers.load import load
from treedump.schema import Floats, Ints
from treedump.schema.display import BRIEF_THRESHOLDS
from treedump.schema.node_values import node_means
from treedump.space.regions import Region, region_of, witness

if TYPE_CHECKING:
    import pandas as pd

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


def rules(
    model: ModelSource, *, top: int = 20, max_conditions: int = 3, min_support: float = 0.01, data: Any = None
) -> pd.DataFrame:
    """The strongest paths, each as a `rule` in words that selects exactly the rows that reach its `node`.

    `support` is the share of `data`, or else of the training rows, that the rule selects. `effect` is how far
    its tree's raw `output` there lies from the mean for all training rows. Rules are ranked by
    support * effect ** 2, and of rules that differ only in their thresholds the strongest is kept.
    `tree` and `node` are numbered as in `Model.nodes`. `brief` is the rule as people are shown it, and
    `.attrs["legend"]` says how to read that.
    """
    model = load(model)
    found = list_rules(model, top=top, max_conditions=max_conditions, min_support=min_support, data=data)
    return found.to_frame(model)


def list_rules(model: Model, *, top: int, max_conditions: int, min_support: float, data: Any) -> Listing:
    check_count("top", top)
    check_count("max_conditions", max_conditions)
    check_share("min_support", min_support)
    model = supplied(model, ["cover"], data, "the support and effect of rules")
    sizes, counted = _sizes(model, data)
    paths = _strong_paths(model, sizes, max_conditions, min_support)
    top = min(top, len(paths.node))
    regions = dict(islice(_distinct_rules(model, paths, top * _PATHS_PER_RULE), top))
    chosen = np.fromiter(regions, dtype=np.intp)
    nodes, names = paths.node[chosen], model.outputs.raw_names
    briefs = [region_text(model, region, brief=True) for region in regions.values()]
    columns = {
        "rule": [region_text(model, region) for region in regions.values()],
        "output": [names[output] for output in paths.output[chosen].tolist()],
        "support": paths.support[chosen],
        "effect": paths.effect[chosen],
        "tree": model.trees.tree[nodes],
        "node": nodes - model.trees.roots[model.trees.tree[nodes]],
        "brief": briefs,
    }
    legend = [
        *[STAR] * any("*" in brief for brief in briefs),
        f"Support is a rule's share of {counted}.",
        "Effect is how far its tree's raw output there lies from the average.",
        BRIEF_THRESHOLDS,
    ]
    notes = [*recomputed_notes(model, ["cover"]), *_caveats(model, data)]
    if not regions:
        notes.append("No path is both short enough and wide enough to be a rule.")
    return Listing(columns, tuple(notes), tuple(legend))


def _sizes(model: Model, data: Any) -> tuple[Floats, str]:
    """How many rows reach each node, or the nearest thing to it; and what was counted."""
    trees = model.trees
    assert trees.cover is not None
    if "cover" in model.training.recomputed:
        return trees.cover, "the given rows"
    if data is not None:
        from treedump.metrics.recompute import with_covers

        return _sizes(with_covers(replace(model, trees=replace(trees, cover=None)), data), None)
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
    return _Paths(node[order], (trees.output[tree] + column)[order], support[order], effect[order])


def _distinct_rules(model: Model, paths: _Paths, most: int) -> Iterator[tuple[int, Region]]:
    """Positions in `paths` and their regions, without those that repeat a stronger rule."""
    seen: set[Hashable] = set()
    for position, node in enumerate(paths.node[:most].tolist()):
        region = region_of(model.trees, node)
        gist = (paths.output[position], paths.effect[position] > 0, _shape(model, region))
        if gist not in seen and _is_possible(model, region) and region_text(model, region):
            seen.add(gist)
            yield position, region


def _shape(model: Model, region: Region) -> Hashable:
    """What is left of a region without its numeric thresholds and the sides that missing values take."""
    return frozenset(
        (feature, one)
        if feature in model.features.categories
        else (feature, one.low > -np.inf, one.high < np.inf, one.allowed, one.excluded)
        for feature, one in region.items()
    )


def _is_possible(model: Model, region: Region) -> bool:
    precision = model.trees.precision
    return all(
        witness(one, model.features, feature, precision) is not None for feature, one in region.items()
    )


def _caveats(model: Model, data: Any) -> Iterator[str]:
    source = model.provenance.source
    if _has_only_hessians(model) and data is None:
        yield f"{source}: the file does not count rows. For true support, give --data (data= in Python)."
    if model.trees.linear is not None:
        yield f"{source}: its leaves are linear models, and effects leave out their terms."
    if blocker := model.blocker("raw"):
        yield f"{source}: effects are those of the bare trees, since {blocker.reason}"
