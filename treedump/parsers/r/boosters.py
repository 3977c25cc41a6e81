"""The packages xgboost and lightgbm, whose objects hold the bytes of their libraries' own formats."""

from dataclasses import replace

from treedump.errors import ModelFileError
from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.r.objects import RObject


def read_xgboost(fit: RObject, options: Options) -> Model:
    """Return an `xgb.Booster`, which is a list up to 1.7, and later a pointer with attributes."""
    from treedump.parsers.xgboost.assemble import XGBoostHolder, assemble
    from treedump.parsers.xgboost.holders import read_saved, stored_monotone

    saved = read_saved(_model_bytes(fit.state if fit.altrep else fit["raw"]))
    saved = replace(saved, names=saved.names or fit["feature_names"].texts(optional=True))
    if fit["best_iteration"]:
        best_round = fit["best_iteration"].integer() - 1
        saved = replace(saved, attributes=saved.attributes | {"best_iteration": str(best_round)})
    labels = fit.attribute("metadata")["y_levels"].texts(optional=True) or None
    holder = XGBoostHolder(
        name="xgb.Booster",
        classifies=True if labels else None,
        labels=labels,
        stops_at_best=True,
        importance_type="total_gain",
        monotone=stored_monotone(saved),
    )
    return _noting_gain(assemble(saved, holder, options), "xgb.importance")


def read_lightgbm(fit: RObject, options: Options) -> Model:
    """Return an `lgb.Booster`, which holds LightGBM's text format."""
    from treedump.parsers.lightgbm.assemble import LightGBMHolder, assemble
    from treedump.parsers.lightgbm.text import read_text

    saved = read_text(_model_bytes(fit["raw"]).rstrip(b"\0"))
    best = fit["best_iter"].number() if fit["best_iter"] else 0  # From 1; -1 and NA mean none.
    labels = fit["data_processor"]["factor_levels"].texts(optional=True) or None
    holder = LightGBMHolder(
        name="lgb.Booster",
        best_round=fit["best_iter"].integer() - 1 if best > 0 else None,
        classifies=True if labels else None,
        labels=labels,
        importance_type="gain",
    )
    return _noting_gain(assemble(saved, options, holder), "lgb.importance")


def _model_bytes(stored: RObject) -> bytes:
    if not stored or (stored.is_list and not stored.elements()):
        raise ModelFileError(
            "its booster was saved without its trees. Save it with xgb.save or lgb.save, from the session "
            "that trained it."
        )
    return stored.raw()


def _noting_gain(model: Model, function: str) -> Model:
    note = f"The Gain of R's {function} is total_gain, scaled to sum to 1."
    return model.with_provenance(default_importance_note=note)
