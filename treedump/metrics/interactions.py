"""Find features that act together: by their splits along the trees' paths, or by SHAP interaction values."""

from typing import Literal

import numpy as np

from treedump.arguments import check_choice, check_count
from treedump.data.dataset import Dataset
from treedump.errors import UsageError
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.listing import Listing
from treedump.metrics.statistics import RECOMPUTE, recomputed_notes, with_statistics
from treedump.model import Model
from treedump.schema import Floats, Ints, Trees

Ranking = Literal["gain", "count", "shap"]

_LEGEND = (
    "A split counts for its own feature together with the nearest others above it.",
    "Strong features meet even where their effects only add up, so a high rank is a lead and not a proof.",
)


def list_interactions(
    model: Model, *, order: int = 2, by: Ranking | None = None, top: int | None, data: Dataset | None = None
) -> Listing:
    """The table of `treedump.interactions`, in plain columns. A derived feature stands under its own name."""
    if not isinstance(order, int | np.integer) or order not in (2, 3):
        raise UsageError(f"order must be 2 for pairs or 3 for triples, not {order!r}.")
    if top is not None:
        check_count("top", top)
    if model.members and model.trees.gain is None and by in (None, "count"):
        data = None  # Gains of members that differ cannot be added up, even if they are recomputed.
    by = by or ("count" if model.trees.gain is None and data is None else "gain")
    check_choice("a ranking", by, ("gain", "count", "shap"))
    if by == "shap":
        from treedump.metrics.shap.rankings import list_shap_pairs

        if data is None or order != 2:
            raise UsageError("a ranking by shap is for pairs only, and needs --data (data= in Python).")
        return list_shap_pairs(model, data, top)
    if by == "gain" or data is not None:
        model = with_statistics(model, ["gain"], data, "a ranking by gain")
    splits = SplitTotals(model)
    members = np.sort(_latest_features(model.trees, order)[splits.nodes], axis=1)
    is_full = members[:, 0] >= 0
    groups, group = _distinct(members[is_full], model.features.total)

    totals: dict[str, Floats | Ints] = {"count": np.bincount(group)}
    notes = recomputed_notes(model, ["gain"])
    if model.trees.gain is None and model.members:
        notes.append(
            f"{model.provenance.source}: its members' gains cannot be added up, so this is by count."
        )
    elif model.trees.gain is None:
        notes.append(f"{model.provenance.source}: the file holds no gains, so this is by count. {RECOMPUTE}")
    else:
        totals = {"gain": np.bincount(group, splits.statistic("gain")[is_full]), **totals}
    if not len(groups):
        notes.append(f"No path tests {order} different features.")
    best = np.argsort(-totals[by], kind="stable")[:top]
    names = {
        f"feature_{position}": list(map(model.features.name, features))
        for position, features in enumerate(groups[best].T.tolist(), start=1)
    }
    columns = names | {name: values[best] for name, values in totals.items()}
    return Listing(columns, tuple(notes), _LEGEND)


def _latest_features(trees: Trees, order: int) -> Ints:
    """For each split, the last `order` distinct features on its path, its own first; -1 past the root."""
    latest = np.full((trees.n_nodes, order), -1, dtype=np.int32)
    latest[:, 0] = trees.feature
    for splits in trees.levels[1:]:
        above = latest[trees.parent[splits]]
        # Close the gap that is left where the split's own feature stood.
        is_past = np.logical_or.accumulate(above[:, :-1] == trees.feature[splits, None], axis=1)
        latest[splits, 1:] = np.where(is_past, above[:, 1:], above[:, :-1])
    return latest


def _distinct(members: Ints, n_features: int) -> tuple[Ints, Ints]:
    """The distinct rows, and each row's position among them. Far faster than `np.unique` along an axis."""
    group = members[:, 0].astype(np.int64)
    for column in members.T[1:]:
        keys, group = np.unique(group * n_features + column, return_inverse=True)
    groups = np.empty((len(keys), members.shape[1]), dtype=members.dtype)
    groups[group] = members
    return groups, group
