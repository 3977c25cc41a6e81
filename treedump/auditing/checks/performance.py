"""How well the scores match the target, how well they are calibrated, and whether that meets the policy."""

from collections.abc import Iterator
from typing import Any

from treedump.auditing.findings import Finding, Measured, Result, Unchecked
from treedump.auditing.policy import Policy
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.metrics.validation.estimates import STANDARD_ERRORS
from treedump.metrics.validation.quality import TITLES, Quality, unmeasurable
from treedump.text import counted, distinct_texts, number_text, quoted

_HEADLINE = ("auc", "ks", "brier", "accuracy", "r2", "rmse", "mae")


def performance(subject: Subject, profile: Profile) -> Iterator[Result]:
    """Yield the figures, a finding on them, one for each limit in the policy, and a note on calibration."""
    model, outcomes = subject.model, profile.outcomes
    if reason := unmeasurable(model, outcomes):
        yield Unchecked(check="performance", reason=reason, is_required=True)
        return
    quality = Quality(model, outcomes, subject.policy.rule_for(model), int(not subject.is_first_positive))
    if quality.rule is None and (blocker := model.blocker("label")):
        yield Unchecked(
            check="performance", reason=f"Accuracy, precision and recall cannot be measured: {blocker.reason}"
        )
    figures = quality.to_dict()
    yield Measured(performance=figures)

    if absent := quality.absent_classes:
        yield Unchecked(
            check="performance",
            reason=f"No row is of class {quoted(absent, 'or')}, so the AUC covers only the other classes.",
        )
    doubt = _doubt(quality)
    drawn = "" if profile.sampled_rows is None else f", drawn at random from {profile.n_scored:,}"
    headline = [f"{TITLES[name]} {number_text(figures[name])}" for name in _HEADLINE if name in figures]
    yield Finding(
        check="performance",
        severity="warning" if doubt else "info",
        certainty="observed",
        message=f"On {counted(figures['rows'], 'row')}{drawn}: {', '.join(headline)}.{doubt}",
        details={name: figures[name] for name in ("rows", *quality.estimates)},
    )
    yield from _against_policy(subject.policy, figures)
    if "calibration" in figures:
        is_of_winner = len(model.outputs.classes) == 1 and not quality.is_binary
        yield _calibration(
            figures,
            "the likeliest class's probability"
            if is_of_winner
            else "the prediction"
            if not model.outputs.classes
            else subject.score_names[subject.main_column],
        )


def _doubt(quality: Quality) -> str:
    """A sentence of warning, or "" if the scores are clearly better than guesses."""
    if (auc := quality.estimates.get("auc")) is None:
        if quality.estimates["r2"].value > 0:
            return ""
        return " Predicting the target's mean would do better. Check the target, its unit and the columns."
    # On a few rows, a perfect AUC has an error of 0 by its own spread, though chance could give it.
    margin = STANDARD_ERRORS * max(auc.error, quality.chance_error)
    if not quality.is_binary and (inverted := quality.inverted_classes):
        return f" For class {quoted(inverted)} it is worse than chance: the target's classes may be mixed up."
    if auc.value - margin > 0.5:
        return ""
    if auc.value + margin < 0.5:
        return " That is worse than chance: the target's classes may be the wrong way round."
    return " That is not clearly better than chance: check the target and the columns, or give more rows."


def _against_policy(policy: Policy, figures: dict[str, Any]) -> Iterator[Result]:
    for kind, limits, sign in (("minimum", policy.minimum, 1), ("maximum", policy.maximum, -1)):
        for name, limit in limits.items():
            if name not in figures:
                reason = f"The policy sets a {kind} for {TITLES[name]}, which cannot be measured here."
                yield Unchecked(check="performance", reason=reason, is_required=True)
                continue
            (low, high), is_met = figures["intervals"][name], sign * (figures[name] - limit) >= 0
            doubt = " The limit lies within that interval." if low < limit < high else ""
            if name == "ks" and is_met and figures["auc"] < 0.5:  # KS has no sign.
                is_met, doubt = False, " But the scores rank the classes the wrong way round."
            value, bar = distinct_texts(figures[name], limit)
            yield Finding(
                check="performance",
                severity="info" if is_met else "error",
                certainty="observed",
                message=f"The policy's {kind} {TITLES[name]} of {bar} is {'met' if is_met else 'not met'}: "
                f"it is {value} (95% interval {' to '.join(distinct_texts(low, high))}).{doubt}",
                details={name: figures[name], kind: limit},
            )


def _calibration(figures: dict[str, Any], what: str) -> Finding:
    """A note on calibration. It is never a warning, since class weights skew the scores on purpose."""
    bands = figures["calibration"]
    predicted, actual = (
        sum(band["rows"] * band[key] for band in bands) / figures["rows"] for key in ("predicted", "actual")
    )
    error = sum(band["rows"] * abs(band["predicted"] - band["actual"]) for band in bands) / figures["rows"]
    worst = max(bands, key=lambda band: abs(band["predicted"] - band["actual"]))
    by_band = (
        f" With the rows sorted by score into {len(bands)} bands, the two differ by {number_text(error, 2)} "
        f"on average. The worst band has {number_text(worst['predicted'])} predicted and "
        f"{number_text(worst['actual'])} actual."
    )
    return Finding(
        check="calibration",
        severity="info",
        certainty="observed",
        message=f"On average {what} is {number_text(predicted)}, and the actual outcome "
        f"{number_text(actual)}.{by_band if len(bands) > 1 else ''}",
        effect=error,
        details={"error": error, "groups": bands},
    )
