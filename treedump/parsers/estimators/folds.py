"""Recognise the models of a cross-validation, as `cross_validate`, `lightgbm.cv` or a loop leaves them."""

import numpy as np

from treedump.errors import damaged_file
from treedump.parsers.estimators.find import Place
from treedump.parsers.record import checked_array, checked_list
from treedump.schema import Blocker, Ints


def are_folds(places: list[Place]) -> bool:
    """Whether the models are of one class, and their places differ only by one number."""
    if len({(place.value.name, len(place.path)) for place in places}) > 1:
        return False
    if any(isinstance(layer, Blocker) for layer in places[0].layers):  # They are the parts of some estimator.
        return False
    varying = [keys for keys in zip(*(place.path for place in places), strict=True) if len(set(keys)) > 1]
    return len(varying) == 1 and len(set(varying[0])) == len(places) and all(map(str.isdecimal, varying[0]))


def fold_rows(root: object, n_folds: int) -> tuple[list[Ints | None], list[Ints | None]]:
    """Return the positions of each fold's training rows and test rows, if `return_indices=True` kept them."""
    indices = root.get("indices") if isinstance(root, dict) else None
    if not isinstance(indices, dict) or indices.keys() != {"train", "test"}:
        return [None] * n_folds, [None] * n_folds
    return _positions(indices["train"], n_folds), _positions(indices["test"], n_folds)


def _positions(stored: object, n_folds: int) -> list[Ints | None]:
    what = "the 'indices' of its folds"
    found = [checked_array(one, "integers", (None,), what) for one in checked_list(stored, object, what)]
    if len(found) != n_folds or any(not len(one) or one.min() < 0 for one in found):
        raise damaged_file(f"{what} are not the rows of {n_folds:,} models")
    return [one.astype(np.int64) for one in found]
