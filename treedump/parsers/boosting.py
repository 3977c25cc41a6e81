"""What the parsers of the boosting libraries say and do alike."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.options import Options
from treedump.parsers.record import Record, checked_list
from treedump.schema import Floats, Ints, Label, Outputs, Trees, select_trees
from treedump.schema.labels import decoded

_ROLES = ("Model", "Classifier", "Regressor", "Ranker")
# Objectives whose gains measure the same thing in XGBoost and in LightGBM.
_SHARED_LOSSES = {
    "squared error": ("reg:squarederror", "reg:linear", "regression"),
    "log loss": ("binary:logistic", "binary:logitraw", "reg:logistic", "binary", "cross_entropy", "xentropy"),
}


def is_booster_of(record: Record, library: str, *, wrapper_mark: str) -> bool:
    """Whether this is the library's booster, one of its wrappers, or a class of the user's made from one."""
    if isinstance(booster := record.get("_Booster"), Record):
        return booster.package == library
    is_model = record.name == "Booster" or (wrapper_mark in record.name and record.name.endswith(_ROLES))
    return is_model and record.package == library


def booster_in(record: Record) -> Record:
    """A wrapper's booster; otherwise the record itself."""
    return booster if isinstance(booster := record.get("_Booster"), Record) else record


def not_fitted_error(record: Record) -> ModelFileError:
    return ModelFileError(f"its {record.name} holds no trees: it is not fitted, or the file is damaged.")


def gain_unit(objective: str | None) -> str:
    loss = next((loss for loss, names in _SHARED_LOSSES.items() if objective in names), None)
    return f"reduction in {loss or f'the {objective} loss'}" if objective else "reduction in an unnamed loss"


def recorded(statistic: Floats | None) -> Floats | None:
    """Files that were converted from another format hold zeros in place of statistics."""
    return statistic if statistic is not None and statistic.any() else None


def recorded_gain(gain: Floats | None, left: Ints) -> Floats | None:
    """The gains, unless they are placeholder zeros. Zeros are right for a model that has no splits."""
    return gain if (left == -1).all() else recorded(gain)


def up_to_best_round(trees: Trees, best_round: int | None, options: Options) -> tuple[Trees, list[str]]:
    """The trees that a model which stops at its best round predicts with, and a note if that is not all."""
    n_rounds = int(trees.round.max()) + 1
    if best_round is None or best_round + 1 >= n_rounds:
        return trees, []
    if options.trees == "all":
        return trees, [f"All {n_rounds} rounds are used; the saved model stops after {best_round + 1}."]
    note = (
        f"Only the first {best_round + 1} of {n_rounds} rounds are used, as the saved model stops at its "
        'best round; trees="all" keeps the rest.'
    )
    return select_trees(trees, np.flatnonzero(trees.round <= best_round)), [note]


def unused_hints(options: Options, *, needs_objective: bool = False) -> list[str]:
    """A note on the hints that were given for a file which records such things itself."""
    names = ("base_score", "num_class") if needs_objective else ("objective", "base_score", "num_class")
    given = [name for name in names if getattr(options, name) is not None]
    return [f"Ignored, as the file records its own: {', '.join(given)}."] if given else []


def numbered_classes(outputs: Outputs) -> Outputs:
    """Make a classifier: the outputs are classes 0, 1 and so on, or a lone one is the second of two."""
    return replace(outputs, classes=(tuple(range(max(2, outputs.count))),), placeholder_classes=True)


def with_labels(outputs: Outputs, stored: Any) -> Outputs:
    """Name the classes, if the stored labels fit them. A lone class in training still gets two columns."""
    labels = [] if stored is None else checked_list(stored, object, "its set of class labels")
    if len(outputs.classes) != 1 or not 0 < len(labels) <= len(outputs.classes[0]):
        return outputs
    spare = [f"(no class {number})" for number in outputs.classes[0][len(labels) :]]
    return replace(outputs, classes=((*map(_label, labels), *spare),), placeholder_classes=False)


def directions_in(text: str) -> list[float]:
    """Monotone constraints as the libraries spell them, such as "(1,0,-1)"."""
    return [float(way) for way in re.findall(r"-?[0-9]+", text)]


def monotone_directions(directions: Sequence[float], n_features: int, n_outputs: int) -> dict[int, int]:
    """Constraints bind each raw output, which says nothing about a score made from several."""
    if n_outputs > 1:
        return {}
    return {feature: 1 if way > 0 else -1 for feature, way in enumerate(directions[:n_features]) if way}


def _label(label: object) -> Label:
    if isinstance(label, str | int | float):
        return label
    return decoded(label, "a class label") if isinstance(label, bytes) else str(label)
