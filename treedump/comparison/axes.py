"""One feature's axis: the cells that both models accept, and what each model's splits see in them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treedump.comparison.cells import Hash, Use, cells_of
from treedump.comparison.exclusions import Exclusion
from treedump.data.labels import label_codes
from treedump.data.origin import Origin
from treedump.data.rows import read_rows
from treedump.errors import DataError
from treedump.schema import Features, Flags, Floats, Ints
from treedump.schema.thresholds import Inputs, cast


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
    left_out: list[Exclusion]
    is_by_code: bool
    """One model takes text labels, and the other their positions."""


def build_axis(uses: list[Use], inputs: Inputs | None) -> Axis:
    """One feature's cells, from the one or two models that have it."""
    labelled = [use for use in uses if use.labels is not None]
    cells = cells_of(uses, inputs)
    if cells.are_text:
        codes = {use: _codes(cells.values, use) for use in labelled}
        given = [codes.get(use, codes[labelled[0]]) for use in uses]
    else:
        as_they_are = np.array(cells.values), np.ones(len(cells.values), dtype=np.bool_)
        given = [_codes(cells.values, use) if use in labelled else as_they_are for use in uses]
    given = [(_filled(use, numbers), is_known) for use, (numbers, is_known) in zip(uses, given, strict=True)]

    refusals = [_refusals(use, *one) for use, one in zip(uses, given, strict=True)]
    is_refused = np.array([np.logical_or.reduce(list(kinds.values())) for kinds in refusals])
    is_accepted = ~is_refused.any(axis=0)
    left_out = list(cells.left_out)
    if not is_accepted.all():
        # What both models refuse is no loss.
        is_lost = is_refused.sum(axis=0) == 1
        for use, kinds in zip(uses, refusals, strict=True):
            left_out += _exclusions(use, kinds, is_lost, cells.values, labelled)
    kept = np.flatnonzero(is_accepted)
    kept = kept[np.argsort(~cells.is_ordinary[kept], kind="stable")]
    return Axis(
        values=[cells.values[cell] for cell in kept.tolist()],
        seen=[_seen(use, numbers[kept]) for use, (numbers, _) in zip(uses, given, strict=True)],
        cuts=cells.cuts,
        plain=np.flatnonzero((cells.is_ordinary & cells.is_wide)[kept]),
        left_out=left_out,
        is_by_code=cells.are_text and len(labelled) < len(uses),
    )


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
    fill = use.model.features.fills.get(use.feature)
    return given if fill is None else np.where(np.isnan(given), fill, given)


def _exclusions(
    use: Use, refusals: dict[str, Flags], is_lost: Flags, values: list[Any], labelled: list[Use]
) -> list[Exclusion]:
    """What one model refuses and the other takes. A label that the other even knows is worth naming."""
    known = {label for one in labelled for label in one.labels or ()}
    exclusions = []
    for kind, is_refused in refusals.items():
        if lost := [values[cell] for cell in np.flatnonzero(is_refused & is_lost)]:
            examples = [f"labels such as {value!r}" for value in lost if value in known]
            exclusions.append(Exclusion(examples[0] if examples else kind, use.which))
    return exclusions


def _refusals(use: Use, given: Floats, is_known: Flags) -> dict[str, Flags]:
    features, narrowed = use.model.features, cast(given, use.model.trees.precision)
    refusals = {"unseen labels": ~is_known}
    if features.rejects_missing is not None and features.rejects_missing[use.feature]:
        refusals["missing values"] = np.isnan(narrowed) & is_known
    if features.rejects_infinity is not None and features.rejects_infinity[use.feature]:
        refusals["infinite values"] = np.isinf(narrowed)
    return refusals


def _seen(use: Use, given: Floats) -> Floats:
    """Read numbers or codes just as prediction does."""
    marker = use.model.features.missing_markers.get(use.feature)
    if not marker and not use.categories:
        return cast(given, use.model.trees.precision)
    alone = Features(
        count=1,
        categories={0: replace(use.categories, labels=None)} if use.categories else {},
        missing_markers={0: marker} if marker else {},
    )
    rows = read_rows(given[:, None], alone, use.model.trees, wanted=np.array([0]))
    return rows.values[:, 0].astype(np.float64)
