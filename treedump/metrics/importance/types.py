"""The importance types, a function for each. To add one, write its function and give it a line in `TYPES`."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from treedump.data.dataset import Dataset
from treedump.errors import NotRecordedError
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.permutation.options import Shuffling
from treedump.metrics.statistics import require_one_unit
from treedump.metrics.value_changes import level_gains, value_gains
from treedump.model import Model
from treedump.schema import Floats
from treedump.schema.impurity import impurity_shares
from treedump.schema.proportions import ratio, shares


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What a type is computed from: one model's splits, and the caller's rows."""

    splits: SplitTotals
    data: Dataset | None = None
    training_data: Dataset | None = None
    """A fold's training rows, for out-of-bag measures, where `data` are its test rows."""
    shuffling: Shuffling = field(default_factory=Shuffling)

    @property
    def dataset(self) -> Dataset:
        """`data`, for a type that names it among its needs."""
        assert self.data is not None
        return self.data


@dataclass(frozen=True)
class DetailedValues:
    """A type's value for each used feature, with what the type adds to the table besides."""

    values: Floats
    details: Mapping[str, Floats] = field(default_factory=dict)
    """Further columns."""
    groups: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Further rows, for features that were shuffled together."""
    notes: tuple[str, ...] = ()
    baseline: tuple[str, float] | None = None
    """The metric whose drops the values are, and its value before any shuffle."""


def weight(job: Measurement) -> Floats:
    """The number of splits on each feature. Equals XGBoost's "weight" and LightGBM's "split"."""
    return job.splits.total()


def total_gain(job: Measurement) -> Floats:
    """The sum of the gains of a feature's splits, in units of the training loss.

    Equals XGBoost's "total_gain" and LightGBM's "gain".
    """
    return job.splits.total(job.splits.statistic("gain"))


def gain(job: Measurement) -> Floats:
    """The mean gain of a feature's splits.

    Equals XGBoost's "gain", which its `feature_importances_` scales.
    """
    return ratio(total_gain(job), weight(job))


def total_cover(job: Measurement) -> Floats:
    """The sum of the covers of a feature's splits, in `Training.cover_unit`.

    Equals XGBoost's "total_cover".
    """
    return job.splits.total(job.splits.statistic("cover"))


def cover(job: Measurement) -> Floats:
    """The mean cover of a feature's splits. Equals XGBoost's "cover"."""
    return ratio(total_cover(job), weight(job))


def impurity(job: Measurement) -> Floats:
    """A feature's share of the gain, with the trees combined by `Training.impurity_rule`. The shares sum to
    1.

    Equals `feature_importances_` in the version of scikit-learn that wrote the file.
    """
    splits, model = job.splits, job.splits.model
    # The shares are scaled again, since a library may leave splits that gain nothing out of its count.
    totals = splits.total(impurity_shares(model.trees, model.training.impurity_rule)[splits.nodes])
    return ratio(totals, float(totals.sum()))


def tree_share(job: Measurement) -> Floats:
    """A feature's share of each tree's gain, averaged over the trees that have any. The shares sum to 1.

    Equals a scikit-learn forest's `feature_importances_`.
    """
    gains = job.splits.statistic("gain")
    totals = job.splits.total(ratio(gains, job.splits.tree_totals(gains)))
    return ratio(totals, float(totals.sum()))


def frequency(job: Measurement) -> Floats:
    """A feature's splits, divided by all the splits of the trees in which it appears.

    With 3 of the 6 splits of the two trees that it is in, it gets 1/2. With 1 of one tree's 3, it gets 1/3.
    """
    return ratio(weight(job), job.splits.total_of_firsts(job.splits.tree_totals()))


def min_depth(job: Measurement) -> Floats:
    """The mean depth of a feature's first split, in the trees that use it.

    A root is at 0, so less is more.
    """
    splits = job.splits
    depths = splits.model.trees.fitted_depth[splits.nodes]
    return ratio(splits.total_of_firsts(depths), splits.total_of_firsts(), otherwise=np.nan)


def roots(job: Measurement) -> Floats:
    """The number of trees whose first split is on the feature."""
    splits = job.splits
    return splits.total(splits.model.trees.fitted_depth[splits.nodes] == 0)


def prediction_change(job: Measurement) -> Floats:
    """The cover-weighted squared change of the prediction across a feature's splits, in percent of the total.

    Equals CatBoost's PredictionValuesChange.
    """
    splits, model = job.splits, job.splits.model
    assert model.trees.cover is not None
    require_one_unit(model, "prediction_change")
    gains = (level_gains if model.training.oblivious else value_gains)(model, model.trees.cover)
    return 100 * shares(splits.total(gains[splits.nodes]))


def shap(job: Measurement) -> Floats:
    """The mean absolute SHAP value over rows and outputs, in units of the raw output."""
    from treedump.metrics.shap.rankings import mean_abs_shap

    require_one_unit(job.splits.model, "mean SHAP value")
    return mean_abs_shap(job.splits, job.dataset)


def permutation(job: Measurement) -> DetailedValues:
    """The metric's drop when the feature is shuffled, as in scikit-learn's `permutation_importance`."""
    from treedump.metrics.permutation.measure import measure_permutation

    data = job.training_data if job.shuffling.oob else None
    table = measure_permutation(job.splits.model, data or job.dataset, job.shuffling)
    is_chosen = job.shuffling.features is not None
    shuffled = range(table.features.count) if is_chosen else table.used.tolist()
    titles = {"permutation": "drop", "drop_std": "drop_std", "change_rate": "change_rate"}
    columns = {title: table.complete(column) for title, column in titles.items()}
    rows = {table.features.name(one): {title: columns[title][one] for title in titles} for one in shuffled}
    # A feature that was not shuffled alone, such as a derived one, has no value.
    own_rows = [rows.get(job.splits.features.name(feature), {}) for feature in job.splits.used.tolist()]
    details = {title: np.array([row.get(title, np.nan) for row in own_rows]) for title in titles}
    features = set(job.splits.features.all_names() if is_chosen else rows)
    groups = {label: row for label, row in rows.items() if label not in features}
    baseline = table.facts["metric"], table.idle["baseline"]
    return DetailedValues(details.pop("permutation"), details, groups, table.notes, baseline)


def oob(job: Measurement) -> Floats:
    """Breiman's rise in each tree's error on the rows that it did not see, averaged over the trees."""
    from treedump.metrics.permutation.oob import oob_importance

    rises = oob_importance(job.splits.model, job.training_data or job.dataset, seed=job.shuffling.seed)
    return rises[job.splits.used]


def holdout_gain(job: Measurement) -> Floats:
    """Over unseen rows, each split's step in value times the row's residual. Noise scores about zero."""
    from treedump.metrics.importance.holdout import holdout_gain

    credit = job.splits.credit
    return credit.share_out(holdout_gain(job.splits.model, job.dataset)[credit.read])


def stored(job: Measurement) -> DetailedValues:
    """The importances that the library wrote into the file. They are not worked out from the trees."""
    provenance, features = job.splits.model.provenance, job.splits.features
    if not (tables := provenance.stored_importances):
        raise NotRecordedError(f"{provenance.source}: the file stores no importances of its own.")
    if not all(set(features.all_names()).issuperset(table) for table in tables.values()):
        raise NotRecordedError(
            f"{provenance.source}: its stored importances are not for the features in this table."
        )
    names = [features.name(feature) for feature in job.splits.used.tolist()]
    columns = {title: np.array([table.get(name, 0.0) for name in names]) for title, table in tables.items()}
    first = next(iter(columns))
    note = f"{provenance.source}: stored is {provenance.library}'s {first}, as the file has it."
    return DetailedValues(columns.pop(first), columns, notes=(note,))


def _gain_unit(model: Model) -> Hashable:
    return model.training.gain_unit


def _cover_unit(model: Model) -> Hashable:
    return model.training.cover_unit, "cover" in model.training.recomputed


def _output_unit(model: Model) -> Hashable:
    outputs = model.outputs
    return outputs.plain_link or outputs, outputs.count, bool(outputs.classes)


@dataclass(frozen=True)
class ImportanceType:
    """How one type is computed, and what it needs."""

    compute: Callable[[Measurement], Floats | DetailedValues]
    meaning: str
    """A phrase for it, in a heading or a legend."""
    needs: tuple[str, ...] = ()
    """Node statistics ("gain", "cover") and arguments ("data", "target")."""
    unit: Callable[[Model], Hashable] = lambda model: None
    """Two models' values are on one scale if this is equal."""
    on_request: bool = False
    """It is given only when it is asked for by name."""
    unused: float = 0.0
    """The value of a feature that the model never reads."""
    less_is_more: bool = False
    """A lower value means a more important feature."""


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
    "stored": ImportanceType(
        stored,
        "the importance that the file stores",
        unit=lambda model: tuple(model.provenance.stored_importances)[:1],
        on_request=True,
    ),
}
TYPES["split"] = replace(TYPES["weight"], on_request=True)
