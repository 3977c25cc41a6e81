"""Read AdaBoost: a weighted vote of classification trees, or a weighted median of regression trees."""

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.parsers.record import Record
from treedump.parsers.sklearn.inputs import classes_of
from treedump.parsers.sklearn.release import SklearnVersion, provenance_of
from treedump.parsers.sklearn.tree_arrays import TreeArrays
from treedump.schema import Blocker, Drift, Floats, Outputs, link_steps

_IMPORTANCE = "each feature's share of a tree's decrease in impurity, averaged with the trees' weights"
_OLD_SAMME = Blocker(
    "label",
    "up to scikit-learn 0.21, SAMME took its labels from votes, which need not agree with its probabilities. "
    "treedump can give its probabilities, but not its labels.",
)


def parse_adaboost(booster: Record) -> Model:
    """Read an AdaBoostClassifier or AdaBoostRegressor."""
    arrays = TreeArrays(booster, booster.sequence("estimators_", Record))
    # Weights are padded with zeros if boosting stopped early; a lone tree may have been given none.
    n_trees = len(arrays.members)
    weight = booster.array("estimator_weights_")[:n_trees] if n_trees > 1 else np.ones(1)
    classes, shares, drift = classes_of(booster), None, arrays.drift()
    algorithm = _algorithm(booster) if classes else booster.text("loss", "")
    if classes:
        shares = arrays.shares(classes)
        value = _decisions(shares, algorithm, arrays.version)
        n_classes = shares.shape[1]
        value = value[:, 1:] - value[:, :1] if n_classes == 2 else value
        outputs = Outputs(
            base=np.zeros(value.shape[1]),
            aggregation="mean",
            steps=link_steps("sigmoid" if n_classes == 2 else "softmax", 1 / max(n_classes - 1, 1)),
            classes=classes,
        )
        drift += _drift(algorithm, arrays.version)
    else:
        value, outputs = arrays.values(), Outputs(base=np.zeros(1), aggregation="median")
    return Model(
        trees=arrays.build(value, weight=weight, class_shares=shares),
        features=arrays.features(rejects_missing=True),
        outputs=outputs,
        provenance=provenance_of(
            booster, objective=algorithm or None, importance=_IMPORTANCE, drift=drift, notes=arrays.notes()
        ),
        training=arrays.training("per_tree_weighted"),
        blockers=(_OLD_SAMME,) if algorithm == "SAMME" and arrays.version < (0, 22) else (),
    )


def _algorithm(booster: Record) -> str:
    algorithm = booster.text("algorithm", "deprecated")
    if algorithm not in ("SAMME", "SAMME.R", "deprecated"):
        raise UnsupportedError(f"its AdaBoost algorithm, {algorithm!r}, is one that treedump does not know.")
    return "SAMME" if algorithm == "deprecated" else algorithm


def _decisions(shares: Floats, algorithm: str, version: SklearnVersion) -> Floats:
    """What a tree adds to each class, before its weight."""
    n_classes = shares.shape[1]
    if algorithm == "SAMME.R":
        logs = np.log(np.maximum(shares, np.finfo(np.float64).eps))
        return np.asarray((n_classes - 1) * (logs - logs.mean(axis=1, keepdims=True)))
    if version < (0, 22):
        return shares
    against = 0.0 if version < (1, 3, 1) else -1 / max(n_classes - 1, 1)
    return np.where(shares.argmax(axis=1)[:, None] == np.arange(n_classes), 1.0, against)


def _drift(algorithm: str, version: SklearnVersion) -> tuple[Drift, ...]:
    if algorithm == "SAMME.R":
        return (Drift("scikit-learn 1.6 dropped SAMME.R; later versions count these trees as plain votes."),)
    if version < (1, 3, 1):
        return (Drift("scikit-learn 1.3.1 and later turn SAMME's votes into different probabilities."),)
    return ()
