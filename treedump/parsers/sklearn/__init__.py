"""Read the pickled tree estimators of scikit-learn 0.19 and later.

`pipeline/` reads the steps before them.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from treedump.model import Model
from treedump.parsers.boosting import unused_hints
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.sklearn import adaboost, forests, gradient_boosting, histogram, isolation
from treedump.parsers.sklearn.inputs import none_blockers

# Modules have moved between versions, so an estimator is known by its package and its class.
_PARSERS: dict[str, Callable[[Record], Model]] = {
    "DecisionTree": forests.parse_tree,
    "ExtraTree": forests.parse_tree,
    "RandomForest": forests.parse_forest,
    "ExtraTrees": forests.parse_forest,
    "Bagging": forests.parse_bagging,
    "IsolationForest": isolation.parse_isolation_forest,
    "AdaBoost": adaboost.parse_adaboost,
    "GradientBoosting": gradient_boosting.parse_gradient_boosting,
    "HistGradientBoosting": histogram.parse_histogram_boosting,
}
# A class that someone derived from one of those is known by the first of these attributes that it has.
_TELLTALES = {
    "tree_": "DecisionTree",
    "_predictors": "HistGradientBoosting",
    "train_score_": "GradientBoosting",
    "estimator_weights_": "AdaBoost",
    "max_samples_": "IsolationForest",
    "estimators_features_": "Bagging",
    "bootstrap": "RandomForest",
}


def recognises_record(record: Record) -> bool:
    """Whether the record is one of scikit-learn's tree estimators, or a fitted subclass of one."""
    return _kind(record) is not None


def parse_record(record: Record, options: Options) -> Model:
    """Read a tree estimator with the parser for its kind."""
    model = _PARSERS[str(_kind(record))](record)
    notes = (*model.provenance.notes, *unused_hints(options))
    blockers = (*model.blockers, *none_blockers(model.features))
    return replace(model, blockers=blockers, provenance=replace(model.provenance, notes=notes))


def _kind(record: Record) -> str | None:
    if record.package == "sklearn":
        kind = re.sub("(Classifier|Regressor)$", "", record.name)
        return kind if kind in _PARSERS else None
    if all(record.get(trees) is None for trees in ("tree_", "_predictors", "estimators_")):
        return None
    return next((kind for name, kind in _TELLTALES.items() if record.get(name) is not None), None)
