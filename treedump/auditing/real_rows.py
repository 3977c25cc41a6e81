"""Evidence that stays close to the user's rows, so that nobody can dismiss it as an impossible case."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treedump.auditing.findings import Row
from treedump.auditing.profile import Profile
from treedump.auditing.subject import as_typed
from treedump.engine.rows import Rows
from treedump.schema import Floats, Ints
from treedump.space.grid import Grid

_MOST_ROWS, _FEWEST_ROWS = 2000, 20
_MOST_SWEPT_VALUES = 2**23
"""Between those two numbers of rows, the copies that a sweep makes hold at most this many values."""


def evenly_picked(cells: Ints, most: int) -> Ints:
    """At most `most` of the cells, at even steps from the first to the last."""
    return np.asarray(cells[np.unique(np.linspace(0, len(cells) - 1, most).astype(int))])


@dataclass(frozen=True, eq=False)
class Sweep:
    """Some real rows, each scored with several real values of one feature."""

    cells: Ints
    """The cells of the values that were tried."""
    own: Ints
    """Per row: its own cell."""
    raw: Floats
    """Shape (rows, 1 + cells, raw outputs): as the row is, and then with each cell."""


@dataclass(frozen=True, eq=False)
class RealRows:
    """The user's rows, as a source of values and of backgrounds for a finding's rows."""

    profile: Profile

    @staticmethod
    def of(profile: Profile | None) -> "RealRows | None":
        """The profile's rows; None if it has none that can be scored."""
        can_score = profile is not None and len(profile.scored) and not profile.subject.model.blocker("raw")
        return RealRows(profile) if profile and can_score else None

    @cached_property
    def _values(self) -> Floats:
        """Shape (rows, input slots), as the caller gave them."""
        subject = self.profile.subject
        inputs = subject.features[subject.features < subject.model.features.count]
        places = self.profile.plan.features.searchsorted(inputs).clip(max=len(self.profile.plan.features) - 1)
        return self.profile.scored.given[:_MOST_ROWS, places]

    def _own_cells(self, slot: int) -> Ints:
        """Each row's cell."""
        return self.profile.subject.grid.axes[slot].cells_of(self._values[:, slot].astype(np.float64))

    def held_cells(self, slot: int) -> Ints:
        """The slot's cells that some row has, sorted."""
        return np.unique(self._own_cells(slot))

    def _real_values(self, slot: int, cells: Ints) -> Floats:
        """For each of these `held_cells`, a value that some row has."""
        held, first_rows = np.unique(self._own_cells(slot), return_index=True)
        return as_typed(self._values[first_rows[held.searchsorted(cells)], slot])

    @cached_property
    def grid(self) -> Grid:
        """The subject's grid, less the cells that no row has. A cell is shown as a value that a row has."""
        whole, axes = self.profile.subject.grid, list(self.profile.subject.grid.axes)
        for slot in range(self._values.shape[1]):
            values = self._real_values(slot, cells := self.held_cells(slot))
            axis = axes[slot].keeping(np.isin(np.arange(len(axes[slot])), cells))
            axes[slot] = axis if axis.labels else replace(axis, given={0: values}, cuts=None)
        return Grid(whole.models, axes)

    def sweep(self, slot: int, cells: Ints, n_rows: int) -> Sweep:
        """Score up to `n_rows` with the slot's feature set to each of `cells`, which are `held_cells`."""
        profile, own = self.profile, self._own_cells(slot)
        n_fitting = _MOST_SWEPT_VALUES // ((1 + len(cells)) * len(profile.plan.features))
        n_rows = min(n_rows, _MOST_ROWS, max(n_fitting, _FEWEST_ROWS))
        rows = profile.scored.seen[:n_rows, None].repeat(1 + len(cells), axis=1)
        seen = profile.subject.grid.axes[slot].readings[0].read(self._real_values(slot, cells))
        rows[:, 1:, profile.place(int(profile.subject.features[slot]))] = seen
        raw = profile.subject.raw(profile.rows(rows.reshape(-1, rows.shape[2])))
        return Sweep(cells, own[: len(rows)], raw.reshape(len(rows), 1 + len(cells), -1))

    def changed(self, row: int, slot: int, cell: int) -> tuple[Row, ...]:
        """A real row, and the same with one feature in another cell."""
        pair = self.profile.scored[np.array([row, row])].shown
        place = self.profile.place(int(self.profile.subject.features[slot]))
        pair[1, place] = self._real_values(slot, np.array([cell]))[0]
        return self.profile.subject.evidence(Rows(pair, self.profile.plan.features))

    def drawn_near(self, pair: Ints, slot: int, shows: Callable[[Ints], bool]) -> Ints:
        """Move two rows of `grid` toward the nearest real row, a feature at a time, while `shows` holds.

        The feature in `slot`, in which the two rows differ, stays as it is.
        """
        slots = range(self._values.shape[1])
        own = np.column_stack([np.unique(self._own_cells(one), return_inverse=True)[1] for one in slots])
        distances = abs(own - pair[0, : own.shape[1]]) / self.grid.n_cells[: own.shape[1]]
        nearest = int(distances.sum(axis=1).argmin())
        furthest_first = np.argsort(-distances[nearest], kind="stable")
        for other in furthest_first[: np.count_nonzero(distances[nearest])].tolist():
            moved = pair.copy()
            moved[:, other] = own[nearest, other]
            pair = moved if other != slot and shows(moved) else pair
        return pair
