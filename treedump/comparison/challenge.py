"""Champion against challenger: their quality on the same labelled rows, and whose decision changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from treedump.evidence import InputFile
from treedump.metrics.decision import DecisionRule, decision_rule, is_first_class
from treedump.metrics.validation.estimates import wilson_interval
from treedump.metrics.validation.groups import group_table
from treedump.metrics.validation.outcomes import Outcomes
from treedump.metrics.validation.quality import Quality, unmeasurable
from treedump.model import Model
from treedump.schema import Label


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What a policy says about deciding and about groups. It holds for both models."""

    positive: Label | None = None
    threshold: float | None = None
    favourable: Label | None = None
    protected: tuple[str, ...] = ()
    bands: Mapping[str, Sequence[float]] = field(default_factory=dict)
    unapplied: tuple[str, ...] = ()
    """The keys of the policy that only an audit checks."""
    files: tuple[InputFile, ...] = ()


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two models, on the rows that both scored."""

    model: Model
    outcomes: Outcomes
    rule: DecisionRule | None


@dataclass(frozen=True, kw_only=True)
class Swap:
    """The rows that get one decision from the first model, and the other from the second."""

    before: Label
    """A's decision."""
    after: Label
    """B's decision."""
    direction: str | None
    """Either "in", to the favourable decision, or "out"; None unless the policy names that decision."""
    rows: int
    """How many rows."""
    outcome_rate: float
    """The share of them whose target is the positive class."""
    low: float
    """The lower end of that share's 95% interval."""
    high: float
    """Its upper end."""


def rule_under(terms: Terms, model: Model) -> DecisionRule | None:
    """How the model's scores become decisions under these terms; None if they do not."""
    return decision_rule(model, terms.threshold, terms.favourable, terms.positive)


def why_unmeasured(sides: Sequence[Side]) -> list[str]:
    """A note for each model whose scores cannot be compared with the target."""
    reasons = {side.model.provenance.source: unmeasurable(side.model, side.outcomes) for side in sides}
    return [
        f"Performance is not compared. {source}: {reason}" for source, reason in reasons.items() if reason
    ]


def paired_performance(sides: Sequence[Side], terms: Terms) -> dict[str, Any]:
    """Each figure and table as [A's, B's], and under "differences" B's minus A's, with its interval.

    Both are measured on the same rows, so the difference is far more certain than either figure.
    """
    a, b = (
        Quality(side.model, side.outcomes, side.rule, int(not is_first_class(side.model, terms.positive)))
        for side in sides
    )
    first, second = a.to_dict(), b.to_dict()
    gaps = {name: b.estimates[name].minus(one) for name, one in a.estimates.items() if name in b.estimates}
    return {name: [first[name], second[name]] for name in first if name in second} | {
        "rows": first["rows"],
        "intervals": {name: [first["intervals"][name], second["intervals"][name]] for name in gaps},
        "differences": {
            name: {"value": gap.value, "standard_error": gap.error, "interval": gap.interval}
            for name, gap in gaps.items()
        },
    }


def swaps(a: Side, b: Side) -> tuple[Swap, ...]:
    """The rows that change decision: those that lose the positive one, and then those that get it.

    It is empty unless both models have the same two classes.
    """
    if a.rule is None or b.rule is None or a.outcomes.target is None or not a.model.outputs.classes:
        return ()
    names, favourable, positive = a.rule.names, a.rule.favourable, int(not a.rule.is_first_positive)
    are_alike = names == b.rule.names or list(map(str, names)) == list(map(str, b.rule.names))
    if len(names) != 2 or not are_alike:
        return ()
    before, after = a.rule.labels(a.outcomes.scores), b.rule.labels(b.outcomes.scores)
    is_swapped = before != after
    rows = np.bincount(after[is_swapped], minlength=2)
    positives = np.bincount(after[is_swapped], a.outcomes.target[is_swapped, 0] == positive, 2).astype(
        np.float64
    )
    low, high = wilson_interval(positives, rows)
    return tuple(
        Swap(
            before=names[1 - to],
            after=names[to],
            direction=None if favourable is None else "in" if to == favourable else "out",
            rows=int(rows[to]),
            outcome_rate=float(positives[to] / rows[to]) if rows[to] else np.nan,
            low=float(low[to]),
            high=float(high[to]),
        )
        for to in (1 - positive, positive)
    )


def paired_groups(sides: Sequence[Side], terms: Terms, with_target: bool) -> pd.DataFrame | None:
    """The audit's table of groups for each model, with a column `model` that holds "A" or "B"."""
    if not sides[0].outcomes.protected:
        return None
    tables = []
    for name, side in zip("AB", sides, strict=True):
        outcomes = side.outcomes if with_target else replace(side.outcomes, target=None)
        tables.append(group_table(outcomes, side.model.outputs, side.rule, terms.bands))
        tables[-1].insert(0, "model", name)
    return pd.concat(tables, ignore_index=True)
