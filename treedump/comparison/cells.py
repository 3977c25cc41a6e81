"""Cut one feature's values into cells, so that every split of either model treats a cell as a whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treedump.comparison.exclusions import Exclusion, Which
from treedump.comparison.values import representatives
from treedump.data.cityhash import category_hash
from treedump.data.labels import labels_for
from treedump.model import Model
from treedump.schema import UNSEEN, Categories, Flags, Floats, Ints, Precision
from treedump.schema.arrays import spans
from treedump.schema.thresholds import Inputs, step, widen

_LARGEST32, _LARGEST64 = float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)
# Where float32 overflows, and where float64 ends.
_FAR_CUTS = np.array([-np.inf, *widen([-np.inf, _LARGEST32]), _LARGEST64, np.inf])
_ORDINARY = (1e-30, 1e30)
_LIKELY_LABELS = range(256)
"""A hash cannot be reversed, but the commonest labels of all are small numbers."""


@dataclass(frozen=True, eq=False)
class Use:
    """How one model reads a feature."""

    model: Model
    which: Which
    feature: int
    splits: Ints
    thresholds: Floats
    """Those splits' thresholds, as they apply to a float64 input."""

    @property
    def categories(self) -> Categories | None:
        return self.model.features.categories.get(self.feature)

    @property
    def labels(self) -> tuple[Any, ...] | None:
        return self.model.features.labels(self.feature)

    @property
    def is_hashed(self) -> bool:
        return self.categories is not None and self.categories.hashed


@dataclass(frozen=True)
class Hash:
    """A label of which a file keeps only the hash."""

    value: int

    def __str__(self) -> str:
        return f"<the label with hash {self.value}>"


@dataclass(frozen=True, eq=False, kw_only=True)
class Cells:
    """An input from each cell, in the caller's terms. The last one is missing."""

    values: list[Any]
    is_ordinary: Flags
    """Neither missing, nor unseen, nor of an extreme size."""
    is_wide: Flags | bool = True
    """The cell has room for a short number."""
    cuts: Floats | None = None
    """The ends of the cells, where they are stretches of numbers."""
    are_text: bool = False
    left_out: tuple[Exclusion, ...] = ()


def for_float64(thresholds: Floats, precision: Precision) -> Floats:
    return widen(thresholds) if precision == "float32" else thresholds


def is_text(categories: Categories) -> bool:
    return categories.hashed or any(isinstance(label, str) for label in categories.labels or ())


def cells_of(uses: list[Use], inputs: Inputs | None) -> Cells:
    categories = [use.categories for use in uses if use.categories]
    if any(map(is_text, categories)):
        return _labels([use for use in uses if use.labels is not None])
    return _whole_numbers(uses, inputs) if categories else _real_numbers(uses, inputs)


def _real_numbers(uses: list[Use], inputs: Inputs | None) -> Cells:
    """Where one model parts numbers that the other reads as 0, only 0 stands for them."""
    cuts = np.concatenate(list(map(_cuts, uses)))
    left_out = _narrow_scaling(uses) + (_rounded_integers(uses, cuts) if inputs != "float32" else ())
    coarser = max(uses, key=lambda use: use.model.features.zero_band)
    band = coarser.model.features.zero_band
    if parts_band := band and ((-band <= cuts) & (cuts < band)).any():
        left_out += (Exclusion(f"nonzero numbers within {band:.0e} of 0", coarser.which, "reads as 0"),)
        cuts = np.append(cuts, [*np.nextafter([-band, 0], -np.inf), band])
    beyond = 2 * cuts[abs(cuts) < _ORDINARY[1]].max(initial=0) + 1
    cuts = np.unique(np.concatenate([cuts, [0.0, beyond], _FAR_CUTS]))
    numbers = representatives(cuts, inputs)
    if parts_band:
        numbers = numbers[(numbers == 0) | (abs(numbers) > band)]
    numbers = np.append(numbers, np.nan)
    sizes = abs(numbers)
    with np.errstate(over="ignore"):
        is_narrow = np.diff(numbers, prepend=np.nan) <= 1e-5 * sizes
    return Cells(
        values=numbers.tolist(),
        is_ordinary=(sizes == 0) | ((sizes > _ORDINARY[0]) & (sizes < _ORDINARY[1])),
        is_wide=~is_narrow,
        cuts=cuts,
        left_out=left_out,
    )


def _narrow_scaling(uses: list[Use]) -> tuple[Exclusion, ...]:
    """A scaler is folded into the thresholds as it works on float64 rows."""
    scalings = [use.model.features.scalings.get(use.feature) for use in uses]
    if scalings[0] == scalings[-1]:
        return ()
    which = uses[0 if scalings[0] else -1].which
    return (Exclusion("float32 columns within rounding of a threshold", which, "scales in float32"),)


def _rounded_integers(uses: list[Use], cuts: Floats) -> tuple[Exclusion, ...]:
    """If just one model rounds an array of integers to float32, that shows at cuts beyond 2**24."""
    narrowing = [use for use in uses if use.model.features.narrows_integers]
    if len(narrowing) != 1:
        return ()
    large = cuts[(abs(cuts) >= 2**24) & (abs(cuts) < 2.0**64)]
    if not len(large) or (widen(large) == large).all():
        return ()
    return (Exclusion("integer arrays with values above 2**24", narrowing[0].which, "rounds to float32"),)


def _whole_numbers(uses: list[Use], inputs: Inputs | None) -> Cells:
    """Codes or numeric labels. A fraction is no category, and each library rounds it in its own way."""
    cuts, wraps = np.floor(np.concatenate([[-1.0], *map(_cuts, uses)])), _wraps(uses)
    cuts = cuts[abs(cuts) < _ORDINARY[1]]
    numbers = representatives(np.unique([*cuts, cuts.max() + 1, *[255] * wraps]), inputs)
    if wraps:
        numbers = numbers[(numbers >= -1) & (numbers <= 255)]
    named = np.concatenate([_named_values(use) for use in uses if use.categories])
    numbers = np.append(np.union1d(numbers, named), np.nan)
    fractions = Exclusion("codes that are not whole numbers" + " from -1 to 255" * wraps)
    return Cells(
        values=numbers.tolist(),
        is_ordinary=(numbers >= 0) | np.isin(numbers, named),
        left_out=(fractions,) if any(use.labels is None for use in uses) else (),
    )


def _labels(uses: list[Use]) -> Cells:
    """Every label of either model, one that neither knows, and a missing value."""
    labels = list(dict.fromkeys(label for use in uses if not use.is_hashed for label in use.labels or ()))
    hashes = dict.fromkeys(label for use in uses if use.is_hashed for label in use.labels or ())
    if hashes:
        labels += [text for text in map(str, _LIKELY_LABELS) if category_hash(text) in hashes]
        for label in labels:
            hashes.pop(category_hash(str(label)), None)
    unseen = labels_for(np.array([UNSEEN]), Categories(labels=tuple(map(str, labels))))[0]
    values = [*labels, unseen, *map(Hash, hashes), np.nan]
    return Cells(values=values, is_ordinary=np.arange(len(values)) < max(len(labels), 1), are_text=True)


def _wraps(uses: list[Use]) -> bool:
    return any(use.categories and use.categories.rounding == "byte" and use.labels is None for use in uses)


def _named_values(use: Use) -> Floats:
    """The feature's numeric labels, or else the members of its sets."""
    trees = use.model.trees
    if use.labels is not None or trees.sets is None or trees.category_set is None:
        return np.array(use.labels or (), dtype=np.float64)
    sets = np.setdiff1d(trees.category_set[use.splits], -1)
    starts = trees.sets.offsets[sets]
    return np.unique(trees.sets.values[spans(starts, trees.sets.offsets[sets + 1] - starts)])


def _cuts(use: Use) -> Floats:
    """The float64 inputs after which one model may change its mind."""
    trees, named = use.model.trees, _named_values(use)
    if use.labels is not None:
        return np.concatenate([named, step(named, "float64", -np.inf)])
    cuts = use.thresholds[~np.isnan(use.thresholds)]
    if len(named):
        around = np.concatenate([named, step(named, trees.precision, -np.inf)])
        cuts = np.concatenate([cuts, for_float64(around, trees.precision)])
    if marker := use.model.features.missing_markers.get(use.feature):
        return np.append(cuts, [np.nextafter(marker[0], -np.inf), marker[1]])
    return cuts
