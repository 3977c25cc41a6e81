"""The mean absolute SHAP value over rows: by feature, by class and by pair."""

from functools import partial

import numpy as np

from treedump.data.dataset import Dataset
from treedump.errors import DataError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.listing import Listing
from treedump.metrics.shap.explain import in_blocks
from treedump.metrics.shap.job import ShapJob, ShapValues
from treedump.metrics.shap.prepare import prepare
from treedump.model import Model
from treedump.schema import Floats
from treedump.schema.describe import output_unit


def mean_abs_shap(splits: SplitTotals, data: Dataset) -> Floats:
    """For each of `splits.used`, the mean size of its SHAP values over rows and raw outputs."""
    job = prepare(splits.model, data, features="encoded" if splits.encoded else "used")
    sizes = np.zeros(len(splits.used))
    sizes[splits.used.searchsorted(job.credit.reported)] = _mean_sizes(job, data).values.mean(axis=1)
    return sizes


def shap_by_class(model: Model, data: Dataset, encoded: bool) -> FeatureTable:
    """The mean size of each feature's SHAP values for each class's own output."""
    outputs = model.outputs
    job = _whole_model(model, data, encoded=encoded, by_class=True)
    sizes = _mean_sizes(job, data).values
    is_one_target = len(outputs.classes) == 1
    labels = list(outputs.classes[0]) if is_one_target else outputs.score_names
    # The log-odds of the first of two classes are minus those of the second.
    sizes = np.broadcast_to(sizes, (len(sizes), len(labels)))
    unit = output_unit(model.trees, outputs, job.output)
    return FeatureTable(
        features=job.credit.features,
        used=job.credit.reported,
        columns=dict(zip(labels, sizes.T.copy(), strict=True)),
        notes=(f"Each column is the mean absolute SHAP value for one class, in {unit}.", *job.notes),
        facts={"method": "shap", "unit": unit},
    )


def list_shap_pairs(model: Model, data: Dataset, top: int | None) -> Listing:
    """Pairs of features by the mean size of their SHAP interaction, both halves together."""
    job = _whole_model(model, data, with_pairs=True)
    sizes = 2 * _mean_sizes(job, data).halves.mean(axis=1)
    best, names = np.argsort(-sizes, kind="stable")[:top], job.feature_names
    first, second = ([names[feature] for feature in column] for column in job.pairs[best].T.tolist())
    unit = output_unit(model.trees, model.outputs, job.output)
    legend = (
        f"shap is the mean absolute SHAP interaction, in {unit}: what two features add to their own effects."
    )
    notes = (
        job.notes
        if len(sizes)
        else (*job.notes, "No two features interact, as no path through a tree splits on more than one.")
    )
    return Listing({"feature_1": first, "feature_2": second, "shap": sizes[best]}, notes, (legend,))


def _whole_model(
    model: Model, data: Dataset, *, encoded: bool = False, with_pairs: bool = False, by_class: bool = False
) -> ShapJob:
    """A job on the raw outputs; or on the scores, where the raw outputs are not those of the whole model."""
    outputs = model.outputs
    is_mixed = by_class and not (outputs.is_binary or outputs.count == len(outputs.score_names))
    uses_scores = (bool(model.members) and model.blocker() is None) or is_mixed
    return prepare(
        model,
        data,
        output="score" if uses_scores else "raw",
        with_pairs=with_pairs,
        features="encoded" if encoded else "used",
    )


def _mean_sizes(job: ShapJob, data: Dataset) -> ShapValues:
    """The mean absolute values, without the axis of rows."""
    totals, n_rows = _no_sizes(job), 0
    for sums, count in job.model.map_batches(partial(_sum_sizes, job), data):
        totals, n_rows = ShapValues(*map(np.add, totals, sums)), n_rows + count
    if not n_rows:
        raise DataError("mean SHAP values need at least one row.")
    return ShapValues(totals.values / n_rows, totals.halves / n_rows)


def _sum_sizes(job: ShapJob, batch: Dataset) -> tuple[ShapValues, int]:
    rows, sums = job.model.read_rows(batch), _no_sizes(job)
    for found in in_blocks(job, rows):
        for total, values in zip(sums, found, strict=True):
            total += np.abs(values, out=values).sum(axis=0)
    return sums, len(rows)


def _no_sizes(job: ShapJob) -> ShapValues:
    n_outputs = len(job.base_values)
    return ShapValues(np.zeros((len(job.credit.reported), n_outputs)), np.zeros((len(job.pairs), n_outputs)))
