"""The result of `explain`: SHAP values, and their tables, reason codes and plots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from treedump import display
from treedump.arguments import check_choice, feature_position
from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.errors import DataError
from treedump.metrics.given_values import given_values, index_of
from treedump.metrics.shap.job import ShapJob
from treedump.metrics.shap.reasons import check_last_class_is_adverse, reason_columns
from treedump.metrics.shap.rescaling import curved_steps, rescaled, rescaling_notes
from treedump.metrics.statistics import member_notes
from treedump.model import Model
from treedump.packages import require_packages
from treedump.schema import Floats, Ints
from treedump.schema.describe import output_unit
from treedump.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VALUES_IN_CACHE = 2**16


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(display.Displayed):
    """SHAP values. For each row, `base_values + values[row].sum(axis=0)` is the model's output."""

    values: Floats
    """Shape (rows, features, outputs). Derived features that stand under their own names come last."""
    base_values: Floats
    """For each output, what the model gives when no feature is known."""
    feature_names: list[str]
    """The names along the second axis of `values`."""
    output_names: list[str]
    """The names along its last axis."""
    output: Literal["raw", "score"]
    """Whether the values add up to the raw outputs or to the scores."""
    notes: tuple[str, ...] = ()
    """What a reader of the values should know."""
    pairs: Ints | None = None
    """Shape (pairs, 2): the positions of each two features that meet on a path. None unless asked for."""
    pair_values: Floats | None = None
    """Shape (rows, pairs, outputs): the entries of `interactions` for those pairs alone."""

    # The remaining fields serve the methods and the plots.
    job: ShapJob
    batches: tuple[Dataset, ...]  # The explained rows, as they were given.
    background: tuple[Dataset, ...] = ()
    first_row: int = 0  # The position of the first row in its file or folder.
    given: pd.DataFrame | None = None  # `data`, where the batches no longer have the caller's own values.

    @property
    def model(self) -> Model:
        """The explained model."""
        return self.job.model

    @property
    def features(self) -> Ints:
        """The model's number for each of `feature_names`."""
        return self.job.credit.reported

    def __repr__(self) -> str:
        sizes = ", ".join(map(counted, self.values.shape, ("row", "feature", "output")))
        return f"<Explanation in {self.unit}: {sizes}>"

    @cached_property
    def unit(self) -> str:
        """What the values are measured in, such as "log-odds" or "probability"."""
        return output_unit(self.model.trees, self.model.outputs, self.output)

    @cached_property
    def index(self) -> pd.Index:
        """The index of the explained DataFrame, or else the rows' positions."""
        index, first = index_of(self.batches), self.first_row
        return pd.RangeIndex(first, first + len(self.values)) if index is None else index

    @property
    def is_rescaled(self) -> bool:
        """Whether the values went through a step that is not linear, and so are not Shapley values."""
        return self.output == "score" and bool(curved_steps(self.model.outputs.steps))

    @cached_property
    def data(self) -> pd.DataFrame:
        """The rows' values, with a column for each of `feature_names`."""
        return self.values_of(np.arange(len(self.features)))

    def values_of(self, positions: Sequence[int] | Ints) -> pd.DataFrame:
        """The columns of `data` at these positions, without the cost of the rest."""
        if self.given is not None:
            return self.given.iloc[:, list(positions)].set_axis(self.index)
        return given_values(self.model, self.batches, self.features[list(positions)]).set_axis(self.index)

    @cached_property
    def interactions(self) -> Floats | None:
        """Shape (rows, features, features, outputs), or None unless they were asked for.

        As in XGBoost, (i, j) and (j, i) each hold half of a pair's effect, and (i, i) the rest of i's value.
        """
        if self.pairs is None or self.pair_values is None:
            return None
        (n_rows, n_features, n_outputs), (first, second) = self.values.shape, self.pairs.T
        try:
            matrix = np.empty((n_rows, n_features, n_features, n_outputs))
            # Gathering is much quicker than scattering. Entries of no pair take the zero after the pairs.
            sources = np.full((n_features, n_features), len(first))
        except MemoryError:
            raise DataError(
                "the full array of interactions does not fit in memory. Use .pairs and .pair_values, which "
                "leave out its zeros."
            ) from None
        sources[first, second] = sources[second, first] = np.arange(len(first))
        block, diagonal = max(_VALUES_IN_CACHE // max(sources.size * n_outputs, 1), 1), np.arange(n_features)
        padded = np.zeros((block, len(first) + 1, n_outputs))
        for start in range(0, n_rows, block):
            part, own = matrix[start : start + block], slice(start, start + block)
            padded[: len(part), :-1] = self.pair_values[own]
            padded[: len(part)].take(sources, axis=1, out=part, mode="clip")
            part[:, diagonal, diagonal] = self.values[own] - np.einsum("rijo->rio", part)
        return matrix

    def in_scores(self) -> Explanation:
        """The same explanation in the units of the scores, as `output="score"` gives it."""
        return self if self.output == "score" else self._in_scores

    @cached_property
    def _in_scores(self) -> Explanation:
        model, outputs, job = self.model, self.model.outputs, replace(self.job, output="score")
        model.require("score")
        rows = Rows.joined([model.read_rows(batch) for batch in self.batches])
        if job.background is not None:
            values, halves = job.compute(rows)
        else:
            ends = outputs, model.predictor.raw(rows), self.base_values
            values = rescaled(*ends, self.values)
            halves = values[:, :0] if self.pair_values is None else rescaled(*ends, self.pair_values)
        still_true = (note for note in self.notes if note not in member_notes(model, "raw"))
        return replace(
            self,
            job=job,
            values=values,
            pair_values=halves if job.with_pairs else None,
            base_values=job.base_values,
            output_names=outputs.score_names,
            output="score",
            notes=(*still_true, *rescaling_notes(outputs, job.background is not None)),
        )

    def of_output(self, name: object = None) -> tuple[Explanation, int]:
        """An explanation that has the named output, or else the last class's; and its position there.

        The scores are used where raw outputs belong to members, or do not rise with the score.
        """
        outputs, link = self.model.outputs, self.model.outputs.plain_link
        is_plain = not self.model.members and link is not None and link.scale * link.score_scale > 0
        has_scores = self.model.blocker() is None
        if name is None:
            chosen = self.in_scores() if has_scores and not is_plain else self
            return chosen, len(chosen.output_names) - 1
        choices = dict.fromkeys([*self.output_names, *(outputs.score_names if has_scores else ())])
        check_choice("an output of the model", str(name), list(choices))
        # A member's raw output may bear the name of a class. The class's score is meant then.
        is_raw = str(name) in self.output_names and (
            is_plain or not has_scores or str(name) not in outputs.score_names
        )
        chosen = self if is_raw else self.in_scores()
        return chosen, chosen.output_names.index(str(name))

    def feature_position(self, feature: str | int) -> int:
        """Where a feature, given by name or position, stands in `feature_names`."""
        return feature_position(feature, self.feature_names, self.model.provenance.source)

    def to_frame(self, first_row: int | None = None) -> pd.DataFrame:
        """A line for each row and output: `row`, `output`, a column for each feature, and `base_value`.

        With interactions, a column "a & b" holds each pair's whole effect, which is part of their values.
        """
        n_rows, _, n_outputs = self.values.shape
        first_row = self.first_row if first_row is None else first_row
        columns = dict(zip(self.feature_names, _lines(self.values), strict=True))
        before = {
            "row": np.arange(first_row, first_row + n_rows).repeat(n_outputs),
            "output": np.tile(np.array(self.output_names, dtype=object), n_rows),
        }
        after = {"base_value": np.tile(self.base_values, n_rows)}
        if self.pairs is not None and self.pair_values is not None:
            names = (f"{self.feature_names[one]} & {self.feature_names[other]}" for one, other in self.pairs)
            after |= dict(zip(names, 2 * _lines(self.pair_values), strict=True))
        before, after = (
            {_free(name, columns): one for name, one in part.items()} for part in (before, after)
        )
        index = index_of(self.batches)
        return pd.DataFrame(before | columns | after, None if index is None else index.repeat(n_outputs))

    def reasons(
        self, top: int = 4, *, of_class: object = None, adverse: Literal["high", "low"] | None = None
    ) -> pd.DataFrame:
        """Each row's strongest adverse features, in words: the reason codes of a decision.

        Args:
            top: The most reasons for one row. A feature that did not count against the row is never one.
            of_class: The class or output whose score decides; by default the last. Classes in words need
                this or `adverse`.
            adverse: Whether a "high" score is bad for the row, as with a risk (the default), or a "low" one.

        Returns:
            A line for each row: `output`, and for k from 1, `reason_k` (in words), `feature_k` and `shap_k`.

        Example:
            >>> found = treedump.explain("examples/credit-lightgbm.txt", "examples/credit.csv")
            >>> found.reasons(top=2)["reason_1"][1]
            'debt_ratio is 0.61'
        """
        if is_assumed := of_class is None and adverse is None:
            check_last_class_is_adverse(self.model)
        chosen, position = self.of_output(of_class)
        usual = given_values(self.model, self.background, self.features) if self.background else None
        columns = reason_columns(chosen.values[:, :, position], self.data, usual, top, adverse or "high")
        frame = pd.DataFrame({"output": chosen.output_names[position], **columns}, self.index)
        notes = list(chosen.notes)
        if is_assumed:
            notes.append(
                f"The reasons are the features that raised the output {chosen.output_names[position]!r}. If "
                'a high value of it is good for a row, give --adverse low (adverse="low" in Python).'
            )
        frame.attrs.update(notes=notes, unit=chosen.unit)
        return frame

    def plot(
        self,
        kind: Literal["beeswarm", "bar", "waterfall", "dependence"] = "beeswarm",
        *,
        row: int | None = None,
        feature: str | int | None = None,
        colour: str | int | None = None,
        of_class: object = None,
        top: int | None = None,
    ) -> Figure:
        """Draw the values as a Matplotlib Figure, which shows itself in a notebook and has `savefig`.

        Args:
            kind: "beeswarm" has a dot for each row and feature, "bar" each feature's mean size, "waterfall"
                the way from the base value to one row's output, and "dependence" one feature's values.
            row: The position of the waterfall's row; by default 0.
            feature: The dependence plot's feature; by default the strongest.
            colour: The feature that colours its dots; by default the one that it interacts with most.
            of_class: The class or output. By default the last; but beeswarm and bar show up to eight classes.
            top: How many features to show.

        Example:
            >>> found = treedump.explain("examples/credit-lightgbm.txt", "examples/credit.csv")
            >>> found.plot("waterfall", row=3).savefig("why.png")
        """
        figure: Figure = display.draw(
            self, kind, row=row, feature=feature, colour=colour, output=of_class, top=top
        )
        return figure

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for shap's own plots. A single output has no axis of its own there."""
        require_packages("to_shap", "shap")
        import shap  # type: ignore[import-untyped]

        is_lone = len(self.output_names) == 1
        outputs = 0 if is_lone else slice(None)
        # shap wants numbers as its data, and shows the labels of `display_data` in their place.
        numbers = np.column_stack([_as_numbers(column) for _, column in self.data.items()])
        has_labels = any(kind.kind == "O" for kind in self.data.dtypes)
        return shap.Explanation(
            values=self.values[:, :, outputs],
            base_values=np.tile(self.base_values, (len(self.values), 1))[:, outputs],
            data=numbers,
            display_data=self.data.to_numpy(object) if has_labels else None,
            feature_names=self.feature_names,
            output_names=None if is_lone else self.output_names,
        )


def _lines(values: Floats) -> Floats:
    """From (rows, columns, outputs) to (columns, a line for each row and output)."""
    return values.transpose(1, 0, 2).reshape(values.shape[1], len(values) * values.shape[2])


def _free(name: str, taken: dict[str, Floats]) -> str:
    """The name, with underscores added until no feature has it."""
    while name in taken:
        name += "_"
    return name


def _as_numbers(column: pd.Series) -> Floats:
    if column.dtype.kind != "O":
        return column.to_numpy(np.float64)
    codes = pd.factorize(column.map(str, na_action="ignore"), sort=True)[0]
    return np.where(codes < 0, np.nan, codes)
