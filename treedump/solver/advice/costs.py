"""Which values a counterfactual may give each feature, and what they cost."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from treedump.arguments import check_choice, feature_position
from treedump.data.labels import label_hash
from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Flags, Floats
from treedump.schema.features import in_ranges
from treedump.schema.thresholds import cast, round_down
from treedump.schema.thresholds import step as next_value
from treedump.space.axes import EXTREME, Axis, axis_of
from treedump.space.grid import Grid, formula_inputs, gridded_features
from treedump.space.numbers import STANDS_FOR_INFINITY
from treedump.space.readings import Hash, Reading, known_labels
from treedump.space.within import Limit, Within, inside, limits_of, named_by

Direction: TypeAlias = Literal["increasing", "decreasing"]
_MOST_DECIMALS = 6
_TINY = float(np.finfo(float).tiny)
_FORMULA_VALUES = 129
"""The values to try for a feature that a formula reads, where no thresholds say which ones matter."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What the caller allows, by the features' names. See `treedump.counterfactual`."""

    frozen: Collection[str | int] = ()
    directions: Mapping[Any, Direction] = field(default_factory=dict)
    within: Within | None = None
    scales: Mapping[Any, float] = field(default_factory=dict)
    steps: Mapping[Any, float] = field(default_factory=dict)
    may_be_few: bool = False
    """The data is just the rows that are asked about. If those are few, they say nothing of ranges."""


@dataclass(frozen=True, eq=False)
class Choices:
    """One feature's choices. The arrays are per cell, and NaN where it has no value that is allowed."""

    lowest: Floats
    highest: Floats
    scale: float = 1.0
    is_number: bool = True
    """Otherwise it is a category, and any change has the size 1."""
    sign: int = 0
    """1 if it may only grow, -1 if it may only shrink."""
    unlisted: float = np.inf
    """The least distance of a change that is allowed and may matter, but that no cell stands for."""

    def from_value(self, value: float, cell: int) -> tuple[Floats, Floats]:
        """The value in each cell that is nearest to this one, and its distance; infinite if there is none."""
        values = np.where(self.lowest > value, self.lowest, self.highest)
        change = values - value
        distance = (abs(change) if self.is_number else np.ones(len(values))) / self.scale
        distance[~(change * self.sign >= 0)] = np.inf
        values[cell], distance[cell] = value, 0.0
        return values, distance


def step_of(values: Floats) -> float:
    """1 for whole numbers, 0.01 for cents and so on, or 0 if the values have more decimals than are typed."""
    for decimals in range(_MOST_DECIMALS + 1 if len(values) else 0):
        if (cast(values.round(decimals), "float32") == cast(values, "float32")).all():
            return 10.0**-decimals
    return 0.0


def step_for_few(reading: Reading, values: Floats) -> float:
    """A few rows may hold round numbers by chance, so only splits that lie far apart make the step 1."""
    step, thresholds = (
        step_of(_ordinary(reading, values)),
        reading.thresholds[abs(reading.thresholds) < STANDS_FOR_INFINITY],
    )
    span = float(np.ptp(thresholds)) if len(thresholds) > 1 else 1.0
    return step if step == 1 and span >= 1 else min(step, 10.0 ** np.floor(np.log10(min(span, 1) / 10)), 0.01)


def choices_for(model: Model, rules: Rules, data: Mapping[int, Floats]) -> tuple[Grid, list[Choices]]:
    """A grid, and the choices in each of its slots.

    `data` has each feature's values in real rows.
    """
    names, source = model.feature_names, model.provenance.source

    def by_position(given: Mapping[Any, Any], what: str) -> dict[int, Any]:
        if not isinstance(given, Mapping):
            raise UsageError(f"{what} must be a dict by feature, not {given!r}.")
        return {feature_position(name, names, source): value for name, value in given.items()}

    scales, steps = by_position(rules.scales, "scales"), by_position(rules.steps, "steps")
    directions, limits = by_position(rules.directions, "directions"), limits_of(model, rules.within)
    frozen = by_position(
        dict.fromkeys([rules.frozen] if isinstance(rules.frozen, str) else rules.frozen), "frozen"
    )
    for feature, direction in directions.items():
        check_choice(f"direction of {names[feature]!r}", direction, ("increasing", "decreasing"))
    for what, given, least in (("scale", scales, _TINY), ("step", steps, 0)):
        for feature, number in given.items():
            if not isinstance(number, Real) or not least <= float(number) < np.inf:
                raise UsageError(
                    f"the {what} of {names[feature]!r} must be a positive number, not {number!r}."
                )

    axes, choices, in_formulas = [], [], formula_inputs(model)
    for feature in gridded_features(model).tolist():
        reading, limit = Reading(model, feature), limits.get(feature)
        seen = _ordinary(reading, data[feature]) if feature in data else None
        own_cells = _values_to_try(reading, seen, feature in in_formulas)
        own_cells += _missing_codes(reading) if reading.domain.labels is None else []
        axes.append(
            axis := axis_of(
                {0: reading}, values=own_cells + ([] if limit is None else named_by(reading, limit))
            )
        )
        is_allowed = _allowed(axis, limit) & (feature not in frozen and feature < model.features.count)
        sign = {"increasing": 1, "decreasing": -1}.get(directions.get(feature, ""), 0)
        if axis.cuts is not None:
            numbers = _numbers(axis, is_allowed, seen, scales.get(feature), steps.get(feature), sign)
            # A formula tells apart the numbers within one cell.
            is_finer = feature in in_formulas and feature not in frozen
            choices.append(replace(numbers, unlisted=_TINY) if is_finer else numbers)
        elif sign and axis.labels is not None:
            raise UsageError(
                f"{source}: {names[feature]!r} cannot have a direction, as it has labels. Use within."
            )
        else:
            codes, scale = (
                np.where(is_allowed & _is_real(axis, seen), axis.given[0], np.nan),
                scales.get(feature, 1.0),
            )
            # Only `data` or `within` can spell the labels of which a file keeps just the hashes.
            is_unspelled = reading.is_hashed and seen is None and limit is None and feature not in frozen
            choices.append(Choices(codes, codes, scale, False, sign, 1 / scale if is_unspelled else np.inf))
    return Grid((model,), axes), choices


def _is_real(axis: Axis, seen: Floats | None) -> Flags:
    """Per cell of a category: real rows have it or, without those, are likely to."""
    codes = axis.given[0]
    if seen is not None:
        return np.isin(codes, seen)
    if axis.labels is not None:
        return ~axis.is_unnamed
    # Codes that no set names are real if they lie among those that one does.
    return np.asarray(~axis.is_unnamed | ((codes >= 0) & (codes <= axis.readings[0].cuts().max(initial=0))))


def is_stand_in(reading: Reading, values: Floats) -> Flags:
    """Whether each number, or label's code, stands for "not known": a blank, or a code such as -999.

    Zero is always a real number, though a sparse matrix takes it for missing.
    """
    marker = reading.domain.marker
    markers = [marker] if marker and not marker[0] <= 0 <= marker[1] else []
    return np.asarray(
        np.isnan(values) | in_ranges(values, markers) | np.isin(values, _missing_codes(reading))
    )


def _missing_codes(reading: Reading) -> list[float]:
    """`Features.missing_codes` of one feature, as numbers or as the codes of its labels."""
    codes = reading.model.features.missing_codes.get(reading.feature, ())
    if not codes or reading.domain.labels is None:
        numbers = [float(code) for code in codes if not isinstance(code, str) and code != 0]
        return [*numbers, *cast(np.array(numbers), "float32").tolist()]
    known = known_labels(reading)
    labels = [Hash(label_hash(code)) if reading.is_hashed else code for code in codes]
    return [known[label] for label in labels if label in known]


def _ordinary(reading: Reading, values: Floats) -> Floats:
    return np.asarray(values[np.isfinite(values) & ~is_stand_in(reading, values)])


def _values_to_try(reading: Reading, seen: Floats | None, is_in_formula: bool) -> list[float]:
    if reading.domain.labels is not None or seen is None or not len(seen):
        return []
    if reading.domain.categories:
        return list(np.unique(seen))
    return (
        list(np.quantile(seen, np.linspace(0, 1, _FORMULA_VALUES), method="nearest")) if is_in_formula else []
    )


def _allowed(axis: Axis, limit: Limit | None) -> Flags:
    is_allowed = ~is_stand_in(axis.readings[0], axis.given[0])
    if axis.labels is not None:
        is_allowed &= [not isinstance(label, Hash) for label in axis.labels] & ~axis.is_unnamed
    else:
        is_allowed &= axis.oddness < EXTREME
    return is_allowed if limit is None else is_allowed & inside(axis, limit)


def _numbers(
    axis: Axis, is_allowed: Flags, seen: Floats | None, scale: float | None, step: float | None, sign: int
) -> Choices:
    assert axis.cuts is not None
    stretch, reading = axis.cuts.searchsorted(axis.given[0]).clip(1, len(axis.cuts) - 1), axis.readings[0]
    low, high = next_value(axis.cuts[stretch - 1], "float64", np.inf), axis.cuts[stretch]
    high = np.where(high == axis.last_plain_cut, STANDS_FOR_INFINITY, high)
    if seen is not None:
        low, high = np.maximum(low, seen.min(initial=np.inf)), np.minimum(high, seen.max(initial=-np.inf))
    if step is None:
        step = 0.0 if seen is None else step_of(seen)
    with np.errstate(all="ignore"):
        if step:
            lowest, highest = -_multiple_up_to(-low, step), _multiple_up_to(high, step)
        else:  # A float32 means the same in a column of either type.
            lowest, highest = -round_down(-low), round_down(high)
            is_kept = (lowest <= highest) & (reading.model.trees.precision == "float32")
            lowest, highest = np.where(is_kept, lowest, low), np.where(is_kept, highest, high)
    if scale is None:
        spread = reading.thresholds[abs(reading.thresholds) < STANDS_FOR_INFINITY] if seen is None else seen
        scale = (float(spread.std()) if len(spread) else 0.0) or 1.0
    is_allowed = is_allowed & (lowest <= highest)
    return Choices(
        np.where(is_allowed, lowest, np.nan) + 0.0,
        np.where(is_allowed, highest, np.nan) + 0.0,
        scale,
        True,
        sign,
    )


def _multiple_up_to(numbers: Floats, step: float) -> Floats:
    """The largest multiple of the step, as a person would type it, that is not above each number."""
    decimals, count = len(np.format_float_positional(step).split(".")[1]), np.rint(numbers / step)
    nearest = (count * step).round(decimals)
    return np.asarray(np.where(nearest <= numbers, nearest, ((count - 1) * step).round(decimals)))
