"""Join the tree operators of a graph into one set of trees, with each leaf feeding the raw outputs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treedump.parsers.onnx.ensembles import always_fed
from treedump.parsers.onnx.nodes import LeafEntries
from treedump.parsers.onnx.scores import Ensemble, GraphScore, NotModelledError, Total
from treedump.rewrite.combine.trees import joined_sets
from treedump.schema import Aggregation, Floats, Ints
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.limits import check_expansion

_BYTES_PER_LEAF_VALUE = 24


class Route(NamedTuple):
    """A target of a tree operator feeds a raw output, times a coefficient."""

    target: int
    output: int
    coefficient: float


Routes = dict[Ensemble, list[Route]]


def plain_routes(n_targets: int) -> list[Route]:
    """Return the routes by which each target is the raw output of the same number."""
    return [Route(target, target, 1.0) for target in range(n_targets)]


def routes_of(raw: Sequence[GraphScore]) -> Routes:
    """Return which targets of which operators feed each of the raw outputs."""
    routes: Routes = defaultdict(list)
    for output, score in enumerate(raw):
        for term, coefficient in score.terms.items():
            if isinstance(term, Total):
                routes[term.ensemble].append(Route(term.target, output, coefficient))
    if not routes:
        raise NotModelledError("scores that do not depend on the trees")
    return routes


def aggregation_of(routes: Routes, n_outputs: int) -> Aggregation:
    """Return how the trees combine: as a lone operator says, or else by a sum."""
    first = next(iter(routes))
    is_plain = list(routes.values()) == [plain_routes(n_outputs)]
    if all(ensemble.aggregation in ("sum", "mean") for ensemble in routes):
        # AVERAGE divides by all the trees, whereas the schema's mean is over those that feed an output.
        return first.aggregation if is_plain and n_outputs == 1 else "sum"
    if not is_plain or not always_fed(first.trees, first.n_targets).all():
        raise NotModelledError(
            f"{first.aggregation.upper()} over trees that are rescaled or leave a target out"
        )
    return first.aggregation


def node_arguments(ensembles: Sequence[Ensemble], features: Sequence[Ints]) -> dict[str, Any]:
    """The arguments of `build_trees` that say how rows are routed."""
    all_trees = [ensemble.trees for ensemble in ensembles]
    set_starts = offsets_of([len(trees.sets) for trees in all_trees])
    parts = [
        trees.arrays | {"feature": feature, "category_set": np.where(own < 0, -1, own + start)}
        for trees, feature, start in zip(all_trees, features, set_starts, strict=False)
        for own in [trees.arrays["category_set"]]
    ]
    return {name: _join([part[name] for part in parts]) for name in parts[0]} | {
        "precision": max(ensemble.precision for ensemble in ensembles),
        "sizes": _join([trees.sizes for trees in all_trees]),
        "sets": joined_sets([trees.sets for trees in all_trees]),
    }


def leaf_arguments(routes: Routes, n_outputs: int, aggregation: Aggregation) -> dict[str, Any]:
    """The arguments of `build_trees` that say what the leaves add, and where."""
    sizes = _join([ensemble.trees.sizes for ensemble in routes])
    tree = owners_of(offsets_of(sizes))
    leaves, weights = _routed(routes, aggregation)
    output = np.zeros(len(sizes), dtype=np.int64)
    output[tree[leaves.node]] = leaves.target
    is_scalar = np.array_equal(output[tree[leaves.node]], leaves.target)
    if aggregation in ("min", "max") and n_outputs > 1:
        is_scalar = False
    width = 1 if is_scalar else n_outputs
    check_expansion("its leaves", _BYTES_PER_LEAF_VALUE * len(tree) * width)
    cells = leaves.node if is_scalar else leaves.node * width + leaves.target
    value = _cell_values(cells, leaves.weight, len(tree) * width, aggregation, n_outputs).reshape(-1, width)
    if not is_scalar:
        output[:] = 0
    # A file does not say how it was trained. Class shares and averages come from independent trees.
    first = next(iter(routes))
    is_forest = first.aggregation != "sum" or (weights != 1).any() or (first.classes and value.min() >= 0)
    rounds = np.zeros_like(output) if is_forest else _rounds_of(output)
    return {"value": value, "output": output, "weight": weights, "round": rounds}


def _routed(routes: Routes, aggregation: Aggregation) -> tuple[LeafEntries, Floats]:
    """All operators' leaf values by raw output, and the trees' weights."""
    nodes, outputs, values, weights, start = [], [], [], [], 0
    for ensemble, own_routes in routes.items():
        trees, leaves = ensemble.trees, ensemble.trees.leaves
        weight = abs(own_routes[0].coefficient)
        for output, factor in _layers(own_routes, ensemble.n_targets):
            kept = slice(None) if (output >= 0).all() else output[leaves.target] >= 0
            nodes.append(leaves.node[kept] + start)
            outputs.append(output[leaves.target[kept]])
            values.append(leaves.weight[kept] * (factor / weight)[leaves.target[kept]])
        divides = ensemble.aggregation == "mean" and aggregation != "mean"
        weights.append(np.full(len(trees.sizes), weight / len(trees.sizes) if divides else weight))
        start += int(trees.sizes.sum())
    return LeafEntries(node=_join(nodes), target=_join(outputs), weight=_join(values)), _join(weights)


def _layers(own_routes: list[Route], n_targets: int) -> list[tuple[Ints, Floats]]:
    """Return one or two tables by target, of the output that it feeds (or -1) and the coefficient."""
    layers = [(np.full(n_targets, -1), np.zeros(n_targets)) for _ in range(2)]
    for target, output, coefficient in own_routes:
        for outputs, factors in layers:
            if outputs[target] < 0:
                outputs[target], factors[target] = output, coefficient
                break
        else:
            raise NotModelledError("a target of the trees that feeds more than two scores")
    return [(outputs, factors) for outputs, factors in layers if (outputs >= 0).any()]


def _cell_values(cells: Ints, values: Floats, count: int, aggregation: Aggregation, n_outputs: int) -> Floats:
    if aggregation not in ("min", "max") or n_outputs == 1:
        return np.asarray(np.bincount(cells, values, minlength=count), np.float64)
    # A leaf without a value for a target takes no part in it, so it gets one that never wins.
    winner = np.minimum if aggregation == "min" else np.maximum
    filled = np.full(count, values.max() if aggregation == "min" else values.min())
    winner.at(filled, cells, values)
    return filled


def _rounds_of(output: Ints) -> Ints:
    """For each tree, how many earlier ones feed the same output."""
    order = np.argsort(output, kind="stable")
    rounds = np.empty(len(output), dtype=np.int64)
    rounds[order] = np.arange(len(output)) - np.searchsorted(output[order], output[order])
    return rounds


def _join(arrays: Sequence[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
