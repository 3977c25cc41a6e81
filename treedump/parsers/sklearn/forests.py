"""Read the estimators that average their trees: single trees, random forests, extra trees and bagging."""

from typing import Any

import numpy as np

from treedump.model import Model
from treedump.parsers.record import Record, damaged
from treedump.parsers.sklearn.inputs import classes_of, monotone_of, word_of
from treedump.parsers.sklearn.release import provenance_of
from treedump.parsers.sklearn.tree_arrays import TreeArrays
from treedump.schema import Bootstrap, Features, Outputs, link_steps


def parse_tree(tree: Record) -> Model:
    """Read a DecisionTree or an ExtraTree."""
    arrays = TreeArrays(tree, [tree])
    features = arrays.features(rejects_missing=not arrays.takes_missing())
    return _averaged(arrays, features, importance="each feature's share of the decrease in impurity")


def parse_forest(forest: Record) -> Model:
    """Read a RandomForest or ExtraTrees, with the seeds from which its bootstrap samples can be redrawn."""
    arrays = TreeArrays(forest, forest.sequence("estimators_", Record))
    features = arrays.features(rejects_missing=arrays.version < (1, 4) or not arrays.takes_missing())
    seeds = [member.get("random_state") for member in arrays.members]
    is_replayable = forest.flag("bootstrap") and all(
        type(seed) is int and 0 <= seed < 2**32 for seed in seeds
    )
    return _averaged(
        arrays,
        features,
        importance="each feature's share of a tree's decrease in impurity, averaged over the trees",
        seeds=seeds if is_replayable else None,
    )


def parse_bagging(bagging: Record) -> Model:
    """Read a Bagging estimator whose members are plain trees."""
    arrays = TreeArrays(bagging, bagging.sequence("estimators_", Record), has_subspaces=True)
    # Each tree checks the columns that it is given, and nothing checks the rest.
    is_checked = np.isin(np.arange(arrays.n_features), np.concatenate(arrays.subspaces or []))
    features = arrays.features(
        rejects_missing=is_checked & (not arrays.takes_missing()), rejects_infinity=is_checked
    )
    # The sum is divided by the setting, even if that has been changed since fitting.
    if (divisor := bagging.integer("n_estimators")) < 1:
        raise damaged(bagging.naming("n_estimators"), "a count")
    return _averaged(arrays, features, score_scale=len(arrays.members) / divisor)


def _averaged(
    arrays: TreeArrays,
    features: Features,
    *,
    importance: str | None = None,
    seeds: list[Any] | None = None,
    score_scale: float = 1.0,
) -> Model:
    estimator = arrays.estimator
    classes = classes_of(estimator)
    value = arrays.shares(classes) if classes else arrays.values()
    rounds = np.zeros(len(arrays.members), dtype=np.int32)
    return Model(
        trees=arrays.build(value, class_shares=value if classes else None, seed=seeds, round=rounds),
        features=features,
        outputs=Outputs(
            base=np.zeros(value.shape[1]),
            aggregation="mean",
            classes=classes,
            steps=link_steps("identity", score_scale),
        ),
        provenance=provenance_of(
            estimator,
            objective=word_of(arrays.members[0], "criterion"),
            importance=importance,
            drift=arrays.drift(),
            notes=arrays.notes(),
        ),
        training=arrays.training(
            "per_tree",
            bootstrap=_bootstrap(estimator) if seeds else None,
            monotone=monotone_of(arrays.members[0], features),
        ),
    )


def _bootstrap(forest: Record) -> Bootstrap:
    """From 1.4 the sizes are stored. Before that, `max_samples` is a count, a fraction or None."""
    limit, weights = forest.get("max_samples"), forest.array("_sample_weight", default=None)
    n_rows, n_draws = forest.get("_n_samples"), forest.get("_n_samples_bootstrap", limit)
    out_of_bag = forest.get("oob_prediction_", forest.get("oob_decision_function_"))
    if n_rows is None and isinstance(out_of_bag, np.ndarray) and out_of_bag.ndim:
        n_rows = len(out_of_bag)
    return Bootstrap(
        n_rows=n_rows if type(n_rows) is int else None,
        n_draws=n_draws if type(n_draws) is int else None,
        fraction=limit if type(limit) is float else 1.0,
        weights=None if weights is None else np.array(weights, dtype=np.float64),
    )
