"""The importance types, a function for each. To add one, write its function and give it a line in `TYPES`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treedump.metrics.importance.split_totals import SplitTotals, ratio, shares
from treedump.metrics.value_changes import level_gains, value_gains
from treedump.model import Model
from treedump.schema import Floats


@dataclass(frozen=True, kw_only=True)
class Job:
    """One model's splits, the caller's rows, and room for what a type has to say besides its values."""

    splits: SplitTotals
    data: Any = None
    target: Any = None
    seed: int = 0
    permutation: dict[str, Any] = field(default_factory=dict)
    """Further keywords of `permutation_importance`."""
    notes: list[str] = field(default_factory=list)
    details: dict[str, Floats] = field(default_factory=dict)
    """Further columns."""
    groups: dict[str, dict[Any, float]] = field(default_factory=dict)
    """Further rows, for features that were shuffled together."""


def weight(job: Job) -> Floats:
    """The number of splits on the feature. Equals XGBoost's "weight" and LightGBM's "split"."""
    return job.splits.total()


def total_gain(job: Job) -> Floats:
    """The sum of its splits' gains, in units of the training loss.

    Equals XGBoost's "total_gain" and LightGBM's "gain".
    """
    return job.splits.total(job.splits.statistic("gain"))


def gain(job: Job) -> Floats:
    """total_gain / weight. Equals XGBoost's "gain", which its `feature_importances_` scales to sum to 1."""
    return ratio(total_gain(job), weight(job))


def total_cover(job: Job) -> Floats:
    """The sum of its splits' covers, in `Training.cover_unit`. Equals XGBoost's "total_cover"."""
    return job.splits.total(job.splits.statistic("cover"))


def cover(job: Job) -> Floats:
    """total_cover / weight. Equals XGBoost's "cover"."""
    return ratio(total_cover(job), weight(job))


def impurity(job: Job) -> Floats:
    """Its share of the gain, with the trees combined by `Training.impurity_rule`. Sums to 1.

    Equals `feature_importances_` in the version of scikit-learn that wrote the file.
    """
    splits, trees, rule = job.splits, job.splits.model.trees, job.splits.model.training.impurity_rule
    gains = splits.statistic("gain")
    if rule == "per_root_cover" and trees.cover is not None:
        gains = ratio(gains, trees.cover[trees.roots][splits.tree])
    if rule in ("per_tree", "per_tree_weighted"):
        gains = ratio(gains, splits.tree_totals(gains))
    if rule == "per_tree_weighted":
        gains = gains * trees.weight[splits.tree]
    totals = splits.total(gains)
    return ratio(totals, float(totals.sum()))


def tree_share(job: Job) -> Floats:
    """Its share of each tree's gain, averaged over the trees that have any gain. Sums to 1.

    Equals a scikit-learn forest's `feature_importances_`.
    """
    gains = job.splits.statistic("gain")
    totals = job.splits.total(ratio(gains, job.splits.tree_totals(gains)))
    return ratio(totals, float(totals.sum()))


def frequency(job: Job) -> Floats:
    """Its splits divided by all the splits of the trees in which it appears: from 0 to 1."""
    return ratio(weight(job), job.splits.total(job.splits.tree_totals(), job.splits.firsts))


def min_depth(job: Job) -> Floats:
    """The mean depth of its first split in the trees that use it. A root is at 0, so less is more."""
    splits = job.splits
    depths = splits.model.trees.depth[splits.nodes]
    return ratio(splits.total(depths, splits.firsts), splits.total(among=splits.firsts), otherwise=np.nan)


def roots(job: Job) -> Floats:
    """The number of trees whose first split is on the feature."""
    splits = job.splits
    return splits.total(among=np.flatnonzero(splits.model.trees.depth[splits.nodes] == 0))


def prediction_change(job: Job) -> Floats:
    """The cover-weighted squared change of the prediction across its splits, in percent of all features'.

    Equals CatBoost's PredictionValuesChange.
    """
    splits, model = job.splits, job.splits.model
    assert model.trees.cover is not None
    gains = (level_gains if model.training.oblivious else value_gains)(model, model.trees.cover)
    return 100 * shares(splits.total(gains[splits.nodes]))


def shap(job: Job) -> Floats:
    """The mean absolute SHAP value over rows and outputs, in units of the raw output."""
    from treedump.metrics.shap import mean_abs_shap

    return mean_abs_shap(job.splits.model, job.data, encoded=job.splits.encoded)[job.splits.used]


def permutation(job: Job) -> Floats:
    """The metric's drop when the feature is shuffled, as in scikit-learn's `permutation_importance`."""
    from treedump.metrics.permutation.shuffle import permutation_importance

    splits = job.splits
    found = permutation_importance(splits.model, job.data, job.target, seed=job.seed, **job.permutation)
    job.notes.extend(found.attrs["notes"])
    job.notes.append(
        f"permutation is how far {found.attrs['metric']} worsens from {found['baseline'].iloc[0]:.4g}."
    )
    found = found.drop(columns="baseline").rename(columns={"drop": "permutation"})
    if "features" in job.permutation:
        groups = found[~found.index.isin(splits.features.all_names())]
        job.groups.update({str(label): dict(row) for label, row in groups.iterrows()})
    found = found.reindex([splits.features.name(feature) for feature in splits.used.tolist()])
    job.details.update({name: found[name].to_numpy() for name in found.columns[1:]})
    return found["permutation"].to_numpy()


def oob(job: Job) -> Floats:
    """Breiman's rise in each tree's error on the rows that it did not see, averaged over the trees."""
    from treedump.metrics.permutation.oob import oob_importance

    return oob_importance(job.splits.model, job.data, job.target, seed=job.seed)[job.splits.used]


def holdout_gain(job: Job) -> Floats:
    """Over unseen rows, each split's step in value times the row's residual. Noise scores about zero."""
    from treedump.metrics.importance.holdout import holdout_gain

    return holdout_gain(job.splits.model, job.data, job.target)[job.splits.used]


def _gain_unit(model: Model) -> Hashable:
    return model.training.gain_unit


def _cover_unit(model: Model) -> Hashable:
    return model.training.cover_unit, "cover" in model.training.recomputed


def _output_unit(model: Model) -> Hashable:
    outputs = model.outputs
    return outputs.link, outputs.link_scale, outputs.count, bool(outputs.classes)


@dataclass(frozen=True)
class ImportanceType:
    compute: Callable[[Job], Floats]
    meaning: str
    needs: tuple[str, ...] = ()
    """Node statistics ("gain", "cover") and arguments ("data", "target")."""
    unit: Callable[[Model], Hashable] = lambda model: None
    """Two models' values are on one scale if this is equal."""
    on_request: bool = False
    """It is right only on particular rows, so it is never given unasked."""
    unused: float = 0.0
    """The value of a feature that the model never reads."""
    less_is_more: bool = False


TYPES = {
    "total_gain": ImportanceType(total_gain, "the summed gain of a feature's splits", ("gain",), _gain_unit),
    "weight": ImportanceType(weight, "the number of splits on a feature"),
    "gain": ImportanceType(gain, "the mean gain of a feature's splits", ("gain",), _gain_unit),
    "cover": ImportanceType(cover, "the mean cover of a feature's splits", ("cover",), _cover_unit),
    "total_cover": ImportanceType(
        total_cover, "the summed cover of a feature's splits", ("cover",), _cover_unit
    ),
    "impurity": ImportanceType(impurity, "a feature's share of the gain", ("gain",)),
    "tree_share": ImportanceType(tree_share, "a feature's share of a tree's gain", ("gain",)),
    "frequency": ImportanceType(frequency, "a feature's share of the splits of its trees"),
    "min_depth": ImportanceType(
        min_depth, "the mean depth of a feature's first split", unused=np.nan, less_is_more=True
    ),
    "roots": ImportanceType(roots, "the number of trees that start with a feature"),
    "prediction_change": ImportanceType(
        prediction_change, "a feature's percentage of the change in predictions", ("cover",)
    ),
    "shap": ImportanceType(shap, "a feature's mean absolute SHAP value", ("data", "cover"), _output_unit),
    "permutation": ImportanceType(
        permutation,
        "the harm done by shuffling a feature",
        ("data", "target"),
        lambda model: bool(model.outputs.classes),
    ),
    "oob": ImportanceType(
        oob,
        "the out-of-bag harm done by shuffling a feature",
        ("data", "target"),
        _output_unit,
        on_request=True,
    ),
    "holdout_gain": ImportanceType(
        holdout_gain, "a feature's gain on unseen rows", ("data", "target"), _output_unit, on_request=True
    ),
}
TYPES["split"] = replace(TYPES["weight"], on_request=True)
