"""The range of the score, and how far each feature alone can move it."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from treedump.auditing.findings import Finding, Result, Sensitivity, Unchecked
from treedump.auditing.moves import Move, Moves, limit_text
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
_SEARCH_WORK = 7e6
"""For the exact search: under a tenth of a second, so that an audit stays quick. `bounds` goes further."""
_SMALL_MODEL = 8000
"""Up to this many nodes, the exact search is likely to finish, so it goes before hill climbing."""
_MOST_NODES = 100_000


def sensitivity(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    if blocked := subject.blocked("sensitivity", "raw"):
        yield blocked
        return
    if not len(subject.model.trees.used_features):
        message = "The model has no splits: every row gets the same score."
        yield Finding(check="sensitivity", severity="warning", certainty="proved", message=message)
        return
    moves, real = Moves(subject), RealRows.of(profile)
    yield _range_finding(subject, real, moves.can_search and subject.model.trees.n_nodes <= _MOST_NODES)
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


def _largest_moves(moves: Moves) -> dict[int, Move]:
    """By slot, the largest first, for as many of the features as there is time for."""
    trees, budget, found = moves.subject.model.trees, Budget(work=_SEARCH_WORK), dict[int, Move]()
    per_row = len(trees) * (trees.depth[trees.leaves].mean() + trees.width) + 5 * len(moves.subject.grid)
    slots = moves.by_reach[
        : max(int(_CLIMBING_WORK / (2 * TRIES * ROUNDS * per_row)), _FEWEST_CLIMBED)
    ].tolist()

    def search(slots: list[int]) -> None:
        for slot in slots if moves.can_search and trees.n_nodes <= _MOST_NODES else ():
            if not budget.is_spent and not (slot in found and found[slot].is_proved):
                found[slot] = moves.searched(slot, budget.share(0.5), found.get(slot))

    if trees.n_nodes <= _SMALL_MODEL and len(slots) <= _FEWEST_CLIMBED:
        search(slots)
    if unproved := [slot for slot in slots if slot not in found or not found[slot].is_proved]:
        for slot, move in zip(unproved, moves.climbed(np.array(unproved)), strict=True):
            known = found.get(slot, move)
            best = max(move, known, key=lambda one: one.found)
            found[slot] = Move(best.found, max(known.bound, best.found), best.pair)
        search(sorted(unproved, key=lambda slot: -found[slot].found))
    return dict(sorted(found.items(), key=lambda item: -item[1].found))


def _range_finding(subject: Subject, real: RealRows | None, can_search: bool) -> Finding:
    grid, score, ends = subject.grid, subject.scores[-1], raw_range(subject.model)
    if can_search:
        trees = cell_trees(grid, [subject.boxes.left_cells])
        low, high = (highest(grid, trees, one, Budget(work=_SEARCH_WORK / 4)) for one in (-score, score))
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
    return Finding(
        check="sensitivity",
        severity="info",
        certainty="proved" if is_proved else "observed",
        message=message,
        effect=top - lowest,
        rows=rows,
        details=details,
    )


def _move_finding(moves: Moves, slot: int, move: Move, real: RealRows | None) -> Finding:
    name, shown = moves.subject.name(slot), moves.shown(slot, move, real)
    return Finding(
        check="sensitivity",
        severity="info",
        certainty="proved" if move.is_proved else "observed",
        message=f"{name!r} alone moves {shown.words}.{limit_text(move, shown)}",
        features=(name,),
        effect=shown.size,
        rows=shown.rows,
        details={"found": move.found, "bound": _finite(move.bound)},
    )
