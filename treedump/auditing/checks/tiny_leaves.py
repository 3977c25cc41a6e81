"""Leaves that rest on a handful of training rows. Healthy forests are full of them, so this only informs."""

from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.text import percent_text

TINY = 10
"""A rate from fewer rows is uncertain by 30 points or more."""


def tiny_leaves(subject: Subject, _: Profile | None) -> Iterator[Result]:
    """Yield one note for all such leaves. It needs counts of rows: a sum of hessians is not one."""
    trees, training = subject.model.trees, subject.model.training
    sizes = trees.cover if trees.count is None and training.cover_unit != "hessian" else trees.count
    if sizes is None or {"count", "cover"} & training.recomputed:
        reason = "The file does not say how many training rows each leaf held."
        yield Unchecked(check="tiny-leaves", reason=reason)
        return
    leaves = trees.leaves[subject.boxes.is_reachable[trees.leaves]]
    if trees.is_added is not None:  # Leave out the branches for missing values that training never filled.
        leaves = leaves[~trees.is_added[trees.parent[leaves]] | (sizes[leaves] > 0)]
    tiny = leaves[sizes[leaves] < TINY]
    if not len(tiny):
        return
    share, row_share = len(tiny) / len(leaves), float(sizes[tiny].sum() / max(float(sizes[leaves].sum()), 1))
    is_forest = subject.model.outputs.aggregation == "mean" and len(trees) > 1
    verdict = "That is usual in a forest." if is_forest else "The value of such a leaf is uncertain."
    weighted = "" if trees.count is not None else ", by weight"
    yield Finding(
        check="tiny-leaves",
        severity="info",
        certainty="proved",
        message=f"{percent_text(share, 0)} of the {len(leaves):,} leaves held fewer than {TINY} training "
        f"rows{weighted}, "
        f"and {percent_text(row_share)} of the rows ended in such a leaf. {verdict}",
        rows=subject.examples(subject.rows_reaching(tiny[[sizes[tiny].argmin()]])),
        details={"tiny_leaves": len(tiny), "leaves": len(leaves), "share_of_rows": row_share},
    )
