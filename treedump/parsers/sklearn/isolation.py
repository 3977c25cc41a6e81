"""Read isolation forests.

A leaf's value is the length of the path to it, as the anomaly score counts that.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from treedump.errors import damaged_file
from treedump.model import Model
from treedump.parsers.record import Record, checked_array
from treedump.parsers.sklearn.inputs import feature_count
from treedump.parsers.sklearn.release import SklearnVersion, provenance_of
from treedump.parsers.sklearn.tree_arrays import TreeArrays
from treedump.schema import Floats, Ints, Outliers, Outputs, link_steps
from treedump.schema.arrays import offsets_of


def parse_isolation_forest(forest: Record) -> Model:
    """Read an IsolationForest, whose score is that of `score_samples`."""
    # With all the features, a tree's list of them is stored but not applied.
    has_subspaces = forest.integer("_max_features") != feature_count(forest)
    arrays = TreeArrays(forest, forest.sequence("estimators_", Record), has_subspaces=has_subspaces)
    # The trees were fitted to random targets, so their impurities mean nothing.
    trees = arrays.build(np.zeros(arrays.n_nodes), with_gains=False, round=np.zeros(len(arrays.members), int))
    if trees.count is None:
        raise damaged_file("its trees have no counts of rows")
    lengths = trees.depth + _average_path_length(trees.count, arrays.version)
    if (stored := _stored_lengths(forest, arrays.sizes)) is not None:
        lengths = stored[offsets_of(arrays.sizes)[trees.tree] + trees.file_id]
    n_rows = forest.number("_max_samples", 0.0) or forest.number("max_samples_")
    usual = float(_average_path_length(n_rows, arrays.version))
    if not usual:  # Fitted to one row, for which scikit-learn gives every row the middle score.
        lengths, usual = np.ones_like(lengths), 1.0
    is_strict = arrays.version < (1, 6)
    return Model(
        trees=replace(trees, value=lengths[:, None]),
        features=arrays.features(rejects_missing=is_strict, rejects_infinity=is_strict),
        outputs=Outputs(
            base=np.zeros(1),
            aggregation="mean",
            steps=link_steps("isolation", 1 / usual),
            decision=Outliers(_outlier_below(forest)),
        ),
        provenance=provenance_of(forest, drift=arrays.drift()),
        training=replace(arrays.training("per_tree"), gain_unit=None),
    )


def _stored_lengths(forest: Record, sizes: Ints) -> Floats | None:
    """From 1.3 the forest scores with lengths that it keeps for each node. Its depths count from 1."""
    if forest.get("_decision_path_lengths") is None:
        return None
    parts = []
    for name in ("_decision_path_lengths", "_average_path_length_per_tree"):
        tables = [
            checked_array(one, "numbers", (None,), forest.naming(name))
            for one in forest.sequence(name, object)
        ]
        if [len(table) for table in tables] != sizes.tolist():
            raise damaged_file("its path lengths do not match its trees")
        parts.append(np.concatenate(tables, dtype=np.float64))
    if not np.isfinite(lengths := parts[0] + parts[1] - 1).all():
        raise damaged_file("a path length is not a finite number")
    return np.asarray(lengths)


def _average_path_length(n_rows: ArrayLike, version: SklearnVersion) -> Floats:
    """The mean depth of a tree grown on `n_rows` rows. It is added to the depth of a leaf with that many."""
    rows = np.asarray(n_rows, dtype=np.float64)
    length = 2 * (np.log(rows - 1) + np.euler_gamma) - 2 * (rows - 1) / rows
    if version < (0, 21):
        return np.where(rows <= 1, 1.0, length)
    return np.select([rows <= 1, rows == 2], [0.0, 1.0], length)


def _outlier_below(forest: Record) -> float:
    """The score below which `predict` calls a row an outlier."""
    if forest.get("offset_") is None:  # Up to 0.19, an outlier has 0.5 + score <= threshold_.
        return float(np.nextafter(forest.number("threshold_") - 0.5, np.inf))
    shift = forest.number("_threshold_") if forest.text("behaviour", None) == "old" else 0.0
    return forest.number("offset_") + shift
