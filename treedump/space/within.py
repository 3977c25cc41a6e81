"""Narrow a grid to the ranges and labels that a caller gives as `within`."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from treedump.arguments import feature_position
from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Flags, Label
from treedump.schema.thresholds import cast
from treedump.space.axes import Axis, axis_of
from treedump.space.grid import Grid, formula_inputs, gridded_features
from treedump.space.readings import Reading, is_text
from treedump.text import quoted

Limit: TypeAlias = tuple[float | None, float | None] | Collection[Label] | Label
"""A closed range as a tuple, in which None leaves an end open; a list of values; or one value."""
Within: TypeAlias = Mapping[str, Limit] | Mapping[int, Limit]
"""A limit for each of some features, by name or position."""

_FORMULA_VALUES = 33
"""The values to try within a range, where a formula reads the feature and so any of them may matter."""


def limits_of(model: Model, within: Within | None) -> dict[int, Limit]:
    """The caller's limits, by the position of the feature. Unknown features are refused."""
    if not isinstance(within, Mapping | None):
        raise UsageError(f"within must be a dict such as {{'age': (18, 25)}}, not {within!r}.")
    names, source = model.feature_names, model.provenance.source
    return {feature_position(name, names, source): limit for name, limit in (within or {}).items()}


def grid_within(model: Model, limits: Mapping[int, Limit], also: Iterable[int] = ()) -> Grid:
    """A grid with an axis for each feature that the model reads, that is limited, or that is in `also`."""
    features = np.union1d(gridded_features(model), np.array([*limits, *also], dtype=np.intp)).tolist()
    return Grid((model,), (_axis_within(Reading(model, one), limits.get(one)) for one in features))


def _axis_within(reading: Reading, limit: Limit | None) -> Axis:
    """A feature's axis with just the cells within a limit. A limit always leaves out the blank."""
    if limit is None:
        return axis_of({0: reading})
    axis = axis_of({0: reading}, values=named_by(reading, limit))
    if not (is_inside := inside(axis, limit)).any():
        model = reading.model
        raise UsageError(
            f"{model.provenance.source}: the model accepts no value of "
            f"{model.features.name(reading.feature)!r} within {limit!r}."
        )
    return axis.keeping(is_inside)


def named_by(reading: Reading, limit: Limit) -> list[Any]:
    """The values that need cells of their own, so that each cell lies wholly inside a limit or outside it.

    It also checks that the limit makes sense for the feature.
    """
    model, has_text = reading.model, is_text(reading.domain.categories)
    about = f"{model.provenance.source}: {model.features.name(reading.feature)!r}"
    if _is_range(reading, limit):
        low, high = values = _ends(limit)
        if not all(isinstance(end, Real) for end in values) or not low <= high:
            raise UsageError(f"{about} needs a range of two numbers, the lower first, not {limit!r}.")
        if reading.feature in formula_inputs(model) and np.isfinite(high - low):
            values += [float(f"{one:.4g}") for one in np.linspace(low, high, _FORMULA_VALUES)]
        return [] if reading.domain.labels is not None else [end for end in values if np.isfinite(end)]
    values = _listed(limit)
    if not has_text and not all(isinstance(value, Real) and not np.isnan(float(value)) for value in values):
        raise UsageError(f"{about} takes numbers, not {limit!r}.")
    if reading.is_hashed:
        return list(map(_spelled, values))
    if (known := reading.domain.labels) is None:
        return values
    spellings, kind = set(map(_spelled, known)), reading.domain.categories
    unknown = [value for value in values if _spelled(value) not in spellings]
    if unknown and kind and kind.lists_training_labels:
        raise UsageError(f"{about} has no label {_spelled(unknown[0])!r}. It has {quoted(known, most=8)}.")
    return unknown  # Each known label has a cell already.


def inside(axis: Axis, limit: Limit) -> Flags:
    """Per cell: whether it is within the limit.

    The axis must have cells for the values `named_by` the limit.
    """
    reading = axis.readings[0]
    if _is_range(reading, limit):
        low, high = _ends(limit)
        numbers = axis.given[0] if axis.labels is None else np.array(axis.labels, float)
        is_known = ~axis.is_unnamed if axis.labels is not None else np.isfinite(cast(numbers, "float32"))
        return np.asarray((numbers >= low) & (numbers <= high) & is_known)
    if axis.labels is None:
        return np.isin(axis.given[0], _listed(limit))
    wanted = set(map(_spelled, _listed(limit)))
    return np.asarray([_spelled(label) in wanted for label in axis.labels] & ~axis.is_blank)


def named_in_full(reading: Reading, limit: Limit | None) -> bool:
    """Whether there is a limit that lists each allowed value, as a range does not."""
    return limit is not None and not _is_range(reading, limit)


def _is_range(reading: Reading, limit: Limit) -> bool:
    return isinstance(limit, tuple) and len(limit) == 2 and not is_text(reading.domain.categories)


def _ends(limit: Any) -> list[Any]:
    return [-np.inf if limit[0] is None else limit[0], np.inf if limit[1] is None else limit[1]]


def _listed(limit: Limit) -> list[Any]:
    return list(limit) if isinstance(limit, Collection) and not isinstance(limit, str) else [limit]


def _spelled(label: object) -> str:
    """One spelling for 1, 1.0 and "1"."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)
