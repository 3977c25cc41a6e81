"""Explain rows, all at once or a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.errors import DataError, UsageError
from treedump.metrics.given_values import sample_with_values, snapshot
from treedump.metrics.shap.explanation import Explanation
from treedump.metrics.shap.job import ShapJob, ShapValues
from treedump.metrics.shap.prepare import prepare
from treedump.metrics.statistics import member_notes
from treedump.model import Model
from treedump.schema import Floats
from treedump.text import ROW_COUNTING, counted

_VALUES_AT_ONCE = 2**22
_MOST_SAMPLED_VALUES = 2**25
_FEWEST_SAMPLED = 100
_WIDE = 2_000
"""Past this many features, a result keeps only an array's used columns, as a copy would cost too much."""


@dataclass(frozen=True)
class Explainer:
    """Turns a job's values for some rows into an `Explanation`."""

    job: ShapJob
    background: tuple[Dataset, ...] = ()
    """As it was given, to say what is typical of it."""

    def explain(self, rows: Dataset) -> Explanation:
        """One explanation of all the rows."""
        if isinstance(rows.rows, np.ndarray):
            found, batch = _compute(self.job, rows)
            return self._explanation(found, [batch])
        # The whole result is kept anyway, so smaller batches would only add a copy of it.
        parts, batches = zip(*self.job.model.map_batches(partial(_compute, self.job), rows), strict=True)
        joined = parts[0] if len(parts) == 1 else ShapValues(*map(np.concatenate, zip(*parts, strict=True)))
        return self._explanation(joined, batches)

    def batches(self, rows: Dataset) -> Iterator[Explanation]:
        """An explanation of each batch of a file, folder or Dask frame in turn, to save memory."""
        n_done = 0
        for part, batch in self.job.model.map_batches(
            partial(_compute, self.job), rows, self.job.values_per_row
        ):
            yield replace(self._explanation(part, [batch]), first_row=n_done)
            n_done += len(part.values)

    def one_row(self, rows: Dataset, position: int) -> Explanation:
        """The explanation of one row of a file or folder, which is read only as far as that row."""
        n_before = 0
        for batch in self.job.model.map_batches(snapshot, rows):
            if position < n_before + len(batch.rows):
                at = position - n_before
                origin = replace(batch.origin, rows_before=batch.origin.rows_before + at)
                one = replace(batch, rows=batch.rows.iloc[at : at + 1], origin=origin)
                return replace(self._explanation(_compute(self.job, one)[0], [one]), first_row=position)
            n_before += len(batch.rows)
        raise UsageError(
            f"there is no row {position:,}. The data has {counted(n_before, 'row')}, and {ROW_COUNTING}."
        )

    def sample(self, rows: Dataset, size: int) -> tuple[Explanation, int]:
        """The explanation of `size` random rows, or fewer for a very wide model; and the number of rows."""
        size = min(size, max(_MOST_SAMPLED_VALUES // self.job.values_per_row, _FEWEST_SAMPLED))
        sample = sample_with_values(self.job.model, rows, self.job.credit.reported, size)
        found = self._explanation(self.job.compute(sample.rows), [Dataset(sample.rows)])
        return replace(found, given=sample.given), sample.n_given

    def _explanation(self, found: ShapValues, batches: Sequence[Dataset]) -> Explanation:
        job = self.job
        return Explanation(
            values=found.values,
            base_values=job.base_values,
            feature_names=job.feature_names,
            output_names=job.model.output_names(job.output),
            output=job.output,
            notes=(*job.notes, *member_notes(job.model, job.output)),
            pairs=job.pairs if job.with_pairs else None,
            pair_values=found.halves if job.with_pairs else None,
            job=job,
            batches=tuple(batches),
            background=self.background,
        )


def explainer_for(
    model: Model,
    rows: Dataset,
    *,
    data: Dataset | None = None,
    background: Dataset | None = None,
    output: Literal["raw", "score"] = "raw",
    interactions: bool = False,
) -> Explainer:
    """An explainer for the arguments of `treedump.explain`. It reads the whole background into memory."""
    given = () if background is None else tuple(model.map_batches(snapshot, background))
    others = Rows.joined([model.read_rows(batch) for batch in given]) if given else None
    return Explainer(
        prepare(model, rows, data=data, background=others, output=output, with_pairs=interactions), given
    )


def overview(model: Model, rows: Rows, column: int) -> tuple[Explanation, Floats]:
    """What a report shows: the explanation of one score, and each used feature's mean size over all."""
    if not len(rows):
        raise DataError("there are no rows to explain.")
    job = prepare(model, Dataset(rows), output="score", features="used")
    blocks = [(part.values[:, :, [column]], abs(part.values).mean(axis=2)) for part in in_blocks(job, rows)]
    values, sizes = map(np.concatenate, zip(*blocks, strict=True))
    found = Explainer(job)._explanation(ShapValues(values, values[:, :0]), [Dataset(rows)])
    one = replace(found, base_values=found.base_values[[column]], output_names=[found.output_names[column]])
    return one, sizes.mean(axis=0)


def in_blocks(job: ShapJob, rows: Rows) -> Iterator[ShapValues]:
    """The rows' values a block at a time, so that a summary of them takes little memory."""
    size = max(_VALUES_AT_ONCE // job.values_per_row, 1)
    return (job.compute(rows[start : start + size]) for start in range(0, len(rows), size))


def _compute(job: ShapJob, batch: Dataset) -> tuple[ShapValues, Dataset]:
    """The values, and the rows to show beside them."""
    is_numbers = isinstance(batch.rows, np.ndarray) and batch.rows.dtype.kind in "biuf"
    rows, used = job.model.read_rows(batch.rows if is_numbers else batch), job.model.trees.used_features
    if is_numbers and job.model.features.count > _WIDE and not job.model.features.derived:
        return job.compute(rows), Dataset(Rows(rows.values.take(rows.positions(used), axis=1), used))
    return job.compute(rows), snapshot(batch)
