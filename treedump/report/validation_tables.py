"""Performance, groups and stability as small tables of text, for the terminal, pages and notebooks."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from treedump.evidence import Evidence
from treedump.metrics.decision import DecisionRule
from treedump.metrics.validation.quality import TITLES
from treedump.report.sections import Section
from treedump.text import counted, number_text, percent_text

MEANINGS = {
    "auc": "how well it ranks: 0.5 is chance, 1 is perfect",
    "gini": "twice the AUC, minus 1",
    "ks": "the widest gap between the two classes' score distributions",
    "brier": "the mean squared error of the probabilities",
    "log_loss": "an error that punishes confident mistakes",
    "accuracy": "the share of decisions that are right",
    "precision": "the share of positive decisions that are right",
    "recall": "the share of actual positives that it finds",
    "r2": "the share of the target's variance that it explains",
    "rmse": "the root of the mean squared error",
    "mae": "the mean size of an error",
    "bias": "the score minus the target, on average",
}
INTERVALS = "Brackets hold 95% intervals."
_MOST_GROUPS, _MOST_FEATURES = 20, 12
_SMALLEST_IN_DECIMALS = 1e-6

Wording = Callable[[float, float | None], str]
"""Writes a number, given the size of the largest that it stands beside, so that their decimals agree."""


def percent(share: float, _: float | None = None) -> str:
    """A share as a percentage: a `Wording` that needs no size."""
    return percent_text(share)


def decimal(value: float, scale: float | None = None) -> str:
    """A number to three decimals, as AUC and PSI are quoted, with more if `scale` is small."""
    size = abs(value) if scale is None else scale
    if not size < 10 or 0 < size < _SMALLEST_IN_DECIMALS or math.isnan(value):
        return number_text(value)
    decimals = 1 - math.floor(math.log10(size)) if 0 < size < 0.002 else 3  # Two digits of a small scale.
    return f"{value:z.{decimals}f}"


def signed(value: float, scale: float | None = None) -> str:
    """As `decimal`, with a plus sign before a positive number."""
    text = decimal(value, scale)
    return f"+{text}" if value > 0 and text.strip("0.") else text


def two_decimals(value: float, _: float | None = None) -> str:
    """A ratio to two decimals: a `Wording` that needs no size."""
    return "-" if math.isnan(value) else f"{value:.2f}"


def with_interval(value: float, ends: Sequence[float], wording: Wording = decimal) -> str:
    """A figure and its interval, such as "0.842 (0.822 to 0.862)". An empty interval is left out."""
    low, high = ends
    if not low < high:
        return wording(value, None)
    middle, start, stop = (wording(one, max(abs(low), abs(high))) for one in (value, low, high))
    return f"{middle} ({start.removesuffix('%')} to {stop.removesuffix('%')})"


def title_of(figure: str) -> str:
    """A measure's title for a table, such as "Log loss" for "log_loss"."""
    return TITLES[figure][0].upper() + TITLES[figure][1:]


def of_sample(section: Section, sampled_rows: int | None) -> Section:
    """The section, marked as a sample's if it is one, so that its counts are not taken for totals."""
    if sampled_rows is None:
        return section
    line = f"These figures count a random sample of {sampled_rows:,} rows, not all of the data."
    return replace(section, title=f"{section.title} (a sample)", lines=[*section.lines, line])


def positive_class(label: object) -> list[str]:
    """A sentence on the class that precision and recall are about, if there is one."""
    return [] if label is None else [f"The positive class is {label!r}."]


def performance_table(figures: Mapping[str, Any]) -> Section:
    """A row for each measure in `Report.performance`."""
    names = [name for name in MEANINGS if name in figures]
    columns = {
        "Measure": list(map(title_of, names)),
        "Value": [with_interval(figures[name], figures["intervals"][name]) for name in names],
        "What it says": [MEANINGS[name] for name in names],
    }
    line = " ".join([INTERVALS, *positive_class(figures.get("positive"))])
    return Section(f"Performance on {figures['rows']:,} rows", columns, [line], ["Value"])


def confusion_table(confusion: Mapping[str, Any]) -> Section:
    """A row for each true class, and a column for each decision."""
    labels, rows = confusion["labels"], confusion["rows"]
    counts = {f"Decided {label!r}": [f"{row[at]:,}" for row in rows] for at, label in enumerate(labels)}
    return Section(
        "Decisions against outcomes", {"Outcome": list(map(repr, labels)), **counts}, (), list(counts)
    )


def lift_table(bands: Sequence[Mapping[str, float]], positive: object) -> Section:
    """A row for each tenth of the score, the highest first. `positive` is the positive class's label."""
    columns = {
        "Scores from": [decimal(band["lowest_score"]) for band in bands],
        "Rows": [f"{band['rows']:,}" for band in bands],
        f"Outcome {positive!r}": [percent(band["rate"]) for band in bands],
        "Lift": [f"{band['lift']:.2f}" for band in bands],
        "Cumulative share": [percent(band["captured"]) for band in bands],
    }
    line = (
        "Lift is a band's rate divided by the overall rate. "
        f"The cumulative share counts the rows with the outcome {positive!r} in this band and above."
    )
    return Section("Lift, by tenths of the score", columns, [line], list(columns))


def group_tables(groups: pd.DataFrame, rule: DecisionRule | None) -> Iterator[Section]:
    """A table for each protected column in `Report.groups`, with a row for each group."""
    for attribute, table in groups.groupby("attribute", sort=False):
        shown = largest_groups(table)
        columns = {"Rows": [f"{rows:,}" for rows in shown["rows"]], **rate_columns(shown, rule)}
        if "false_positive_rate" in shown:  # The two error rates say more than accuracy does.
            shown = shown.drop(columns="accuracy")
        for title, name, wording in (
            ("False positive rate", "false_positive_rate", percent),
            ("False negative rate", "false_negative_rate", percent),
            ("Accuracy", "accuracy", percent),
            ("MAE", "mae", decimal),
            ("Mean score", "mean_score", decimal),
            ("Score minus outcome", "calibration_gap", signed),
        ):
            if name in shown:
                columns[title] = _cells(shown, name, wording)
        lines = (
            [f"These are the largest {len(shown)} of {len(table):,} groups."]
            if len(shown) < len(table)
            else []
        )
        yield Section(
            f"By {attribute}", {"Group": list(map(str, shown["group"])), **columns}, lines, list(columns)
        )


def largest_groups(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the groups that fit on a page, in their own order."""
    return table.loc[table["rows"].nlargest(_MOST_GROUPS).index.sort_values()]


def rate_columns(table: pd.DataFrame, rule: DecisionRule | None) -> dict[str, list[str]]:
    """The rate and ratio of the favourable decision or, if the policy names none, of both."""
    if rule is None or rule.positive is None:
        return {}
    table = table.assign(
        negative_rate=1 - table["positive_rate"],
        negative_rate_low=1 - table["positive_rate_high"],
        negative_rate_high=1 - table["positive_rate_low"],
    )
    columns = {}
    for decision in (1, 0) if rule.favourable is None else (rule.favourable,):
        side, label = "positive" if decision == rule.positive else "negative", rule.names[decision]
        columns[f"Decided {label!r}" if rule.favourable is None else "Favourable"] = _cells(
            table, f"{side}_rate", percent
        )
        title = f"Ratio for {label!r}" if rule.favourable is None else "Ratio to best"
        columns[title] = _cells(table, f"{side}_ratio", two_decimals)
    return columns


def _cells(table: pd.DataFrame, name: str, wording: Wording) -> list[str]:
    if f"{name}_low" not in table:
        return [wording(value, table[name].abs().max()) for value in table[name]]
    rows = zip(table[name], table[f"{name}_low"], table[f"{name}_high"], strict=True)
    return [with_interval(value, ends, wording) for value, *ends in rows]


def stability_table(stability: pd.DataFrame) -> Section:
    """The first rows of `Report.stability`: PSI against a baseline, or else shares against the file."""
    shown = stability.head(_MOST_FEATURES)
    lines = (
        [f"{counted(len(stability) - len(shown), 'other feature')} moved less."]
        if len(shown) < len(stability)
        else []
    )
    if "split" in shown:
        shares = {
            "In training": list(map(percent, shown["share_in_training"])),
            "Now": list(map(percent, shown["share_now"])),
            "Standard errors apart": [f"{errors:.1f}" for errors in shown["standard_errors"]],
        }
        line = (
            "Each feature's most changed split is shown, with the share of its rows that meet the condition."
        )
        return Section(
            "Against the training rows that the file counts",
            {"Split": list(shown["split"]), **shares},
            [line, *lines],
            list(shares),
        )
    columns = {
        "PSI": [f"{psi:.3f}" for psi in shown["psi"]],
        "PSI by chance, at most": [f"{psi:.3f}" for psi in shown["psi_by_chance"]],
        "Change in mean score": _cells(shown, "score_shift", signed),
    }
    line = "PSI is the population stability index: under 0.1 is stable, and from 0.25 a large shift."
    return Section("Against the baseline", {"": list(shown.index), **columns}, [line, *lines], list(columns))


def evidence_lines(evidence: Evidence) -> list[str]:
    """A line for each input's SHA-256, and one for treedump's version."""
    files = [f"SHA-256 {one.sha256} {one.role}: {one.path}" for one in evidence.inputs if one.sha256]
    return [*files, f"Made by treedump {evidence.treedump_version}."]
