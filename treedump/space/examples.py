"""Turn rows of cells into rows for people: dicts by feature name, which the original library can score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treedump.data.labels import labels_for
from treedump.schema import UNSEEN, Features, Ints
from treedump.schema.features import in_ranges
from treedump.space.grid import Grid
from treedump.space.readings import Hash


def filler_row(features: Features, names: Sequence[str]) -> dict[str, Any]:
    """For each input feature, by name, a value that the model accepts. It stands wherever no tree reads the
    feature.
    """
    row: dict[str, Any] = dict.fromkeys(names, 0.0)
    for feature, kind in features.categories.items():
        if feature < features.count and kind.labels is not None:
            label = labels_for(np.array([UNSEEN if kind.hashed else 0]), kind)[0]
            row[names[feature]] = kind.text(0) if kind.may_be_misplaced else label
    for feature, ranges in features.refused.items():
        if feature < features.count and feature not in features.categories:
            tries = np.array([0.0, 1.0, *(end + step for pair in ranges for end in pair for step in (-1, 1))])
            row[names[feature]] = float(tries[in_ranges(tries, ranges).argmin()])
    return row


def example_rows(grid: Grid, cells: Ints, names: dict[int, str]) -> list[dict[str, Any]]:
    """An input from each row of cells, as a dict with an entry for each slot that `names` names."""

    def spelled(slot: int, cell: int) -> Any:
        value = grid.axes[slot].value(cell)
        return str(value) if isinstance(value, Hash) else value

    return [{name: spelled(slot, row[slot]) for slot, name in names.items()} for row in cells.tolist()]
