"""A decision that hardly any row gets, so that accuracy and the groups' rates say little.

It is a warning if the policy's threshold gives every row one decision, as happens when it was meant for the
other class's score. It is a note if the model's own labels give a class to under a tenth as many
rows as have it.
"""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.findings import Finding
from treedump.auditing.profile import Profile
from treedump.metrics.decision import DecisionRule
from treedump.text import counted

_FEWEST_ROWS = 100
"""Fewer rows may all get one decision by chance."""
_SELDOM = 0.1
"""The rows that get a class as their decision, as a share of those that have it as their outcome."""


def threshold(rule: DecisionRule, profile: Profile) -> Iterator[Finding]:
    """Yield a finding if one of two decisions is never made, or far more seldom than its class occurs."""
    scores, target = profile.outcomes.scores, profile.outcomes.target
    if len(rule.names) != 2 or len(scores) < _FEWEST_ROWS:
        return
    decided = np.bincount(rule.labels(scores), minlength=2)
    rare = int(decided.argmin())
    details = {"decision": rule.names[rare], "rows": int(decided[rare])}
    if rule.threshold is not None and not decided[rare]:
        message = f"No row gets the decision {rule.names[rare]!r}. {rule.text}"
        if rule.outputs.classes and profile.subject.policy.positive is None:
            message += (
                f" If that is meant for the score for {rule.names[0]!r}, name that class as 'positive'."
            )
        yield Finding(
            check="threshold", severity="warning", certainty="observed", message=message, details=details
        )
    elif rule.threshold is None and rule.outputs.classes and target is not None:
        n_actual = int((target[:, 0] == rare).sum())
        if decided[rare] < _SELDOM * n_actual:
            message = (
                f"The model decides {rule.names[rare]!r} for {counted(decided[rare], 'row')}, though "
                f"that is the outcome of {n_actual:,}. So accuracy, precision and recall say little. "
                "If you decide at another score, give the policy a 'threshold' and its 'positive' class."
            )
            yield Finding(
                check="threshold", severity="info", certainty="observed", message=message, details=details
            )
