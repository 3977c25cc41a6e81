"""How one model reads the numbers or labels that a caller gives for one feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.data.labels import label_codes, label_hash
from treedump.data.origin import Origin
from treedump.errors import DataError
from treedump.model import Model
from treedump.schema import UNSEEN, Categories, Flags, Floats, Ints, Label
from treedump.schema.categories import UNLISTED
from treedump.schema.features import in_ranges
from treedump.schema.thresholds import cast, step, widen

_NO_CODE = -2.0
"""It stands in place of the code of a label that a model refuses."""


@dataclass(frozen=True)
class Hash:
    """A label of which a file keeps only the hash."""

    value: int

    def __str__(self) -> str:
        return f"<the label with hash {self.value}>"


class Reading:
    """How one model reads a feature: through its `Domain`, and then in all its splits or in the
    given ones."""

    def __init__(self, model: Model, feature: int, splits: Ints | None = None) -> None:
        self.model, self.feature, self.domain = model, feature, model.features.domain(feature)
        self.splits = model.trees.splits_on(feature) if splits is None else splits
        self.is_hashed = self.domain.categories is not None and self.domain.categories.hashed

    @cached_property
    def thresholds(self) -> Floats:
        """The distinct thresholds, in rising order."""
        thresholds = self.model.trees.threshold[self.splits]
        return np.unique(thresholds[~np.isnan(thresholds)])

    @cached_property
    def members(self) -> Floats:
        """The distinct values in the category sets."""
        return np.unique(self.model.trees.set_members(self.splits)[1])

    def read(self, given: Floats) -> Floats:
        """What the splits see, when a caller gives these numbers or the labels of these codes."""
        return self.domain.read(given, self.model.trees.precision)

    def refuses(self, given: Floats) -> Flags:
        """For each number or code, whether the model's library would raise an error on it."""
        is_refused = np.isnan(given) & (not self.domain.accepts_blank)
        if self.domain.labels is not None:
            return np.asarray(is_refused | (given == _NO_CODE))
        is_infinite = np.isinf(cast(given, self.model.trees.precision))
        is_refused |= in_ranges(given, self.domain.refused)
        return is_refused if self.domain.accepts_infinity else is_refused | is_infinite

    def cuts(self) -> Floats:
        """The float64 inputs just after which a split, a marker or a refusal may treat a value
        differently."""
        if self.domain.labels is not None:
            labels = np.array(self.domain.labels, dtype=np.float64)
            return np.append(labels, np.nextafter(labels, -np.inf))
        return cuts_of([self])[1]


def splits_of(readings: Sequence[Reading]) -> tuple[Ints, Ints]:
    """All the readings' splits: the position of the reading that each belongs to, and the splits."""
    owners = np.arange(len(readings)).repeat([len(one.splits) for one in readings])
    return owners, np.concatenate([np.arange(0), *(one.splits for one in readings)])


def cuts_of(readings: Sequence[Reading]) -> tuple[Ints, Floats]:
    """`Reading.cuts` of many readings, unsorted: the position of the reading that each belongs to, and the
    cuts.

    The readings must share a model, and a domain without labels.
    """
    trees, domain = readings[0].model.trees, readings[0].domain
    owners, splits = splits_of(readings)
    has_threshold, (holders, members) = ~np.isnan(trees.threshold[splits]), trees.set_members(splits)
    # A member of a set has a cut on either side, and so does a marker or a refused range.
    cuts = np.concatenate(
        [trees.threshold[splits[has_threshold]], members, step(members, trees.precision, -np.inf)]
    )
    ranges = np.reshape([*domain.refused, *([domain.marker] if domain.marker else [])], (-1, 2))
    with np.errstate(over="ignore"):
        around = np.append(np.nextafter(ranges[:, 0], -np.inf), ranges[:, 1])
    everyone = np.arange(len(readings)).repeat(len(around))
    return (
        np.concatenate([owners[has_threshold], owners[holders], owners[holders], everyone]),
        np.append(widen(cuts) if trees.precision == "float32" else cuts, np.tile(around, len(readings))),
    )


def is_text(categories: Categories | None) -> bool:
    """Whether a feature has labels, and those are text or hashes of text."""
    return categories is not None and (
        categories.hashed or any(isinstance(one, str) for one in categories.labels or ())
    )


def known_labels(reading: Reading) -> dict[Label | Hash, int]:
    """The code of each label that the model knows. A hashed label is given as a `Hash`."""
    labels: Sequence[Any] = reading.domain.labels or ()
    return {Hash(label) if reading.is_hashed else label: code for code, label in enumerate(labels)}


def codes_of(values: NDArray[Any], reading: Reading) -> Floats:
    """The model's code for each label, or `_NO_CODE` for one that it refuses.

    The last two of `values` must be a label that no model knows, and the blank.
    """
    categories, known = reading.domain.categories, known_labels(reading)
    assert categories is not None

    def code_of(value: Any) -> float:
        """Another model's label may be one of this model's in another spelling, such as "1" for 1."""
        if categories.hashed:
            hashed = value if isinstance(value, Hash) else Hash(label_hash(value))
            return known.get(hashed, UNLISTED - hashed.value if categories.keeps_hash else UNSEEN)
        try:
            label = np.array([str(value) if isinstance(value, Hash) else value], dtype=object)
            return float(np.nan_to_num(label_codes(label, categories, "", Origin())[0], nan=UNSEEN))
        except DataError:
            return _NO_CODE

    *labels, last, _ = values.tolist()
    codes = [known[label] if label in known else code_of(label) for label in labels]
    unseen = _NO_CODE if categories.unseen == "error" else UNSEEN
    return np.array([*codes, known.get(last, unseen), np.nan], dtype=np.float64)
