"""The public functions for whoever signs a model off: audit one, or compare two."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treedump.aliases import ModelSource, RowsLike, TargetLike
from treedump.api.sources import model_of
from treedump.data.dataset import dataset_of
from treedump.errors import UsageError

if TYPE_CHECKING:
    from treedump.auditing.findings import Report
    from treedump.auditing.policy import PolicySource
    from treedump.comparison.changes import Diff
    from treedump.schema.thresholds import Inputs


def audit(
    model: ModelSource,
    *,
    data: RowsLike | None = None,
    target: TargetLike | None = None,
    baseline: RowsLike | None = None,
    policy: PolicySource = None,
    seconds: float = 0,
) -> Report:
    """Check a model for what a reviewer should know before signing it off.

    Args:
        data: Recent rows.
        baseline: Earlier rows, such as the training rows, to measure stability against.
        policy: The path of a TOML file, or a dict of the same shape.
        seconds: About how long to spend on proving the score's range and each feature's largest move.

    Returns:
        A `Report`, with the `verdict` and the `findings` that lead to it.

    Example:
        >>> treedump.audit("examples/credit-lightgbm.txt", policy={"forbidden": ["age"]}).verdict
        'fail'
    """
    from treedump.auditing.audit import run_checks
    from treedump.auditing.policy import read_policy
    from treedump.engine.compiled import one_off_job

    if baseline is not None and data is None:
        raise UsageError("a baseline needs recent rows to compare with: give --data (data= in Python).")
    dataset, demands = dataset_of(data, target), read_policy(policy)
    with one_off_job():
        return run_checks(model_of(model), dataset, demands, dataset_of(baseline), seconds)


def diff(
    a: ModelSource,
    b: ModelSource,
    *,
    data: RowsLike | None = None,
    target: TargetLike | None = None,
    policy: PolicySource = None,
    inputs: Inputs | None = None,
    seconds: float = 10,
) -> Diff:
    """Prove that two models of any formats are the same, or find rows on which they differ.

    Args:
        data: Rows on which to measure how far scores move; with a `target`, both models' performance too.
        policy: As for `audit`. Its classes, threshold and protected columns are used.
        inputs: Compare only on "float32" values, or on "decimal" numbers of up to six digits.
        seconds: How long to search for the largest difference in score, when `.gap` is first read.

    Returns:
        A `Diff`, with the `verdict` and what changed.

    Example:
        >>> treedump.diff("examples/credit-lightgbm.txt", "examples/credit-xgboost.json").verdict
        'different'
    """
    from treedump.auditing.policy import read_policy
    from treedump.comparison.challenge import Terms
    from treedump.comparison.changes import diff_models
    from treedump.engine.compiled import one_off_job

    if policy is not None and data is None:
        raise UsageError("a policy is for comparing decisions on rows: give --data (data= in Python).")
    given = read_policy(policy)
    terms = Terms(
        positive=given.positive,
        threshold=given.threshold,
        favourable=given.favourable,
        protected=given.protected,
        bands=given.bands,
        unapplied=given.audit_rules,
        files=given.evidence(),
    )
    with one_off_job():
        return diff_models(model_of(a), model_of(b), dataset_of(data, target), inputs, terms, seconds)
