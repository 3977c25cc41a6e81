"""Rows that go through the upper splits in other shares than the training rows did. It needs no baseline.

The share that goes left now is compared with the statistics in the file (see `auditing/reference_trees.py`).
A shift that class weights in training would explain is only a note. Other sample weights can look like drift.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.reference_trees import ReferenceTrees, Shares
from treedump.auditing.subject import Subject
from treedump.auditing.substitution import substitute
from treedump.metrics.performance import GroundTruth
from treedump.schema import Floats, Trees
from treedump.schema.describe import split_text
from treedump.schema.proportions import ratio
from treedump.space.conditions import path_to
from treedump.text import percent_text, quoted

STANDARD_ERRORS = 5.5
"""More than the usual three, since the worst of thousands of fitted splits is taken."""
LEAST_GAP = 0.1
"""At a feature's worst split. With many rows, a far smaller gap is certain and does not matter."""
LEAST_MEAN_GAP = 0.05
"""Over all of its upper splits, so that one overfitted split does not count."""
_ROWS_TO_FIT = 2000
_FACTORS = (4.0, 2.0, 1.4, 1.15)
"""Each is about the square root of the one before, which makes a binary search for a class's weight."""
_MOST_CLASSES = 20
"""With more classes that search takes too long, so their weights are taken to be equal."""


_GIVE_BASELINE = "Give the training rows with --baseline."


def drift(subject: Subject, profile: Profile) -> Iterator[Result]:
    """Yield a finding for each feature that has shifted, and name the features that cannot be compared."""
    reference = profile.plan.reference
    # With a baseline, the check `stability` compares every feature, so nothing is left to ask for.
    remedy = _GIVE_BASELINE if profile.baseline is None else ""
    if reference is None:
        reason = "The file does not say how many training rows reached each split."
        yield Unchecked(check="drift", reason=reason, remedy=remedy)
        return
    trees = reference.model.trees
    shares = profile.shares
    drifted = _drifted(trees, shares)
    unexplained = drifted
    if (
        drifted
        and reference.may_be_weighted
        and len(subject.model.outputs.classes) == 1
        and len(subject.model.outputs.classes[0]) <= _MOST_CLASSES
        and subject.has_scores
    ):
        unexplained = _drifted(trees, _with_class_weights(subject, profile, reference))
    for rank, (feature, worst) in enumerate(drifted.items()):
        yield _finding(profile, reference, shares, worst, rank, is_explained=feature not in unexplained)
    if counters := subject.model.features.differed_in_training():
        yield Unchecked(
            check="drift",
            reason="CatBoost's category counters (CTRs) had other values in training than they have now, "
            "so the "
            "splits on them, and those below, cannot be compared with training.",
            remedy=remedy,
        )
    watched = np.append(trees.feature[shares.splits], counters)
    if len(unwatched := np.setdiff1d(subject.model.trees.used_features, watched)):
        names = [subject.model.features.name(feature) for feature in unwatched.tolist()]
        yield Unchecked(
            check="drift",
            reason=f"No split on {quoted(names, 'or')} gets enough rows to be compared with training.",
            remedy=remedy,
        )


def _drifted(trees: Trees, shares: Shares) -> dict[int, int]:
    """The features that drifted, the clearest first, each with the position of its worst split."""
    features, gap, errors = trees.feature[shares.splits], shares.gap, shares.standard_errors
    mean_gaps = ratio(np.bincount(features, gap * shares.n_now), np.bincount(features, shares.n_now))
    is_clear = (errors >= STANDARD_ERRORS) & (gap >= LEAST_GAP) & (mean_gaps[features] >= LEAST_MEAN_GAP)
    drifted: dict[int, int] = {}
    for at in np.flatnonzero(is_clear)[np.argsort(-errors[is_clear], kind="stable")].tolist():
        if features[at] in drifted:
            continue
        # Under a split on a drifted feature, those that go with it seem to move too, though less.
        on_path = trees.feature[trees.parent[path_to(trees.parent, int(shares.splits[at]))]]
        above = [drifted[feature] for feature in on_path.tolist() if feature in drifted]
        if all(mean_gaps[features[at]] >= mean_gaps[features[other]] / 2 for other in above):
            drifted[int(features[at])] = at
    return drifted


def _with_class_weights(subject: Subject, profile: Profile, reference: ReferenceTrees) -> Shares:
    """The shares under the class weights that bring the rows closest to the stored statistics."""
    sample = profile.scored
    rows = profile.rows(sample.seen[:_ROWS_TO_FIT])
    leaves, weights = reference.route(rows)
    n_rows = reference.totals(leaves, weights)
    chances = (
        GroundTruth(sample.target[:_ROWS_TO_FIT], subject.model.outputs).ideal
        if profile.has_target
        else subject.score(rows).clip(1e-9)
    )

    def shares_under(class_weights: Floats) -> Shares:
        # A row's expected weight. Training with these weights skewed the probabilities, so that is undone
        # first.
        row_weights = chances.sum(axis=1) / (chances @ (1 / class_weights))
        # Uneven weights leave fewer effective rows (Kish).
        efficiency = row_weights.sum() ** 2 / np.square(row_weights).sum() / len(row_weights)
        shares = reference.shares(reference.totals(leaves, weights * row_weights[:, None]), n_rows)
        return replace(shares, n_now=shares.n_now * efficiency, n_trained=shares.n_trained * efficiency)

    def misfit(class_weights: Floats) -> float:
        shares = shares_under(class_weights)
        return float(shares.gap @ n_rows[shares.splits])

    best = np.ones(chances.shape[1])
    for factor in _FACTORS:
        for chosen in np.eye(len(best)):
            best = min((best * factor ** (power * chosen) for power in (0, 1, -1)), key=misfit)
    return shares_under(best)


def _finding(
    profile: Profile, reference: ReferenceTrees, shares: Shares, at: int, rank: int, is_explained: bool
) -> Finding:
    subject = profile.subject
    model, trees, split = subject.model, reference.model.trees, int(shares.splits[at])
    feature, now, trained = int(trees.feature[split]), float(shares.now[at]), float(shares.trained[at])
    place = profile.place(feature)
    is_on_grown_side = trees.goes_left(split, profile.counts.sample.seen[:, place]) == (now > trained)
    changed = substitute(profile, place, is_on_grown_side, rank)
    condition = split_text(trees, model.features, reference.model.provenance, split, brief=True)
    where = "" if trees.depth[split] == 0 else " that reach that split"
    caveat = " Class weights in training would explain that as well." if is_explained else ""
    return Finding(
        check="drift",
        severity="info" if is_explained else "warning",
        certainty="hint" if is_explained else "observed",
        message=f"{model.features.name(feature)!r} has shifted since training: {condition} "
        f"holds for {percent_text(now, 0)} of the rows{where}, against {percent_text(trained, 0)} in "
        f"training.{caveat}",
        features=(model.features.name(feature),),
        effect=changed.mean_move * abs(now - trained) if changed else None,
        rows=changed.rows if changed else (),
        details={
            "share_now": now,
            "share_in_training": trained,
            "standard_errors": float(shares.standard_errors[at]),
        },
    )
