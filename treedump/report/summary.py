"""What a model file holds, in a few facts."""

from typing import Any

from treedump.model import Model
from treedump.report.structure import has_structure, structure
from treedump.schema.describe import decision_text, derived_names, step_names
from treedump.text import listed

_MOST_ITEMS = 12
_MOST_NAMES = 100_000
_STATISTICS = ("gain", "cover", "count", "hessian", "impurity", "class_shares")


def summary(model: Model) -> dict[str, Any]:
    """The facts that `show` lists, as plain values that JSON can hold. What the file lacks is None."""
    trees, features, outputs, origin = model.trees, model.features, model.outputs, model.provenance
    blocker = model.blocker()
    link = None if blocker else outputs.plain_link
    is_named = features.names is not None or features.count <= _MOST_NAMES
    return {
        "file": origin.source,
        "sha256": origin.sha256,
        "library": origin.library,
        "version": origin.version,
        "format": origin.format,
        "estimator": origin.estimator,
        "objective": origin.objective,
        "classes": model.classes,
        "outputs": outputs.count,
        "aggregation": outputs.aggregation,
        "link": link and link.name,
        "output_steps": None if blocker or link else step_names(outputs.steps),
        "decision": decision_text(outputs),
        "members": [member.name for member in model.members],
        "structure": list(structure(model)) if has_structure(model) else None,
        "base": None if model.blocker("raw") else outputs.base.tolist(),
        "trees": len(trees),
        "best_round": model.training.best_round,
        "nodes": trees.n_nodes,
        "leaves": len(trees.leaves),
        "linear_leaves": None if trees.linear is None else len(trees.linear.constant),
        "depth": int(trees.fitted_depth.max()),
        "features": features.count,
        "used_features": len(model.used_inputs),
        "feature_names": model.feature_names if is_named else None,
        "derived_features": derived_names(trees, features),
        "categorical": [features.name(feature) for feature in sorted(features.categories)],
        "preprocessing": None if features.encoding is None else list(features.encoding.steps),
        "precision": trees.precision,
        "statistics": [name for name in _STATISTICS if getattr(trees, name) is not None] or "none",
        "cover_unit": None if trees.cover is None else model.training.cover_unit,
        "cannot_predict": None if blocker is None else blocker.reason,
        "version_drift": [drift.reason for drift in origin.version_drift],
        "foreign_callables": list(origin.foreign_callables),
    }


def fact_text(value: object) -> str:
    """A value of `summary` for people. A long list is cut short."""
    if not isinstance(value, list):
        return f"{value:,}" if type(value) is int else str(value)
    items = [f"{item:.7g}" if isinstance(item, float) else str(item) for item in value]
    return listed(items, most=_MOST_ITEMS) if len(items) > _MOST_ITEMS else ", ".join(items)
