"""The model under audit, with what several checks need to know of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from treedump.auditing.cells import Cells
from treedump.auditing.findings import Row, Unchecked
from treedump.auditing.paths import Paths
from treedump.auditing.policy import Policy
from treedump.data.rows import decode_rows
from treedump.engine.rows import Rows
from treedump.model import Model
from treedump.schema import UNSEEN, Floats, Ints, Stage

MOST_FEATURES_IN_A_ROW = 100_000
"""Beyond this, a finding's rows hold only the features that the trees use."""
_MOST_VALUES_SHOWN = 100_000

# Under these links a score rises with its own raw output. The others are audited before the link.
_ORDERLY_LINKS = ("identity", "sigmoid", "softmax", "exp", "softplus", "signed_square", "step", "isolation")


@dataclass(frozen=True, eq=False)
class Subject:
    model: Model
    policy: Policy

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.model.trees, self.model.features)

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.model.trees, self.cells)

    @cached_property
    def has_scores(self) -> bool:
        return self.model.blocker() is None and self.model.outputs.link in _ORDERLY_LINKS

    @property
    def unit(self) -> str:
        return "score" if self.has_scores else "raw output"

    @property
    def score_names(self) -> list[str]:
        """Each column of `score`, as a sentence calls it."""
        outputs = self.model.outputs
        names = outputs.score_names if self.has_scores else outputs.raw_names
        if len(names) == 1:
            return [f"the {self.unit}"]
        kind = "class" if len(outputs.classes) == 1 else "output"
        return [f"the {self.unit} of {kind} {name}" for name in names]

    @property
    def caveat(self) -> str:
        """What to add to a proof about the trees, if they are not the whole model."""
        blocker = self.model.blocker()
        return "" if blocker is None else f" That covers only the trees as they were read: {blocker.reason}"

    def blocked(self, check: str, stage: Stage) -> Unchecked | None:
        """Why a check that needs this stage of prediction cannot be made, if it cannot."""
        if (blocker := self.model.blocker(stage)) is None:
            return None
        reason = f"The model cannot be scored: {blocker.reason}"
        return Unchecked(check=check, reason=reason, remedy="Give it what it needs to predict.")

    def raw(self, rows: Rows) -> Floats:
        return self.model.predictor.raw(self.model.read_rows(rows))

    def linked(self, raw: Floats) -> Floats:
        return self.model.outputs.scores(raw) if self.has_scores else raw

    def score(self, rows: Rows) -> Floats:
        """Shape (rows, columns), in `unit`."""
        return self.linked(self.raw(rows))

    def distance(self, raw: Floats, other: Floats) -> Floats:
        """For each row, the largest difference between the scores of two sets of raw outputs."""
        return np.asarray(abs(self.linked(raw) - self.linked(other)).max(axis=1))

    def name(self, column: int) -> str:
        """The name of a used feature."""
        return self.model.features.name(int(self.cells.features[column]))

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each feature's index, by its name."""
        return {name: feature for feature, name in enumerate(self.model.feature_names)}

    @cached_property
    def hashed_columns(self) -> Ints:
        """The used features whose labels the file holds only as hashes, so that no row can spell them."""
        hashed = [feature for feature, kind in self.model.features.categories.items() if kind.hashed]
        return np.flatnonzero(np.isin(self.cells.features, hashed))

    @property
    def most_shown(self) -> int:
        """The findings of one check that get rows and an effect. Each costs in proportion to the features."""
        return max(_MOST_VALUES_SHOWN // self.model.features.count, 10)

    def evidence(self, rows: Rows) -> tuple[Row, ...]:
        """Rows as the original library takes them; none if they cannot be spelled out."""
        features, hashed = self.model.features, self.cells.features[self.hashed_columns]
        if self.model.blocker("leaf") or (rows.values[:, rows.positions(hashed)] >= 0).any():
            return ()
        if features.count <= MOST_FEATURES_IN_A_ROW:
            values = np.zeros((len(rows), features.count))
            values[:, [feature for feature, kind in features.categories.items() if kind.hashed]] = UNSEEN
            values[:, rows.features] = rows.values
            rows = Rows(values, np.arange(features.count))
        is_coded = np.isin(rows.features, [*features.categories, *features.missing_markers])
        coded = decode_rows(Rows(rows.values[:, is_coded], rows.features[is_coded]), features)
        spelled = rows.values.astype(object)
        spelled[:, is_coded] = coded.to_numpy(object)
        spelled[pd.isna(spelled)] = np.nan
        names = [features.name(feature) for feature in rows.features.tolist()]
        return tuple(dict(zip(names, row, strict=True)) for row in spelled.tolist())

    def rows_reaching(self, nodes: Ints) -> Ints:
        """A row of middling cells for each node, changed just enough to get there."""
        rows = np.tile(self.cells.n_numbers // 2, (len(nodes), 1))
        rows[:, self.hashed_columns] = 0
        self.paths.steer(rows, nodes)
        return rows

    def astride(self, split: int, rank: int = 0) -> tuple[tuple[Row, ...], float | None]:
        """Two rows that part at a split and differ in its feature alone, and how far apart they score."""
        if rank >= self.most_shown:
            return (), None
        left = int(self.model.trees.left[split])
        rows = self.cells.rows(self.rows_reaching(np.array([left, left + 1])))
        effect = None if self.model.blocker("raw") else float(np.ptp(self.score(rows), axis=0).max())
        return self.evidence(rows), effect

    @cached_property
    def cover(self) -> Floats:
        """The stored covers; in a file without them, as if each split halved its rows."""
        trees = self.model.trees
        return np.exp2(-trees.depth.astype(np.float64)) if trees.cover is None else trees.cover

    @cached_property
    def n_training_rows(self) -> float | None:
        """About how many rows the model was trained on, if the file gives any sign of it."""
        trees, training, outputs = self.model.trees, self.model.training, self.model.outputs
        if training.bootstrap is not None and training.bootstrap.n_rows:
            return training.bootstrap.n_rows
        sizes = trees.cover if trees.count is None else trees.count
        if sizes is None or {"count", "cover"} & training.recomputed:
            return None
        if trees.count is not None or training.cover_unit != "hessian":
            return max(float(sizes[trees.roots].max()), 1)
        # Before the first round every row has the same hessian, which follows from the base score.
        hessian = 1.0
        if outputs.link in ("sigmoid", "softmax"):
            prior = outputs.scores(outputs.base[None])[0, 0]
            hessian = max(prior * (1 - prior), 1e-3) * (2 if outputs.link == "softmax" else 1)
        return max(float(sizes[0]) / hessian, 1)

    @cached_property
    def is_oblivious(self) -> bool:
        """Each level of each tree repeats one split. The trees show it even where a file lost the flag."""
        trees = self.model.trees
        later = np.flatnonzero((trees.depth[1:] == trees.depth[:-1]) & (trees.depth[1:] > 0)) + 1
        thresholds = np.nan_to_num(trees.threshold)
        is_alike = (trees.feature[later] == trees.feature[later - 1]) & (
            thresholds[later] == thresholds[later - 1]
        )
        return self.model.training.oblivious or bool(is_alike.all() and trees.depth.max() > 2)


def most_moved(moves: Floats) -> int:
    """Which score moves most. Of two probabilities, which move alike, people read the second."""
    return int(np.flatnonzero(~(moves < moves.max() * (1 - 1e-6)))[-1])
