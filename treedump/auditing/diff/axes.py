"""Cut one feature's values into cells, so that every split of either model treats a cell as a whole."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treedump.auditing.diff.values import Inputs, representatives
from treedump.errors import DataError
from treedump.model import Model
from treedump.schema import UNSEEN, Categories, Features, Flags, Floats, Ints, Precision
from treedump.schema.arrays import spans
from treedump.schema.thresholds import cast, step, widen
from treedump.tables.cityhash import category_hash
from treedump.tables.labels import label_codes, labels_for
from treedump.tables.origin import Origin
from treedump.tables.rows import read_rows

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
class Axis:
    """The cells that both models accept. The ordinary ones come first, and then missing or extreme ones."""

    values: list[Any]
    """An input from each cell, in the caller's terms."""
    seen: list[Floats]
    """For each model that has the feature, what its splits see in each cell."""
    cuts: Floats | None
    """The ends of the cells, where they are stretches of numbers."""
    plain: Ints
    """The ordinary cells that are wide enough to hold a short number. Empty if the models share no label."""
    left_out: frozenset[str]
    """The kinds of input that are outside the comparison."""
    is_by_code: bool
    """One model takes text labels, and the other their positions."""


def for_float64(thresholds: Floats, precision: Precision) -> Floats:
    return widen(thresholds) if precision == "float32" else thresholds


def is_text(categories: Categories) -> bool:
    return categories.hashed or any(isinstance(label, str) for label in categories.labels or ())


def build_axis(uses: list[Use], inputs: Inputs | None, zero_band: float) -> Axis:
    """`zero_band` is the size up to which inputs other than 0 are left out."""
    labelled = [use for use in uses if use.labels is not None]
    has_text = any(use.categories and is_text(use.categories) for use in labelled)
    is_whole, cuts = any(use.categories for use in uses), None
    is_wide: Flags | bool = True
    if has_text:
        values, is_ordinary = _labels(labelled)
        codes = {use: _codes(values, use) for use in labelled}
        given = [codes.get(use, codes[labelled[0]]) for use in uses]
    else:
        if is_whole:
            numbers, is_ordinary = _whole_numbers(uses, inputs)
        else:
            cuts = _all_cuts(uses, zero_band)
            numbers, is_ordinary = _real_numbers(cuts, inputs, zero_band)
            is_wide = ~np.isclose(numbers, np.roll(numbers, 1), rtol=1e-5, atol=0)
        values, is_known = numbers.tolist(), np.ones(len(numbers), dtype=np.bool_)
        given = [_codes(values, use) if use in labelled else (numbers, is_known) for use in uses]

    given = [(_filled(use, numbers), is_known) for use, (numbers, is_known) in zip(uses, given, strict=True)]
    refusals = [_refusals(use, *one) for use, one in zip(uses, given, strict=True)]
    is_accepted = ~np.any([refused for one in refusals for refused in one.values()], axis=0)
    kept = np.concatenate([np.flatnonzero(is_accepted & part) for part in (is_ordinary, ~is_ordinary)])
    left_out = {kind for one in refusals for kind, refused in one.items() if refused.any()}
    known = {label for use in labelled for label in use.labels or ()}
    if lost := [values[cell] for cell in np.flatnonzero(~is_accepted) if values[cell] in known]:
        left_out.add(f"labels that only one knows (such as {lost[0]!r})")
    if is_whole and len(labelled) < len(uses):
        left_out.add(f"codes that are not whole numbers{' from -1 to 255' * _wraps(uses)}")
    return Axis(
        values=[values[cell] for cell in kept.tolist()],
        seen=[_seen(use, numbers[kept]) for use, (numbers, _) in zip(uses, given, strict=True)],
        cuts=cuts,
        plain=np.flatnonzero((is_ordinary & is_wide)[kept]),
        left_out=frozenset(left_out),
        is_by_code=has_text and len(labelled) < len(uses),
    )


def _all_cuts(uses: list[Use], zero_band: float) -> Floats:
    cuts = np.concatenate([[0.0], *map(_cuts, uses)])
    beyond = 2 * cuts[abs(cuts) < _ORDINARY[1]].max() + 1
    band = [*np.nextafter([-zero_band, 0], -np.inf), zero_band] if zero_band else []
    return np.unique(np.concatenate([cuts, [beyond], _FAR_CUTS, band]))


def _real_numbers(cuts: Floats, inputs: Inputs | None, zero_band: float) -> tuple[Floats, Flags]:
    numbers = representatives(cuts, inputs)
    numbers = np.append(numbers[(numbers == 0) | (abs(numbers) > zero_band)], np.nan)
    return numbers, (numbers == 0) | ((abs(numbers) > _ORDINARY[0]) & (abs(numbers) < _ORDINARY[1]))


def _whole_numbers(uses: list[Use], inputs: Inputs | None) -> tuple[Floats, Flags]:
    """Codes or numeric labels. A fraction is no category, and each library rounds it in its own way."""
    cuts = np.floor(np.concatenate([[-1.0], *map(_cuts, uses)]))
    cuts = cuts[abs(cuts) < _ORDINARY[1]]
    numbers = representatives(np.unique([*cuts, cuts.max() + 1, *[255] * _wraps(uses)]), inputs)
    if _wraps(uses):
        numbers = numbers[(numbers >= -1) & (numbers <= 255)]
    named = np.concatenate([_named_values(use) for use in uses if use.categories])
    numbers = np.append(np.union1d(numbers, named), np.nan)
    return numbers, (numbers >= 0) | np.isin(numbers, named)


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


def _labels(uses: list[Use]) -> tuple[list[Any], Flags]:
    """Every label of either model, one that neither knows, and a missing value."""
    labels = list(dict.fromkeys(label for use in uses if not use.is_hashed for label in use.labels or ()))
    hashes = dict.fromkeys(label for use in uses if use.is_hashed for label in use.labels or ())
    if hashes:
        labels += [text for text in map(str, _LIKELY_LABELS) if category_hash(text) in hashes]
        for label in labels:
            hashes.pop(category_hash(str(label)), None)
    unseen = labels_for(np.array([UNSEEN]), Categories(labels=tuple(map(str, labels))))[0]
    values = [*labels, unseen, *map(Hash, hashes), np.nan]
    return values, np.arange(len(values)) < max(len(labels), 1)


def _codes(values: list[Any], use: Use) -> tuple[Floats, Flags]:
    """The codes that the model gives these labels, and which of them it accepts."""
    assert use.categories is not None
    known = {Hash(label) if use.is_hashed else label: code for code, label in enumerate(use.labels or ())}
    codes, is_accepted = np.full(len(values), np.nan), np.ones(len(values), dtype=np.bool_)
    for cell, value in enumerate(values):
        try:
            label = np.array([str(value) if isinstance(value, Hash) else value], dtype=object)
            codes[cell] = (
                known[value] if value in known else label_codes(label, use.categories, "", Origin())[0]
            )
        except DataError:
            is_accepted[cell] = False
    return codes, is_accepted


def _filled(use: Use, given: Floats) -> Floats:
    return np.where(np.isnan(given), use.model.features.fills.get(use.feature, np.nan), given)


def _refusals(use: Use, given: Floats, is_known: Flags) -> dict[str, Flags]:
    features, narrowed = use.model.features, cast(given, use.model.trees.precision)
    refusals = {"unknown labels": ~is_known}
    if features.rejects_missing is not None and features.rejects_missing[use.feature]:
        refusals["missing values"] = np.isnan(narrowed) & is_known
    if features.rejects_infinity is not None and features.rejects_infinity[use.feature]:
        refusals["infinite values"] = np.isinf(narrowed)
    return refusals


def _seen(use: Use, given: Floats) -> Floats:
    """Read numbers or codes just as prediction does."""
    marker = use.model.features.missing_markers.get(use.feature)
    alone = Features(
        count=1,
        categories={0: replace(use.categories, labels=None)} if use.categories else {},
        missing_markers={0: marker} if marker else {},
    )
    rows = read_rows(given[:, None], alone, use.model.trees, wanted=np.array([0]))
    return rows.values[:, 0].astype(np.float64)
