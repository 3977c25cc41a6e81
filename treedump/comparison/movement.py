"""How far two models' scores are apart on given rows, and which labels flip."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from treedump.comparison.gaps import side_by_side
from treedump.comparison.matching import Matching, shared_positions
from treedump.data.dataset import Dataset
from treedump.errors import DataError
from treedump.model import Model
from treedump.schema import Floats, Ints, Label
from treedump.space.axes import is_text

_ROWS_PER_FLIP = 10


@dataclass(frozen=True, kw_only=True)
class Flip:
    """Rows whose label changes in one way."""

    before: Label
    after: Label
    count: int
    first_rows: tuple[int, ...]
    """The positions of up to ten of them in the data, from 0."""


@dataclass(frozen=True, kw_only=True)
class Movement:
    """How far scores move on given rows. A row's move is the largest among its scores."""

    n_rows: int
    mean: float
    largest: float
    largest_row: int
    """Its position in the data, from 0."""
    flips: tuple[Flip, ...] | None
    """The commonest first. None unless both models classify."""


def measure_movement(a: Model, b: Model, matching: Matching, data: Dataset) -> Movement:
    a, b = (
        _reading_like(a, b, matching, matching.in_a, matching.in_b),
        _reading_like(b, a, matching, matching.in_b, matching.in_a),
    )
    n_rows, total, largest, largest_row = 0, 0.0, -1.0, 0
    counts: Counter[tuple[Label, Label]] = Counter()
    first_rows: dict[tuple[Label, Label], list[int]] = {}
    for moves, flipped in a.map_batches(partial(_moves, a, b), data):
        if len(moves) and moves.max() > largest:
            largest, largest_row = float(moves.max()), n_rows + int(moves.argmax())
        for row, change in flipped:
            counts[change] += 1
            if counts[change] <= _ROWS_PER_FLIP:
                first_rows.setdefault(change, []).append(n_rows + row)
        n_rows, total = n_rows + len(moves), total + float(moves.sum())
    if not n_rows:
        raise DataError("the data has no rows.")
    flips = tuple(
        Flip(before=before, after=after, count=count, first_rows=tuple(first_rows[before, after]))
        for (before, after), count in counts.most_common()
    )
    return Movement(
        n_rows=n_rows,
        mean=total / n_rows,
        largest=largest,
        largest_row=largest_row,
        flips=flips if _both_classify(a, b) else None,
    )


def _both_classify(a: Model, b: Model) -> bool:
    if a.blocker("label") or b.blocker("label"):
        return False
    return bool(a.outputs.classes) and len(a.outputs.classes) == len(b.outputs.classes)


def _moves(a: Model, b: Model, batch: Dataset) -> tuple[Floats, list[tuple[int, tuple[Label, Label]]]]:
    """Each row's move, and the rows whose label changes, with the label before and after."""
    scores = [model.predict(batch) for model in (a, b)]
    first, second = side_by_side(*scores)
    moves = np.where(first == second, 0, abs(first - second)).max(axis=1)
    if not _both_classify(a, b):
        return moves, []
    # Numbered classes stand for the other model's labels.
    classes = [
        (other if one.placeholder_classes else one).classes
        for one, other in ((a.outputs, b.outputs), (b.outputs, a.outputs))
    ]
    before, after = (
        replace(model.outputs, classes=labels).labels(one)
        for one, model, labels in zip(scores, (a, b), classes, strict=True)
    )
    is_flipped = (before.astype(object) != after.astype(object)) & (before.astype(str) != after.astype(str))
    changes = zip(before[is_flipped].tolist(), after[is_flipped].tolist(), strict=True)
    return moves, list(zip(np.nonzero(is_flipped)[0].tolist(), changes, strict=True))


def _reading_like(model: Model, other: Model, matching: Matching, own: Ints, others: Ints) -> Model:
    """Let a model read the same table as the other: by the shared names, and with the other's text labels."""
    features = model.features
    if other.features.has_real_names:
        names = tuple(matching.names[shared] for shared in shared_positions(own).tolist())
        features = replace(features, names=names, placeholder_names=False)
    categories, own_of_theirs = dict(features.categories), own[shared_positions(others)]
    for theirs, labelled in other.features.categories.items():
        feature = int(own_of_theirs[theirs]) if theirs < other.features.count else -1
        if feature >= 0 and is_text(labelled) and features.labels(feature) is None:
            categories[feature] = labelled
    return replace(model, features=replace(features, categories=categories))
