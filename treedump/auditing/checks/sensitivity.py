"""The range of the score, and how far each feature alone can move it. `auditing/moves.py` has the methods.

In a large model, only the features with the highest quick bounds are searched. The rest get just their bound.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from treedump.auditing.findings import Finding, Result, Sensitivity, Unchecked
from treedump.auditing.moves import Move, MoveFinder
from treedump.auditing.profile import Profile
from treedump.auditing.real_rows import RealRows
from treedump.auditing.subject import Subject
from treedump.solver.cell_trees import cell_trees
from treedump.solver.extremes import PROOF_TOLERANCE, highest
from treedump.solver.random_search import ROUNDS, TRIES, extreme_rows
from treedump.solver.scores import raw_range, score_of
from treedump.solver.search import Budget
from treedump.text import bound_text, distinct_texts

N_FINDINGS = 5
_CLIMBING_WORK = 4e8
"""Steps through trees that hill climbing may take: a second or two."""
_FEWEST_CLIMBED, _FEWEST_CLIMBED_IF_WIDE, _WIDE = 20, 10, 5000
"""This many features are searched whatever it takes: fewer in a model that reads over `_WIDE` of them."""
_STEPS_PER_FEATURE = 5
"""What copying one feature of a row costs, in steps through a tree."""
_RANGE_SHARE = 1 / 8
"""The share of the exact search's work that goes to each end of the score's range."""


def sensitivity(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    """Yield a note on the score's range, a `Sensitivity` for each used input, and notes on the top few."""
    if blocked := subject.blocked("sensitivity", "raw"):
        yield blocked
        return
    if not len(subject.model.trees.used_features):
        message = "The model has no splits: every row gets the same score."
        yield Finding(check="sensitivity", severity="warning", certainty="proved", message=message)
        return
    moves, real = MoveFinder(subject), RealRows.of(profile)
    yield _range_finding(subject, real, moves.search_work * _RANGE_SHARE)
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
            reason="Linear terms grow without limit, so there is no bound on how far a feature moves the "
            "score.",
        )


def _finite(bound: float) -> float | None:
    return float(bound) if np.isfinite(bound) else None


def _largest_moves(moves: MoveFinder) -> dict[int, Move]:
    """Each slot's largest move, the largest first, for as many of the features as there is time for."""
    trees, found = moves.subject.model.trees, dict[int, Move]()
    steps_per_row = len(trees) * (trees.depth[trees.leaves].mean() + trees.width)
    steps_per_row += _STEPS_PER_FEATURE * len(moves.subject.grid)
    fewest = _FEWEST_CLIMBED_IF_WIDE if len(moves.subject.grid) > _WIDE else _FEWEST_CLIMBED
    n_climbed = max(int(_CLIMBING_WORK / (2 * TRIES * ROUNDS * steps_per_row)), fewest)
    slots, budget = (
        moves.by_reach[:n_climbed].tolist(),
        Budget(work=moves.search_work * (1 - 2 * _RANGE_SHARE)),
    )
    if budget.work:
        # The weakest features go first, as they tend to finish early. Each may take twice its even share.
        for n_left, slot in reversed(list(enumerate(slots, start=1))):
            found[slot] = moves.searched(slot, budget.share(min(2 / n_left, 1)))
    if unproved := [slot for slot in slots if slot not in found or not found[slot].is_proved]:
        for slot, move in zip(unproved, moves.climbed(np.array(unproved)), strict=True):
            known = found.get(slot, move)
            best = max(move, known, key=lambda one: one.found)
            found[slot] = Move(best.found, max(known.bound, best.found), best.pair)
    return dict(sorted(found.items(), key=lambda item: -item[1].found))


def _range_finding(subject: Subject, real: RealRows | None, work: float) -> Finding:
    grid, ends = subject.grid, raw_range(subject.model)
    score = score_of(subject.model, subject.main_column, is_raw=not subject.has_scores)
    if work:
        trees = cell_trees(grid, [subject.boxes.left_cells])
        low, high = (highest(grid, trees, one, Budget(work=work)) for one in (-score, score))
        cells, least, most = np.array([low.row, high.row]), -low.bound, high.bound
    else:
        cells = extreme_rows(subject.boxes, score.of_raw)
        least, most = -(-score).highest(*ends), score.highest(*ends)
    lowest, top = score.at(grid, cells).tolist()
    name, details = subject.score_names[subject.main_column], {"lowest_found": lowest, "highest_found": top}
    is_proved = max(lowest - least, most - top) <= PROOF_TOLERANCE
    found = " to ".join(distinct_texts(lowest, top))
    message = (
        f"Over all inputs, {name} ranges from {found}."
        if is_proved
        else f"A search found inputs that take {name} from {found}."
    )
    if is_bounded := np.isfinite([least, most]).all():
        if not is_proved:
            message += (
                f" No input takes it below {bound_text(least, is_upper=False)} or above {bound_text(most)}."
            )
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
        message += f" In the given rows it ranges from {' to '.join(distinct_texts(lowest, top))}."
    if is_bounded and not (work or is_proved):
        message += " To search for the exact range, give --seconds (seconds= in Python)."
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
    name, example = moves.subject.name(slot), moves.example(slot, move, real)
    return Finding(
        check="sensitivity",
        severity="info",
        certainty="proved" if move.is_proved else "observed",
        message=f"Changing {name!r} alone {example.words}",
        features=(name,),
        effect=example.size,
        rows=example.rows,
        details={"found": move.found, "bound": _finite(move.bound)},
    )
