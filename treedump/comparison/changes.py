"""What changed between two models, besides whether anything did."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treedump.comparison.comparison import Comparison, compare, have_same_columns
from treedump.comparison.matching import match_features, shared_positions
from treedump.comparison.movement import Movement, measure_movement
from treedump.data.dataset import Dataset
from treedump.display import Displayed
from treedump.metrics.importance.measure import measure
from treedump.metrics.label_texts import with_label_texts
from treedump.model import Model
from treedump.schema.proportions import ranks, shares
from treedump.schema.thresholds import Inputs


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diff(Comparison, Displayed):
    """The result of `diff`."""

    sources: tuple[str, str]
    added: list[str]
    dropped: list[str]
    facts: dict[str, tuple[Any, Any]]
    """Size, link and the like: the first model's and the second's."""
    score_names: list[str]
    """What the columns of `scores` stand for, by the model that has class labels, if only one does."""
    importance_type: str
    importance: pd.DataFrame
    """By used feature, the largest shift first: `share_a`, `share_b`, `shift`, `rank_a` and `rank_b`; and
    the values themselves, `a` and `b`, where their units agree."""
    movement: Movement | None = None

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `treedump diff --format json` prints it."""
        return asdict(replace(self, importance=self.importance.iloc[:0])) | {
            "importance": self.importance.reset_index().to_dict("records")
        }

    def __repr__(self) -> str:
        return f"<diff of {self.sources[0]} and {self.sources[1]}: {self.verdict}. {self.reason}>"


def diff_models(a: Model, b: Model, data: Dataset | None, inputs: Inputs | None) -> Diff:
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
        notes = (*comparison.notes, "The scores do not correspond, so their movement is not measured.")
        comparison = replace(comparison, notes=notes)
    importance_type, importance = _importance_shifts(a, b)
    first, second = _facts(a), _facts(b)
    return Diff(
        **vars(comparison),
        sources=(a.provenance.source, b.provenance.source),
        added=matching.added,
        dropped=matching.dropped,
        facts={name: (first[name], second[name]) for name in first},
        score_names=(a if a.outputs.classes and not a.outputs.placeholder_classes else b).outputs.score_names,
        importance_type=importance_type,
        importance=importance,
        movement=measure_movement(a, b, matching, data) if data and is_measurable else None,
    )


def _facts(model: Model) -> dict[str, Any]:
    trees, about, link = model.trees, model.provenance, model.outputs.plain_link
    return {
        "library": " ".join(filter(None, [about.library, about.version])),
        "trees": len(trees),
        "leaves": len(trees.leaves),
        "depth": int(trees.depth.max()),
        "features": model.features.count,
        "features used": len(model.used_inputs),
        "classes": model.classes,
        "aggregation": model.outputs.aggregation,
        "link": "unknown" if model.blocker() else link.name if link else "several steps",
        "precision": trees.precision,
    }


def _importance_shifts(a: Model, b: Model) -> tuple[str, pd.DataFrame]:
    """Total gain where both files store it, and otherwise the count of splits."""
    has_gains = all(one.trees.gain is not None and "gain" not in one.training.recomputed for one in (a, b))
    kind = "total_gain" if has_gains else "weight"
    tables = [measure([model], [kind]).flat() for model in (a, b)]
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
