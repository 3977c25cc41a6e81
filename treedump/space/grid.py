"""All the inputs of one or two models, as a finite grid.

A row of cells stands for every input that takes the same way through the trees, so a proof over cells covers
all inputs. A derived feature is an axis of its own, as if it could hold anything whatever its sources hold.
That keeps proofs sound. When a row is scored, it is computed from its sources, so scores are always real.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from treedump.engine.rows import Rows, with_derived
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.arrays import offsets_of, spans
from treedump.schema.features import in_ranges
from treedump.space.axes import NARROW, Axis, axes_of
from treedump.space.readings import Reading, splits_of


class Grid:
    """An axis for each feature of one or two models. A *side* is a model's position in `models`.

    A *row of cells* has, for each slot, the number of a cell on that slot's axis. An array that is "per cell
    of the grid" holds all the axes' cells, one axis after another.
    """

    def __init__(self, models: tuple[Model, ...], axes: Iterable[Axis]) -> None:
        self.models, self.axes = models, list(axes)
        self.n_cells = np.array([len(axis) for axis in self.axes], dtype=np.int64)
        self.first_cell = offsets_of(self.n_cells)[:-1]
        """Per slot: where its cells start among those of the grid."""
        self.oddness = np.concatenate([np.arange(0), *(axis.oddness for axis in self.axes)])
        """Per cell of the grid, as in `Axis.oddness`."""
        self._ordinary = np.flatnonzero(self.oddness <= NARROW)
        self._first_ordinary = self._ordinary.searchsorted(self.first_cell)
        self.n_ordinary = np.diff(self._first_ordinary, append=len(self._ordinary))

    def __len__(self) -> int:
        return len(self.axes)

    def readings(self, side: int = 0) -> dict[int, Reading]:
        """By slot, how one side's model reads each feature that it has."""
        return {slot: axis.readings[side] for slot, axis in enumerate(self.axes) if side in axis.readings}

    @cached_property
    def has_formulas(self) -> bool:
        """Whether derived features or linear leaves let the scores differ within a row of cells."""
        return any(model.features.derived or model.trees.linear for model in self.models)

    def features(self) -> Ints:
        """The feature in each slot, for the grid of one model."""
        return np.array([axis.readings[0].feature for axis in self.axes], dtype=np.intp)

    def node_slots(self, side: int = 0) -> Ints:
        """Per node of one side's model: the slot that it splits on, or -1."""
        slots = np.full(self.models[side].trees.n_nodes, -1)
        readings = self.readings(side)
        owners, splits = splits_of(list(readings.values()))
        slots[splits] = np.array(list(readings), dtype=int)[owners]
        return slots

    def seen(self, side: int = 0) -> Floats:
        """Per cell of the grid: what one side's splits see there; NaN in the slots that its model lacks."""
        seen, alike = np.full(len(self.oddness), np.nan), defaultdict(list)
        for slot, reading in self.readings(side).items():
            alike[slot if reading.domain.categories else reading.domain].append(slot)
        for slots in alike.values():
            given = np.concatenate([self.axes[slot].given[side] for slot in slots])
            reading = self.axes[slots[0]].readings[side]  # One call reads all the features of one domain.
            seen[spans(self.first_cell[slots], self.n_cells[slots])] = reading.read(given)
        return seen

    def ordinary(self, slots: Ints, places: Floats | float) -> Ints:
        """For each slot, one of its ordinary cells: the first at a place of 0, and the last at just
        under 1."""
        ranks = (places * self.n_ordinary[slots]).astype(np.int64)
        return np.asarray(self._ordinary[self._first_ordinary[slots] + ranks] - self.first_cell[slots])

    def middle_rows(self, n_rows: int) -> Ints:
        """So many copies of the row that has the middle ordinary cell of each slot."""
        return np.tile(self.ordinary(np.arange(len(self)), 0.5), (n_rows, 1))

    def random_rows(self, random: np.random.Generator, n_rows: int) -> Ints:
        """Shape (rows, slots): rows of random ordinary cells."""
        return self.ordinary(np.arange(len(self)), random.random((n_rows, len(self))))

    def rows(self, cells: Ints, side: int = 0) -> Rows:
        """The input features of rows of cells, as a model's splits see them."""
        slots, features, values = self._tables[side]
        return Rows(values[self.first_cell[slots] + cells.take(slots, axis=1)], features)

    def raw(self, cells: Ints, side: int = 0) -> Floats:
        """A model's raw outputs for rows of cells; NaN for a row that its preprocessing refuses."""
        return raw_or_nan(self.models[side], self.rows(cells, side))

    @cached_property
    def _tables(self) -> list[tuple[Ints, Ints, Floats]]:
        """For each side: the slots of its input features, those features, and a value for each cell of the
        grid.
        """
        tables = []
        for side, model in enumerate(self.models):
            values, slots = np.zeros(len(self.oddness), dtype=model.trees.precision), {}
            for slot, reading in self.readings(side).items():
                if reading.feature < model.features.count:
                    axis, slots[reading.feature] = self.axes[slot], slot
                    values[self.first_cell[slot] :][: len(axis)] = reading.read(axis.example(side))
            features = sorted(slots)
            tables.append((np.array([slots[one] for one in features], int), np.array(features, int), values))
        return tables


def raw_or_nan(model: Model, inputs: Rows) -> Floats:
    """Shape (rows, raw outputs), from rows of input features. A row with a refused derived value gets NaN."""
    with np.errstate(all="ignore"):  # A linear leaf overflows on the largest inputs.
        raw = model.predictor.raw(rows := with_derived(inputs, model.features))
    for feature, ranges in model.features.refused.items():
        if feature >= model.features.count:  # The grid has no cells for refused values of an input.
            raw[in_ranges(rows.column(feature), ranges)] = np.nan
    return raw


def formula_inputs(model: Model) -> Ints:
    """The input features that a derived feature or a linear leaf reads."""
    used, linear = model.trees.used_features, model.trees.linear
    return model.features.inputs_of(
        np.append(used[used >= model.features.count], linear.feature if linear else used[:0])
    )


def gridded_features(model: Model) -> Ints:
    """The features that need an axis: those that the trees read, and the inputs of the derived ones."""
    features = model.features
    sources = features.inputs_of(np.arange(features.count, features.total))
    return np.union1d(model.trees.used_features, sources)


def grid_of(model: Model) -> Grid:
    """The grid of one model. Its slots are in the order of `gridded_features`."""
    return Grid((model,), axes_of([{0: Reading(model, one)} for one in gridded_features(model).tolist()]))
