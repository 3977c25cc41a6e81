"""The model under audit, with what several checks need to know of it.

Checks address a feature by its slot: its position among the features that the model reads, and in its `Grid`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treedump.auditing.findings import Row, Unchecked
from treedump.auditing.policy import Policy
from treedump.auditing.reference_trees import LARGEST_HESSIAN
from treedump.data.as_given import decode_rows
from treedump.engine.rows import Rows, in_precision
from treedump.metrics.decision import is_first_class
from treedump.model import Model
from treedump.schema import Flags, Floats, Ints, Stage
from treedump.schema.describe import output_phrases
from treedump.solver.scores import Score, score_of
from treedump.space.axes import EXTREME, NARROW
from treedump.space.boxes import NodeBoxes
from treedump.space.examples import example_rows, filler_row
from treedump.space.grid import Grid, grid_of, gridded_features, raw_or_nan
from treedump.space.numbers import STANDS_FOR_INFINITY
from treedump.space.readings import Reading

MOST_FEATURES_IN_A_ROW = 100_000
"""Beyond this, a finding's rows hold only the features that the trees use."""
_MOST_VALUES_SHOWN = 100_000
"""In all the rows of one check's findings."""


@dataclass(frozen=True, eq=False)
class Subject:
    """A model and its policy. What is worked out from the model is kept, since checks share it."""

    model: Model
    policy: Policy
    search_seconds: float = 0
    """About how long the exact search may take to prove how far the score can move."""

    @cached_property
    def members(self) -> dict[str, "Subject"]:
        """The members that have splits, by name. There are none if the model is a single ensemble."""
        return {
            member.name: Subject(alone, replace(self.policy, positive=None))
            for member, alone in zip(self.model.members, self.model.member_models, strict=False)
            if len(alone.trees.splits)
        }

    @cached_property
    def grid(self) -> Grid:
        """All of the model's inputs, as cells within which no split tells two values apart."""
        return grid_of(self.model)

    @cached_property
    def boxes(self) -> NodeBoxes:
        """The cells that reach each node."""
        return NodeBoxes(self.grid)

    @cached_property
    def features(self) -> Ints:
        """The feature in each slot of the grid."""
        return gridded_features(self.model)

    def slot_of(self, feature: int) -> int | None:
        """The feature's slot; None if nothing in the model reads the feature."""
        slot = int(self.features.searchsorted(feature))
        return slot if feature in self.features[slot : slot + 1] and self.is_read[slot] else None

    @cached_property
    def is_read(self) -> Flags:
        """Per slot: whether the trees read it. The others only feed derived features that no tree reads."""
        return np.isin(self.features, np.append(self.model.used_inputs, self.model.trees.used_features))

    def splits_on(self, slot: int) -> Ints:
        """The nodes that split on the slot's feature."""
        return self._readings[slot].splits

    @cached_property
    def _readings(self) -> list[Reading]:
        return list(self.grid.readings().values())

    @cached_property
    def thresholds(self) -> list[Floats]:
        """Per slot: its distinct finite thresholds."""
        return [one.thresholds[abs(one.thresholds) < STANDS_FOR_INFINITY] for one in self._readings]

    @cached_property
    def is_discrete(self) -> Flags:
        """Per slot: whether its splits test sets of categories, and not just thresholds."""
        return np.array(
            [bool(one.domain.categories or len(one.members)) for one in self._readings], dtype=bool
        )

    def numbers(self, slot: int) -> Floats:
        """A number or code from each of the slot's ordinary cells."""
        return self.grid.axes[slot].example()[self.grid.axes[slot].oddness <= NARROW]

    def whole_share(self, slot: int) -> float:
        """The share of the slot's thresholds that are whole or end in .5, as they do for whole numbers."""
        doubled = 2 * self.thresholds[slot]
        return float(np.mean(abs(doubled - doubled.round()) < 0.02)) if len(doubled) else 0.0

    @cached_property
    def fed_slots(self) -> dict[int, list[int]]:
        """For each input feature, the slots of the derived features that come from it and that trees read."""
        features, fed = self.model.features, dict[int, list[int]]()
        for slot in np.flatnonzero(self.features >= features.count).tolist():
            for source in features.inputs_of(self.features[[slot]]).tolist():
                fed.setdefault(source, []).append(slot)
        return fed

    @cached_property
    def has_scores(self) -> bool:
        """Whether effects are measured in scores. A probit has none where its input leaves 0 to 1."""
        return self.model.blocker() is None and not self.model.outputs.has_link("probit", "softmax_zero")

    @property
    def unit(self) -> str:
        """What `score` gives, and so what effects are measured in."""
        return "score" if self.has_scores else "raw output"

    @cached_property
    def score_names(self) -> list[str]:
        """What a sentence calls each column of `score`, such as "the probability of class 1"."""
        return output_phrases(self.model.trees, self.model.outputs, "score" if self.has_scores else "raw")

    @cached_property
    def is_first_positive(self) -> bool:
        """Whether the policy makes the first of two classes the positive one."""
        return is_first_class(self.model, self.policy.positive)

    @property
    def main_column(self) -> int:
        """The column of `score` that findings speak of: the positive class's, or else the last."""
        return 0 if self.is_first_positive and self.has_scores else len(self.score_names) - 1

    def most_moved(self, moves: Floats) -> int:
        """The column with the largest of these moves. Of columns that move alike, it is the main one."""
        largest = np.flatnonzero(~(moves < moves.max() * (1 - 1e-6)))
        return self.main_column if self.main_column in largest else int(largest[-1])

    @cached_property
    def scores(self) -> list[Score]:
        """The columns of `score`, for the solver. Of two probabilities, the main one stands for both."""
        outputs, count = self.model.outputs, len(self.score_names)
        is_pair = count == 2 and len(outputs.classes) == 1 and self.has_scores and self._add_up_to_one
        columns = [self.main_column] if is_pair else range(count)
        return [score_of(self.model, column, is_raw=not self.has_scores) for column in columns]

    @property
    def _add_up_to_one(self) -> bool:
        outputs, trees = self.model.outputs, self.model.trees
        if outputs.implies_first_class or outputs.has_link("softmax"):
            return True
        is_forest = outputs.aggregation == "mean" and not outputs.steps and trees.width == 2
        return is_forest and bool(np.ptp(trees.value[trees.leaves].sum(axis=1)) < 1e-9)

    @property
    def caveat(self) -> str:
        """A sentence to add to a proof about the trees, if they are not the whole model; else ""."""
        blocker = self.model.blocker()
        return (
            ""
            if blocker is None
            else f" That holds only for the part that treedump can read: {blocker.reason}"
        )

    def blocked(self, check: str, stage: Stage) -> Unchecked | None:
        """Why a check that needs this stage of prediction cannot be made, if it cannot."""
        if (blocker := self.model.blocker(stage)) is None:
            return None
        reason = f"The model cannot be scored: {blocker.reason}"
        return Unchecked(check=check, reason=reason)

    def raw(self, rows: Rows) -> Floats:
        """The rows' raw outputs, in the shape (rows, raw outputs); NaN for a row that the model refuses."""
        return raw_or_nan(
            self.model, Rows(in_precision(rows.values, self.model.trees.precision), rows.features)
        )

    def linked(self, raw: Floats) -> Floats:
        """The scores for these raw outputs, or the raw outputs themselves unless the model `has_scores`."""
        return self.model.outputs.scores(raw) if self.has_scores else raw

    def score(self, rows: Rows) -> Floats:
        """The rows' scores in `unit`, in the shape (rows, columns)."""
        return self.linked(self.raw(rows))

    def distance(self, raw: Floats, other: Floats) -> Floats:
        """For each row, the largest difference between the scores of two sets of raw outputs."""
        return np.asarray(abs(self.linked(raw) - self.linked(other)).max(axis=1))

    def name(self, slot: int) -> str:
        """The name of the slot's feature."""
        return self.model.features.name(int(self.features[slot]))

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each feature's index, by its name."""
        return {name: feature for feature, name in enumerate(self.model.feature_names)}

    @property
    def most_shown(self) -> int:
        """How many of one check's findings get rows and an effect. Wide rows are costly."""
        return max(_MOST_VALUES_SHOWN // self.model.features.count, 10)

    def evidence(self, rows: Rows) -> tuple[Row, ...]:
        """Rows of data as the original library takes them; none if a label is known only by its hash."""
        features, n_inputs = self.model.features, rows.features.searchsorted(self.model.features.count)
        for feature in (
            np.intersect1d(rows.features[:n_inputs], list(features.categories)).astype(int).tolist()
        ):
            if not features.categories[feature].can_spell(rows.column(feature)):
                return ()
        values = as_typed(rows.values[:, :n_inputs])
        frame = decode_rows(Rows(values, rows.features[:n_inputs]), features)
        spelled = frame.to_numpy(object, copy=True, na_value=np.nan).tolist()
        return self._completed([dict(zip(frame.columns.tolist(), row, strict=True)) for row in spelled])

    def examples(self, cells: Ints, grid: Grid | None = None) -> tuple[Row, ...]:
        """Rows of cells as the original library takes them; none if nobody could type them."""
        slots = np.flatnonzero(self.features < self.model.features.count)
        grid = self.grid if grid is None else grid
        if (grid.oddness[grid.first_cell + cells][:, slots] == EXTREME).any():
            return ()
        return self._completed(example_rows(grid, cells, self._input_names))

    @cached_property
    def _input_names(self) -> dict[int, str]:
        return {
            slot: self.name(slot) for slot in range(self.features.searchsorted(self.model.features.count))
        }

    def _completed(self, rows: list[Row]) -> tuple[Row, ...]:
        """The rows with a value for each unused feature too, so that the original library takes them."""
        return () if self.model.blocker("leaf") else tuple(self._filler | row for row in rows)

    @cached_property
    def _filler(self) -> Row:
        features = self.model.features
        return filler_row(features, features.all_names()) if features.count <= MOST_FEATURES_IN_A_ROW else {}

    def rows_reaching(self, nodes: Ints) -> Ints:
        """A row of middling cells for each node, changed just enough to get there.

        There are no rows if a path reads a derived feature, since that cannot be set at will.
        """
        trees, rows, above = self.model.trees, self.grid.middle_rows(len(nodes)), nodes
        while len(above := trees.parent[above[trees.parent[above] >= 0]]):
            if (trees.feature[above] >= self.model.features.count).any():
                return rows[:0]
        self.boxes.steer(rows, nodes)
        return rows

    def rows_across_split(self, split: int, rank: int = 0) -> tuple[tuple[Row, ...], float | None]:
        """Two rows that part at a split and differ in its feature alone, and how far apart they score.

        `rank` is the finding's position within its check. Past `most_shown`, there are no rows.
        """
        children = self.model.trees.left[split] + np.arange(2)
        if rank >= self.most_shown or not len(cells := self.rows_reaching(children)):
            return (), None
        if self.model.blocker("raw"):
            return self.examples(cells), None
        return self.examples(cells), float(np.ptp(self.score(self.grid.rows(cells)), axis=0).max())

    @cached_property
    def cover(self) -> Floats:
        """Per node: the stored cover or, without covers, a share as if each split halved its rows."""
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
        if outputs.plain_link is None:
            return None
        if largest := LARGEST_HESSIAN.get(outputs.plain_link.name):
            prior = outputs.scores(outputs.base[None])[0, 0]
            hessian = largest * 4 * max(prior * (1 - prior), 1e-3)
        return max(float(sizes[0]) / hessian, 1)

    @cached_property
    def is_oblivious(self) -> bool:
        """Whether each level of each tree repeats one split, as in CatBoost. Not every file says so."""
        trees = self.model.trees
        later = np.flatnonzero((trees.depth[1:] == trees.depth[:-1]) & (trees.depth[1:] > 0)) + 1
        thresholds = np.nan_to_num(trees.threshold)
        is_alike = (trees.feature[later] == trees.feature[later - 1]) & (
            thresholds[later] == thresholds[later - 1]
        )
        return self.model.training.oblivious or bool(is_alike.all() and trees.depth.max() > 2)


def as_typed(values: Floats) -> Floats:
    """The values in float64, by way of their shortest text: so a float32 0.41 is not 0.4099999964237213."""
    return np.asarray(values.astype(str), dtype=np.float64)
