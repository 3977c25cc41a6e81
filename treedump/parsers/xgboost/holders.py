"""Read what the Python object around an XGBoost model adds to it: labels, early stopping and names.

A pickle holds that object itself. A file saved from a scikit-learn wrapper notes some of it in an attribute.
"""

import json
import math
import re
from dataclasses import replace

from treedump.model import Model
from treedump.parsers.boosting import booster_in, directions_in, not_fitted_error
from treedump.parsers.json_text import embedded
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.xgboost.assemble import XGBoostHolder, assemble
from treedump.parsers.xgboost.binary import read_binary
from treedump.parsers.xgboost.document import read_document
from treedump.parsers.xgboost.kinds import kind_of
from treedump.parsers.xgboost.saved import SavedXGBoost

_WRAPPERS = {"classifier": "XGBClassifier", "regressor": "XGBRegressor", "ranker": "XGBRanker"}
_BEST_ROUND_KEYS = ("best_iteration", "best_ntree_limit")


def read_file(data: bytes, options: Options) -> Model:
    """Read a file from `save_model`, with the settings of the wrapper that saved it, if one did."""
    saved = read_saved(data)
    if "scikit_learn" not in saved.attributes:
        return assemble(saved, XGBoostHolder(monotone=stored_monotone(saved)), options)
    state = embedded(saved.attributes["scikit_learn"], dict[str, object], "scikit_learn")
    noted = Record("xgboost", "attribute 'scikit_learn'", state=state)
    name = noted.text("type", "") or _WRAPPERS.get(noted.text("_estimator_type", ""), "XGBModel")
    return assemble(saved, _wrapper(replace(noted, name=name), saved), options)


def read_pickled(record: Record, options: Options) -> Model:
    """Read a pickled booster or wrapper, whose `handle` holds the saved model."""
    booster = booster_in(record)
    if not isinstance(buffer := booster.get("handle"), bytes | bytearray):
        raise not_fitted_error(record)
    saved = read_saved(bytes(buffer))
    # Up to 1.3 these are kept by the Python object alone.
    rounds = {key: str(booster.integer(key)) for key in _BEST_ROUND_KEYS if booster.get(key) is not None}
    saved = replace(
        saved,
        names=saved.names or booster.sequence("feature_names", str, []),
        types=saved.types or booster.sequence("feature_types", str, []),
        attributes=rounds | saved.attributes,
    )
    holder = XGBoostHolder(monotone=stored_monotone(saved)) if booster is record else _wrapper(record, saved)
    return assemble(saved, replace(holder, is_pickle=True), options)


def read_saved(data: bytes) -> SavedXGBoost:
    """Read a saved model in whichever of the three formats it is."""
    kind = kind_of(data)
    return read_document(data, kind) if kind in ("JSON", "UBJSON") else read_binary(data)


def _wrapper(wrapper: Record, saved: SavedXGBoost) -> XGBoostHolder:
    name, missing = wrapper.name, wrapper.number("missing", math.nan)
    classifies = "Classifier" in name or "classes_" in wrapper.state or "n_classes_" in wrapper.state
    parallel_key = "n_estimators" if "XGBRF" in name else "num_parallel_tree"
    is_before_importance_type = saved.version < (1,) and "importance_type" not in wrapper.state
    return XGBoostHolder(
        name=name,
        classifies=None if name == "XGBModel" and not classifies else classifies,
        labels=wrapper.get("classes_") if saved.version < (1, 6) else None,  # Later ones take only numbers.
        stops_at_best=_stops_at_best(wrapper, saved),
        n_parallel=saved.n_parallel or wrapper.integer(parallel_key, None),
        missing=None if math.isnan(missing) else missing,
        importance_type="weight" if is_before_importance_type else wrapper.text("importance_type", "gain"),
        monotone=stored_monotone(saved) or _declared_monotone(wrapper, saved),
    )


def _stops_at_best(wrapper: Record, saved: SavedXGBoost) -> bool:
    """Whether the wrapper's `predict` stops at the best round.

    From 1.4 it always does. Before that it needed a `best_ntree_limit` of its own, which releases too old to
    have `n_jobs` ignored.
    """
    return saved.version >= (1, 4) or (
        wrapper.integer("best_ntree_limit", 0) != 0 and "n_jobs" in wrapper.state
    )


def stored_monotone(saved: SavedXGBoost) -> list[float]:
    """Return the monotone constraints among the training parameters, which only a pickle has."""
    stored = re.findall(r'"monotone_constraints": "([^"]*)"', json.dumps(saved.config))
    return next(filter(None, map(directions_in, stored)), [])


def _declared_monotone(wrapper: Record, saved: SavedXGBoost) -> list[float]:
    """A wrapper has its constraints as text, by name, or by position."""
    match wrapper.get("monotone_constraints"):
        case None:
            return []
        case str(text):
            return directions_in(text)
        case dict(by_name):
            return [Record("", "monotone_constraints", state=by_name).number(name, 0) for name in saved.names]
    return list(wrapper.array("monotone_constraints").tolist())
