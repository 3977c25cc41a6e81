"""Which values a counterfactual may give each feature, and what they cost.

Within a cell the trees do not care about the value, so only its allowed value that is nearest to the row's
own matters. Say that income is split at 30,250, a row has 24,000, the step is 500 and the scale 10,000. Then
the cell above the split costs (30,500 - 24,000) / 10,000 = 0.65.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from treedump.arguments import check_choice, feature_position
from treedump.data.labels import label_hash
from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Flags, Floats, Label
from treedump.schema.features import in_ranges
from treedump.schema.thresholds import cast, round_down
from treedump.schema.thresholds import step as next_value
from treedump.space.axes import EXTREME, Axis, axis_of
from treedump.space.grid import Grid, formula_inputs, gridded_features
from treedump.space.numbers import STANDS_FOR_INFINITY
from treedump.space.readings import Hash, Reading, known_labels
from treedump.space.within import Limit, Within, inside, limits_of, named_by, named_in_full

Direction: TypeAlias = Literal["increasing", "decreasing"]
_Value = TypeVar("_Value")
_SIGNS = {"increasing": 1, "decreasing": -1}
_MOST_DECIMALS = 6
_MOST_UNLISTED = 256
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
    """The data is just the rows that are asked about. If those are few, they do not say which values are
    usual.
    """


@dataclass(frozen=True, eq=False)
class Choices:
    """The values that one feature may change to."""

    lowest: Floats
    """Per cell: its lowest allowed value, or NaN if it has none."""
    highest: Floats
    scale: float = 1.0
    """The size of a change that costs 1."""
    is_number: bool = True
    """Otherwise it is a category, and any change has the size 1."""
    sign: int = 0
    """1 if it may only grow, -1 if it may only shrink."""
    unlisted: float = np.inf
    """The least cost of an allowed change that may matter, but that no cell stands for. It limits proofs."""

    def from_value(self, value: float, cell: int) -> tuple[Floats, Floats]:
        """For a row that has `value`, in `cell`: each cell's allowed value that is nearest to it, and its
        cost.

        The cost is infinite for a cell that has no such value.
        """
        values = np.where(self.lowest > value, self.lowest, self.highest)
        change = values - value
        distance = (abs(change) if self.is_number else np.ones(len(values))) / self.scale
        distance[~(change * self.sign >= 0)] = np.inf
        values[cell], distance[cell] = value, 0.0
        return values, distance


def _step_of(values: Floats) -> float:
    """The last decimal place that the values use: 1 for whole numbers, 0.01 for cents; 0 past six
    decimals."""
    for decimals in range(_MOST_DECIMALS + 1 if len(values) else 0):
        if (cast(values.round(decimals), "float32") == cast(values, "float32")).all():
            return 10.0**-decimals
    return 0.0


def step_for_few(reading: Reading, values: Floats) -> float:
    """The step of a feature, judged from a few rows, which may hold round numbers by chance.

    It is 1 only if the model's thresholds also span at least 1. Otherwise it is at most 0.01, and at most a
    tenth of their span.
    """
    step, thresholds = _step_of(_ordinary(reading, values)), _finite_thresholds(reading)
    span = float(np.ptp(thresholds)) if len(thresholds) > 1 else 1.0
    return step if step == 1 and span >= 1 else min(step, 10.0 ** np.floor(np.log10(min(span, 1) / 10)), 0.01)


class _Rule(NamedTuple):
    """`Rules` for one feature."""

    is_frozen: bool
    sign: int
    limit: Limit | None
    scale: float | None
    step: float | None


def choices_for(
    model: Model, rules: Rules, data: Mapping[int, Floats], unlisted: Mapping[int, list[Label]]
) -> tuple[Grid, list[Choices]]:
    """The grid to search, and the choices in each of its slots.

    `data` has features' values in real rows, and `unlisted` those rows' labels that the file does not list.
    """
    axes, choices, in_formulas = [], [], formula_inputs(model)
    for feature, rule in _by_feature(model, rules).items():
        reading, is_in_formula = Reading(model, feature), feature in in_formulas
        seen = _ordinary(reading, data[feature]) if feature in data else None
        own_cells: list[Any] = _values_to_try(reading, seen, is_in_formula)
        own_cells += _missing_codes(reading) if reading.domain.labels is None else []
        if rule.limit is None:
            own_cells += _labels_to_try(reading, unlisted.get(feature, []))
        else:
            own_cells += named_by(reading, rule.limit)
        axis = axis_of({0: reading}, values=own_cells)
        found = _categories(axis, rule, seen, own_cells) if axis.cuts is None else _numbers(axis, rule, seen)
        if axis.cuts is not None and is_in_formula and not rule.is_frozen:
            found = replace(found, unlisted=_TINY)  # A formula tells apart the numbers within one cell.
        axes.append(axis)
        choices.append(found)
    return Grid((model,), axes), choices


def _by_feature(model: Model, rules: Rules) -> dict[int, _Rule]:
    """The checked rules for each feature of the grid. A derived feature is frozen: only its inputs change."""
    names, source = model.feature_names, model.provenance.source

    def by_position(given: Mapping[Any, _Value], what: str) -> dict[int, _Value]:
        if not isinstance(given, Mapping):
            raise UsageError(f"{what} must be a dict by feature, not {given!r}.")
        return {feature_position(name, names, source): value for name, value in given.items()}

    scales, steps = by_position(rules.scales, "scales"), by_position(rules.steps, "steps")
    directions, limits = by_position(rules.directions, "directions"), limits_of(model, rules.within)
    frozen_names = [rules.frozen] if isinstance(rules.frozen, str) else rules.frozen
    frozen = {feature_position(name, names, source) for name in frozen_names}
    for feature, direction in directions.items():
        check_choice(f"direction of {names[feature]!r}", direction, tuple(_SIGNS))
    for what, given, least in (("scale", scales, _TINY), ("step", steps, 0)):
        for feature, number in given.items():
            if not isinstance(number, Real) or not least <= float(number) < np.inf:
                raise UsageError(
                    f"the {what} of {names[feature]!r} must be a positive number, not {number!r}."
                )
    return {
        feature: _Rule(
            is_frozen=feature in frozen or feature >= model.features.count,
            sign=_SIGNS[directions[feature]] if feature in directions else 0,
            limit=limits.get(feature),
            scale=scales.get(feature),
            step=steps.get(feature),
        )
        for feature in gridded_features(model).tolist()
    }


def _categories(axis: Axis, rule: _Rule, seen: Floats | None, named: list[Any]) -> Choices:
    """The choices of a feature that has labels or codes. The caller's rows or limit spell out the `named`."""
    reading, scale = axis.readings[0], rule.scale or 1.0
    if rule.sign and axis.labels is not None:
        source, name = reading.model.provenance.source, reading.model.features.name(reading.feature)
        raise UsageError(
            f"{source}: {name!r} cannot have a direction, as it has labels. "
            "List those that it may take with --within (within= in Python)."
        )
    codes = np.where(_allowed(axis, rule, named) & _is_real(axis, seen), axis.given[0], np.nan)
    is_free = not rule.is_frozen and not named_in_full(reading, rule.limit)
    unlisted = 1 / scale if is_free and _may_lack_labels(reading, codes, seen) else np.inf
    return Choices(codes, codes, scale=scale, is_number=False, sign=rule.sign, unlisted=unlisted)


def _may_lack_labels(reading: Reading, codes: Floats, seen: Floats | None) -> bool:
    """Whether a real label may be missing from the allowed `codes`, because nobody has spelled it out."""
    kind = reading.domain.categories
    if kind is None or kind.labels is None or (kind.lists_training_labels and not kind.hashed):
        return False
    if seen is None:
        return True
    return not np.isin(seen[seen >= 0] if kind.lists_training_labels else seen, codes).all()


def _labels_to_try(reading: Reading, unlisted: list[Label]) -> list[Label]:
    """Those of the unlisted labels that need cells. One stands for all, unless counters tell them apart."""
    codes, kind = reading.model.features.missing_codes.get(reading.feature, ()), reading.domain.categories
    labels = [label for label in unlisted if label not in codes]
    labels = labels[: _MOST_UNLISTED if kind and kind.keeps_hash else 1]
    return named_by(reading, labels) if labels else []


def _is_real(axis: Axis, seen: Floats | None) -> Flags:
    """Per cell of a category: whether real rows have it or, where none are given, are likely to."""
    codes = axis.given[0]
    if seen is not None:
        return np.isin(codes, seen)
    if axis.labels is not None:
        return ~axis.is_blank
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


def _finite_thresholds(reading: Reading) -> Floats:
    return reading.thresholds[abs(reading.thresholds) < STANDS_FOR_INFINITY]


def _ordinary(reading: Reading, values: Floats) -> Floats:
    return np.asarray(values[np.isfinite(values) & ~is_stand_in(reading, values)])


def _values_to_try(reading: Reading, seen: Floats | None, is_in_formula: bool) -> list[float]:
    """The values from real rows that need cells of their own: codes, and numbers that a formula reads."""
    if reading.domain.labels is not None or seen is None or not len(seen):
        return []
    if reading.domain.categories:
        return list(np.unique(seen))
    if not is_in_formula:
        return []
    return list(np.quantile(seen, np.linspace(0, 1, _FORMULA_VALUES), method="nearest"))


def _allowed(axis: Axis, rule: _Rule, named: Collection[Any] = ()) -> Flags:
    """Per cell: whether a value may change to it. Nobody can be told to take a blank, a hash or infinity."""
    is_allowed = ~is_stand_in(axis.readings[0], axis.given[0]) & (not rule.is_frozen)
    if axis.labels is not None:
        is_allowed &= [not isinstance(label, Hash) for label in axis.labels]
        is_allowed &= ~axis.is_unnamed | [label in named for label in axis.labels]
    else:
        is_allowed &= axis.oddness < EXTREME
    return is_allowed if rule.limit is None else is_allowed & inside(axis, rule.limit)


def _numbers(axis: Axis, rule: _Rule, seen: Floats | None) -> Choices:
    """The choices of a feature that holds real numbers: in each cell, its first and last allowed value."""
    scale, step = rule.scale, rule.step
    assert axis.cuts is not None
    stretch, reading = axis.cuts.searchsorted(axis.given[0]).clip(1, len(axis.cuts) - 1), axis.readings[0]
    low, high = next_value(axis.cuts[stretch - 1], "float64", np.inf), axis.cuts[stretch]
    high = np.where(high == axis.last_plain_cut, STANDS_FOR_INFINITY, high)
    if seen is not None:
        low, high = np.maximum(low, seen.min(initial=np.inf)), np.minimum(high, seen.max(initial=-np.inf))
    if step is None:
        step = 0.0 if seen is None else _step_of(seen)
    with np.errstate(all="ignore"):
        if step:
            lowest, highest = -_multiple_up_to(-low, step), _multiple_up_to(high, step)
        else:  # A float32 means the same in a column of either type.
            lowest, highest = -round_down(-low), round_down(high)
            is_kept = (lowest <= highest) & (reading.model.trees.precision == "float32")
            lowest, highest = np.where(is_kept, lowest, low), np.where(is_kept, highest, high)
    if scale is None:
        spread = _finite_thresholds(reading) if seen is None else seen
        scale = (float(spread.std()) if len(spread) else 0.0) or 1.0
    is_allowed = _allowed(axis, rule) & (lowest <= highest)
    lowest, highest = np.where(is_allowed, [lowest, highest], np.nan) + 0.0  # Adding 0 turns -0.0 into 0.0.
    return Choices(lowest, highest, scale=scale, sign=rule.sign)


def _multiple_up_to(numbers: Floats, step: float) -> Floats:
    """For each number, the largest multiple of the step that is not above it, as a person would type it."""
    decimals, count = len(np.format_float_positional(step).split(".")[1]), np.rint(numbers / step)
    nearest = (count * step).round(decimals)
    return np.asarray(np.where(nearest <= numbers, nearest, ((count - 1) * step).round(decimals)))
