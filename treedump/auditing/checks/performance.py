"""How well the scores match the target."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from treedump.auditing.findings import Finding, Result, Unchecked, counted
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.errors import TreedumpError
from treedump.metrics.performance import METRICS, GroundTruth
from treedump.schema import Floats
from treedump.schema.proportions import ranks

USELESS_AUC = 0.55
USELESS_CORRELATION = 0.1
STANDARD_ERRORS = 3
_LABELS = {"auc": "AUC", "log_loss": "log loss", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}


def performance(subject: Subject, profile: Profile) -> Iterator[Result]:
    model, sample = subject.model, profile.scored
    if model.outputs.has_link("isolation") or len(np.unique(sample.target, axis=0)) < 2:
        yield Unchecked(
            check="performance",
            reason="The model predicts no target."
            if model.outputs.has_link("isolation")
            else "The target does not vary in the rows that can be scored.",
            remedy="Give a supervised model, and rows whose targets differ.",
            is_required=True,
        )
        return
    truth, scores = GroundTruth(sample.target, model.outputs), model.predict(profile.rows(sample.seen))
    figures = {}
    for name, metric in METRICS.items():
        if metric.needs_classes == bool(model.outputs.classes):
            # A metric refuses what it cannot judge, such as the log loss of scores above 1.
            with suppress(TreedumpError):
                figures[name] = metric.prepare(truth)(scores)
    is_useless = _is_useless(truth, scores, figures)
    listed = ", ".join(f"{_LABELS.get(name, name)} {figure:.4g}" for name, figure in figures.items())
    drawn = (
        ""
        if len(profile.counts.sample) == profile.counts.n_rows
        else f" drawn from the {profile.counts.n_rows:,}"
    )
    verdict = (
        " That is no better than chance: check the target and the order of the columns." if is_useless else ""
    )
    yield Finding(
        check="performance",
        severity="warning" if is_useless else "info",
        certainty="observed",
        message=f"On {counted(len(scores), 'row')}{drawn}: {listed}.{verdict}",
        details={"rows": len(scores), **figures},
    )


def _is_useless(truth: GroundTruth, scores: Floats, figures: dict[str, float]) -> bool:
    """Whether the scores are, beyond doubt, about as good as guesses."""
    if "auc" in figures:
        sizes = truth.ideal.sum(axis=0)
        smallest = np.minimum(sizes, len(scores) - sizes)
        return bool(
            figures["auc"] + STANDARD_ERRORS * np.sqrt(1 / (6 * smallest[smallest > 0].min())) < USELESS_AUC
        )
    # Other links may score something else than the target, such as a hazard for a time.
    if truth.outputs.classes or not truth.outputs.has_link("identity"):
        return False
    # By rank, so that a few wild scores do not hide what the others get right.
    with np.errstate(all="ignore"):
        correlation = np.nan_to_num(np.corrcoef(ranks(scores[:, -1]), ranks(truth.ideal[:, -1]))[0, 1])
    return bool(correlation + STANDARD_ERRORS / np.sqrt(len(scores)) < USELESS_CORRELATION)
