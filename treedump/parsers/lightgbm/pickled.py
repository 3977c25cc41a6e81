"""Read pickled and live LightGBM boosters and wrappers. A booster's state holds its whole text model."""

from dataclasses import replace

import msgspec

from treedump.model import Model
from treedump.parsers.boosting import booster_in, not_fitted_error
from treedump.parsers.json_text import decode, embedded
from treedump.parsers.lightgbm.assemble import LightGBMHolder, assemble
from treedump.parsers.lightgbm.text import read_text
from treedump.parsers.options import Options
from treedump.parsers.record import Record, checked_list
from treedump.schema import Label


def read_pickled(record: Record, options: Options) -> Model:
    """Read the booster's text, with what only the Python objects know: the best round and the classes."""
    booster = booster_in(record)
    text = booster.get("_handle", booster.get("handle"))
    if not isinstance(text, str | bytes):
        raise not_fitted_error(record)
    saved = read_text(text.encode(errors="surrogatepass") if isinstance(text, str) else text)
    saved = replace(saved, format="pickle", label_lists=saved.label_lists or _label_lists(booster))
    best_iteration = booster.integer("best_iteration", 0)  # Counted from 1; 0 and -1 mean none.
    holder = LightGBMHolder(name=record.name, best_round=best_iteration - 1 if best_iteration > 0 else None)
    if booster is not record:
        labels = next((record[key] for key in ("_classes", "classes") if record.get(key) is not None), None)
        setting = record.get("pred_early_stop")
        stops = (
            setting.lower() not in ("false", "-")
            if isinstance(setting, str)
            else record.flag("pred_early_stop")
        )
        holder = replace(
            holder,
            classifies=labels is not None,
            labels=labels,
            importance_type=record.text("importance_type", "split"),
            stops_when_sure=stops,
        )
    return assemble(saved, options, holder)


class _SavedFolds(msgspec.Struct):
    """What `CVBooster.save_model` writes. Each text holds only the rounds that its booster predicts with."""

    boosters: list[str]


def read_saved_folds(data: bytes, options: Options) -> Model:
    """Read the JSON file of a `CVBooster` as its pickle is read: as folds, or the one that is picked."""
    from treedump.parsers.estimators.choose import chosen_model

    texts = decode(data, _SavedFolds).boosters
    boosters = [Record("lightgbm.basic", "Booster", state={"_handle": text}) for text in texts]
    return chosen_model(boosters, options).with_provenance(format="CVBooster JSON")


def _label_lists(booster: Record) -> list[list[Label]]:
    """The booster's lists of category labels, which the text within an old pickle lacks."""
    key = "pandas_categorical"
    lists = [checked_list(one, object, booster.naming(key)) for one in booster.sequence(key, object, [])]
    return embedded(lists, list[list[Label]], key)
