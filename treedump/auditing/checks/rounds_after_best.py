"""Boosting rounds that the file keeps after the one at which early stopping found its best."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treedump.auditing.findings import Finding, Result, Row
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.schema import select_trees
from treedump.text import counted

_ROWS_TRIED = 512


def rounds_after_best(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    """Yield a note if the file holds rounds after its best, with their effect if they are used."""
    trees, training = subject.model.trees, subject.model.training
    n_used = int(trees.round.max()) + 1
    n_stored = training.rounds_in_file or n_used
    if training.best_round is None or n_stored <= training.best_round + 1:
        return
    n_best = training.best_round + 1
    message = f"Validation was best after {counted(n_best, 'round')}, but the file holds {n_stored:,}. "
    effect = None
    rows: tuple[Row, ...] = ()
    if n_used <= n_best:
        message += (
            "The model as saved stops at the best. "
            "A converter or a bare booster may use them all; --trees all audits that."
        )
    else:
        message += (
            "The model as audited uses them all; a wrapper that stops at the best round scores differently."
        )
        if not subject.model.blocker("raw") and trees.round.min() < n_best:
            effect, rows = _largest_change(subject, profile, n_best)
    yield Finding(
        check="rounds-after-best",
        severity="info",
        certainty="proved",
        message=message,
        effect=effect,
        rows=rows,
        details={"best_rounds": n_best, "rounds_in_file": n_stored, "rounds_used": n_used},
    )


def _largest_change(subject: Subject, profile: Profile | None, n_best: int) -> tuple[float, tuple[Row, ...]]:
    """The most that the later rounds move a score, and in which row: the user's, or a random one."""
    model = subject.model
    best = replace(
        model, trees=select_trees(model.trees, np.flatnonzero(model.trees.round < n_best)), members=()
    )
    rows = subject.grid.rows(subject.grid.random_rows(np.random.default_rng(0), _ROWS_TRIED))
    if profile is not None and len(scored := profile.scored.seen):
        rows = profile.rows(scored[:_ROWS_TRIED])
    changes = abs(subject.score(rows) - subject.linked(best.predict(rows, "raw"))).max(axis=1)
    return float(changes.max()), subject.evidence(rows[changes.argmax(keepdims=True)])
