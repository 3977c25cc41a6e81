"""Factors whose levels an R file does not store, so that a label such as 12 could be mistaken for a code.

The trees compare a factor's code: the position of its label among the levels, from 1.

- A randomForest with a formula records which columns were ordered factors or text, but not their levels.
  Rows may hold codes, and a value that the splits do not show to be a code is refused.
- ranger up to 0.14 records neither, except under `respect.unordered.factors = "order"`. Only the thresholds
  can show that a column was no factor. If any column is left in doubt, the caller must say which they were.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from treedump.errors import UsageError
from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.r.calls import variable_classes
from treedump.parsers.r.design import ModelFrame
from treedump.parsers.r.objects import RObject
from treedump.schema import Blocker, Categories, Floats
from treedump.schema.limits import check_expansion
from treedump.text import quoted

_BYTES_PER_CODE = 100
_HOW_TO_GIVE = "in R's order with --levels NAME=A,B,C (levels= in Python)"


def with_lost_levels(model: Model, fit: RObject, options: Options) -> Model:
    """Return the model of `fit` with the levels that the caller gave, and guarded where they are unknown."""
    if "randomForest" in fit.classes:
        kind_of = variable_classes(fit["terms"])
        factors = [name for name, kind in kind_of.items() if kind in ("ordered", "character", "factor")]
        model = _with_given(model, options.levels or {})
        return _taking_only_codes(model, _unlabelled_thresholds(model, factors))
    if "ranger" in fit.classes and not _records_factors(fit):
        return _blocked_if_in_doubt(_with_given(model, options.levels or {}), fit, options)
    return model


def _records_factors(ranger: RObject) -> bool:
    """Files do not name their release. From 0.15 they list any factors, and from 0.16 name the target."""
    return bool(ranger["forest"]["covariate.levels"] or ranger["dependent.variable.name"])


def _unlabelled_thresholds(model: Model, names: Collection[str]) -> dict[int, Floats]:
    """By feature, the thresholds of those among `names` that some split reads as a plain number."""
    trees = model.trees
    return {
        at: trees.threshold[trees.splits_on(at)]
        for at in trees.used_features.tolist()
        if at < model.features.count
        and at not in model.features.categories
        and model.features.name(at) in names
    }


def _top_code(thresholds: Floats) -> int:
    """The highest code that training must have had: the first above the highest threshold."""
    return int(np.clip(thresholds.max(), 0, 2**31)) + 1


def _with_given(model: Model, given: Mapping[str, Sequence[str]]) -> Model:
    """Return the model that reads labels in the `given` columns. Levels that the file has are kept."""
    own = {name: model.features.labels(at) for at, name in enumerate(model.feature_names)}
    if not (wanted := {name: given[name] for name in given.keys() & own.keys() if own[name] is None}):
        return model
    for at, thresholds in _unlabelled_thresholds(model, wanted).items():
        name = model.features.name(at)
        if len(wanted[name]) < _top_code(thresholds):
            raise UsageError(
                f"{name!r} was given {len(wanted[name]):,} levels, but its splits need at least "
                f"{_top_code(thresholds):,}. Give all the levels that it had in training."
            )
    return ModelFrame.of(own | wanted, "error").before(model, model.feature_names)


def _taking_only_codes(model: Model, lost: Mapping[int, Floats]) -> Model:
    """Return the model that refuses, in the `lost` features, what their thresholds do not show as a code."""
    if not lost:
        return model
    check_expansion("its factors' codes", _BYTES_PER_CODE * sum(map(_top_code, lost.values())))
    # With labels from 0, each is its own position, so the thresholds stand. R scores a 0 as it does a 1.
    coded = {
        at: Categories(labels=tuple(range(_top_code(thresholds) + 1)), unseen="error", lacks_labels=True)
        for at, thresholds in lost.items()
    }
    features = replace(model.features, categories={**model.features.categories, **coded})
    return replace(model, features=features).noting(
        f"The file lacks the levels of {quoted(map(features.name, lost))}, so their values are read as R's "
        f"codes, from 1. If rows hold labels, even numeric ones, give the levels {_HOW_TO_GIVE}."
    )


def _blocked_if_in_doubt(model: Model, ranger: RObject, options: Options) -> Model:
    """Return an old ranger's model, which does not predict until the caller has named its factors."""
    features, is_random = model.features, ranger["splitrule"].texts(optional=True) == ["extratrees"]
    # A split that lists levels proves a factor. A threshold between codes is their midpoint, unless random.
    doubtful = [at for at in features.categories if features.labels(at) is None]
    if options.levels is None:
        doubtful += [
            at
            for at, thresholds in _unlabelled_thresholds(model, set(model.feature_names)).items()
            if thresholds.min() >= 1 and (is_random or not (thresholds % 0.5).any())
        ]
    if not doubtful:
        return model
    reason = (
        f"this release of ranger does not store the levels of factors, and "
        f"{quoted(map(features.name, sorted(doubtful)), 'or', most=20)} may be one. "
        f"Give the levels of every factor or text column {_HOW_TO_GIVE}."
    )
    if all(at not in features.categories for at in doubtful):
        reason += " If there are none, or rows hold R's codes, give --levels none (levels={})."
    return model.blocked(Blocker("leaf", reason, is_absent=True))
