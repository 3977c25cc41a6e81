"""Leaves that rest on a handful of training rows. Healthy forests are full of them, so this only informs."""

from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject

TINY = 10
"""A rate from fewer rows is uncertain by 30 points or more."""


def tiny_leaves(subject: Subject, _: Profile | None) -> Iterator[Result]:
    trees, training = subject.model.trees, subject.model.training
    sizes = trees.cover if trees.count is None and training.cover_unit != "hessian" else trees.count
    if sizes is None or {"count", "cover"} & training.recomputed:
        holds = (
            "Its covers are sums of hessians, which are not counts of rows."
            if training.cover_unit == "hessian"
            else ""
        )
        yield Unchecked(
            check="tiny-leaves",
            reason=f"The file does not say how many training rows each leaf held. {holds}".strip(),
            remedy="Ask for a file that stores row counts.",
        )
        return
    leaves = trees.leaves[subject.boxes.is_reachable[trees.leaves]]
    if trees.is_added is not None:  # Leave out the branches for missing values that training never filled.
        leaves = leaves[~trees.is_added[trees.parent[leaves]] | (sizes[leaves] > 0)]
    tiny = leaves[sizes[leaves] < TINY]
    if not len(tiny):
        return
    share, row_share = len(tiny) / len(leaves), float(sizes[tiny].sum() / max(float(sizes[leaves].sum()), 1))
    weighted = "" if trees.count is not None else ", by weight"
    yield Finding(
        check="tiny-leaves",
        severity="info",
        certainty="proved",
        message=f"{share:.0%} of the {len(leaves):,} leaves held fewer than {TINY} training rows{weighted}, "
        f"and {row_share:.1%} of the rows ended in such a leaf. Trees that are averaged usually have many.",
        rows=subject.examples(subject.rows_reaching(tiny[[sizes[tiny].argmin()]])),
        details={"tiny_leaves": len(tiny), "leaves": len(leaves), "share_of_rows": row_share},
    )
