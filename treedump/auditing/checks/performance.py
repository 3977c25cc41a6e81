"""How well the scores match the target, whether they come true, and whether that meets the policy."""

from collections.abc import Iterator
from typing import Any

from treedump.auditing.findings import Finding, Measured, Result, Unchecked
from treedump.auditing.policy import Policy
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.metrics.validation.estimates import STANDARD_ERRORS
from treedump.metrics.validation.quality import TITLES, Quality, unmeasurable
from treedump.text import counted, quoted

_HEADLINE = ("auc", "ks", "brier", "accuracy", "r2", "rmse", "mae")


def performance(subject: Subject, profile: Profile) -> Iterator[Result]:
    model, outcomes = subject.model, profile.outcomes
    if reason := unmeasurable(model, outcomes):
        yield Unchecked(check="performance", reason=reason, is_required=True)
        return
    quality = Quality(model, outcomes, subject.policy.rule_for(model))
    if quality.rule is None and (blocker := model.blocker("label")):
        yield Unchecked(check="performance", reason=f"No decisions are counted: {blocker.reason}")
    figures = quality.to_dict()
    yield Measured("performance", figures)

    if absent := quality.absent_classes:
        yield Unchecked(
            check="performance",
            reason=f"No row is of class {quoted(absent, 'or')}, so the AUC leaves it out.",
        )
    doubt, drawn = (
        _doubt(quality),
        "" if profile.sampled_rows is None else f" drawn from the {profile.n_scored:,}",
    )
    listed = ", ".join(f"{TITLES[name]} {figures[name]:.4g}" for name in _HEADLINE if name in figures)
    yield Finding(
        check="performance",
        severity="warning" if doubt else "info",
        certainty="observed",
        message=f"On {counted(figures['rows'], 'row')}{drawn}: {listed}.{doubt}",
        details={name: figures[name] for name in ("rows", *quality.estimates)},
    )
    yield from _against_policy(subject.policy, figures)
    if "calibration" in figures:
        is_of_winner = len(model.outputs.classes) == 1 and not quality.is_binary
        yield _calibration(figures, "the likeliest class's probability" if is_of_winner else "the score")


def _doubt(quality: Quality) -> str:
    """A sentence, unless the scores are clearly better than guesses."""
    if (auc := quality.estimates.get("auc")) is None:
        if quality.estimates["r2"].value > 0:
            return ""
        return " The target's own mean would do better: check the target, its unit and the columns."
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
            outcome = "met" if is_met else "not met"
            yield Finding(
                check="performance",
                severity="info" if is_met else "error",
                certainty="observed",
                message=f"The policy's {kind} {TITLES[name]} of {limit:g} is {outcome}: "
                f"it is {figures[name]:.4g} (95% interval {low:.3g} to {high:.3g}).{doubt}",
                details={name: figures[name], kind: limit},
            )


def _calibration(figures: dict[str, Any], what: str) -> Finding:
    """Class weights skew the scores on purpose, so this only informs."""
    bands = figures["calibration"]
    predicted, actual = (
        sum(band["rows"] * band[key] for band in bands) / figures["rows"] for key in ("predicted", "actual")
    )
    error = sum(band["rows"] * abs(band["predicted"] - band["actual"]) for band in bands) / figures["rows"]
    worst = max(bands, key=lambda band: abs(band["predicted"] - band["actual"]))
    return Finding(
        check="calibration",
        severity="info",
        certainty="observed",
        message=f"On average {what} is {predicted:.4g}, and the outcome {actual:.4g}. In "
        f"{counted(len(bands), 'band')} by score they are {error:.3g} apart on average; "
        f"the worst has {worst['predicted']:.4g} against {worst['actual']:.4g}.",
        effect=error,
        details={"error": error, "groups": bands},
    )
