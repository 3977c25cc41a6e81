"""What stands around a model: a booster or a scikit-learn wrapper, pickled or noted in a saved file."""

import json
import re
from dataclasses import replace
from typing import Any

from treedump.errors import ModelFileError
from treedump.model import Model
from treedump.parsers.boosting import booster_in, not_fitted_error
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
    saved = _read_saved(data, options)
    if "scikit_learn" not in saved.attributes:
        return assemble(saved, XGBoostHolder(monotone=_monotone(saved, None)), options)
    try:
        state = dict(json.loads(saved.attributes["scikit_learn"]))
    except (TypeError, ValueError):
        raise ModelFileError("its attribute 'scikit_learn' is not a JSON object. It is damaged.") from None
    name = state.get("type") or _WRAPPERS.get(state.get("_estimator_type", ""), "XGBModel")
    return assemble(saved, _wrapper(str(name), state, saved), options)


def read_pickled(record: Record, options: Options) -> Model:
    booster = booster_in(record)
    is_wrapper = booster is not record
    buffer = booster.get("handle")
    if not isinstance(buffer, bytes | bytearray):
        raise not_fitted_error(record)
    saved = _read_saved(bytes(buffer), options)
    # Up to 1.3 these are kept by the Python object alone.
    rounds = {key: str(booster[key]) for key in _BEST_ROUND_KEYS if booster.get(key) is not None}
    saved = replace(
        saved,
        names=saved.names or _texts(booster.get("feature_names")),
        types=saved.types or _texts(booster.get("feature_types")),
        attributes=rounds | saved.attributes,
    )
    holder = (
        _wrapper(record.name, record.state, saved)
        if is_wrapper
        else XGBoostHolder(monotone=_monotone(saved, None))
    )
    return assemble(saved, replace(holder, is_pickle=True), options)


def _read_saved(data: bytes, options: Options) -> SavedXGBoost:
    if (kind := kind_of(data)) in ("JSON", "UBJSON"):
        return read_document(data, kind, options.stored_bytes or len(data))
    return read_binary(data)


def _texts(stored: Any) -> list[str]:
    return [] if stored is None else list(map(str, stored))


def _wrapper(name: str, state: dict[str, Any], saved: SavedXGBoost) -> XGBoostHolder:
    classifies = "Classifier" in name or "classes_" in state or "n_classes_" in state
    missing = state.get("missing")
    is_forest = "XGBRF" in name
    return XGBoostHolder(
        name=name,
        classifies=None if name == "XGBModel" and not classifies else classifies,
        labels=state.get("classes_") if saved.version < (1, 6) else None,  # Later ones take only numbers.
        stops_at_best=_stops_at_best(state, saved),
        n_parallel=state.get("n_estimators" if is_forest else "num_parallel_tree"),
        missing=float(missing) if isinstance(missing, int | float) and missing == missing else None,
        importance_type=state.get("importance_type", "weight" if saved.version < (1,) else None) or "gain",
        monotone=_monotone(saved, state.get("monotone_constraints")),
    )


def _stops_at_best(state: dict[str, Any], saved: SavedXGBoost) -> bool:
    """Up to 1.3 a wrapper went by a limit of its own, which those from before `n_jobs` never used."""
    if saved.version >= (1, 4):
        return True
    return bool(state.get("best_ntree_limit")) and "n_jobs" in state


def _monotone(saved: SavedXGBoost, declared: Any) -> list[int]:
    """From the training parameters, where they are text like "(1,0,-1)"; else as the wrapper has them."""
    if stored := re.search(r'"monotone_constraints": "([^"]*\d[^"]*)"', json.dumps(saved.config)):
        declared = stored[1]
    if isinstance(declared, dict):
        return [declared.get(name, 0) for name in saved.names]
    return [int(way) for way in re.findall(r"-?\d+", str(declared or ""))]
