"""Tell which release of scikit-learn wrote an estimator, and build its `Provenance`."""

import re
from typing import TypeAlias

from treedump.parsers.boosting import newer_release_note
from treedump.parsers.record import Record
from treedump.schema import Drift, Provenance

SklearnVersion: TypeAlias = tuple[int, int, int]

NEWEST_KNOWN = (1, 10)
_BEFORE_VERSIONS_WERE_STORED = (0, 17, 0)


def version_text(estimator: Record) -> str | None:
    """Return the version as it was stored, or None. A subclass stores none, but the parts inside it do."""
    members = estimator.get("estimators_")
    first = members[:1] if isinstance(members, list) else []
    for part in (estimator, estimator.get("_bin_mapper"), estimator.get("init_"), *first):
        if isinstance(part, Record) and isinstance(text := part.get("_sklearn_version"), str):
            return text[:40]
    return None


def version_of(estimator: Record) -> SklearnVersion:
    """Return the version as three numbers. Without a stored one it is 0.17, the last not to store it."""
    if not (found := re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", version_text(estimator) or "")):
        return _BEFORE_VERSIONS_WERE_STORED
    major, minor, patch = (int(part or 0) for part in found.groups())
    return major, minor, patch


def provenance_of(
    estimator: Record,
    *,
    objective: str | None = None,
    importance: str | None = None,
    drift: tuple[Drift, ...] = (),
    notes: tuple[str, ...] = (),
) -> Provenance:
    """Return the estimator's provenance. `importance` says how its `feature_importances_` is computed."""
    if version_of(estimator)[:2] > NEWEST_KNOWN:
        notes += (newer_release_note(f"scikit-learn {version_text(estimator)}"),)
    return Provenance(
        library="scikit-learn",
        format="pickle",
        version=version_text(estimator),
        estimator=estimator.name,
        objective=objective,
        notes=notes,
        version_drift=drift,
        default_importance="impurity" if importance else None,
        default_importance_note=importance
        and f"scikit-learn's feature_importances_ is impurity: {importance}.",
    )
