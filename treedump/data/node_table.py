"""The node table, for people and their queries."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.schema import Features, Flags, Ints, Outputs, Provenance, Trees
from treedump.schema.describe import left_categories, linear_terms, shown_thresholds
from treedump.schema.thresholds import shortest


def node_frame(trees: Trees, features: Features, outputs: Outputs, provenance: Provenance) -> pd.DataFrame:
    """A row for each node. Data goes left if `feature operator threshold` (or `categories`) holds."""
    is_leaf, first = trees.left < 0, trees.roots[trees.tree]
    categories = _categories(trees, features)
    is_set = pd.notna(categories) if categories is not None else np.zeros(trees.n_nodes, dtype=bool)
    thresholds = shown_thresholds(trees.threshold, trees, provenance)
    operators = ["<" if provenance.strict_thresholds else "<=", "in"]
    columns: dict[str, Any] = {
        "tree": trees.tree,
        "node": np.arange(trees.n_nodes) - first,
        "depth": trees.depth,
        "feature": _feature_names(trees, features),
        "operator": pd.Categorical.from_codes(np.where(is_leaf, -1, is_set), pd.Index(operators)),
        "threshold": np.where(is_set, np.nan, thresholds).astype(trees.precision),
        "categories": categories,
        "left": _optional(trees.left - first, is_leaf),
        "right": _optional(trees.left + 1 - first, is_leaf),
        "missing": _optional(trees.left + ~trees.missing_left - first, is_leaf),
        "leaf": _optional(trees.file_id, ~is_leaf),
        "output": trees.output[trees.tree] if trees.width < outputs.count else None,
        "tree_weight": trees.weight[trees.tree] if (trees.weight != 1).any() else None,
    }
    names = ["value"] if trees.width == 1 else [f"value_{position}" for position in range(trees.width)]
    columns |= dict(zip(names, np.where(is_leaf, trees.value.T, np.nan), strict=True))
    columns["linear"] = _formulas(trees, features)
    columns["added"] = trees.is_added
    columns["gain"] = None if trees.gain is None else np.where(is_leaf, np.nan, trees.gain)
    columns |= {name: getattr(trees, name) for name in ("cover", "count", "hessian", "impurity")}
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})


def _feature_names(trees: Trees, features: Features) -> pd.Categorical:
    used = trees.used_features
    codes = np.full(used.max(initial=0) + 2, -1, dtype=np.int32)
    codes[used], names = pd.Index([features.name(one) for one in used]).factorize()
    return pd.Categorical.from_codes(codes[trees.feature], pd.Index(names))


def _optional(numbers: Ints, is_absent: Flags) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(numbers.astype(np.int32), is_absent.copy())


def _categories(trees: Trees, features: Features) -> NDArray[np.object_] | None:
    """At each split on categories, a list of those that go left."""
    labelled = [feature for feature, known in features.categories.items() if known.labels is not None]
    is_on_categories = np.isin(trees.feature, labelled) | trees.has_set
    if not is_on_categories.any():
        return None
    column = np.full(trees.n_nodes, None, dtype=object)
    for node in np.flatnonzero(is_on_categories).tolist():
        column[node] = left_categories(trees, features, node)
    return column


def _formulas(trees: Trees, features: Features) -> NDArray[np.object_] | None:
    if trees.linear_model is None:
        return None
    column = np.full(trees.n_nodes, None, dtype=object)
    for node in np.flatnonzero(trees.linear_model >= 0).tolist():
        column[node] = " ".join(linear_terms(trees, features, node, lambda one: shortest(one, "float64")))
    return column
