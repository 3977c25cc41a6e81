"""Decisions, errors and calibration for each group of a protected column."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.data.spellings import near_key
from treedump.errors import DataError
from treedump.metrics.decision import DecisionRule
from treedump.metrics.validation.estimates import group_means, ratio_interval, wilson_interval
from treedump.metrics.validation.outcomes import Outcomes
from treedump.schema import Flags, Floats, Ints, Label, Outputs
from treedump.schema.proportions import ratio

BLANK = "(blank)"
MOST_CODES = 20
"""A column with more distinct numbers is a measurement, and is cut at its quartiles unless it has bands."""
MOST_GROUPS = 1000

Columns = dict[str, Floats]


def group_table(
    outcomes: Outcomes, outputs: Outputs, rule: DecisionRule | None, bands: Mapping[str, Sequence[float]]
) -> pd.DataFrame:
    """A row for each group of each protected column. docs/audit.md lists the columns."""
    tables = []
    for attribute, values in outcomes.protected.items():
        groups, names = grouped(attribute, values, bands.get(attribute))
        columns = {
            "attribute": attribute,
            "group": pd.Series(names, dtype=object),
            "rows": np.bincount(groups),
        }
        tables.append(pd.DataFrame(columns | _figures(groups, len(names), outcomes, outputs, rule)))
    return pd.concat(tables, ignore_index=True)


def grouped(
    attribute: str, values: NDArray[np.object_], edges: Sequence[float] | None
) -> tuple[Ints, list[Label]]:
    """Each row's group, and the names of the groups that have rows, in their order. Blanks come last."""
    codes, found = pd.factorize(values)
    distinct = [one.item() if isinstance(one, np.generic) else one for one in found]
    is_numeric = all(isinstance(one, int | float) for one in distinct)
    if edges is not None and not is_numeric:
        raise DataError(f"the policy gives bands for {attribute!r}, but that column does not hold numbers.")
    if edges is None and is_numeric and len(distinct) > MOST_CODES:
        numbers = np.array(distinct, dtype=np.float64)[codes[codes >= 0]]
        quartiles = np.quantile(numbers, [0.25, 0.5, 0.75], method="higher")
        rounded = {float(f"{edge:.4g}") for edge in quartiles}
        edges = sorted(rounded if len(rounded) == len(set(quartiles)) else set(quartiles))
    names: list[Label]
    if edges is not None:
        names, group_of = _band_names(edges), np.searchsorted(edges, distinct, side="right")
    else:
        spelled = [_group_name(one, is_numeric) for one in distinct]
        if not is_numeric:
            spelled = _commonest_spellings(spelled, np.bincount(codes[codes >= 0]))
        names = sorted(set(spelled))
        if len(names) > MOST_GROUPS:
            raise DataError(
                f"{attribute!r} has {len(names):,} groups, and a protected column may have {MOST_GROUPS:,}."
            )
        group_of = pd.Index(names, dtype=object).get_indexer(pd.Index(spelled, dtype=object))
    present, groups = np.unique(np.append(group_of, len(names))[codes], return_inverse=True)
    return groups, [[*names, BLANK][at] for at in present.astype(np.intp)]


def _commonest_spellings(labels: list[Label], counts: Ints) -> list[Label]:
    """The labels, with 'yes' and 'Yes ' made one. Apart, each might be too small to show a gap."""
    commonest = {near_key(labels[at]): labels[at] for at in np.argsort(counts, kind="stable")}
    return [commonest[near_key(label)] for label in labels]


def _group_name(value: Label, is_numeric: bool) -> Label:
    name: Label = int(value) if isinstance(value, float) and value.is_integer() else value
    return name if is_numeric else str(name)


def _band_names(edges: Sequence[float]) -> list[Label]:
    ends = [f"{edge:,.10g}" for edge in edges]
    return [
        f"under {ends[0]}",
        *(f"{low} to under {high}" for low, high in pairwise(ends)),
        f"{ends[-1]} and over",
    ]


def _figures(
    groups: Ints, n_groups: int, outcomes: Outcomes, outputs: Outputs, rule: DecisionRule | None
) -> Columns:
    """The table's columns that the model, the rule and the target allow, with a value for each group."""

    def count(flags: Flags) -> Floats:
        return np.bincount(groups, flags, n_groups).astype(np.float64)

    def rate(name: str, is_hit: Flags, among: Flags) -> Columns:
        hits, rows = count(is_hit & among), count(among)
        return _with_interval(name, ratio(hits, rows, np.nan), *wilson_interval(hits, rows))

    every, scores, target = np.ones(len(groups), dtype=bool), outcomes.scores, outcomes.target
    positive = None if rule is None else rule.positive
    score = scores[:, positive if outputs.classes and positive is not None else -1]
    has_one_score = scores.shape[1] == 1 or (
        len(outputs.classes) == 1 and (scores.shape[1] == 2 or positive is not None)
    )
    columns: Columns = {}
    if rule is not None:
        labels = rule.labels(scores)
        is_positive = labels == positive
        if positive is not None:
            columns |= rate("positive_rate", is_positive, every)
            columns |= _ratios("positive_ratio", count(is_positive), count(every))
            columns |= _ratios("negative_ratio", count(~is_positive), count(every))
        if target is not None and outputs.classes:
            columns |= rate("accuracy", labels == target[:, 0], every)
            if positive is not None:
                is_member = target[:, 0] == positive
                columns |= rate("false_positive_rate", is_positive, ~is_member)
                columns |= rate("false_negative_rate", ~is_positive, is_member)
                columns |= rate("true_positive_rate", is_positive, is_member)
                columns |= rate("precision", is_member, is_positive)
    if has_one_score:
        columns["mean_score"] = group_means(groups, score, n_groups)[0]
        if target is not None:
            outcome = target[:, 0].astype(np.float64)
            if outputs.classes:
                outcome = (outcome == (1 if positive is None else positive)).astype(np.float64)
            columns["mean_outcome"] = group_means(groups, outcome, n_groups)[0]
            columns |= _with_interval("calibration_gap", *group_means(groups, score - outcome, n_groups))
            if not outputs.classes:
                columns |= _with_interval("mae", *group_means(groups, abs(score - outcome), n_groups))
    return columns


def _ratios(name: str, hits: Floats, rows: Floats) -> Columns:
    """Each group's rate over the highest. The lowest of these is fairlearn's demographic parity ratio."""
    rates = hits / rows
    best = int(np.lexsort([rows, rates])[-1])
    low, high = ratio_interval(hits, rows, best)
    low[best] = high[best] = 1 if rates[best] else np.nan
    return _with_interval(name, ratio(rates, rates[best], np.nan), low, high)


def _with_interval(name: str, values: Floats, low: Floats, high: Floats) -> Columns:
    return {name: values, f"{name}_low": low, f"{name}_high": high}
