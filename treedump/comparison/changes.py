"""`diff`: the verdict on two models, together with what changed between them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from treedump.comparison.challenge import (
    Swap,
    Terms,
    paired_groups,
    paired_performance,
    swaps,
    why_unmeasured,
)
from treedump.comparison.comparison import Comparison, compare, gap_between, have_same_columns
from treedump.comparison.largest_gap import LargestGap
from treedump.comparison.matching import match_features, shared_positions
from treedump.comparison.movement import Movement, OnRows, measure_on_rows, reordered_classes
from treedump.data.dataset import Dataset
from treedump.display import Displayed
from treedump.errors import DataError, UnsupportedError
from treedump.evidence import Evidence, data_file, input_file
from treedump.metrics.decision import DecisionRule
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.measure import measure
from treedump.metrics.label_texts import with_label_texts
from treedump.model import Model
from treedump.schema.proportions import ranks, shares
from treedump.schema.thresholds import Inputs
from treedump.solver.bounds import Extreme, budget_of
from treedump.text import quoted


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diff(Comparison, Displayed):
    """The result of `diff`."""

    sources: tuple[str, str]
    """The two files."""
    added: list[str]
    """Features that only B has."""
    dropped: list[str]
    """Features that only A has."""
    facts: dict[str, tuple[object, object]]
    """Library, size, link function and the like: A's and B's."""
    score_names: list[str]
    """What the columns of `scores` stand for."""
    importance_type: str
    """The measure in `importance`: "total_gain", "shap" or "weight"."""
    importance: pd.DataFrame
    """Each used feature's share and rank in both models, the largest `shift` first."""
    movement: Movement | None = None
    """With rows: how far scores move, and which labels flip."""
    rules: tuple[DecisionRule | None, ...] = ()
    """With rows: how each model's scores became decisions."""
    sampled_rows: int | None = None
    """The size of the sample behind `performance`, `swaps` and `groups`; None for all rows."""
    performance: dict[str, Any] | None = None
    """With a target: "auc" and so on as [A's, B's], their "intervals", and their "differences"."""
    swaps: tuple[Swap, ...] = ()
    """With a target and two classes: the rows whose decision changes, each way."""
    groups: pd.DataFrame | None = None
    """With protected columns: the audit's table of groups, for each `model`."""
    evidence: Evidence = field(default_factory=Evidence)
    """treedump's version and each input's SHA-256."""
    find_gap: Callable[[], LargestGap | None] | None = None

    @cached_property
    def _largest_gap(self) -> LargestGap | None:
        return self.find_gap and self.find_gap()

    @property
    def gap(self) -> Extreme | None:
        """The largest difference of any score, for any input; None if the scores do not correspond.

        It is searched for when it is first read.
        """
        return self._largest_gap.extreme if self._largest_gap else None

    @property
    def gap_scores(self) -> tuple[list[float], list[float]] | None:
        """A's and B's scores for the row of `gap`."""
        return self._largest_gap.scores if self._largest_gap else None

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `treedump diff --format json` prints it."""
        # `asdict` would copy the tables, and would take seconds over rows of thousands of features.
        plain = asdict(
            replace(self, rows=[], importance=self.importance.iloc[:0], rules=(), groups=None, find_gap=None)
        )
        del plain["rules"], plain["evidence"], plain["find_gap"]
        return plain | {
            "rows": list(map(dict, self.rows)),
            "gap": self.gap.to_dict() if self.verdict != "same" and self.gap else None,
            "importance": self.importance.reset_index().to_dict("records"),
            "decisions": [rule and rule.text for rule in self.rules],
            "groups": None if self.groups is None else self.groups.to_dict("records"),
            **asdict(self.evidence),
        }

    def __repr__(self) -> str:
        return f"<diff of {self.sources[0]} and {self.sources[1]}: {self.verdict}. {self.reason}>"


def diff_models(
    a: Model, b: Model, data: Dataset | None, inputs: Inputs | None, terms: Terms, seconds: float
) -> Diff:
    """Compare the models, and measure what changed on the rows if there are any. See `treedump.diff`."""
    a, b = with_label_texts(a, data), with_label_texts(b, data)
    comparison, matching = compare(a, b, inputs=inputs), match_features(a.features, b.features)
    faulty = next((one.provenance for one in (a, b) if one.provenance.file_fault), None)
    is_one_file = a.provenance.sha256 is not None and a.provenance.sha256 == b.provenance.sha256
    if faulty and comparison.verdict == "same" and not is_one_file:
        reason = (
            f"The trees are the same, but a runtime may refuse {faulty.source}, since {faulty.file_fault}."
        )
        comparison = replace(comparison, verdict="unknown", reason=reason)
    is_measurable = data is not None and have_same_columns(a.outputs, b.outputs)
    if data is not None and not is_measurable:
        notes = (*comparison.notes, "The models give different numbers of scores, so the rows were not used.")
        comparison = replace(comparison, notes=notes)
    if terms.unapplied:
        note = f"A diff does not check the policy's {quoted(terms.unapplied)}; audit each model for that."
        comparison = replace(comparison, notes=(*comparison.notes, note))
    on_rows = measure_on_rows(a, b, matching, data, terms) if data and is_measurable else None
    importance_type, importance = _importance_shifts(a, b, on_rows)
    files = [
        input_file(f"model {side}", one.provenance.source, one.provenance.sha256)
        for side, one in zip("AB", (a, b), strict=True)
    ]
    if data is not None:
        files.append(data_file("data", data.rows))
    first, second = _facts(a), _facts(b)
    find_gap = partial(gap_between, a, b, inputs, comparison.verdict, budget_of(seconds).seconds)
    diff = Diff(
        **vars(comparison),
        sources=(a.provenance.source, b.provenance.source),
        added=matching.added,
        dropped=matching.dropped,
        facts={name: (first[name], second[name]) for name in first},
        score_names=(a if a.outputs.classes and not a.outputs.placeholder_classes else b).outputs.score_names,
        importance_type=importance_type,
        importance=importance,
        # The search compares column with column.
        find_gap=find_gap if reordered_classes(b, a) is None else None,
        evidence=Evidence((*files, *terms.files)),
    )
    return diff if on_rows is None else _with_rows(diff, on_rows, terms)


def _with_rows(diff: Diff, on_rows: OnRows, terms: Terms) -> Diff:
    sides = on_rows.sides
    has_target, n_kept = sides[0].outcomes.target is not None, len(sides[0].outcomes.scores)
    reasons = why_unmeasured(sides) if has_target else []
    is_measured = has_target and not reasons
    return replace(
        diff,
        notes=(*diff.notes, *reasons),
        sampled_rows=n_kept if n_kept < on_rows.movement.n_rows else None,
        movement=on_rows.movement,
        rules=tuple(side.rule for side in sides),
        performance=paired_performance(sides, terms) if is_measured else None,
        swaps=swaps(*sides),
        groups=paired_groups(sides, terms, is_measured),
    )


def _facts(model: Model) -> dict[str, object]:
    trees, about, link = model.trees, model.provenance, model.outputs.plain_link
    return {
        "library": " ".join(filter(None, [about.library, about.version])),
        "trees": len(trees),
        "leaves": len(trees.leaves),
        "depth": int(trees.fitted_depth.max()),
        "features": model.features.count,
        "features used": len(model.used_inputs),
        "classes": model.classes,
        "aggregation": model.outputs.aggregation,
        "link": "unknown" if model.blocker() else link.name if link else "several steps",
        "precision": trees.precision,
    }


def _importances(a: Model, b: Model, on_rows: OnRows | None) -> tuple[str, list[FeatureTable]]:
    """The measure to compare, and each model's table of it.

    That is total gain if both files store it in one unit. Otherwise it is SHAP if there are rows, else total
    gain (as shares only), else the count of splits.
    """
    has_gains = all(one.trees.gain is not None and "gain" not in one.training.recomputed for one in (a, b))
    are_comparable = has_gains and a.training.gain_unit == b.training.gain_unit
    if on_rows is not None and not are_comparable:
        with suppress(UnsupportedError, DataError):  # Some models have no SHAP values.
            pairs = zip((a, b), on_rows.excerpts, strict=True)
            return "shap", [measure([model], ["shap"], data=Dataset(rows)).flat() for model, rows in pairs]
    kind = "total_gain" if has_gains else "weight"
    return kind, [measure([model], [kind]).flat() for model in (a, b)]


def _importance_shifts(a: Model, b: Model, on_rows: OnRows | None) -> tuple[str, pd.DataFrame]:
    """The measure's name, and `Diff.importance`. It has the values, `a` and `b`, if their units agree."""
    kind, tables = _importances(a, b, on_rows)
    matching = match_features(tables[0].features, tables[1].features)
    places = [
        shared_positions(own)[table.used]
        for own, table in zip((matching.in_a, matching.in_b), tables, strict=True)
    ]
    used = np.union1d(*places)
    values = np.zeros((len(used), 2))
    for side, (table, place) in enumerate(zip(tables, places, strict=True)):
        values[np.searchsorted(used, place), side] = table.columns[kind]
    share = shares(values)
    columns = {"share_a": share[:, 0], "share_b": share[:, 1], "shift": share[:, 1] - share[:, 0]}
    columns |= {"rank_a": ranks(values[:, 0]).astype(int), "rank_b": ranks(values[:, 1]).astype(int)}
    if tables[0].facts["units"] == tables[1].facts["units"]:
        columns |= {"a": values[:, 0], "b": values[:, 1]}
    frame = pd.DataFrame(columns, index=pd.Index([matching.names[one] for one in used], name="feature"))
    return kind, frame.iloc[np.lexsort([-share[:, 0], -abs(columns["shift"]).round(9)])]
