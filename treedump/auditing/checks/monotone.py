"""Whether the score only rises, or only falls, with a feature: proved, refuted by two rows, or undecided."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.policy import DIRECTIONS, unknown_feature
from treedump.auditing.profile import Profile
from treedump.auditing.search import TRIES, largest_moves
from treedump.auditing.steps import OutOfBudgetError, Pieces, Steps
from treedump.auditing.subject import Subject
from treedump.errors import UsageError
from treedump.schema import UNSEEN, Blocker, Floats, Ints
from treedump.schema.node_values import tree_scales

ROUNDING = 2.0**-22
"""A fall of less than this share of the largest leaf is what rounding the leaves to float32 can cause."""


@dataclass(frozen=True, eq=False)
class Claim:
    """That the outputs never move against `sign` as a feature goes through the cells of `order`."""

    subject: Subject
    name: str
    column: int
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
        """The raw outputs that the claim is about: of each two classes, the second."""
        outputs = self.subject.model.outputs
        has_pairs = outputs.count == 2 * len(outputs.classes) and not self.is_about_margins
        return np.arange(1, outputs.count, 2) if has_pairs else np.arange(outputs.count)

    def values(self, raw: Floats) -> Floats:
        if self.is_about_margins:
            return raw
        scores = self.subject.linked(raw)
        return scores[:, -1:] if self.subject.model.outputs.is_binary else scores[:, self.watched]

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
        name, column = model.features.name(feature), subject.cells.column_of(feature)
        order = np.zeros(0, dtype=int) if column is None else _order(subject, column, is_demanded)
        claim = Claim(subject, name, -1 if column is None else column, order, sign, is_demanded)
        if blocker := model.blocker("leaf"):
            yield from _blocked(claim, blocker)
        elif len(order) < 2:
            yield _proved(claim, "no tree tells its values apart")
        else:
            yield from _decide(claim)


def _order(subject: Subject, column: int, is_demanded: bool) -> Ints:
    """The column's cells by rising value. A missing value and an unseen label have no place in that."""
    cells, features, feature = subject.cells, subject.model.features, int(subject.cells.features[column])
    labels, codes = features.labels(feature), cells.numbers(column)
    if labels is None:
        return np.arange(len(codes))
    known = np.flatnonzero(codes != UNSEEN)
    if not features.categories[feature].hashed and not any(isinstance(label, str) for label in labels):
        return known[np.argsort(labels)] if is_demanded else known
    if is_demanded and subject.model.training.monotone.get(feature) is None:
        raise UsageError(
            f"{subject.model.provenance.source}: {subject.policy.source} gives "
            f"{features.name(feature)!r} a direction, but its categories have no order."
        )
    return known


def _decide(claim: Claim) -> Iterator[Result]:
    model = claim.subject.model
    blocker = model.blocker("raw")
    suspects: list[tuple[Steps, Pieces]] = []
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
    if not suspects and not is_exhausted and model.trees.linear is None:
        yield _proved(claim, "each tree keeps to it")
    elif blocker is not None:
        yield from _blocked(claim, blocker)
    elif not suspects and (refuted := _refuted(claim, None)):
        yield refuted
    elif model.trees.linear is not None or not model.outputs.is_additive:
        reason = "No reversal was found, but only a sum of trees with constant leaves can be proved."
        yield from _undecided(claim, reason, "Ask for a model that adds up constant leaves.")
    elif is_exhausted:
        yield from _too_hard(claim)
    else:
        yield from _combine(claim, suspects)


def _search(claim: Claim, steps: Steps, falling: Pieces) -> Finding | None:
    """Climb from random rows, and then from those at which a tree falls most steeply."""
    backgrounds = claim.subject.cells.draw_rows(np.random.default_rng(0), TRIES)
    steepest = falling[np.arange(TRIES) % len(falling)]
    return _refuted(claim, None) or _refuted(claim, steps.pairs_in(steepest, backgrounds))


def _combine(claim: Claim, suspects: list[tuple[Steps, Pieces]]) -> Iterator[Result]:
    """Some tree goes the wrong way. Find out whether the others always make up for it."""
    background = claim.subject.cells.n_numbers // 2
    try:
        pairs = [
            pair
            for steps, falling in suspects
            if (pair := steps.counter_example(falling, background)) is not None
        ]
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


def _steps(claim: Claim) -> Iterator[Steps]:
    """For each watched output, the sum of leaves that must never fall."""
    subject, trees, outputs = claim.subject, claim.subject.model.trees, claim.subject.model.outputs
    scales = np.ones((len(trees), 1)) if outputs.aggregation == "median" else tree_scales(trees, outputs)
    terms = trees.value * scales[trees.tree] * claim.sign
    if subject.has_scores and not claim.is_about_margins:
        terms *= np.sign(outputs.link_scale * outputs.score_scale)

    def terms_of(output: int) -> Floats:
        place = output - trees.output[trees.tree]
        is_fed = (place >= 0) & (place < trees.width)
        return np.where(is_fed, terms[np.arange(trees.n_nodes), place * is_fed], 0)

    for output in claim.watched.tolist():
        values = terms_of(output) - (terms_of(0) if outputs.link == "softmax" and outputs.count == 2 else 0)
        yield Steps(
            subject.paths,
            claim.column,
            claim.order,
            values,
            ROUNDING * float(abs(values[trees.leaves]).max()),
        )


def _refuted(claim: Claim, seeds: Ints | None) -> Finding | None:
    subject, trees = claim.subject, claim.subject.model.trees
    pairs, sizes = largest_moves(subject, np.array([claim.column]), claim.reversal, claim.order, seeds)
    rows = subject.cells.rows(pairs[0])
    raw = subject.raw(rows)
    noise = (
        ROUNDING * abs(trees.value[trees.leaves]).max() * abs(tree_scales(trees, subject.model.outputs)).max()
    )
    if not sizes[0] > 0 or np.ptp(raw, axis=0).max() <= noise:
        return None
    values = claim.values(raw)
    before, after = values[:, (claim.sign * (values[0] - values[1])).argmax()].tolist()
    evidence = subject.evidence(rows)
    low, high = [row[claim.name] for row in evidence] or rows.values[:, claim.column].tolist()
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
    yield Unchecked(check="monotone", reason=f"The direction of {claim.name!r} is undecided.", remedy=remedy)
