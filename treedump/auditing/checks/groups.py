"""Protected groups that get a decision far less often than another group does.

It is a warning if a group gets the favourable decision under four fifths as often as another, and by Fisher's
exact test chance would do that only once in 700 times (more rarely from seven groups on). If the policy names
no favourable decision, both are tested.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from treedump.auditing.findings import Finding, Measured, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.metrics.decision import DecisionRule
from treedump.metrics.performance import off_target_reason
from treedump.metrics.validation.estimates import RARELY, chance_of_so_few, wilson_interval
from treedump.metrics.validation.groups import group_table
from treedump.schema import Flags, Floats
from treedump.schema.proportions import ratio
from treedump.text import counted, distinct_texts, percent_text, quoted

LEAST_RATIO = 0.8
"""The four-fifths rule of the US guidelines on adverse impact, which lenders use too."""
FEWEST_ROWS = 10
"""In a smaller group, a few unusual people make the rate."""
_BY_CHANCE = 0.05
"""How often chance may raise an alarm among all the pairs of very many groups."""
_ERRORS = {
    "false_positive_rate": ("the false positive rate", ".0%"),
    "false_negative_rate": ("the false negative rate", ".0%"),
    "calibration_gap": ("the mean score minus the mean outcome", "+.3f"),
}


def groups(subject: Subject, profile: Profile) -> Iterator[Result]:
    """Yield the table of groups and, for each protected column, a finding on its widest gap."""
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
    yield Measured(groups=table)
    if rule is None or rule.positive is None:
        yield _without_rates(subject, rule, has_one_score="mean_score" in table)
        return
    noun = "row" if profile.sampled_rows is None else "sampled row"
    for name, own in table.groupby("attribute", sort=False):
        attribute, is_small = str(name), own["rows"] < FEWEST_ROWS
        if len(own) < 2:
            reason = f"All rows are in one group of {attribute!r}, so there is none to compare it with."
            yield Unchecked(check="groups", reason=reason, is_required=True)
            continue
        if is_small.any():
            yield Unchecked(
                check="groups",
                reason=f"By {attribute!r}, groups of under {FEWEST_ROWS} rows are too small to test: "
                f"{quoted(own['group'][is_small])}.",
                # The rule was checked if the groups that were tested hold most people.
                is_required=bool(own["rows"][is_small].sum() > own["rows"][~is_small].sum()),
            )
        yield _disparity(attribute, own, rule, noun)
        yield from _uneven_errors(attribute, own)


def _without_rates(subject: Subject, rule: DecisionRule | None, has_one_score: bool) -> Unchecked:
    remedy = "" if rule is None else "Name the 'favourable' class in the policy."
    # A regression's outcome by group is its mean score, unless the policy speaks of a decision.
    is_mean_enough = has_one_score and not subject.model.outputs.classes and subject.policy.favourable is None
    return Unchecked(
        check="groups",
        reason="The model makes no yes-or-no decision, so there are no rates to compare between groups.",
        remedy="Give the policy a 'threshold'." if has_one_score else remedy,
        is_required=not is_mean_enough,
    )


def _disparity(attribute: str, table: pd.DataFrame, rule: DecisionRule, noun: str) -> Finding:
    """The widest gap in the favourable decision; or in either, if the policy does not say which that is."""
    assert rule.positive is not None
    rows = table["rows"].to_numpy(np.float64)
    positives = (table["positive_rate"].to_numpy() * rows).round()
    hits_of = {rule.positive: positives} | (
        {1 - rule.positive: rows - positives} if len(rule.names) == 2 else {}
    )
    decisions = list(hits_of) if rule.favourable is None else [rule.favourable]
    gaps = [_widest_gap(attribute, table, hits_of[one], rule, one, noun) for one in decisions]
    return min(gaps, key=lambda finding: (finding.severity == "info", finding.details["ratio"]))


def _clearly_below(hits: Floats, rows: Floats) -> tuple[int, Flags]:
    """The group to compare with, and the groups that are under four fifths of its rate beyond chance.

    A small group with the highest rate must not hide a gap between two large ones. So each group is tried
    that is larger than all those with a higher rate, and the one that shows the most gaps is taken.
    """
    rates, is_tested = hits / rows, rows >= FEWEST_ROWS
    n_pairs = max(int(is_tested.sum() * (is_tested.sum() - 1)), 1)
    most_chance, lows = min(RARELY, _BY_CHANCE / n_pairs), wilson_interval(hits, rows)[0]

    def below(other: int) -> Flags:
        flags: Flags = is_tested & is_tested[other] & (rates < LEAST_RATIO * rates[other])
        for at in np.flatnonzero(flags):
            counts = hits[at], rows[at], hits[other], rows[other]
            flags[at] = chance_of_so_few(*map(int, counts)) < most_chance
        return flags

    by_rate = np.lexsort([-rows, -rates])
    tried = by_rate[rows[by_rate] == np.maximum.accumulate(rows[by_rate])].tolist()
    gaps = {other: below(other) for other in tried}
    best = max(tried, key=lambda other: (gaps[other].sum(), is_tested[other], lows[other]))
    return best, gaps[best]


def _widest_gap(
    attribute: str, table: pd.DataFrame, hits: Floats, rule: DecisionRule, decision: int, noun: str
) -> Finding:
    names, rows = list(table["group"]), table["rows"].to_numpy(np.float64)
    rates, (best, is_alarm) = hits / rows, _clearly_below(hits, rows)
    ratios = ratio(rates, rates[best], 1.0)
    candidates = np.flatnonzero(is_alarm if is_alarm.any() else np.arange(len(rows)) != best)
    worst = int(candidates[ratios[candidates].argmin()])
    advice = ""
    if is_alarm.any():
        advice = " That is under four fifths, by more than chance would explain."
        if others := [names[at] for at in candidates if at != worst]:
            advice += f" The same holds for {quoted(others)}."
        if rule.favourable is None:
            advice += (
                " If this is not the decision that people want, name the 'favourable' one in the policy."
            )
    elif ratios[worst] < LEAST_RATIO:
        advice = " With so few rows, that may be chance."
    ratio_text = distinct_texts(ratios[worst], LEAST_RATIO, digits=2)[0]
    kind = "decision" if rule.favourable is None else "favourable decision"
    if rates[best] < rates.max() and rates.argmax() != worst:
        advice += f" The rate of {names[int(rates.argmax())]!r} is higher still, but rests on fewer rows."
    return Finding(
        check="groups",
        severity="warning" if is_alarm.any() else "info",
        certainty="observed",
        message=f"By {attribute!r}, {percent_text(rates[worst], 0)} of the group {names[worst]!r} "
        f"({counted(int(rows[worst]), noun)}) get the {kind} {rule.names[decision]!r}, "
        f"against {percent_text(rates[best], 0)} of the group {names[best]!r}: "
        f"a ratio of {ratio_text}.{advice}",
        features=(attribute,),
        details={
            "decision": rule.names[decision],
            "group": names[worst],
            "reference": names[best],
            "ratio": float(ratios[worst]),
        },
    )


def _uneven_errors(attribute: str, table: pd.DataFrame) -> Iterator[Finding]:
    """Yield a note if error rates differ. Where outcomes differ by group, no calibrated model avoids that."""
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
            message=f"By {attribute!r}, the model's errors differ by more than chance would explain: "
            f"{'; '.join(gaps)}.",
            features=(attribute,),
        )
