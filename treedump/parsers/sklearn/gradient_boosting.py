"""Read GradientBoostingClassifier and GradientBoostingRegressor."""

import numpy as np

from treedump.errors import damaged_file
from treedump.model import Model
from treedump.parsers.record import Record
from treedump.parsers.sklearn.inputs import classes_of, word_of
from treedump.parsers.sklearn.losses import link_of
from treedump.parsers.sklearn.node_tables import trees_by_round
from treedump.parsers.sklearn.release import SklearnVersion, provenance_of
from treedump.parsers.sklearn.tree_arrays import TreeArrays
from treedump.schema import Argmax, Blocker, Floats, Outputs, link_steps

# Up to 0.20, the initial estimator stores the raw output itself.
_OLD_STARTS = {
    "MeanEstimator": "mean",
    "QuantileEstimator": "quantile",
    "LogOddsEstimator": "prior",
    "ScaledLogOddsEstimator": "prior",
    "PriorProbabilityEstimator": "priors",
}


def parse_gradient_boosting(booster: Record) -> Model:
    """Read the booster. If its `init` estimator is not a constant, the model has a blocker."""
    members, n_outputs = trees_by_round(booster, "estimators_")
    arrays = TreeArrays(booster, members)
    rounds, output = np.divmod(np.arange(len(members)), n_outputs)
    link, link_scale = link_of(booster, n_outputs)
    start = _start(booster, link_scale, arrays.version)
    if start is not None and len(start) not in (1, n_outputs):
        raise damaged_file("its initial estimator has other outputs than its trees")
    is_pooled = arrays.version >= (0, 20)
    return Model(
        trees=arrays.build(
            arrays.values(),
            output=output,
            round=rounds,
            weight=np.full(len(members), booster.number("learning_rate")),
        ),
        features=arrays.features(rejects_missing=True),
        outputs=Outputs(
            base=np.zeros(n_outputs) + (0.0 if start is None else start),
            steps=link_steps(link, link_scale),
            classes=classes_of(booster),
            decision=Argmax(ties_to_last=link == "sigmoid" and (arrays.version >= (1, 4) or link_scale == 2)),
        ),
        provenance=provenance_of(
            booster,
            objective=word_of(booster, "loss"),
            importance="each feature's share of the decrease in impurity"
            + (" over all trees" if is_pooled else " in a tree, averaged over the trees"),
            drift=arrays.drift(),
            notes=arrays.notes(),
        ),
        training=arrays.training("per_root_cover" if is_pooled else "per_tree"),
        blockers=(_blocker(booster.record("init_")),) if start is None else (),
    )


def _start(booster: Record, link_scale: float, version: SklearnVersion) -> Floats | None:
    """The raw outputs before the first tree; None if they depend on the row."""
    if word_of(booster, "init_") == "zero":
        return np.zeros(1)
    initial = booster.record("init_")
    if initial.package != "sklearn":
        return None
    if initial.name == "ZeroEstimator":
        return np.zeros(1)
    if initial.name in _OLD_STARTS or initial.name == "DummyRegressor":
        return (
            initial.array(_OLD_STARTS.get(initial.name, "constant_"), shape=None).astype(np.float64).ravel()
        )
    if initial.name != "DummyClassifier" or initial.text("strategy", None) != "prior":
        return None
    least = float(np.finfo(np.float64 if version >= (1, 8) else np.float32).eps)
    prior = np.clip(initial.array("class_prior_").astype(np.float64), least, 1 - least)
    if len(prior) == 2:
        return np.asarray(np.log(prior[1:] / (1 - prior[1:])) / link_scale)
    return np.asarray(np.log(prior) - (np.log(prior).mean() if version >= (1, 4) and len(prior) else 0))


def _blocker(initial: Record) -> Blocker:
    return Blocker(
        "raw", f"boosting starts from the predictions of a {initial.name}, which treedump cannot compute."
    )
