"""Evidence that stays close to the user's rows, so that nobody can dismiss it as an impossible case."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treedump.auditing.findings import Row
from treedump.auditing.profile import Profile
from treedump.engine.rows import Rows
from treedump.schema import Floats, Ints
from treedump.space.grid import Grid

_MOST_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Sweep:
    """Some real rows, each scored with several real values of one feature."""

    cells: Ints
    own: Ints
    """Per row: its own cell."""
    raw: Floats
    """Shape (rows, 1 + cells, raw outputs): as the row is, and then with each cell."""


@dataclass(frozen=True, eq=False)
class RealRows:
    profile: Profile

    @staticmethod
    def of(profile: Profile | None) -> "RealRows | None":
        """None if there are no rows that can be scored."""
        can_score = profile is not None and len(profile.scored) and not profile.subject.model.blocker("raw")
        return RealRows(profile) if profile and can_score else None

    @cached_property
    def _values(self) -> Floats:
        """Shape (rows, input slots), as the caller gave them."""
        subject = self.profile.subject
        inputs = subject.features[subject.features < subject.model.features.count]
        places = self.profile.plan.features.searchsorted(inputs).clip(max=len(self.profile.plan.features) - 1)
        return self.profile.scored.given[:_MOST_ROWS, places]

    def _cells(self, slot: int) -> tuple[Ints, Ints, Floats]:
        """Each row's cell; then the cells that some row has, and a real value from each."""
        own = self.profile.subject.grid.axes[slot].cells_of(self._values[:, slot].astype(np.float64))
        cells, first = np.unique(own, return_index=True)
        return own, cells, self._values[first, slot].astype(str).astype(np.float64)

    def held_cells(self, slot: int) -> Ints:
        return self._cells(slot)[1]

    @cached_property
    def grid(self) -> Grid:
        """The subject's grid, less the cells that no row has. A cell is shown as a value that a row has."""
        whole, axes = self.profile.subject.grid, list(self.profile.subject.grid.axes)
        for slot in range(self._values.shape[1]):
            _, cells, values = self._cells(slot)
            axis = axes[slot].keeping(np.isin(np.arange(len(axes[slot])), cells))
            axes[slot] = axis if axis.labels else replace(axis, given={0: values}, cuts=None)
        return Grid(whole.models, axes)

    def sweep(self, slot: int, cells: Ints, n_rows: int) -> Sweep:
        """`cells` are among the `held_cells`."""
        profile, (own, held, values) = self.profile, self._cells(slot)
        rows = profile.scored.seen[: min(n_rows, _MOST_ROWS), None].repeat(1 + len(cells), axis=1)
        seen = profile.subject.grid.axes[slot].readings[0].read(values[held.searchsorted(cells)])
        rows[:, 1:, profile.place(int(profile.subject.features[slot]))] = seen
        raw = profile.subject.raw(profile.rows(rows.reshape(-1, rows.shape[2])))
        return Sweep(cells, own[: len(rows)], raw.reshape(len(rows), 1 + len(cells), -1))

    def changed(self, row: int, slot: int, cell: int) -> tuple[Row, ...]:
        """A real row, and the same with one feature in another cell."""
        _, held, values = self._cells(slot)
        pair = np.repeat(self.profile.scored[np.array([row])].shown, 2, axis=0)
        pair[1, self.profile.place(int(self.profile.subject.features[slot]))] = values[
            held.searchsorted(cell)
        ]
        return self.profile.subject.evidence(Rows(pair, self.profile.plan.features))

    def drawn_near(self, pair: Ints, slot: int, shows: Callable[[Ints], bool]) -> Ints:
        """Two rows of `grid`, with as many features of the nearest real row as still let them show it."""
        own = np.column_stack(
            [self._cells(one)[1].searchsorted(self._cells(one)[0]) for one in range(self._values.shape[1])]
        )
        distances = abs(own - pair[0, : own.shape[1]]) / self.grid.n_cells[: own.shape[1]]
        nearest = int(distances.sum(axis=1).argmin())
        for other in np.argsort(-distances[nearest], kind="stable")[
            : np.count_nonzero(distances[nearest])
        ].tolist():
            moved = pair.copy()
            moved[:, other] = own[nearest, other]
            pair = moved if other != slot and shows(moved) else pair
        return pair
