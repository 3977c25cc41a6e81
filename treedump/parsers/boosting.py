"""Helpers that the parsers of XGBoost, LightGBM and CatBoost share: labels, statistics and early stopping."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.options import Options
from treedump.parsers.record import Record, checked_list
from treedump.schema import Floats, Ints, Label, Outputs, Trees, select_trees
from treedump.schema.labels import decoded
from treedump.text import listed

_ROLES = ("Model", "Classifier", "Regressor", "Ranker")
# Objectives whose gains measure the same thing in XGBoost and in LightGBM.
_SHARED_LOSSES = {
    "squared error": ("reg:squarederror", "reg:linear", "regression"),
    "log loss": ("binary:logistic", "binary:logitraw", "reg:logistic", "binary", "cross_entropy", "xentropy"),
}


def is_booster_of(record: Record, library: str, *, wrapper_mark: str) -> bool:
    """Whether the record is the library's booster, one of its scikit-learn wrappers, or a subclass of one.

    `wrapper_mark` is the part of the class name that the wrappers share, such as "XGB".
    """
    if isinstance(booster := record.get("_Booster"), Record):
        return booster.package == library
    is_model = record.name == "Booster" or (wrapper_mark in record.name and record.name.endswith(_ROLES))
    return is_model and record.package == library


def booster_in(record: Record) -> Record:
    """Return the booster inside a scikit-learn wrapper, or the record itself if it is not a wrapper."""
    return booster if isinstance(booster := record.get("_Booster"), Record) else record


def not_fitted_error(record: Record) -> ModelFileError:
    """The error for a booster or wrapper that holds no trees."""
    return ModelFileError(f"its {record.name} holds no trees: it is not fitted, or the file is damaged.")


def gain_unit(objective: str | None) -> str:
    """Name what a split's gain measures, in words that are equal only where gains can be compared."""
    loss = next((loss for loss, names in _SHARED_LOSSES.items() if objective in names), None)
    return f"reduction in {loss or f'the {objective} loss'}" if objective else "reduction in an unnamed loss"


def recorded(statistic: Floats | None) -> Floats | None:
    """Return the statistic, or None if it is all zeros, as converters write for one that they lack."""
    return statistic if statistic is not None and statistic.any() else None


def recorded_gain(gain: Floats | None, left: Ints) -> Floats | None:
    """The gains, unless they are placeholder zeros. Zeros are right for a model that has no splits."""
    return gain if (left == -1).all() else recorded(gain)


def up_to_best_round(trees: Trees, best_round: int | None, options: Options) -> tuple[Trees, list[str]]:
    """Return the trees that an early-stopped model predicts with, and a note if the file has more."""
    n_rounds = int(trees.round.max()) + 1
    if best_round is None or best_round + 1 >= n_rounds:
        return trees, []
    if options.trees == "all":
        note = (
            f"Results use all {n_rounds:,} rounds, though the model itself predicts with only the first "
            f"{best_round + 1:,}."
        )
        return trees, [note]
    note = (
        f"Results use the first {best_round + 1:,} of {n_rounds:,} rounds, because the model predicts up to "
        "its "
        'best round. To use them all, give --trees all (trees="all" in Python).'
    )
    return select_trees(trees, np.flatnonzero(trees.round <= best_round)), [note]


def unused_hints(options: Options, *, needs_objective: bool = False) -> list[str]:
    """Return a note that names the hints for dumps which were given, though this file does not need them."""
    names = ("base_score", "num_class") if needs_objective else ("objective", "base_score", "num_class")
    given = [name for name in names if getattr(options, name) is not None]
    return (
        [f"The file records its own settings, so the given {listed(given)} had no effect."] if given else []
    )


def newer_release_note(release: str) -> str:
    """The note for a file whose fields are all known, but whose release may give them another meaning."""
    return f"{release} is newer than any that treedump was tested with. Check a few scores against it."


def numbered_classes(outputs: Outputs) -> Outputs:
    """Return the outputs as a classifier's, with classes 0, 1 and so on.

    One output stands for two classes.
    """
    return replace(outputs, classes=(tuple(range(max(2, outputs.count))),), placeholder_classes=True)


def with_labels(outputs: Outputs, stored: object) -> Outputs:
    """Return the outputs with the stored class labels, if those fit.

    A model that saw only one class in training still has two columns of scores, so the spare one gets a
    made-up name.
    """
    labels = [] if stored is None else checked_list(stored, object, "its set of class labels")
    if len(outputs.classes) != 1 or not 0 < len(labels) <= len(outputs.classes[0]):
        return outputs
    spare = [f"(no class {number})" for number in outputs.classes[0][len(labels) :]]
    return replace(outputs, classes=((*map(_label, labels), *spare),), placeholder_classes=False)


def directions_in(text: str) -> list[float]:
    """Parse monotone constraints as the libraries spell them, such as "(1,0,-1)"."""
    return [float(way) for way in re.findall(r"-?[0-9]+", text)]


def monotone_directions(directions: Sequence[float], n_features: int, n_outputs: int) -> dict[int, int]:
    """Map each constrained feature to 1 (rising) or -1 (falling).

    With several outputs there are none: a constraint on each raw output says nothing about a softmax of them.
    """
    if n_outputs > 1:
        return {}
    return {feature: 1 if way > 0 else -1 for feature, way in enumerate(directions[:n_features]) if way}


def _label(label: object) -> Label:
    if isinstance(label, str | int | float):
        return label
    return decoded(label, "a class label") if isinstance(label, bytes) else str(label)
