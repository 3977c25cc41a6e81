"""Whether the score only rises, or only falls, with a feature: proved, refuted by two rows, or undecided."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treedump.auditing.findings import Finding, Result, Row, Unchecked
from treedump.auditing.policy import DIRECTIONS, unknown_feature
from treedump.auditing.profile import Profile
from treedump.auditing.real_rows import RealRows
from treedump.auditing.subject import Subject
from treedump.errors import UsageError
from treedump.schema import Flags, Floats, Ints
from treedump.schema.node_values import tree_scales
from treedump.solver.constancy import ROUNDING
from treedump.solver.monotonicity import Reversals
from treedump.solver.random_search import largest_moves
from treedump.solver.scores import Score, score_of
from treedump.solver.search import Budget
from treedump.space.axes import NARROW
from treedump.space.grid import Grid
from treedump.space.readings import is_text

_WORK = 3e8
"""What one feature's proof may take: a few seconds."""
_SWEEP_WORK = 1e7
"""Pairs of a row and a tree, for finding out how many real rows a reversal touches."""
_MOST_VALUES, _FEWEST_ROWS = 64, 200


@dataclass(frozen=True, eq=False)
class Claim:
    """That the outputs never move against `sign` as a feature goes through the cells of `order`."""

    subject: Subject
    name: str
    slot: int
    order: Ints
    sign: int
    source: str
    """Who makes it, such as "the file declares"."""

    @property
    def is_demanded(self) -> bool:
        return self.source == "the policy demands"

    @property
    def is_about_margins(self) -> bool:
        """Three or more probabilities cannot all rise, and libraries constrain each class's raw output."""
        return any(len(labels) > 2 for labels in self.subject.model.outputs.classes)

    @property
    def words(self) -> str:
        what = self.subject.score_names[-1] if len(self.scores) == 1 else f"each {self.subject.unit}"
        what = "each class's raw output" if self.is_about_margins else what
        return (
            f"{what} never {'falls' if self.sign > 0 else 'rises'} as {self.name!r} grows, as {self.source}"
        )

    @cached_property
    def scores(self) -> list[Score]:
        """What must never rise. Of each two classes, the claim is about the second."""
        model, is_raw = self.subject.model, self.is_about_margins or not self.subject.has_scores
        count = model.outputs.count if is_raw else len(model.outputs.score_names)
        has_pairs = count == 2 * len(model.outputs.classes) and not self.is_about_margins
        scores = [
            score_of(model, column, is_raw=is_raw)
            for column in (range(1, count, 2) if has_pairs else range(count))
        ]
        return [-score for score in scores] if self.sign > 0 else scores

    def reversals(self, before: Floats, after: Floats) -> Floats:
        """Shape (rows, scores), from raw outputs: how far each goes the wrong way, if rounding cannot."""
        sizes = np.column_stack([score.of_raw(after) - score.of_raw(before) for score in self.scores])
        return np.where(abs(after - before).max(axis=1, keepdims=True) > self._noise, sizes, 0)

    def reversal(self, before: Floats, after: Floats) -> Floats:
        return np.asarray(self.reversals(before, after).max(axis=1))

    @cached_property
    def _noise(self) -> float:
        trees, outputs = self.subject.model.trees, self.subject.model.outputs
        return float(
            2 * ROUNDING * abs(trees.value[trees.leaves]).max() * abs(tree_scales(trees, outputs)).max()
        )


class _Witness(NamedTuple):
    """Two rows that differ in the claim's feature alone, the lower value first."""

    raw: Floats
    rows: tuple[Row, ...]
    values: list[object]


def monotone(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    model, policy = subject.model, subject.policy
    for name in policy.monotone:
        if name not in subject.positions:
            raise unknown_feature(policy, name, model.features, model.provenance.source)
    declared = {
        (feature, sign): "the file declares" for feature, sign in model.training.monotone.items() if sign
    }
    demanded = {
        (subject.positions[name], sign): "the policy demands" for name, sign in policy.monotone.items()
    }
    for (feature, sign), source in (declared | demanded).items():
        yield from _check(subject, feature, sign, source, RealRows.of(profile))
    for member, alone in zip(model.members, model.member_models, strict=False):
        for feature, sign in member.training.monotone.items():
            if sign and (feature, sign) not in declared:
                yield from _about_member(
                    member.name, _check(Subject(alone, policy), feature, sign, "it declares", None)
                )


def _about_member(name: str, results: Iterator[Result]) -> Iterator[Result]:
    for result in results:
        if isinstance(result, Finding):
            yield replace(result, message=f"In the member {name!r} alone: {result.message}", effect=None)


def _check(subject: Subject, feature: int, sign: int, source: str, real: RealRows | None) -> Iterator[Result]:
    model, slot = subject.model, subject.slot_of(feature)
    claim = Claim(
        subject, model.features.name(feature), -1 if slot is None else slot, np.arange(0), sign, source
    )
    if slot is not None:
        claim = replace(claim, order=_order(claim))
    how, is_settled = "no tree tells its values apart", True
    if len(claim.order) > 1 and not model.blocker("leaf"):
        how = "each tree keeps to it"
        reversals = Reversals(subject.grid, claim.slot, claim.order, claim.scores)
        # A real row that reverses is the best evidence, and the quickest to find.
        witness, share = _in_real_rows(claim, real) if real else (None, None)
        if witness is None and not reversals.no_tree_rises() and not model.blocker("raw"):
            how, budget = "wherever a tree goes against it, others make up for that", Budget(work=_WORK)
            if (witness := _climbed(claim, None)) is None:
                pair, is_settled = reversals.search(budget)
                witness = None if pair is None else _climbed(claim, pair[None])
            if witness and real:
                witness = _near_real_rows(claim, real, budget.share(0.1)) or witness
        if witness:
            yield _refuted(claim, witness, share)
            return
    if blocker := model.blocker():
        yield from _undecided(claim, f"The model cannot be scored: {blocker.reason}")
    elif is_settled:
        yield _proved(claim, how)
    else:
        reason = "No reversal was found, but the search could not rule one out."
        yield from _undecided(claim, reason, "Train it with a monotone constraint.")


def _order(claim: Claim) -> Ints:
    """The feature's cells by rising value. A blank, an unseen label and a code for missing have no place.

    Zero has one even where the trees take it for missing, as behind a sparse matrix: callers mean the number.
    """
    subject, model = claim.subject, claim.subject.model
    axis, feature = subject.grid.axes[claim.slot], int(subject.features[claim.slot])
    if axis.labels is None:
        return np.flatnonzero((axis.oddness <= NARROW) & ~(axis.is_marker & (axis.named_values != 0)))
    known = np.flatnonzero(~np.isnan(axis.named_values))
    if claim.is_demanded and not is_text(model.features.categories[feature]):
        return known[np.argsort([axis.labels[cell] for cell in known])]
    if claim.is_demanded and model.training.monotone.get(feature) is None:
        raise UsageError(
            f"{model.provenance.source}: {subject.policy.source} gives "
            f"{claim.name!r} a direction, but its categories have no order."
        )
    return known[np.argsort(axis.named_values[known])]


def _witness(claim: Claim, grid: Grid, pair: Ints) -> _Witness | None:
    raw = claim.subject.raw(grid.rows(pair))
    if not claim.reversal(raw[:1], raw[1:])[0] > 0:
        return None
    values = [grid.axes[claim.slot].value(cell) for cell in pair[:, claim.slot]]
    return _Witness(raw, claim.subject.examples(pair, grid), values)


def _climbed(claim: Claim, seeds: Ints | None) -> _Witness | None:
    """The largest reversal that hill climbing finds, from random rows or from these pairs."""
    pairs, _ = largest_moves(claim.subject.boxes, np.array([claim.slot]), claim.reversal, claim.order, seeds)
    return _witness(claim, claim.subject.grid, pairs[0])


def _in_real_rows(claim: Claim, real: RealRows) -> tuple[_Witness | None, float]:
    """The largest reversal from a real row's own value to another real value, and the share that have one."""
    cells = claim.order[np.isin(claim.order, real.held_cells(claim.slot))]
    if len(cells) < 2:
        return None, 0.0
    cells = cells[np.unique(np.linspace(0, len(cells) - 1, _MOST_VALUES).astype(int))]
    sweep = real.sweep(
        claim.slot, cells, max(int(_SWEEP_WORK / len(cells) / len(claim.subject.model.trees)), _FEWEST_ROWS)
    )
    place = np.full(len(claim.subject.grid.axes[claim.slot]), np.nan)
    place[claim.order] = np.arange(len(claim.order))
    way = np.sign(place[cells] - place[sweep.own, None])
    is_up: Flags = (way > 0)[:, :, None]
    before, after = (np.where(flags, sweep.raw[:, :1], sweep.raw[:, 1:]) for flags in (is_up, ~is_up))
    sizes = claim.reversal(*(one.reshape(way.size, -1) for one in (before, after))).reshape(way.shape)
    sizes = np.nan_to_num(sizes * abs(way))
    row, at = divmod(int(sizes.argmax()), len(cells))
    if sizes[row, at] <= 0:
        return None, 0.0
    rows = real.changed(row, claim.slot, int(cells[at]))[:: int(way[row, at])]
    axis, ends = claim.subject.grid.axes[claim.slot], [sweep.own[row], cells[at]][:: int(way[row, at])]
    values: list[object] = [one[claim.name] for one in rows] or [axis.value(cell) for cell in ends]
    return _Witness(np.array([before[row, at], after[row, at]]), rows, values), float(
        (sizes > 0).any(axis=1).mean()
    )


def _near_real_rows(claim: Claim, real: RealRows, budget: Budget) -> _Witness | None:
    """A reversal among values that real rows have, as close to one of them as it can be brought."""
    held = real.held_cells(claim.slot)
    order = held.searchsorted(claim.order[np.isin(claim.order, held)])
    pair = Reversals(real.grid, claim.slot, order, claim.scores).search(budget)[0] if len(order) > 1 else None
    if pair is None:
        return None

    def shows(pair: Ints) -> bool:
        raw = claim.subject.raw(real.grid.rows(pair))
        return bool(claim.reversal(raw[:1], raw[1:])[0] > 0)

    return _witness(claim, real.grid, real.drawn_near(pair, claim.slot, shows))


def _refuted(claim: Claim, witness: _Witness, share: float | None) -> Finding:
    sizes = claim.reversals(witness.raw[:1], witness.raw[1:])[0]
    size, (before, after) = (
        float(sizes.max()),
        (-claim.sign * claim.scores[sizes.argmax()].of_raw(witness.raw) + 0.0).tolist(),
    )
    details, touched = _details(claim, "reversed") | {"reversal": size, "scores": [before, after]}, ""
    if share is not None:
        details["share_of_rows"] = share
        whom = f"{share:.1%} of the rows" if share else "none of the rows that were tried"
        touched = f" Changing just {claim.name!r}, to a value that other rows have, reverses it for {whom}."
    return Finding(
        check="monotone",
        severity="error",
        certainty="proved",
        message=f"It is not true that {claim.words}: from {witness.values[0]!r} to {witness.values[1]!r}, "
        f"with all else equal, it goes from {before:.6g} to {after:.6g}, a reversal of {size:.4g}.{touched}",
        features=(claim.name,),
        effect=size,
        rows=witness.rows,
        details=details,
    )


def _details(claim: Claim, outcome: str) -> dict[str, object]:
    return {
        "direction": next(word for word, sign in DIRECTIONS.items() if sign == claim.sign),
        "outcome": outcome,
    }


def _proved(claim: Claim, how: str) -> Finding:
    if claim.slot >= 0 and (axis := claim.subject.grid.axes[claim.slot]).named_values[axis.is_marker].any():
        how += f". The value {axis.named_values[axis.is_marker][0]:.10g} means missing, and is left out"
    return Finding(
        check="monotone",
        severity="info",
        certainty="proved",
        message=f"For every input, {claim.words}: {how}.",
        features=(claim.name,),
        details=_details(claim, "holds"),
    )


def _undecided(claim: Claim, reason: str, remedy: str = "") -> Iterator[Result]:
    yield Finding(
        check="monotone",
        severity="warning" if claim.is_demanded else "info",
        certainty="hint",
        message=f"It is undecided whether {claim.words}. {reason}",
        features=(claim.name,),
        details=_details(claim, "undecided"),
    )
    reason = f"The direction of {claim.name!r} is undecided."
    yield Unchecked(check="monotone", reason=reason, remedy=remedy, is_required=claim.is_demanded)
