"""Pickled and live boosters and wrappers. A booster's state holds its whole text model."""

from dataclasses import replace

from treedump.model import Model
from treedump.parsers.boosting import booster_in, not_fitted_error
from treedump.parsers.lightgbm.assemble import LightGBMHolder, assemble
from treedump.parsers.lightgbm.text import read_text
from treedump.parsers.options import Options
from treedump.parsers.record import Record


def read_pickled(record: Record, options: Options) -> Model:
    booster = booster_in(record)
    is_wrapper = booster is not record
    text = booster.get("_handle") or booster.get("handle")
    if not isinstance(text, str | bytes):
        raise not_fitted_error(record)
    saved = read_text(text.encode() if isinstance(text, str) else text, options.stored_bytes or len(text))
    saved = replace(saved, format="pickle", label_lists=saved.label_lists or _label_lists(booster))
    best_iteration = booster.get("best_iteration") or 0  # Counted from 1; 0 and -1 mean none.
    holder = LightGBMHolder(name=record.name, best_round=best_iteration - 1 if best_iteration > 0 else None)
    if is_wrapper:
        labels = next((record[key] for key in ("_classes", "classes") if record.get(key) is not None), None)
        holder = replace(
            holder,
            classifies=labels is not None,
            labels=labels,
            importance_type=record.get("importance_type", "split"),
            stops_when_sure=labels is not None and bool(record.get("pred_early_stop")),
        )
    return assemble(saved, options, holder)


def _label_lists(booster: Record) -> list[list[str | int | float | bool]]:
    """The text within an old pickle lacks these."""
    return [list(labels) for labels in booster.get("pandas_categorical") or []]
