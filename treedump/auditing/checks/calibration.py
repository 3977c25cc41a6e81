"""Whether the scores come true. Class weights skew them on purpose, so this only informs."""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.findings import Finding, Result, Unchecked, counted
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.metrics.performance import GroundTruth

N_GROUPS = 10
FEWEST_IN_A_GROUP = 10


def calibration(subject: Subject, profile: Profile) -> Iterator[Result]:
    model, sample = subject.model, profile.scored
    n_groups = min(N_GROUPS, len(sample) // FEWEST_IN_A_GROUP)
    if model.outputs.has_link("isolation"):
        return
    if not n_groups:
        yield Unchecked(
            check="calibration", reason="There are too few rows.", remedy="Give a hundred rows or more."
        )
        return
    scores, ideal = model.predict(profile.rows(sample.seen)), GroundTruth(sample.target, model.outputs).ideal
    if len(model.outputs.classes) == 1 and scores.shape[1] > 2:
        what, chosen = (
            "the probability of the predicted class",
            (np.arange(len(scores)), scores.argmax(axis=1)),
        )
        predicted, actual = scores[chosen], ideal[chosen]
    else:
        middle = -1 if model.outputs.classes or ideal.shape[1] == scores.shape[1] else scores.shape[1] // 2
        what, predicted, actual = subject.score_names[middle], scores[:, middle], ideal[:, -1]
    groups = [
        {
            "rows": len(members),
            "predicted": float(predicted[members].mean()),
            "actual": float(actual[members].mean()),
        }
        for members in np.array_split(np.argsort(predicted, kind="stable"), n_groups)
    ]
    error = sum(group["rows"] * abs(group["predicted"] - group["actual"]) for group in groups) / len(scores)
    worst = max(groups, key=lambda group: abs(group["predicted"] - group["actual"]))
    yield Finding(
        check="calibration",
        severity="info",
        certainty="observed",
        message=f"On average {what} is {predicted.mean():.4g}, and the outcome {actual.mean():.4g}. In "
        f"{counted(n_groups, 'group')} by score they are {error:.3g} apart on average; "
        f"the worst has {worst['predicted']:.4g} against {worst['actual']:.4g}.",
        effect=error,
        details={"error": error, "groups": groups},
    )
