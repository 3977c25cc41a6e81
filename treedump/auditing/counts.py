"""What is counted and sampled in each batch of rows, and how batches add up."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.auditing.reference_trees import ReferenceTrees
from treedump.data.dataset import Dataset
from treedump.data.rows import lenient, read_rows, unmarked
from treedump.data.sample import Reservoir, merged
from treedump.engine.rows import Rows, with_derived
from treedump.errors import DataError
from treedump.metrics.validation.outcomes import (
    batch_target,
    feature_column,
    most_outcomes,
    named_columns,
    random_keys,
    tabled,
)
from treedump.model import Model
from treedump.schema import UNSEEN, Features, Flags, Floats, Ints, Label
from treedump.text import quoted

MOST_SAMPLED = 50_000
_MOST_SAMPLED_VALUES = 10_000_000
_LABELS_KEPT = 5


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows drawn evenly from the data, in random order. Each array has an entry for each of them."""

    given: Floats
    """As the caller gave them: NaN only for a blank, and `UNSEEN` for every unknown label."""
    seen: Floats
    """As the splits see them."""
    is_scored: Flags
    """False where the library refuses the row."""
    target: NDArray[Any]
    forbidden: NDArray[np.object_]
    """A column for each of `RowCounts.forbidden`."""

    @property
    def shown(self) -> Floats:
        """As evidence, in which NaN means missing: so a blank that is imputed shows as the imputed value."""
        return np.where(np.isnan(self.given), self.seen, self.given)

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, index: Ints | Flags) -> "Sample":
        return Sample(*(array[index] for array in vars(self).values()))


@dataclass(frozen=True, eq=False)
class RowCounts:
    n_rows: int
    n_refused: int
    """The rows that the library would not score."""
    blank: Ints
    unseen: Ints
    outside: Ints
    far: Ints
    """These four count rows, for each of `CountingPlan.features`."""
    flows: Floats
    unseen_labels: dict[int, list[Label]]
    forbidden: tuple[str, ...]
    protected: tuple[str, ...]
    """Of the policy's names, those that the data has a column for."""
    reservoir: Reservoir
    """Its parts are the fields of `Sample`."""

    @cached_property
    def sample(self) -> Sample:
        return Sample(*self.reservoir.parts)[np.argsort(self.reservoir.keys)]


@dataclass(frozen=True, eq=False)
class CountingPlan:
    """What to count in each batch."""

    model: Model
    features: Ints
    bounds: Floats
    """Shape (4, features): far below, outside below, outside above, far above."""
    reference: ReferenceTrees | None
    forbidden: tuple[str, ...]
    protected: tuple[str, ...]

    @property
    def n_scored(self) -> int:
        return most_outcomes(max(self.model.outputs.count, self.model.outputs.width))

    @property
    def n_sampled(self) -> int:
        width = max(len(self.features), self.model.outputs.count)
        return int(np.clip(_MOST_SAMPLED_VALUES // width, 1000, MOST_SAMPLED))


def refuses_blanks(features: Features, chosen: Ints) -> Flags:
    """For each chosen feature, whether the library refuses a row in which it is blank."""
    domains = {feature: features.domain(feature) for feature in chosen.tolist()}
    refuses = [not domain.accepts_blank and one not in features.ignored for one, domain in domains.items()]
    return np.array(refuses, dtype=bool)


def count_batch(plan: CountingPlan, batch: Dataset) -> tuple[RowCounts, Reservoir]:
    """The counts, and the scored rows as `outcomes_of` takes them."""
    model, features = plan.model, plan.model.features
    batch = tabled(batch, features)

    def read(reading: Features) -> Floats:
        rows = read_rows(batch, reading, model.trees, plan.features)
        return rows.values.take(rows.positions(plan.features), axis=1)

    seen = read(lenient(features))
    domains = {feature: features.domain(feature) for feature in plan.features.tolist()}
    is_rewritten = any(domain.marker is not None or domain.fill is not None for domain in domains.values())
    given = read(unmarked(features)) if is_rewritten else seen.copy()
    is_blank = np.isnan(given) & (plan.features < features.count)
    is_refused = is_blank[:, refuses_blanks(features, plan.features)].any(axis=1)

    unseen, unseen_labels = np.zeros(len(plan.features), dtype=np.int64), {}
    for place, feature in enumerate(plan.features[plan.features < features.count].tolist()):
        domain = domains[feature]
        if not domain.accepts_infinity:
            is_refused |= np.isinf(given[:, place])
        knows_labels = domain.categories and domain.categories.lists_training_labels
        if knows_labels and (is_new := given[:, place] <= UNSEEN).any():
            unseen[place] = np.count_nonzero(is_new)
            new_labels = pd.unique(feature_column(batch, features, feature)[is_new])
            unseen_labels[feature] = new_labels[:_LABELS_KEPT].tolist()
            if domain.unseen == "missing":
                seen[is_new, place] = np.nan
            is_refused |= is_new & (domain.unseen == "error")
    if unseen_labels and plan.features[-1] >= features.count:
        seen = with_derived(Rows(seen, plan.features), features).values

    n_rows, (far_below, below, above, far_above) = len(given), plan.bounds
    keys, target = random_keys(n_rows, given), batch_target(batch, model, n_rows)
    forbidden, forbidden_values = named_columns(batch, features, plan.forbidden, n_rows)
    protected, protected_values = named_columns(batch, features, plan.protected, n_rows)
    reservoir = Reservoir.of(keys, given, seen, np.asarray(~is_refused), target, forbidden_values)
    scored = (
        Reservoir.of(keys, target, protected_values).take(np.flatnonzero(~is_refused)).lowest(plan.n_scored)
    )
    if model.blocker():
        scores = np.zeros((len(scored.keys), 0))
    else:
        scores = model.predict(Rows(seen[scored.positions], plan.features))
    counts = RowCounts(
        n_rows,
        int(is_refused.sum()),
        is_blank.sum(axis=0),
        unseen,
        ((seen < below) | (seen > above)).sum(axis=0),
        ((seen < far_below) | (seen > far_above)).sum(axis=0),
        plan.reference.flows(Rows(seen[~is_refused], plan.features)) if plan.reference else np.zeros(0),
        unseen_labels,
        forbidden,
        protected,
        reservoir.lowest(plan.n_sampled),
    )
    return counts, replace(scored, parts=(scores, *scored.parts))


def joined(n_sampled: int, first: RowCounts, second: RowCounts) -> RowCounts:
    if lacking := {*first.forbidden, *first.protected} ^ {*second.forbidden, *second.protected}:
        raise DataError(f"only some of the files have a column {quoted(sorted(lacking))}.")
    return RowCounts(
        first.n_rows + second.n_rows,
        first.n_refused + second.n_refused,
        first.blank + second.blank,
        first.unseen + second.unseen,
        first.outside + second.outside,
        first.far + second.far,
        first.flows + second.flows,
        second.unseen_labels | first.unseen_labels,
        first.forbidden,
        first.protected,
        merged([first.reservoir, second.reservoir], n_sampled),
    )
