"""Whether the score only rises, or only falls, with a feature: proved, refuted by two rows, or undecided."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.policy import DIRECTIONS, unknown_feature
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.errors import UsageError
from treedump.schema import Blocker, Floats, Ints
from treedump.schema.node_values import tree_scales
from treedump.solver.moves import DifferenceTrees, OutOfBudgetError, Pairs
from treedump.solver.random_search import TRIES, largest_moves
from treedump.space.axes import NARROW, is_text

ROUNDING = 2.0**-22
"""A fall of less than this share of the largest leaf is what rounding the leaves to float32 can cause."""


@dataclass(frozen=True, eq=False)
class Claim:
    """That the outputs never move against `sign` as a feature goes through the cells of `order`."""

    subject: Subject
    name: str
    slot: int
    order: Ints
    sign: int
    is_demanded: bool
    """The policy asks for it. Otherwise only the file declares it."""

    @property
    def is_about_margins(self) -> bool:
        """Three or more probabilities cannot all rise, and libraries constrain each class's raw output."""
        return any(len(labels) > 2 for labels in self.subject.model.outputs.classes)

    @property
    def words(self) -> str:
        what = "each class's raw output" if self.is_about_margins else self.subject.score_names[-1]
        if len(self.watched) > 1 and not self.is_about_margins:
            what = f"each {self.subject.unit}"
        source = "the policy demands" if self.is_demanded else "the file declares"
        return f"{what} never {'falls' if self.sign > 0 else 'rises'} as {self.name!r} grows, as {source}"

    @property
    def watched(self) -> Ints:
        """The columns of `values` that the claim is about: of each two classes, the second."""
        outputs = self.subject.model.outputs
        count = len(outputs.score_names) if self.is_about_scores else outputs.count
        has_pairs = count == 2 * len(outputs.classes) and not self.is_about_margins
        return np.arange(1, count, 2) if has_pairs else np.arange(count)

    @property
    def is_about_scores(self) -> bool:
        return self.subject.has_scores and not self.is_about_margins

    def values(self, raw: Floats) -> Floats:
        return (self.subject.linked(raw) if self.is_about_scores else raw)[:, self.watched]

    def reversal(self, before: Floats, after: Floats) -> Floats:
        return np.asarray((self.sign * (self.values(before) - self.values(after))).max(axis=1))


def monotone(subject: Subject, _: Profile | None) -> Iterator[Result]:
    model, policy = subject.model, subject.policy
    for name in policy.monotone:
        if name not in subject.positions:
            raise unknown_feature(policy, name, model.features, model.provenance.source)
    declared = {(feature, sign): False for feature, sign in model.training.monotone.items() if sign}
    demanded = {(subject.positions[name], sign): True for name, sign in policy.monotone.items()}
    for (feature, sign), is_demanded in (declared | demanded).items():
        name, slot = model.features.name(feature), subject.slot_of(feature)
        order = np.zeros(0, dtype=int) if slot is None else _order(subject, slot, is_demanded)
        claim = Claim(subject, name, -1 if slot is None else slot, order, sign, is_demanded)
        if blocker := model.blocker("leaf"):
            yield from _blocked(claim, blocker)
        elif slot is None or (len(order) < 2 and feature not in subject.fed_slots):
            yield _proved(claim, "no tree tells its values apart")
        else:
            yield from _decide(claim)


def _order(subject: Subject, slot: int, is_demanded: bool) -> Ints:
    """The feature's cells by rising value. A blank, an unseen label and a code for missing have no place.

    Zero has one even where the trees take it for missing, as behind a sparse matrix: callers mean the number.
    """
    axis, model, feature = subject.grid.axes[slot], subject.model, int(subject.features[slot])
    if axis.labels is None:
        return np.flatnonzero((axis.oddness <= NARROW) & ~(axis.is_marker & (axis.named_values != 0)))
    known = np.flatnonzero(~np.isnan(axis.named_values))
    if is_demanded and not is_text(model.features.categories[feature]):
        return known[np.argsort([axis.labels[cell] for cell in known])]
    if is_demanded and model.training.monotone.get(feature) is None:
        raise UsageError(
            f"{model.provenance.source}: {subject.policy.source} gives "
            f"{subject.name(slot)!r} a direction, but its categories have no order."
        )
    return known[np.argsort(axis.named_values[known])]


def _decide(claim: Claim) -> Iterator[Result]:
    model = claim.subject.model
    blocker = model.blocker("raw")
    suspects: list[tuple[DifferenceTrees, Pairs]] = []
    is_exhausted = False
    try:
        for steps in _steps(claim):
            if len(falling := steps.falling()):
                # A search settles most cases, so try it before the work for the other classes.
                if not suspects and blocker is None and (refuted := _search(claim, steps, falling)):
                    yield refuted
                    return
                suspects.append((steps, falling))
    except OutOfBudgetError:
        is_exhausted = True
    # Trees that each keep to the direction prove it, however they are combined.
    is_direct = (
        model.trees.linear is None and claim.subject.features[claim.slot] not in claim.subject.fed_slots
    )
    if not suspects and not is_exhausted and is_direct:
        yield _proved(claim, "each tree keeps to it")
    elif blocker is not None:
        yield from _blocked(claim, blocker)
    elif not suspects and (refuted := _refuted(claim, None)):
        yield refuted
    elif not is_direct or not model.outputs.is_additive:
        reason = "No reversal was found, but no proof covers this model's form."
        yield from _undecided(claim, reason, "Ask for a model that adds up constant leaves.")
    elif is_exhausted:
        yield from _too_hard(claim)
    else:
        yield from _combine(claim, suspects)


def _search(claim: Claim, steps: DifferenceTrees, falling: Pairs) -> Finding | None:
    """Climb from random rows, and then from those at which a tree falls most steeply."""
    backgrounds = claim.subject.grid.random_rows(np.random.default_rng(0), TRIES)
    steepest = falling[np.arange(TRIES) % len(falling)]
    return _refuted(claim, None) or _refuted(claim, steps.rows_at(steepest, backgrounds))


def _combine(claim: Claim, suspects: list[tuple[DifferenceTrees, Pairs]]) -> Iterator[Result]:
    """Some tree goes the wrong way. Find out whether the others always make up for it."""
    try:
        pairs = [pair for steps, falling in suspects if (pair := steps.counter_example(falling)) is not None]
    except OutOfBudgetError:
        yield from _too_hard(claim)
        return
    if not pairs:
        yield _proved(claim, "wherever a tree goes against it, others make up for that")
    elif refuted := _refuted(claim, np.stack(pairs)):
        yield refuted
    else:
        reason = "The raw output reverses, but no rows were found at which the score follows it."
        yield from _undecided(claim, reason, "Train it with a monotone constraint.")


def _steps(claim: Claim) -> Iterator[DifferenceTrees]:
    """The sums of leaves that must never fall."""
    trees, outputs = claim.subject.model.trees, claim.subject.model.outputs
    slopes = (outputs.slopes() if claim.is_about_scores else np.eye(outputs.count))[:, claim.watched]
    # An output that a score can follow either way must neither fall nor rise.
    is_rising, is_falling = ~(slopes <= 0).all(axis=1), ~(slopes >= 0).all(axis=1)
    mixes = np.vstack([np.eye(outputs.count)[is_rising], -np.eye(outputs.count)[is_falling]])
    if claim.is_about_scores and outputs.has_link("softmax") and outputs.count == 2 and outputs.is_additive:
        mixes = slopes.T.astype(np.float64)
    for mix in mixes:
        weights = claim.sign * mix[trees.fed_outputs] * tree_scales(trees, outputs)
        values = (trees.value * weights[trees.tree]).sum(axis=1)
        tolerance = ROUNDING * float(abs(values[trees.leaves]).max())
        yield DifferenceTrees(claim.subject.boxes, claim.slot, claim.order, values, tolerance)


def _refuted(claim: Claim, seeds: Ints | None) -> Finding | None:
    subject, trees = claim.subject, claim.subject.model.trees
    pairs, sizes = largest_moves(subject.boxes, np.array([claim.slot]), claim.reversal, claim.order, seeds)
    rows = subject.grid.rows(pairs[0])
    raw = subject.raw(rows)
    noise = (
        ROUNDING * abs(trees.value[trees.leaves]).max() * abs(tree_scales(trees, subject.model.outputs)).max()
    )
    if not sizes[0] > 0 or np.ptp(raw, axis=0).max() <= noise:
        return None
    values = claim.values(raw)
    before, after = values[:, (claim.sign * (values[0] - values[1])).argmax()].tolist()
    evidence = subject.examples(pairs[0])
    low, high = (subject.grid.axes[claim.slot].value(cell) for cell in pairs[0, :, claim.slot])
    return Finding(
        check="monotone",
        severity="error",
        certainty="proved",
        message=f"It is not true that {claim.words}: from {low!r} to {high!r}, with all else equal, "
        f"it goes from {before:.6g} to {after:.6g}, a reversal of {sizes[0]:.4g}.",
        features=(claim.name,),
        effect=float(sizes[0]),
        rows=evidence,
        details=_details(claim, "reversed") | {"reversal": float(sizes[0]), "scores": [before, after]},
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
        message=f"For every input, {claim.words}: {how}.{claim.subject.caveat}",
        features=(claim.name,),
        details=_details(claim, "holds"),
    )


def _blocked(claim: Claim, blocker: Blocker) -> Iterator[Result]:
    reason = f"The model cannot be scored: {blocker.reason}"
    return _undecided(claim, reason, "Give it what it needs to predict.")


def _too_hard(claim: Claim) -> Iterator[Result]:
    reason = "No reversal was found, and there are too many combinations of leaves to rule one out."
    return _undecided(claim, reason, "Train it with a monotone constraint.")


def _undecided(claim: Claim, reason: str, remedy: str) -> Iterator[Result]:
    yield Finding(
        check="monotone",
        severity="warning" if claim.is_demanded else "info",
        certainty="hint",
        message=f"It is undecided whether {claim.words}. {reason}",
        features=(claim.name,),
        details=_details(claim, "undecided"),
    )
    yield Unchecked(
        check="monotone",
        reason=f"The direction of {claim.name!r} is undecided.",
        remedy=remedy,
        is_required=claim.is_demanded,
    )
