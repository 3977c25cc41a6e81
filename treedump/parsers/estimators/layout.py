"""Tell which pickled objects are tree models, and which only hand their rows on to one.

It is imported for every pickle, so it imports each library's parser only when a record needs that.
"""

from collections.abc import Sized
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from treedump.parsers.record import Record, checked_list, damaged

# Each package whose models may be pickled has a parser of the same name.
LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")
# Fitting sets one of these. Wrappers keep unfitted copies of their models too.
_FITTED = ("tree_", "estimators_", "_predictors", "_Booster", "handle", "_handle", "__model")
# These predict exactly as the model in the first of these attributes that they have. Searches do too.
_TRANSPARENT = {
    "FrozenEstimator": ("estimator",),
    "SelfTrainingClassifier": ("estimator_", "base_estimator_"),
}
PIPELINE_PACKAGES = ("sklearn", "imblearn", "feature_engine")
_MOST_JOINED = 8  # Pipelines that end in pipelines. A damaged one may end in itself.
_SEARCH_PACKAGES = ("sklearn", "skopt", "optuna", "optuna_integration")
# imbalanced-learn's ensembles resample in training, and then predict as these do.
_BALANCED = {
    "BalancedRandomForestClassifier": "RandomForestClassifier",
    "RUSBoostClassifier": "AdaBoostClassifier",
    "BalancedBaggingClassifier": "BaggingClassifier",
    "EasyEnsembleClassifier": "BaggingClassifier",
}


class Delegate(NamedTuple):
    """The estimator that does a record's predicting, and the steps that the rows go through first."""

    value: object
    steps: list[tuple[str, object]] | None = None


def delegate_of(record: Record) -> Delegate | None:
    """Return the estimator that predicts for a pipeline, search or the like; None for any other record."""
    if record.name == "Pipeline" and record.package in PIPELINE_PACKAGES:
        *steps, (_, last) = steps_of(record)
        # A last step that is a pipeline itself joins this one, so that all the steps are folded at once.
        for _ in range(_MOST_JOINED):
            if not (
                isinstance(last, Record) and last.name == "Pipeline" and last.package in PIPELINE_PACKAGES
            ):
                break
            *steps, (_, last) = *steps, *steps_of(last)
        return Delegate(last, [(name, step) for name, step in steps if not _is_sampler(step)])
    if record.name.endswith("SearchCV") and record.package in _SEARCH_PACKAGES:
        return Delegate(record.get("best_estimator_"))
    if record.package != "sklearn":
        return None
    if record.name in ("RFE", "RFECV"):
        return Delegate(record.get("estimator_"), [(record.name, record)])
    if record.name in _TRANSPARENT:
        return Delegate(first_of(record, *_TRANSPARENT[record.name]))
    return None


def first_of(record: Record, *attributes: str) -> object:
    """Return the first of these attributes that is set, or None. Their names vary between releases."""
    return next((record[name] for name in attributes if record.get(name) is not None), None)


def steps_of(pipeline: Record) -> list[tuple[str, object]]:
    """Return a Pipeline's steps as pairs of a name and a step. There is at least one."""
    what = pipeline.naming("steps")
    steps = [checked_list(pair, object, what) for pair in pipeline.sequence("steps", object)]
    if not steps or any(len(pair) != 2 for pair in steps):
        raise damaged(what, "a list of named steps")
    return [(str(name), step) for name, step in steps]


def _is_sampler(step: object) -> bool:
    """Whether the step is one of imbalanced-learn's samplers, which act only in training."""
    return isinstance(step, Record) and step.package == "imblearn" and step.name != "Pipeline"


def as_sklearn(record: Record) -> Record:
    """Return one of imbalanced-learn's ensembles as the scikit-learn one that predicts alike.

    Any other record is returned as it is.
    """
    if record.package != "imblearn" or record.name not in _BALANCED or not isinstance(record.state, dict):
        return record
    members = []
    for member in record.sequence("estimators_", object, []):
        delegate = delegate_of(member) if isinstance(member, Record) else None
        members.append(delegate.value if delegate and delegate.steps == [] else member)
    # Its trees drew from resampled rows, so their seeds do not tell which rows they saw.
    state = record.state | {"estimators_": members, "bootstrap": False}
    return Record("sklearn.ensemble", _BALANCED[record.name], state=state)


def parser_of(record: Record) -> ModuleType | None:
    """Return the parser module that reads this record as one ensemble, or None.

    A user's subclass may derive from any library, so each parser is asked about it.
    """
    if record.package == "sklearn" and record.name.startswith("Bagging") and not _bags_trees(record):
        return None
    if record.package in LIBRARIES:
        candidates: tuple[str, ...] = (record.package,)
    else:
        candidates = LIBRARIES if is_fitted(record) else ()
    parsers = (import_module(f"treedump.parsers.{library}") for library in candidates)
    return next((parser for parser in parsers if parser.recognises_record(record)), None)


def _bags_trees(bagging: Record) -> bool:
    members = bagging.sequence("estimators_", object, [])
    return all(not isinstance(member, Record) or member.get("tree_") is not None for member in members)


def is_fitted(record: Record) -> bool:
    """Whether the estimator holds trees. An empty list, which old ensembles start with, does not count."""
    parts = (record.get(attribute) for attribute in _FITTED)
    return any(
        isinstance(part, Record)
        or (part.size if isinstance(part, np.ndarray) else isinstance(part, Sized) and len(part))
        for part in parts
    )
