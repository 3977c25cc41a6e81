"""Protected groups that get a decision far less often than another group does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from treedump.auditing.findings import Finding, Measured, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.metrics.decision import DecisionRule
from treedump.metrics.performance import off_target_reason
from treedump.metrics.validation.estimates import STANDARD_ERRORS, ratio_interval, wilson_interval
from treedump.metrics.validation.groups import group_table
from treedump.schema import Floats
from treedump.schema.proportions import ratio
from treedump.text import counted, quoted

LEAST_RATIO = 0.8
"""The four-fifths rule of the US guidelines on adverse impact, which lenders use too."""
FEWEST_ROWS = 10
"""In a smaller group, one unusual person can put a rate three standard errors off."""
_ERRORS = {
    "false_positive_rate": ("the false positive rate", ".0%"),
    "false_negative_rate": ("the false negative rate", ".0%"),
    "calibration_gap": ("the score less the outcome", "+.3f"),
}


def groups(subject: Subject, profile: Profile) -> Iterator[Result]:
    model, policy, outcomes = subject.model, subject.policy, profile.outcomes
    if absent := [name for name in policy.protected if name not in outcomes.protected]:
        reason = f"The rows have no column {quoted(absent, 'or')}, which the policy protects."
        yield Unchecked(check="groups", reason=reason, remedy="Add it to --data.", is_required=True)
    if not outcomes.protected or not len(outcomes.scores):
        return
    rule = policy.rule_for(model)
    if off_target_reason(model):
        outcomes = replace(outcomes, target=None)
    table = group_table(outcomes, model.outputs, rule, policy.bands)
    yield Measured("groups", table)
    if rule is None or rule.positive is None:
        has_one_score = "mean_score" in table
        yield Unchecked(
            check="groups",
            reason="The model has no yes-or-no decision, so no rates are compared.",
            remedy="Give the policy a 'threshold'."
            if has_one_score
            else ""
            if rule is None
            else "Name the 'favourable' class in the policy.",
            # A regression's outcome by group is its mean score, which the table has.
            is_required=bool(model.outputs.classes) or not has_one_score,
        )
        return
    for attribute, own in table.groupby("attribute", sort=False):
        if len(own) < 2:
            reason = f"All rows are in one group of {attribute!r}, so there is none to compare it with."
            yield Unchecked(check="groups", reason=reason, is_required=True)
        else:
            yield _disparity(str(attribute), own, rule)
            yield from _uneven_errors(str(attribute), own)


def _disparity(attribute: str, table: pd.DataFrame, rule: DecisionRule) -> Finding:
    """The widest gap in the favourable decision; or in either, if the policy does not say which that is."""
    assert rule.positive is not None
    rows = table["rows"].to_numpy(np.float64)
    positives = (table["positive_rate"].to_numpy() * rows).round()
    hits_of = {rule.positive: positives} | ({0: rows - positives} if len(rule.names) == 2 else {})
    decisions = list(hits_of) if rule.favourable is None else [rule.favourable]
    gaps = [_widest_gap(attribute, list(table["group"]), hits_of[one], rows, rule, one) for one in decisions]
    return min(gaps, key=lambda finding: (finding.severity == "info", finding.details["ratio"]))


def _widest_gap(
    attribute: str, names: list[object], hits: Floats, rows: Floats, rule: DecisionRule, decision: int
) -> Finding:
    # The yardstick is the group that is most surely high, so that a lucky handful does not set it.
    rates, best = hits / rows, int(wilson_interval(hits, rows)[0].argmax())
    ratios = ratio(rates, rates[best], 1.0)
    is_sure = (ratio_interval(hits, rows, best, STANDARD_ERRORS)[1] < 1) & (rows >= FEWEST_ROWS)
    is_alarm = is_sure & (ratios < LEAST_RATIO)
    candidates = np.flatnonzero(is_alarm if is_alarm.any() else np.arange(len(rows)) != best)
    worst = int(candidates[ratios[candidates].argmin()])
    if is_alarm.any():
        others = [names[at] for at in candidates if at != worst]
        advice = " That is under four fifths, and beyond chance."
        advice += f" So is the ratio of {quoted(others)}." if others else ""
        advice += (
            " The policy does not say whether this decision is the 'favourable' one."
            if rule.favourable is None
            else ""
        )
    else:
        advice = " With so few rows, that may be chance." if ratios[worst] < LEAST_RATIO else ""
    kind = "decision" if rule.favourable is None else "favourable decision"
    if rates[best] < rates.max():
        advice += f" The rate of {names[int(rates.argmax())]!r} is higher still, but less certain."
    return Finding(
        check="groups",
        severity="warning" if is_alarm.any() else "info",
        certainty="observed",
        message=f"By {attribute!r}, {rates[worst]:.0%} of the group {names[worst]!r} "
        f"({counted(int(rows[worst]), 'row')}) get the {kind} {rule.names[decision]!r}, "
        f"against {rates[best]:.0%} of {names[best]!r}: a ratio of {ratios[worst]:.2f}.{advice}",
        features=(attribute,),
        details={
            "decision": rule.names[decision],
            "group": names[worst],
            "reference": names[best],
            "ratio": float(ratios[worst]),
        },
    )


def _uneven_errors(attribute: str, table: pd.DataFrame) -> Iterator[Finding]:
    """A note only: where outcomes differ by group, a calibrated model cannot have equal error rates."""
    gaps, table = [], table[table["rows"] >= FEWEST_ROWS]
    for name, (words, form) in _ERRORS.items():
        if name not in table or table[f"{name}_low"].isna().all():
            continue
        high, low = table[f"{name}_low"].argmax(), table[f"{name}_high"].argmin()
        if table[f"{name}_low"].iloc[high] > table[f"{name}_high"].iloc[low]:
            first, second = (
                f"{table[name].iloc[at]:{form}} for {table['group'].iloc[at]!r}" for at in (high, low)
            )
            gaps.append(f"{words} is {first} and {second}")
    if gaps:
        yield Finding(
            check="groups",
            severity="info",
            certainty="observed",
            message=f"By {attribute!r}, errors differ by more than their intervals: {'; '.join(gaps)}.",
            features=(attribute,),
        )
