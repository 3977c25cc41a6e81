"""What a page says of a model, as plain values for the templates."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.types import TYPES
from treedump.model import Model
from treedump.report.summary import fact_text, summary
from treedump.schema import Ints
from treedump.schema.describe import maker_text
from treedump.text import counted, quoted

_FACTS = {
    "sha256": "SHA-256",
    "library": "Library",
    "version": "Version",
    "format": "Format",
    "estimator": "Estimator",
    "objective": "Objective",
    "classes": "Classes",
    "link": "Link",
    "output_steps": "Output steps",
    "decision": "Decision",
    "members": "Members",
    "trees": "Trees",
    "leaves": "Leaves",
    "depth": "Depth",
    "features": "Features",
    "used_features": "Features used",
    "derived_features": "Derived features",
    "preprocessing": "Preprocessing",
    "cannot_predict": "Cannot predict",
}


@dataclass(frozen=True)
class FeatureGrid:
    """Numbers for the leading features. An entry is a value, and its ratio to its column's largest."""

    columns: list[str]
    rows: dict[str, list[tuple[float, float]]]
    n_features: int
    """The used features, shown or not."""
    notes: tuple[str, ...]


def facts_of(model: Model) -> dict[str, str]:
    """The facts of `summary` that a page lists, as text, by their headings."""
    facts = summary(model)
    facts["version"] = facts["version"] or "not recorded"
    return {label: fact_text(facts[key]) for key, label in _FACTS.items() if facts[key] not in (None, [])}


def description(model: Model, target: Sequence[str], is_first_positive: bool = False) -> str:
    """What the model is, for a reader who does not build them."""
    outputs, classes, about = model.outputs, model.outputs.classes, model.provenance
    what = quoted(target) or "the outcome"
    if model.blocker():
        task = "treedump can read its trees, but cannot compute its scores."
    elif outputs.finds_outliers:
        task = "It scores how unusual each row is."
    elif len(classes) > 1:
        task = f"It chooses a class for each of {len(classes):,} targets."
    elif classes and len(classes[0]) == 2:
        positive, other = classes[0] if is_first_positive else classes[0][::-1]
        task = f"It scores how likely {what} is to be {positive!r}, and not {other!r}."
    elif classes:
        task = f"It scores how likely {what} is to be each of {len(classes[0]):,} classes."
    else:
        task = f"It predicts {quoted(target) or counted(outputs.width, 'number')} for each row."
    members = f" in {len(model.members):,} members" if len(model.members) > 1 else ""
    prepared = ", after preprocessing" if model.features.encoding is not None else ""
    return (
        f"This is a model of {counted(len(model.trees), 'tree')}{members} ({maker_text(about)}). It reads "
        f"{len(model.used_inputs):,} of its {counted(model.features.count, 'feature')}{prepared}. {task}"
    )


def leading(table: FeatureTable, count: int) -> Ints:
    """The positions of the features that lead in the table's first importance type, or in any class."""
    columns = list(table.columns.values())
    sizes = columns[0] if "units" in table.facts else np.max(columns, axis=0)
    return np.argsort(-sizes, kind="stable")[:count]


def importance_grid(table: FeatureTable, count: int) -> FeatureGrid:
    """The importance types of the `count` leading features, without their standard deviations or ranks."""
    return grid_of(table, [name for name in table.columns if name in TYPES], count)


def grid_of(table: FeatureTable, columns: Sequence[Hashable], count: int) -> FeatureGrid:
    """These `columns` of the table, for the `count` leading features."""
    top = leading(table, count)
    values = np.column_stack([table.columns[column][top] for column in columns])
    sizes = np.nan_to_num(values, posinf=0).clip(min=0)
    sizes /= np.maximum(sizes.max(axis=0, initial=0), np.finfo(float).tiny)
    entries = [list(zip(*pair, strict=True)) for pair in zip(values.tolist(), sizes.tolist(), strict=True)]
    return FeatureGrid(
        list(map(str, columns)),
        dict(zip(table.names(top), entries, strict=True)),
        len(table.used),
        table.notes,
    )
