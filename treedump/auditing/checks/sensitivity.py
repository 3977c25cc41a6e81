"""The range of the score, and how far each feature alone can move it."""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.findings import Finding, Result, Sensitivity, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject, most_moved
from treedump.schema import Floats, Ints
from treedump.schema.node_values import tree_scales
from treedump.solver.random_search import ROUNDS, TRIES, extreme_rows, largest_moves

N_FINDINGS = 5
_WORK = 4e8
"""Steps through trees that the search may take: a second or two."""
_FEWEST_SEARCHED = 20


def sensitivity(subject: Subject, _: Profile | None) -> Iterator[Result]:
    if blocked := subject.blocked("sensitivity", "raw"):
        yield blocked
        return
    trees = subject.model.trees
    if not len(trees.used_features):
        yield Finding(
            check="sensitivity",
            severity="warning",
            certainty="proved",
            message="The model has no splits: every row gets the same score.",
        )
        return
    raw_range, raw_moves = _raw_bounds(subject)
    bounds = (
        _score_bounds(subject, raw_range, raw_moves)
        if _has_bounds(subject)
        else np.full(len(raw_moves), np.nan)
    )
    yield _range_finding(subject, raw_range)

    per_row = len(trees) * (trees.depth[trees.leaves].mean() + trees.width) + 5 * len(subject.grid)
    affordable = _WORK / (2 * TRIES * ROUNDS * per_row)
    by_bound = np.argsort(-raw_moves.max(axis=1), kind="stable")
    by_bound = by_bound[
        subject.is_read[by_bound] & (subject.features[by_bound] < subject.model.features.count)
    ]
    searched, others = np.split(by_bound, [max(int(affordable), _FEWEST_SEARCHED)])
    pairs, found = largest_moves(subject.boxes, searched, subject.distance)
    bound_of = [None if np.isnan(bound) else bound for bound in bounds.tolist()]
    for rank, at in enumerate(np.argsort(-found, kind="stable").tolist()):
        entry = Sensitivity(
            feature=subject.name(searched[at]), bound=bound_of[searched[at]], found=float(found[at])
        )
        yield entry
        if rank < N_FINDINGS and found[at] > 0:
            yield _move_finding(subject, entry, pairs[at])
    for slot in others.tolist():
        yield Sensitivity(feature=subject.name(slot), bound=bound_of[slot], found=None)
    if not _has_bounds(subject):
        yield Unchecked(
            check="sensitivity",
            reason="Linear leaves grow without limit, so no bound holds."
            if trees.linear
            else "No bound is known for such a mix of members.",
            remedy="Ask for a model with constant leaves.",
        )


def _has_bounds(subject: Subject) -> bool:
    return subject.model.trees.linear is None and subject.model.outputs.aggregation != "mixed"


def _raw_bounds(subject: Subject) -> tuple[Floats, Floats]:
    """Shapes (2, outputs) and (slots, outputs): the range of the raw outputs, and each slot's reach.

    Two rows that differ in one slot part at a split on it, so a tree moves by at most the widest gap
    between the leaves on the two sides of such a split.
    """
    trees, outputs = subject.model.trees, subject.model.outputs
    lowest, highest = subject.boxes.extremes(trees.value * tree_scales(trees, outputs)[trees.tree])
    feeds = trees.fed_outputs

    splits = np.concatenate([subject.splits_on(slot) for slot in range(len(subject.grid))])
    left, owners = trees.left[splits], subject.boxes.slots[splits] * len(trees) + trees.tree[splits]
    gaps = np.maximum(highest[left] - lowest[left + 1], highest[left + 1] - lowest[left]).clip(min=0)
    owners, starts = np.unique(owners, return_index=True)
    moves = np.zeros((len(subject.grid), outputs.count))
    combine = np.add if outputs.is_additive else np.maximum
    combine.at(
        moves, (owners[:, None] // len(trees), feeds[owners % len(trees)]), np.maximum.reduceat(gaps, starts)
    )

    for source, fed in subject.fed_slots.items():
        moves[subject.features.searchsorted(source)] += moves[fed].sum(axis=0)

    ends = np.full((2, outputs.count), 0.0 if outputs.is_additive else -np.inf)
    combine.at(ends[0], feeds, -lowest[trees.roots])
    combine.at(ends[1], feeds, highest[trees.roots])
    return np.nan_to_num(ends, neginf=0) * [[-1], [1]] + outputs.base, moves


def _score_bounds(subject: Subject, raw_range: Floats, moves: Floats) -> Floats:
    link = subject.model.outputs.plain_link
    if subject.has_scores and (link is None or link.name in ("sorted", "expectiles")):
        low, high = subject.model.outputs.bounds(*raw_range)
        return np.where(moves.any(axis=1), (high - low).max() * (1 + 1e-9), 0)
    if subject.has_scores and link and link.name == "softmax":
        # A class's log odds move by at most its own output's move plus the largest of another's.
        odds = np.sort(moves, axis=1)[:, -2:].sum(axis=1) * abs(link.scale)
        return np.asarray(np.tanh(odds / 4) * abs(link.score_scale))
    # Each other link is steepest at an end of the range, or around zero.
    low, high = raw_range
    starts = (low + 0 * moves, high - moves, np.clip(-moves / 2, low, high - moves))
    with np.errstate(invalid="ignore"):
        rises = [abs(subject.linked(start + moves) - subject.linked(start)).max(axis=1) for start in starts]
    return np.asarray(np.max(rises, axis=0) * (1 + 1e-9))


def _range_finding(subject: Subject, raw_range: Floats) -> Finding:
    cells = extreme_rows(subject.boxes, lambda raw: subject.linked(raw)[:, -1])
    lowest, highest = subject.score(subject.grid.rows(cells))[:, -1].tolist()
    message = f"A search found {subject.score_names[-1]} as low as {lowest:.4g} and as high as {highest:.4g}."
    details = {"lowest_found": lowest, "highest_found": highest}
    if _has_bounds(subject):
        ends = subject.model.outputs.bounds(*raw_range) if subject.has_scores else raw_range
        low, high = float(ends[0][-1]), float(ends[1][-1])
        message += f" It provably stays between {low:.4g} and {high:.4g}."
        details |= {"lower_bound": low, "upper_bound": high}
    return Finding(
        check="sensitivity",
        severity="info",
        certainty="observed",
        message=message,
        effect=highest - lowest,
        rows=subject.examples(cells),
        details=details,
    )


def _move_finding(subject: Subject, entry: Sensitivity, pair: Ints) -> Finding:
    scores = subject.score(subject.grid.rows(pair))
    score = most_moved(np.ptp(scores, axis=0))
    bound = "" if entry.bound is None else f" It provably cannot move it by more than {entry.bound:.4g}."
    return Finding(
        check="sensitivity",
        severity="info",
        certainty="observed",
        message=f"{entry.feature!r} alone moves {subject.score_names[score]} by {entry.found:.4g}, "
        f"from {scores[0, score]:.4g} to {scores[1, score]:.4g}.{bound}",
        features=(entry.feature,),
        effect=entry.found,
        rows=subject.examples(pair),
        details={"found": entry.found, "bound": entry.bound},
    )
