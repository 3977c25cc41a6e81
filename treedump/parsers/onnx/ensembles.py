"""The three tree operators: what their outputs are in terms of their trees' totals."""

import re
from dataclasses import replace

import numpy as np

from treedump.errors import UnsupportedError
from treedump.parsers.onnx.nodes import LeafEntries, OperatorTrees, read_lists, read_tensors
from treedump.parsers.onnx.proto import GraphNode, MisfitError
from treedump.parsers.onnx.scores import Ensemble, GraphScore, NotModelledError, Total, linked, scaled
from treedump.parsers.onnx.trace import ClassScores, Tensor, Trace, Unknown, Value, traced
from treedump.schema import Aggregation, Flags, Ints, LinkName, Precision
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.limits import MAX_OUTPUTS, check_limit

TREE_OPERATORS = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble")
_ATTRIBUTES = re.compile(
    r"(nodes_(tree|node|feature|truenode|falsenode)ids|nodes_(modes|values|splits|hitrates|(true|false)leafs)"
    r"|nodes_missing_value_tracks_true|(target|class)_((tree|node|)ids|weights)|leaf_(targetids|weights)"
    r"|classlabels_(strings|int64s)|base_values|membership_values|tree_roots|n_targets"
    r"|aggregate_function|post_transform)(_as_tensor)?"
)

# TreeEnsemble has numbers in place of these names, which the runtime reads in this order.
_AGGREGATIONS: dict[str, Aggregation] = {"AVERAGE": "mean", "SUM": "sum", "MIN": "min", "MAX": "max"}
_LINKS: dict[str, LinkName] = {
    "NONE": "identity",
    "LOGISTIC": "sigmoid",
    "SOFTMAX": "softmax",
    "SOFTMAX_ZERO": "softmax_zero",
    "PROBIT": "probit",
}


def tree_operator(trace: Trace, node: GraphNode, source: Value) -> tuple[Ensemble, list[Value]]:
    """The operator's trees, and what each of its outputs holds."""
    ensemble = _read(trace, node, source)
    transform = _choice(node, "post_transform", list(_LINKS), "NONE")
    base = node.floats("base_values").tolist()
    is_two_class = len(ensemble.classes) == 2
    if len(base) not in (0, ensemble.n_targets) and not (is_two_class and len(base) == 1):
        raise MisfitError(f"there are {len(base)} base values for {ensemble.n_targets} outputs")
    if is_two_class and not base and transform == "LOGISTIC":
        ensemble = _without_mirror(ensemble)
    trace.drift += ensemble.trees.drift
    if node.operator == "TreeEnsemble" and transform in ("LOGISTIC", "SOFTMAX"):
        trace.drift.append(
            "In TreeEnsemble, ONNX Runtime takes post_transform 1 for LOGISTIC and 2 for SOFTMAX, and so "
            "does treedump; the specification has them the other way round."
        )

    try:
        scores = _scores(trace, ensemble, base, transform)
    except NotModelledError as error:
        return ensemble, [Unknown(str(error))] * 2
    result = trace.matrix_of(scores, ensemble.precision if node.operator == "TreeEnsemble" else "float32")
    if not ensemble.classes:
        return ensemble, [result]
    is_erratic = not _labels_follow_scores(ensemble, len(base), transform)
    return ensemble, [ClassScores(ensemble.classes, result, is_erratic=is_erratic), result]


def _scores(trace: Trace, ensemble: Ensemble, base: list[float], transform: str) -> list[GraphScore]:
    if ensemble.n_targets > 1 and not ensemble.classes and any(base):
        base = _bases_added(trace, ensemble, base)
    starts = base + [0.0] * (ensemble.n_targets - len(base))
    scores = [GraphScore({Total(ensemble, target): 1.0}, start) for target, start in enumerate(starts)]
    if len(ensemble.classes) == 2:
        return _two_classes(trace, ensemble, scores, transform, len(base))
    if ensemble.n_targets == 1 and transform not in ("NONE", "PROBIT"):
        trace.drift.append(_skips(transform, "there is one target"))
        return scores
    return linked(_LINKS[transform], scores)


def _bases_added(trace: Trace, ensemble: Ensemble, base: list[float]) -> list[float]:
    """Return the base values that the runtime adds. It gives 0 for a target that a row's leaves lack."""
    is_dropped = (np.array(base) != 0) & ~always_fed(ensemble.trees, ensemble.n_targets)
    if is_dropped[ensemble.trees.leaves.target].any():
        raise NotModelledError("a target whose base value is added only for the rows that get a leaf of it")
    if is_dropped.any():
        trace.drift.append("ONNX Runtime leaves out the base value of a target that no leaf feeds.")
    return list(np.where(is_dropped, 0.0, base).tolist())


def _labels_follow_scores(ensemble: Ensemble, n_base: int, transform: str) -> bool:
    leaves = ensemble.trees.leaves
    has_negatives = bool((leaves.weight < 0).any())
    if len(ensemble.classes) == 2:
        return not leaves.target.any() and n_base < 2 and (transform != "LOGISTIC" or has_negatives)
    # Without base values, a class that a row's leaves leave out scores 0 but cannot win.
    return n_base > 0 or not has_negatives or bool(always_fed(ensemble.trees, ensemble.n_targets).all())


def _read(trace: Trace, node: GraphNode, source: Value) -> Ensemble:
    if unknown := [name for name in node.attributes if not _ATTRIBUTES.fullmatch(name)]:
        raise UnsupportedError(f"{node.operator} has the unknown attribute {unknown[0]!r}.")
    is_double = source.kind == "float64" if isinstance(source, Tensor) else _has_doubles(node)
    precision: Precision = "float64" if is_double else "float32"
    classes = tuple(node.labels("classlabels")) if node.operator == "TreeEnsembleClassifier" else ()
    n_targets = len(classes) or node.integer("n_targets", 0)
    check_limit("outputs", n_targets, MAX_OUTPUTS)
    prefix = "target" if node.operator == "TreeEnsembleRegressor" else "class"
    is_listed = node.operator != "TreeEnsemble"
    trees = read_lists(node, prefix, precision) if is_listed else read_tensors(node, precision)
    leaves = trees.leaves
    if not len(leaves.target) or leaves.target.min() < 0 or leaves.target.max() >= n_targets:
        raise MisfitError(f"a leaf value is not for one of its {n_targets} outputs")
    if n_targets == 1 and not (np.diff(leaves.node) > 0).all():
        # With one target, the runtime reads only a leaf's first value.
        at = np.unique(leaves.node, return_index=True)[1]
        trees = replace(trees, leaves=LeafEntries(leaves.node[at], leaves.target[at], leaves.weight[at]))
    aggregate = "SUM" if classes else _choice(node, "aggregate_function", list(_AGGREGATIONS), "SUM")
    return Ensemble(
        operator=node.operator,
        trees=trees,
        precision=precision,
        n_targets=n_targets,
        aggregation=_AGGREGATIONS[aggregate],
        inputs=_inputs(trace, source),
        classes=classes,
    )


def _has_doubles(node: GraphNode) -> bool:
    return any(
        node.tensor(name).dtype == np.float64
        for name in node.attributes.keys() & {"nodes_splits", "nodes_values_as_tensor"}
    )


def _inputs(trace: Trace, source: Value) -> Ints | str:
    try:
        return source.cause if isinstance(source, Unknown) else trace.entries(traced(source))
    except NotModelledError as error:
        return str(error)


def _choice(node: GraphNode, attribute: str, names: list[str], default: str) -> str:
    if node.operator == "TreeEnsemble":
        number = node.integer(attribute, names.index(default))
        name = dict(enumerate(names)).get(number, str(number))
    else:
        name = node.text(attribute, default)
    if name not in names:
        raise UnsupportedError(f"{node.operator} has the unknown {attribute} {name!r}.")
    return name


def _without_mirror(ensemble: Ensemble) -> Ensemble:
    """Return the operator in the usual two-class form, if each leaf has -v and v, as CatBoost writes it."""
    leaves = ensemble.trees.leaves
    first, second = leaves.target == 0, leaves.target == 1
    is_mirrored = np.array_equal(leaves.node[first], leaves.node[second]) and np.array_equal(
        leaves.weight[first], -leaves.weight[second]
    )
    if not is_mirrored or (leaves.weight[second] >= 0).all():
        return ensemble
    single = LeafEntries(node=leaves.node[second], target=leaves.target[first], weight=leaves.weight[second])
    return replace(ensemble, trees=replace(ensemble.trees, leaves=single))


def _two_classes(
    trace: Trace, ensemble: Ensemble, scores: list[GraphScore], transform: str, n_base: int
) -> list[GraphScore]:
    """Return the scores of two classes by the runtime's rules. The specification is silent on them."""
    leaves = ensemble.trees.leaves
    first, second = scores
    if not leaves.target.any():
        if n_base < 2:
            return _one_score(trace, first, transform, bool((leaves.weight >= 0).all()))
        trace.drift.append("With two base values, ONNX Runtime gives the second class a raw score of 0.")
        return linked(_LINKS[transform], [first, GraphScore({})])
    is_fed = always_fed(ensemble.trees, 2)
    if not is_fed[1] or (n_base and not is_fed[0]):
        raise NotModelledError("a two-class tree operator in which a row may get no score for a class")
    if n_base == 2:
        trace.drift.append("With two base values, ONNX Runtime ignores the leaves of the second class.")
        margin = GraphScore(first.terms, second.constant)
        return linked(_LINKS[transform], [scaled(margin, -1), margin])
    return linked(_LINKS[transform], scores)


def _one_score(trace: Trace, score: GraphScore, transform: str, never_negative: bool) -> list[GraphScore]:
    """Return both classes' scores where leaves are listed under the first class, but score the second."""
    if transform == "PROBIT":
        raise NotModelledError("PROBIT on two classes with one score, whose second column is undefined")
    if transform == "LOGISTIC":
        (score,) = linked("sigmoid", [score])
        if never_negative:
            trace.drift.append("No leaf is negative, so old releases of ONNX Runtime skip LOGISTIC here.")
    elif transform != "NONE":
        trace.drift.append(_skips(transform, "two classes have one score"))
    return [scaled(score, -1, 1.0 if never_negative or transform == "LOGISTIC" else 0.0), score]


def _skips(transform: str, when: str) -> str:
    return f"The specification applies {transform}; ONNX Runtime skips it when {when}, and so does treedump."


def always_fed(trees: OperatorTrees, n_targets: int) -> Flags:
    """For each target, whether some tree has a value for it in every leaf."""
    tree = owners_of(offsets_of(trees.sizes)).astype(np.int64)
    n_leaves = np.bincount(tree[trees.arrays["left"] < 0], minlength=len(trees.sizes))
    node, target = np.divmod(np.unique(trees.leaves.node * n_targets + trees.leaves.target), n_targets)
    pairs, counts = np.unique(tree[node] * n_targets + target, return_counts=True)
    is_full = counts == n_leaves[pairs // n_targets]
    return np.bincount(pairs[is_full] % n_targets, minlength=n_targets) > 0
