"""Partial dependence: how the output follows one or two features, with all the others averaged over."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from treedump.arguments import check_choice, check_count, feature_position
from treedump.data.dataset import Dataset
from treedump.errors import DataError, NotRecordedError, UnsupportedError, UsageError
from treedump.metrics.dependence_lines import Lines, lines_of_axis, lines_of_rows, thinned
from treedump.metrics.dependence_means import over_covers, over_rows
from treedump.metrics.shap.rescaling import curved_steps
from treedump.metrics.statistics import member_notes
from treedump.model import Model
from treedump.schema import Floats
from treedump.space.axes import axis_of
from treedump.space.grid import formula_inputs
from treedump.space.readings import Reading
from treedump.text import counted

if TYPE_CHECKING:
    import pandas as pd

    from treedump.metrics.given_values import GivenSample

_POINTS = {1: 256, 2: 40}
"""By the number of features: the most lines for each, where every line costs a pass over the rows."""
_SAMPLED_ROWS, _SAMPLED_VALUES, _FEWEST_SAMPLED = 10_000, 2**24, 100
"""The size of a sample that serves only to choose the lines and to draw. The means are over all the rows."""
_GIVE_DATA = "Give rows to average over with --data (data= in Python)."


@dataclass(frozen=True, eq=False, kw_only=True)
class Dependence:
    """The mean output at each value of one feature, or at each pair of values of two."""

    model: Model
    lines: tuple[Lines, ...]
    """For each feature, the values that it is set to."""
    output: Literal["raw", "score"]
    means: Floats
    """Shape (lines of the first feature[, lines of the second], outputs)."""
    notes: tuple[str, ...] = ()
    sample: GivenSample | None = None
    """Some of the rows that were averaged over. None if the trees' covers served in place of rows."""

    @property
    def is_score_of_mean(self) -> bool:
        """Whether `means` are the scores of mean raw outputs, which are not the mean scores."""
        return self.sample is None and self.output == "score" and bool(curved_steps(self.model.outputs.steps))

    def columns(self, values: Floats | None = None) -> dict[str, NDArray[Any]]:
        """The columns of a table of the means; or of `values`, which have one more axis, of rows, at the
        front.
        """
        values = self.means[None] if values is None else values
        positions = np.indices(values.shape[:-1]).reshape(values.ndim - 1, -1)[1:]
        columns: dict[str, NDArray[Any]] = {}
        for number, (lines, at) in enumerate(zip(self.lines, positions, strict=True), start=1):
            own = {"value": np.array(lines.words, dtype=object), "low": lines.low, "high": lines.high}
            suffix = f"_{number}" if len(self.lines) > 1 else ""
            columns |= {name + suffix: column[at] for name, column in own.items()}
        names = self.model.output_names(self.output)
        if {"row", *columns} & set(names):  # A class that is called "low" must not take that column's place.
            names = [f"class {name}" for name in names]
        return columns | dict(zip(names, values.reshape(-1, len(names)).T, strict=True))

    def curves(self, data: Dataset) -> Iterator[pd.DataFrame]:
        """Each row's own curve, as a table for each batch: `row`, which is its position, and then the
        `columns`.
        """
        import pandas as pd

        work = partial(_curves, self.model, self.lines, self.output)
        n_done, size = 0, self.means[..., 0].size
        for values, index in self.model.map_batches(work, data, self.means.size + 4 * size):
            rows = np.arange(n_done, n_done + len(values)).repeat(size)
            yield pd.DataFrame(
                {"row": rows, **self.columns(values)}, None if index is None else index.repeat(size)
            )
            n_done += len(values)


def dependence(
    model: Model,
    features: Sequence[str | int],
    *,
    data: Dataset | None = None,
    output: Literal["raw", "score"] | None = None,
    points: int | None = None,
) -> Dependence:
    """The partial dependence on one or two features. The arguments are those of
    `treedump.partial_dependence`.
    """
    if output is None:  # The raw outputs of several members say nothing of the whole model.
        output = "score" if member_notes(model, "raw") else "raw"
    check_choice("a kind of output", output, ("raw", "score"))
    if points is not None:
        check_count("points", points, least=2)
    positions = [feature_position(one, model.feature_names, model.provenance.source) for one in features]
    if len(positions) not in _POINTS or len(set(positions)) < len(positions):
        raise UsageError("partial dependence needs one feature, or two different ones.")
    model.require(output)
    if data is None:
        found = by_covers(model, positions, output, points)
    else:
        found = _by_rows(model, positions, data, output, points or _POINTS[len(positions)])
    return replace(found, notes=(*found.notes, *member_notes(model, output)))


def by_covers(
    model: Model, features: Sequence[int], output: Literal["raw", "score"] = "raw", points: int | None = None
) -> Dependence:
    """The partial dependence without rows, on features by position, which may be derived ones.

    A split on any other feature sends a row both ways, in the shares in which it sent the training rows.
    """
    source, covers = model.provenance.source, [one.trees.cover for one in model.member_models]
    if not model.outputs.is_additive or model.trees.linear is not None:
        raise UnsupportedError(
            f"{source}: without rows, partial dependence needs trees that are summed or averaged and have "
            f"constant leaves. {_GIVE_DATA}"
        )
    if indirect := np.intersect1d(features, formula_inputs(model)).tolist():
        raise UnsupportedError(
            f"{source}: the trees read {model.features.name(indirect[0])!r} through derived features, "
            f"so the file alone does not give its partial dependence. {_GIVE_DATA}"
        )
    if any(cover is None for cover in covers):
        raise NotRecordedError(
            f"{source}: the file holds no covers (how many training rows reached each node), which partial "
            f"dependence needs. {_GIVE_DATA}"
        )
    axes = [axis_of({0: Reading(model, feature)}) for feature in features]
    whole = [lines_of_axis(model, axis) for axis in axes]
    points = points or (None if len(features) == 1 else _POINTS[2])
    lines = whole if points is None else [thinned(one, points, None) for one in whole]
    means = over_covers(model, axes[0], lines, np.concatenate([one for one in covers if one is not None]))
    notes = _thinning_notes(model, whole, lines)
    if output == "score":
        means = model.outputs.scores(means.reshape(-1, means.shape[-1])).reshape(*means.shape[:-1], -1)
        if curved_steps(model.outputs.steps):
            notes.append(f"This is the score of the mean raw output, not the mean score. {_GIVE_DATA}")
    return Dependence(model=model, lines=tuple(lines), output=output, means=means, notes=tuple(notes))


def _by_rows(
    model: Model, features: Sequence[int], data: Dataset, output: Literal["raw", "score"], points: int
) -> Dependence:
    from treedump.metrics.given_values import sample_with_values

    size = min(_SAMPLED_ROWS, max(_SAMPLED_VALUES // (len(model.used_inputs) + 1), _FEWEST_SAMPLED))
    sample = sample_with_values(model, data, np.array(features), size)
    if not sample.n_given:
        raise DataError("there are no rows to average over.")
    whole, lines, indirect = [], [], formula_inputs(model)
    for position, feature in enumerate(features):
        seen = sample.rows.column(feature) if feature in model.used_inputs else None
        categories = model.features.categories.get(feature)
        if seen is not None and (feature in indirect or (categories and categories.hashed)):
            whole.append(lines_of_rows(model, feature, seen, sample.given.iloc[:, position]))
        else:
            whole.append(lines_of_axis(model, axis_of({0: Reading(model, feature)})))
        lines.append(thinned(whole[-1], points, seen))
    total = sum(model.map_batches(partial(_summed, model, lines, output), data), np.zeros(1))
    notes = [
        f"The other features take their values from the {counted(sample.n_given, 'given row')}.",
        *_thinning_notes(model, whole, lines),
    ]
    found = Dependence(model=model, lines=tuple(lines), output=output, means=total / sample.n_given)
    return replace(found, notes=tuple(notes), sample=sample)


def _summed(model: Model, lines: Sequence[Lines], output: Literal["raw", "score"], batch: Dataset) -> Floats:
    return np.asarray(over_rows(model, lines, output, model.read_rows(batch), summed=True)[0])


def _curves(
    model: Model, lines: Sequence[Lines], output: Literal["raw", "score"], batch: Dataset
) -> tuple[Floats, pd.Index | None]:
    from treedump.metrics.given_values import index_of

    return over_rows(model, lines, output, model.read_rows(batch), summed=False), index_of([batch])


def _thinning_notes(model: Model, whole: Sequence[Lines], lines: Sequence[Lines]) -> list[str]:
    return [
        f"These are {len(kept):,} of the {len(one):,} values or ranges of "
        f"{model.features.name(one.feature)!r}. For more, raise --points (points= in Python)."
        for one, kept in zip(whole, lines, strict=True)
        if len(kept) < len(one)
    ]
