"""The grid of the inputs that two models share: an axis for each feature that either one reads."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from treedump.comparison.matching import Matching, match_features, shared_positions
from treedump.data.columns import find_columns
from treedump.model import Model
from treedump.schema import Floats, Ints, Label
from treedump.schema.thresholds import Inputs
from treedump.solver.normal_form import are_equal
from treedump.space.axes import axes_of
from treedump.space.examples import example_rows, filler_row
from treedump.space.grid import Grid, gridded_features
from treedump.space.readings import Reading


@dataclass(frozen=True, eq=False)
class SharedGrid:
    """One grid for two models, whose cells no split of either model divides."""

    grid: Grid
    matching: Matching
    names: dict[int, str]
    """By slot, for the input features. They come before the derived ones."""

    def scores(self, cells: Ints) -> list[Floats]:
        """Each model's scores for rows of cells, in the shape (rows, scores)."""
        return [
            model.outputs.scores(self.grid.raw(cells, side)) for side, model in enumerate(self.grid.models)
        ]

    def examples(self, cells: Ints) -> list[dict[str, Label | None]]:
        """Rows of cells with every feature by name, and by both names if the two spellings are far apart."""
        (a, b), names = (model.features for model in self.grid.models), self.matching.names
        in_b = [names[shared] for shared in shared_positions(self.matching.in_b)]
        filler = filler_row(a, [names[shared] for shared in shared_positions(self.matching.in_a)])
        for name, value in filler_row(b, in_b).items():
            if name not in filler or value != 0:
                filler[name] = value
        found = (
            zip(b.all_names(), in_b, find_columns(names, b.all_names()), strict=True)
            if b.has_real_names
            else ()
        )
        aliases = {own: shared for own, shared, column in found if column is None}
        rows = [filler | row for row in example_rows(self.grid, cells, self.names)]
        return [row | {alias: row[name] for alias, name in aliases.items()} for row in rows]


def shared_grid(a: Model, b: Model, inputs: Inputs | None) -> SharedGrid:
    """The grid of the inputs that both models accept; with `inputs`, of just the values of that kind."""
    matching, models = match_features(a.features, b.features), (a, b)
    shared = _with_derived(a, b, matching)
    wanted = np.union1d(shared[0][gridded_features(a)], shared[1][gridded_features(b)]).tolist()
    owns = [dict(zip(places.tolist(), range(len(places)), strict=True)) for places in shared]
    readings = [
        {side: Reading(models[side], own[place]) for side, own in enumerate(owns) if place in own}
        for place in wanted
    ]
    n_inputs = bisect_left(wanted, len(matching.names))
    axes = axes_of(readings[:n_inputs], inputs) + axes_of(readings[n_inputs:])
    names = {slot: matching.names[place] for slot, place in enumerate(wanted) if place < len(matching.names)}
    return SharedGrid(Grid(models, axes), matching, names)


def _with_derived(a: Model, b: Model, matching: Matching) -> tuple[Ints, Ints]:
    """Each model's features as places in one list, in which the derived ones follow the matched inputs.

    Two derived features share a place only if they are computed alike, from sources that are read alike.
    """
    n_inputs, n_derived = len(matching.names), a.features.total - a.features.count
    in_a = np.append(shared_positions(matching.in_a), n_inputs + np.arange(n_derived))
    in_b = np.append(
        shared_positions(matching.in_b), n_inputs + n_derived + np.arange(b.features.total - b.features.count)
    )

    def recipe(model: Model, places: Ints, first: int) -> tuple[object, ...]:
        derivation, features = model.features.derivation(first)[0], model.features
        made = range(first, first + len(derivation.names))
        domains = [features.domain(one) for one in (*derivation.sources, *made)]
        reads = tuple((one.categories, one.marker, one.fill) for one in domains)
        sources = tuple(places[list(derivation.sources)].tolist())
        return replace(derivation, sources=sources, names=("",) * len(made)), reads, model.trees.precision

    first, second = a.features.count, b.features.count
    for one, other in zip(a.features.derived, b.features.derived, strict=False):
        if are_equal(recipe(a, in_a, first), recipe(b, in_b, second)):
            in_b[second:][: len(other.names)] = in_a[first:][: len(one.names)]
        first, second = first + len(one.names), second + len(other.names)
    return in_a, in_b
