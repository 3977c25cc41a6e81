"""Branches that no input can take, because the splits above them contradict each other.

Infinite inputs, and thresholds beyond ±3.4e38, count as no input.
"""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.findings import Finding, Result, Severity
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.schema import Flags, Ints
from treedump.schema.describe import split_text


def unreachable(subject: Subject, _: Profile | None) -> Iterator[Result]:
    """Yield a finding for branches that training does not explain, and notes for two kinds that it does."""
    trees, is_reachable = subject.model.trees, subject.boxes.is_reachable
    branches = np.flatnonzero(~is_reachable & is_reachable[trees.parent])
    if trees.is_added is not None:
        branches = branches[~trees.is_added[trees.parent[branches]]]
    if not len(branches):
        return
    if blocked := subject.blocked("unreachable", "leaf"):
        yield blocked
        return
    # Training makes empty branches only in trees that repeat one split across a level, and records them so.
    is_expected = np.full(len(branches), subject.is_oblivious)
    if trees.cover is not None and "cover" not in subject.model.training.recomputed:
        is_expected = trees.cover[branches] == 0
    is_between = ~is_expected & _is_encoded(subject, trees.feature[trees.parent[branches]])
    if (is_odd := ~is_expected & ~is_between).any():
        advice = "Training does not make such branches, so the file may have been edited or badly converted."
        if subject.model.features.encoding is not None:
            advice = (
                "Training makes such branches only if synthetic rows were added after the preprocessing. "
                "If none were, the file may have been edited or badly converted."
            )
        yield _finding(subject, branches[is_odd], "warning", advice)
    if is_between.any():
        advice = "Oversampling after an encoder, as by SMOTE, makes such branches. They change no score."
        yield _finding(subject, branches[is_between], "info", advice)
    if is_expected.any():
        yield _finding(
            subject,
            branches[is_expected],
            "info",
            "Trees that repeat one split across a level, as CatBoost's do, have such branches. "
            "They change no score.",
        )


def _is_encoded(subject: Subject, features: Ints) -> Flags:
    """Whether each feature became codes or several columns, which synthetic rows can fall between."""
    described = subject.model.features
    if described.encoding is None:
        return np.zeros(len(features), dtype=bool)
    n_columns = np.bincount(described.encoding.feature, minlength=described.total)
    return np.asarray((n_columns[features] > 1) | np.isin(features, list(described.categories)))


def _finding(subject: Subject, branches: Ints, severity: Severity, advice: str) -> Finding:
    model, trees = subject.model, subject.model.trees
    splits = trees.parent[branches]
    split, side = int(splits[0]), "left" if trees.left[splits[0]] == branches[0] else "right"
    return Finding(
        check="unreachable",
        severity=severity,
        certainty="proved",
        message=f"No input can reach {len(branches):,} of the branches, "
        f"since the splits above them contradict each other. "
        f"The first is the {side} side of {split_text(trees, model.features, model.provenance, split)} "
        f"(tree {trees.tree[split]}, node {trees.file_id[split]}). {advice}",
        features=tuple(
            model.features.name(feature) for feature in dict.fromkeys(trees.feature[splits].tolist())
        ),
        rows=subject.examples(subject.rows_reaching(splits[:1])),
        details={"branches": len(branches), "trees": np.unique(trees.tree[branches]).tolist()},
    )
