"""A tree model: the schema's parts together, and prediction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from treedump.aliases import DaskFrame, RowsLike
from treedump.data.batches import map_batches
from treedump.data.cluster import is_dask_frame, map_lazily
from treedump.data.dataset import Dataset, as_dataset
from treedump.data.origin import Origin
from treedump.data.rows import RowReader
from treedump.display import Displayed
from treedump.engine.rows import Rows
from treedump.errors import UnsupportedError, UsageError
from treedump.schema import Blocker, Features, Ints, Label, Outputs, Provenance, Stage, Training, Trees
from treedump.schema.provenance import STAGES, ResultKind
from treedump.schema.validate import validate, validate_members

if TYPE_CHECKING:
    import pandas as pd

    from treedump.engine.predict import Predictor

_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False, kw_only=True)
class Member:
    """One of the models in a vote, a stack or a calibration. It reads the features of the whole model."""

    name: str
    weight: float = 1.0
    """Its part in the whole, relative to the other members."""
    trees: Trees
    outputs: Outputs
    """What it would give alone. The whole model's steps start from all members' raw outputs, side by side."""
    training: Training
    provenance: Provenance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Displayed):
    """A tree ensemble from any source, as `load` gives it. It never changes, so threads may share it.

    Example:
        >>> treedump.load("examples/credit-lightgbm.txt").feature_names[:2]
        ['income', 'debt_ratio']
    """

    trees: Trees
    """The nodes of all trees, as arrays."""
    features: Features
    """The input features, and those that preprocessing derives from them."""
    outputs: Outputs
    """How the leaves' values become scores and labels."""
    provenance: Provenance
    """The `library`, `version`, `format`, `estimator`, `objective`, `source`, `sha256` and `notes`."""
    training: Training = field(default_factory=Training)
    """What the nodes' statistics mean."""
    blockers: tuple[Blocker, ...] = ()
    """The reasons why prediction stops short, though the trees can be analysed."""
    members: tuple[Member, ...] = ()
    """The models of a vote, stack or calibration. `trees` joins theirs, with the statistics they share."""

    def __post_init__(self) -> None:
        validate(self.trees, self.features, self.outputs, self.training)
        validate_members([(one.trees, one.outputs) for one in self.members], self.trees, self.outputs)

    def with_trees(self, trees: Trees, **changes: Any) -> Model:
        """This model with rewritten trees, and so without members. Its raw outputs and steps stay."""
        if self.outputs.aggregation == "mixed":
            raise UnsupportedError(
                "one of its members does not add up its trees, so they cannot be taken as one ensemble"
            )
        return replace(self, trees=trees, members=(), **changes)

    @cached_property
    def member_models(self) -> tuple[Model, ...]:
        """Each member as a model of its own; or this model, if it has no members."""
        return tuple(
            replace(
                self,
                trees=one.trees,
                outputs=one.outputs,
                training=one.training,
                provenance=replace(one.provenance, source=f"{self.provenance.source}, member {one.name!r}"),
                members=(),
            )
            for one in self.members
        ) or (self,)

    @cached_property
    def used_inputs(self) -> Ints:
        """The sorted input features that the model reads, directly or through a derived feature."""
        return self.features.inputs_of(self.trees.used_features)

    @property
    def feature_names(self) -> list[str]:
        """The input columns (of a pipeline, its own), as the file names them; else f0, f1 and so on."""
        return self.features.all_names()

    @property
    def classes(self) -> list[Label] | list[list[Label]] | None:
        """The class labels (a list of them for each target, if there are several), or None."""
        targets = [list(labels) for labels in self.outputs.classes]
        return targets[0] if len(targets) == 1 else targets or None

    def blocker(self, stage: Stage = "score") -> Blocker | None:
        """None if this file can be scored; else an object whose `reason` says why not."""
        for blocker in self.blockers:
            if STAGES.index(blocker.stage) <= STAGES.index(stage):
                return blocker
        return None

    def with_provenance(self, **changes: Any) -> Model:
        """This model, with these fields of its provenance changed."""
        return replace(self, provenance=replace(self.provenance, **changes))

    def noting(self, *notes: str) -> Model:
        """This model, with more notes for the readers of any result."""
        return self.with_provenance(notes=(*self.provenance.notes, *notes))

    def blocked(self, *blockers: Blocker) -> Model:
        """This model, with more blockers, which are reported before its own."""
        return replace(self, blockers=(*blockers, *self.blockers))

    def require(self, stage: ResultKind = "score") -> None:
        """Raise an error that says why, unless `predict` can give this kind of output."""
        if stage == "calibrated" and not self.outputs.calibration:
            raise UsageError(
                f"{self.provenance.source}: it has no calibrated output of the kind that H2O adds. "
                "Its scores include any calibration."
            )
        if blocker := self.blocker("score" if stage == "calibrated" else stage):
            raise UnsupportedError(f"{self.provenance.source}: {blocker.reason}")

    def read_rows(self, rows: RowsLike | Dataset | Rows, wanted: Ints | None = None) -> Rows:
        """Turn a user's rows into the numbers that the splits compare, for the used or `wanted` features."""
        self.require("leaf")
        return (self._reader if wanted is None else RowReader(self.features, self.trees, wanted)).read(rows)

    def map_batches(
        self, work: Callable[[Dataset], _Result], rows: RowsLike | Dataset | Rows, values_per_row: int = 1
    ) -> Iterator[_Result]:
        """The result of `work` on each batch of rows. More `values_per_row` mean smaller batches."""
        return map_batches(work, rows, self.features, max(values_per_row, self.outputs.count))

    @cached_property
    def _reader(self) -> RowReader:
        return RowReader(self.features, self.trees)

    @cached_property
    def predictor(self) -> Predictor:
        """The trees packed for the kernels."""
        from treedump.engine.predict import Predictor

        members = [one.predictor for one in self.member_models] if self.members else []
        return Predictor(self.trees, self.outputs, members)

    @overload
    def predict(self, rows: DaskFrame, output: ResultKind = "score") -> DaskFrame: ...

    @overload
    def predict(self, rows: RowsLike | Dataset | Rows, output: ResultKind = "score") -> NDArray[Any]: ...

    def predict(
        self, rows: RowsLike | DaskFrame | Dataset | Rows, output: ResultKind = "score"
    ) -> NDArray[Any] | DaskFrame:
        """Score rows as the library version that wrote the file did.

        Args:
            output: "score" is `predict_proba` (two columns for two classes), or a regressor's `predict`.
                "raw" is the margin before the link; "label" the class, for each target; "leaf" each tree's
                leaf, as the file numbers it; "calibrated" the extra columns of a calibrated H2O model.

        Returns:
            An array of shape (rows, outputs), or a lazy DataFrame for a Dask DataFrame.

        Example:
            >>> treedump.load("examples/credit-lightgbm.txt").predict("examples/credit.csv")[0].round(2)
            array([0.81, 0.19])
        """
        if output not in (*STAGES, "calibrated"):
            raise UsageError(
                f"output must be 'score', 'raw', 'label', 'leaf' or 'calibrated', not {output!r}."
            )
        self.require(output)
        if isinstance(rows, np.ndarray):
            return self._predict_batch(output, rows)
        if is_dask_frame(rows):
            no_rows = Rows(np.empty((0, len(self.trees.used_features))), self.trees.used_features)
            names, kind = self.output_names(output), self._predict_batch(output, no_rows).dtype
            return map_lazily(partial(self._predict_partition, output), rows, names, kind)
        return np.concatenate(list(self.map_batches(partial(self._predict_batch, output), as_dataset(rows))))

    def _predict_partition(self, output: ResultKind, rows: pd.DataFrame) -> NDArray[Any]:
        return self._predict_batch(output, Dataset(rows, origin=Origin(is_dask=True)))

    def _predict_batch(self, output: ResultKind, rows: RowsLike | Dataset | Rows) -> NDArray[Any]:
        blocks = self._reader.map_blocks(partial(self._predict_rows, output), rows)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def _predict_rows(self, output: ResultKind, encoded: Rows) -> NDArray[Any]:
        if output == "leaf":
            return np.asarray(self.trees.file_id[self.predictor.leaves(encoded)])
        if output == "raw":
            return self.predictor.raw(encoded)
        scores = self.predictor.scored(encoded)
        if output == "calibrated":
            return self.outputs.calibrated(scores)
        return scores if output == "score" else self.outputs.labels(scores)

    def output_names(self, output: ResultKind = "score") -> list[str]:
        """A name for each column that `predict` gives."""
        if output == "leaf":
            return [f"tree_{tree}" for tree in range(len(self.trees))]
        if output == "label" and (self.outputs.classes or self.outputs.finds_outliers):
            n_targets = len(self.outputs.classes)
            return ["label"] if n_targets <= 1 else [f"label_{target}" for target in range(n_targets)]
        return self.outputs.raw_names if output == "raw" else self.outputs.score_names

    def nodes(self) -> pd.DataFrame:
        """A row for each node. A value goes left if `operator threshold` holds, or it is in `categories`.

        Returns:
            `tree`, `node` (breadth first) and `depth`, all from 0; the split; the `node` to the `left`,
            `right` and for `missing` values; the `leaf` number that `predict` gives; a leaf's `value` (or
            `value_0`, ...) or `linear` formula; the tree's first `output` and `tree_weight`; and `gain`,
            `cover`, `count` (of rows), `hessian` and `impurity`. Empty columns are left out.

        Example:
            >>> treedump.load("examples/credit-lightgbm.txt").nodes()["feature"][0]
            'loan_amount'
        """
        from treedump.data.node_table import node_frame

        return node_frame(self.trees, self.features, self.outputs, self.provenance)

    def __repr__(self) -> str:
        kind = self.provenance.estimator or "model"
        return (
            f"<{self.provenance.library} {kind}: {len(self.trees):,} trees, {self.features.count:,} features>"
        )


@dataclass(frozen=True, eq=False)
class Fold:
    """One of the models of a cross-validation and, where they are known, the positions of its rows."""

    model: Model
    train: Ints | None = None
    test: Ints | None = None
    is_of_several: bool = False
    """False for a model that stands alone in its file."""
