"""The range of the score, and how far each feature alone can move it."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from treedump.auditing.findings import Finding, Result, Sensitivity, Unchecked
from treedump.auditing.moves import Move, MoveFinder
from treedump.auditing.profile import Profile
from treedump.auditing.real_rows import RealRows
from treedump.auditing.subject import Subject
from treedump.solver.cell_trees import cell_trees
from treedump.solver.extremes import MEETS, highest
from treedump.solver.random_search import ROUNDS, TRIES, extreme_rows
from treedump.solver.scores import raw_range
from treedump.solver.search import Budget

N_FINDINGS = 5
_CLIMBING_WORK = 4e8
"""Steps through trees that hill climbing may take: a second or two."""
_FEWEST_CLIMBED = 20
_FEW_FEATURES, _FEW_NODES, _WORK_TO_FINISH = 9, 10_000, 4e7
"""In a model so small, a third of a second of exact search is likely to prove every figure. In a
larger one, the time that an audit can spare would barely tighten a bound, and compiling takes seconds."""


def sensitivity(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    if blocked := subject.blocked("sensitivity", "raw"):
        yield blocked
        return
    if not len(subject.model.trees.used_features):
        message = "The model has no splits: every row gets the same score."
        yield Finding(check="sensitivity", severity="warning", certainty="proved", message=message)
        return
    moves, real = MoveFinder(subject), RealRows.of(profile)
    yield _range_finding(subject, real, _search_work(moves) / 4)
    found = _largest_moves(moves)
    for slot, move in found.items():
        yield Sensitivity(feature=subject.name(slot), bound=_finite(move.bound), found=move.found)
    for slot in moves.by_reach[len(found) :].tolist():
        yield Sensitivity(feature=subject.name(slot), bound=_finite(moves.loose_bounds[slot]), found=None)
    for slot, move in islice(found.items(), N_FINDINGS):
        if move.found > 0:
            yield _move_finding(moves, slot, move, real)
    if np.isinf(moves.loose_bounds[moves.by_reach]).any():
        yield Unchecked(
            check="sensitivity",
            reason="Linear leaves grow without limit, so no bound holds.",
            remedy="Ask for a model with constant leaves.",
        )


def _finite(bound: float) -> float | None:
    return float(bound) if np.isfinite(bound) else None


def _search_work(moves: MoveFinder) -> float:
    is_small = moves.subject.model.trees.n_nodes <= _FEW_NODES and len(moves.by_reach) <= _FEW_FEATURES
    return _WORK_TO_FINISH if is_small and moves.can_search else 0


def _largest_moves(moves: MoveFinder) -> dict[int, Move]:
    """By slot, the largest first, for as many of the features as there is time for."""
    trees, budget, found = moves.subject.model.trees, Budget(work=_search_work(moves)), dict[int, Move]()
    per_row = len(trees) * (trees.depth[trees.leaves].mean() + trees.width) + 5 * len(moves.subject.grid)
    slots = moves.by_reach[
        : max(int(_CLIMBING_WORK / (2 * TRIES * ROUNDS * per_row)), _FEWEST_CLIMBED)
    ].tolist()
    if budget.work:
        for n_left, slot in reversed(list(enumerate(slots, start=1))):
            found[slot] = moves.searched(slot, budget.share(min(2 / n_left, 1)))
    if unproved := [slot for slot in slots if slot not in found or not found[slot].is_proved]:
        for slot, move in zip(unproved, moves.climbed(np.array(unproved)), strict=True):
            known = found.get(slot, move)
            best = max(move, known, key=lambda one: one.found)
            found[slot] = Move(best.found, max(known.bound, best.found), best.pair)
    return dict(sorted(found.items(), key=lambda item: -item[1].found))


def _range_finding(subject: Subject, real: RealRows | None, work: float) -> Finding:
    grid, score, ends = subject.grid, subject.scores[-1], raw_range(subject.model)
    if work:
        trees = cell_trees(grid, [subject.boxes.left_cells])
        low, high = (highest(grid, trees, one, Budget(work=work)) for one in (-score, score))
        cells, least, most = np.array([low.row, high.row]), -low.bound, high.bound
    else:
        cells, least, most = (
            extreme_rows(subject.boxes, score.of_raw),
            -(-score).highest(*ends),
            score.highest(*ends),
        )
    lowest, top = score.at(grid, cells).tolist()
    name, details = subject.score_names[-1], {"lowest_found": lowest, "highest_found": top}
    is_proved = max(lowest - least, most - top) <= MEETS
    message = f"A search found {name} as low as {lowest:.4g} and as high as {top:.4g}."
    if is_proved:
        message = f"Over all inputs, {name} ranges from {lowest:.4g} to {top:.4g}."
    if np.isfinite([least, most]).all():
        message += "" if is_proved else f" It provably stays between {least:.4g} and {most:.4g}."
        details |= {"lower_bound": least, "upper_bound": most}
    rows = subject.examples(cells)
    if real is not None:
        sample = real.profile.scored
        scores = score.of_raw(subject.raw(real.profile.rows(sample.seen)))
        chosen = np.array([np.fmin(scores, np.inf).argmin(), np.fmax(scores, -np.inf).argmax()])
        rows, (lowest, top) = (
            subject.evidence(real.profile.rows(sample[chosen].shown)),
            scores[chosen].tolist(),
        )
        message += f" In these rows it is between {lowest:.4g} and {top:.4g}."
    if not (work or is_proved) and np.isfinite([least, most]).all():
        message += " `treedump bounds` searches for the exact range, or for one feature's largest move."
    return Finding(
        check="sensitivity",
        severity="info",
        certainty="proved" if is_proved else "observed",
        message=message,
        effect=top - lowest,
        rows=rows,
        details=details,
    )


def _move_finding(moves: MoveFinder, slot: int, move: Move, real: RealRows | None) -> Finding:
    name, shown = moves.subject.name(slot), moves.shown(slot, move, real)
    return Finding(
        check="sensitivity",
        severity="info",
        certainty="proved" if move.is_proved else "observed",
        message=f"{name!r} alone moves {shown.words}.{moves.limit_text(move, shown)}",
        features=(name,),
        effect=shown.size,
        rows=shown.rows,
        details={"found": move.found, "bound": _finite(move.bound)},
    )
