"""The package ranger."""

import numpy as np

from treedump.errors import ModelFileError, UnsupportedError, damaged_file, unknown_part
from treedump.model import Model
from treedump.parsers.r.objects import RObject, whole
from treedump.parsers.r.splits import checked_features, factor_sets, factors, votes
from treedump.parsers.ragged import Ragged
from treedump.schema import (
    Categories,
    Features,
    Flags,
    Floats,
    Ints,
    Label,
    Outputs,
    Provenance,
    Training,
    build_trees,
)
from treedump.schema.limits import check_expansion

_TYPES = ("Regression", "Classification", "Probability estimation")
_FIELDS = frozenset(
    {"num.trees", "child.nodeIDs", "split.varIDs", "split.values", "is.ordered", "treetype", "levels"}
    | {"class.values", "terminal.class.counts", "independent.variable.names", "covariate.levels"}
    | {"num.samples.nodes", "node.predictions", "split.stats"}
)


def read_ranger(fit: RObject) -> Model:
    """Return a `ranger` object's regression, classification or probability forest."""
    forest = _checked_forest(fit)
    names = forest["independent.variable.names"].texts()
    is_masked = forest["is.ordered"].numbers(len(names)) == 0
    levels = forest["covariate.levels"]
    labelled = factors({at: levels[name] for at, name in enumerate(names)}, "other")
    categories = dict.fromkeys(np.flatnonzero(is_masked).tolist(), Categories(rounding="floor")) | labelled

    threshold, sizes = forest["split.values"].vectors()
    left, right, missing = _children(forest["child.nodeIDs"], sizes)
    is_split = (left != 0) | (right != 0)
    feature = whole(forest["split.varIDs"].vectors().expect(sizes, "split.varIDs"), "split.varIDs")
    feature = checked_features(feature, is_split, len(names))
    category_set, sets = factor_sets(feature, threshold, is_split, is_masked, categories)
    missing_left = (missing == 0) | (missing == left)
    if (is_split & ~missing_left & (missing != right)).any():
        raise unknown_part("a split sends missing values to neither of its children")
    value, classes = _leaves(forest, threshold, ~is_split, sizes)
    counts = forest["num.samples.nodes"]
    count = counts.vectors().expect(sizes, "num.samples.nodes") if counts else None
    is_turned = is_masked[feature]  # A mask lists the levels that go right.
    trees = build_trees(
        precision="float64",
        sizes=sizes,
        left=np.where(is_split, np.where(is_turned, right, left), -1),
        right=np.where(is_turned, left, right),
        feature=feature,
        threshold=threshold,
        missing_left=missing_left,
        value=value,
        category_set=category_set,
        sets=sets,
        cover=count,
        count=count,
        round=np.zeros(len(sizes), dtype=int),
    )
    # Files do not name their release. Those that refuse missing values do not record `max.depth`.
    takes_missing = bool(fit["max.depth"]) or bool(missing.any())
    stored = _importances(fit, names)
    return Model(
        trees=trees,
        features=Features(
            count=len(names),
            names=tuple(names),
            categories=categories,
            rejects_missing=is_masked | (not takes_missing),
        ),
        outputs=Outputs(
            base=np.zeros(trees.width), aggregation="mean", classes=(classes,) if classes else ()
        ),
        training=Training(cover_unit=None if count is None else "rows"),
        provenance=Provenance(
            library="R",
            format="R",
            estimator="ranger",
            objective=forest["treetype"].text().lower(),
            stored_importances=stored,
            default_importance="stored" if stored else None,
            default_importance_note="ranger's variable.importance is the importance type 'stored'."
            if stored
            else None,
        ),
    )


def _checked_forest(fit: RObject) -> RObject:
    if not (forest := fit["forest"]):
        raise ModelFileError(f"{fit.path} holds no trees: it was fitted with write.forest = FALSE.")
    if (kind := forest["treetype"].text()) not in _TYPES:
        raise UnsupportedError(
            f"it is a ranger forest of the type {kind!r:.40}, which treedump does not read."
        )
    if forest["dependent.varID"]:
        raise UnsupportedError("it is from a ranger before 0.11.5, which treedump does not read.")
    if unknown := sorted(set(forest.names) - _FIELDS):
        raise unknown_part(f"its forest has the unknown field {unknown[0]!r:.60}")
    return forest


def _children(stored: RObject, sizes: Ints) -> Ints:
    """Return each node's left child, right child and child for missing values (or 0): shape (3, nodes)."""
    trees = [tree.vectors() for tree in stored.elements()]
    if not trees or len(trees) != len(sizes):
        raise damaged_file(f"{stored.path} does not have each of its {len(sizes):,} trees")
    parts = []
    for at, (tree, size) in enumerate(zip(trees, sizes.tolist(), strict=True)):
        if tree.sizes.tolist() not in ([size] * 2, [size] * 3, [size, size, 0]):
            raise damaged_file(f"tree {at}: its children do not fit its {size:,} nodes")
        parts.append(np.append(tree.values, np.zeros(3 * size - len(tree.values))).reshape(3, size))
    children = whole(np.hstack(parts), stored.path)
    if (children < 0).any():
        raise damaged_file(f"{stored.path} has a negative child")
    return children


def _leaves(forest: RObject, values: Floats, is_leaf: Flags, sizes: Ints) -> tuple[Floats, tuple[Label, ...]]:
    """The nodes' values, and the classes."""
    if (kind := forest["treetype"].text()) == "Regression":
        return values, ()
    seen = forest["class.values"].numbers()
    ordered = np.unique(seen)
    if len(ordered) != len(seen) or not len(seen) or not np.isfinite(seen).all():
        raise forest["class.values"].wrong("a list of classes")
    classes: tuple[Label, ...] = tuple(int(one) if one.is_integer() else one for one in ordered.tolist())
    if levels := forest["levels"].texts(optional=True):
        if not np.isin(ordered, np.arange(len(levels)) + 1).all():
            raise forest["class.values"].wrong("positions among the levels")
        classes = tuple(levels[int(at) - 1] for at in ordered)
    if kind == "Classification":
        winner = np.where(np.isin(values, ordered), ordered.searchsorted(values), -1)
        return votes(winner, is_leaf, len(classes)), classes
    trees = [tree.vectors() for tree in forest["terminal.class.counts"].elements()]
    if [len(tree.sizes) for tree in trees] != sizes.tolist():
        raise forest["terminal.class.counts"].wrong("a list for each node")
    shares = Ragged.join(trees)
    if (shares.sizes[is_leaf] != len(seen)).any():
        raise damaged_file(f"a leaf does not have a share for each of the {len(seen):,} classes")
    check_expansion("its leaves", 8 * len(values) * len(seen))
    table = np.zeros((len(values), len(seen)))
    table[is_leaf] = shares.values[np.repeat(is_leaf, shares.sizes)].reshape(-1, len(seen))[:, seen.argsort()]
    return table, classes


def _importances(fit: RObject, names: list[str]) -> dict[str, dict[str, float]]:
    if not (stored := fit["variable.importance"]) or len(values := stored.numbers()) != len(names):
        return {}
    return {fit["importance.mode"].text(): dict(zip(names, values.tolist(), strict=True))}
