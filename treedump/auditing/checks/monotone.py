"""Whether the score only rises, or only falls, with a feature: proved, refuted by two rows, or undecided.

At each threshold of the feature, every pair of leaves that a row can step between is compared, so no region
is too narrow to be seen. Where a tree goes the wrong way, branch and bound decides whether the others make up
for it. No training statistics are needed.

A direction is undecided if that search would take more than a few seconds, if a part of the model cannot be
read, or if no reversal is found where linear leaves or derived features read the feature. The feature's own
blanks have no place in its order, though other features may be blank. A fall within float32 rounding of the
largest leaf is ignored.
"""

from collections.abc import Iterator
from dataclasses import replace

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.policy import DIRECTIONS, unknown_feature
from treedump.auditing.profile import Profile
from treedump.auditing.real_rows import RealRows
from treedump.auditing.reversal import (
    Claim,
    Witness,
    reversal_anywhere,
    reversal_in_real_rows,
)
from treedump.auditing.subject import Subject
from treedump.solver.monotonicity import Reversals
from treedump.text import distinct_texts, percent_text

_VALUE_DIGITS = 10
"""A feature's value may sit next to a threshold, so a message does not round it."""


def monotone(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    """Check each direction that the policy demands, or that the file records for the model or a member."""
    model, policy, real = subject.model, subject.policy, RealRows.of(profile)
    for name in policy.monotone:
        if name not in subject.positions:
            raise unknown_feature(policy, name, model.features, model.provenance.source)
    in_file = [(feature, sign) for feature, sign in model.training.monotone.items() if sign]
    recorded, demanded = in_file, [(subject.positions[name], sign) for name, sign in policy.monotone.items()]
    # A claim is about the main column. A file's directions, and a raw output, are about the second class.
    if subject.is_first_positive and subject.has_scores:
        recorded = _turned(recorded)
    elif subject.is_first_positive:
        demanded = _turned(demanded)
    for direction in dict.fromkeys([*recorded, *demanded]):
        yield from _check(Claim(subject, *direction, "policy" if direction in demanded else "file"), real)
    for name, member in subject.members.items():
        for feature, sign in member.model.training.monotone.items():
            if sign and (feature, sign) not in in_file:
                yield from _about_member(name, _check(Claim(member, feature, sign, "file"), None))


def _turned(directions: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(feature, -sign) for feature, sign in directions]


def _about_member(name: str, results: Iterator[Result]) -> Iterator[Result]:
    for result in results:
        if isinstance(result, Finding):
            yield replace(result, message=f"In the member {name!r} alone: {result.message}", effect=None)


def _check(claim: Claim, real: RealRows | None) -> Iterator[Result]:
    model = claim.subject.model
    because, is_settled = "no tree tells its values apart", True
    if len(claim.order) > 1 and not model.blocker("leaf"):
        because = "no tree goes against it"
        reversals = Reversals(claim.subject.grid, claim.slot, claim.order, claim.scores)
        # A real row that reverses is the best evidence, and the quickest to find.
        witness, share = reversal_in_real_rows(claim, real, is_thorough=False) if real else (None, None)
        if witness is None and not reversals.no_tree_rises() and not model.blocker("raw"):
            because = "wherever one tree goes against it, the others make up for that"
            if real:
                witness, share = reversal_in_real_rows(claim, real, is_thorough=True)
            if witness is None:
                witness, is_settled = reversal_anywhere(claim, reversals, real)
        if witness:
            yield _refuted(claim, witness, share)
            return
    if blocker := model.blocker():
        yield from _undecided(claim, f"the model cannot be scored: {blocker.reason}")
    elif is_settled:
        yield _proved(claim, because)
    else:
        reason = "no reversal was found, but the search could not rule one out."
        yield from _undecided(claim, reason, "Train the model with a monotone constraint.")


def _statement(claim: Claim) -> str:
    """The claim as a sentence: "The policy says that the prediction must not rise with 'income'."."""
    subject = claim.subject
    what = subject.score_names[subject.main_column] if len(claim.scores) == 1 else f"each {subject.unit}"
    what = "each class's raw output" if claim.is_about_raw_outputs else what
    who = "The policy" if claim.source == "policy" else "A monotone constraint in the file"
    return f"{who} says that {what} must not {'fall' if claim.sign > 0 else 'rise'} as {claim.name!r} grows."


def _details(claim: Claim, outcome: str) -> dict[str, object]:
    direction = next(word for word, sign in DIRECTIONS.items() if sign == claim.sign)
    return {"direction": direction, "outcome": outcome}


def _refuted(claim: Claim, witness: Witness, share: float | None) -> Finding:
    sizes = claim.reversals(witness.raw[:1], witness.raw[1:])[0]
    worst = claim.scores[sizes.argmax()]
    before, after = ((-worst if claim.sign > 0 else worst).of_raw(witness.raw) + 0.0).tolist()  # Not -0.0.
    details = _details(claim, "reversed") | {"reversal": float(sizes.max()), "scores": [before, after]}
    numbers = [value for value in witness.values if isinstance(value, int | float)]
    low, high = (
        distinct_texts(*numbers, digits=_VALUE_DIGITS) if len(numbers) == 2 else map(repr, witness.values)
    )
    which, verb = "It" if len(claim.scores) == 1 else "One", "falls" if claim.sign > 0 else "rises"
    message = (
        f"{_statement(claim)} {which} {verb} from {' to '.join(distinct_texts(before, after))} "
        f"when {claim.name!r} goes from {low} to {high} and nothing else changes."
    )
    if share is not None:
        details["share_of_rows"] = share
        message += (
            f" In {percent_text(share, 0) if share else 'none'} of the rows that were tried, changing only "
            f"{claim.name!r}, to a value from another row, can move it the wrong way."
        )
    return Finding(
        check="monotone",
        severity="error",
        certainty="proved",
        message=message,
        features=(claim.name,),
        effect=float(sizes.max()),
        rows=witness.rows,
        details=details,
    )


def _proved(claim: Claim, because: str) -> Finding:
    message = f"{_statement(claim)} That holds for every input: {because}."
    if claim.subject.slot_of(claim.feature) is not None:
        axis = claim.subject.grid.axes[claim.slot]
        if (markers := axis.named_values[axis.is_marker]).any():
            message += f" The value {markers[0]:.10g} means missing, and is left out."
    return Finding(
        check="monotone",
        severity="info",
        certainty="proved",
        message=message,
        features=(claim.name,),
        details=_details(claim, "holds"),
    )


def _undecided(claim: Claim, reason: str, remedy: str = "") -> Iterator[Result]:
    is_demanded = claim.source == "policy"
    yield Finding(
        check="monotone",
        severity="warning" if is_demanded else "info",
        certainty="hint",
        message=f"{_statement(claim)} That is undecided: {reason}",
        features=(claim.name,),
        details=_details(claim, "undecided"),
    )
    reason = f"The direction of {claim.name!r} is undecided."
    yield Unchecked(check="monotone", reason=reason, remedy=remedy, is_required=is_demanded)
