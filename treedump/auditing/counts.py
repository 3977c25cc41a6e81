"""What is counted and sampled in each batch of rows, and how batches add up."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.auditing.ranges import RangeLimits
from treedump.auditing.reference_trees import ReferenceTrees
from treedump.data.as_given import lenient, unmarked
from treedump.data.dataset import Dataset
from treedump.data.rows import read_rows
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

FEWEST_SAMPLED, MOST_SAMPLED = 1000, 50_000
_MOST_SAMPLED_VALUES = 10_000_000
"""Between those two numbers of rows, the sample holds this many values."""
_LABELS_KEPT = 5


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows drawn evenly from the data, in random order. Each array has an entry for each of them."""

    given: Floats
    """Shape (rows, features), as the caller gave them: NaN for a blank, and `UNSEEN` for a new label."""
    seen: Floats
    """The same values as the splits see them, after imputing and with codes for missing as NaN."""
    is_scored: Flags
    """False where the library refuses the row."""
    target: NDArray[np.generic]
    forbidden: NDArray[np.object_]
    """A column for each of `RowCounts.forbidden`."""

    @property
    def shown(self) -> Floats:
        """The values for a finding's rows. There NaN means missing, so an imputed blank shows its fill."""
        return np.where(np.isnan(self.given), self.seen, self.given)

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, index: Ints | Flags) -> "Sample":
        return Sample(*(array[index] for array in vars(self).values()))


@dataclass(frozen=True, eq=False)
class RowCounts:
    """Counts over some batches of rows, and a sample of those rows."""

    n_rows: int
    n_refused: int
    """The rows that the library would not score."""
    blank: Ints
    """Like the next three, a count of rows for each of `CountingPlan.features`."""
    unseen: Ints
    """Rows with a label that training did not have."""
    outside: Ints
    """Rows outside the training range."""
    far: Ints
    """Rows far outside it."""
    flows: Floats
    """The rows that reach each node of `CountingPlan.reference`."""
    unseen_labels: dict[int, list[Label]]
    """The first few, by feature."""
    forbidden: tuple[str, ...]
    """The policy's forbidden features that the data has a column for."""
    protected: tuple[str, ...]
    """The policy's protected columns that the data has."""
    reservoir: Reservoir
    """Its parts are the fields of `Sample`."""

    @cached_property
    def sample(self) -> Sample:
        """The sampled rows, in random order."""
        return Sample(*self.reservoir.parts)[np.argsort(self.reservoir.keys)]


@dataclass(frozen=True, eq=False)
class CountingPlan:
    """What to count in each batch."""

    model: Model
    features: Ints
    """The features that are read, sorted."""
    limits: RangeLimits
    reference: ReferenceTrees | None
    forbidden: tuple[str, ...]
    protected: tuple[str, ...]

    @property
    def n_scored(self) -> int:
        """The most rows whose scores are kept."""
        return most_outcomes(max(self.model.outputs.count, self.model.outputs.width))

    @property
    def n_sampled(self) -> int:
        """The most rows whose features are kept."""
        width = max(len(self.features), self.model.outputs.count)
        return int(np.clip(_MOST_SAMPLED_VALUES // width, FEWEST_SAMPLED, MOST_SAMPLED))


def refuses_blanks(features: Features, chosen: Ints) -> Flags:
    """For each chosen feature, whether the library refuses a row in which it is blank."""
    domains = {feature: features.domain(feature) for feature in chosen.tolist()}
    refuses = [not domain.accepts_blank and one not in features.ignored for one, domain in domains.items()]
    return np.array(refuses, dtype=bool)


def count_batch(plan: CountingPlan, batch: Dataset) -> tuple[RowCounts, Reservoir]:
    """A batch's counts, and a reservoir of its scored rows in the form that `outcomes_of` takes."""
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

    n_rows, limits = len(given), plan.limits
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
        n_rows=n_rows,
        n_refused=int(is_refused.sum()),
        blank=is_blank.sum(axis=0),
        unseen=unseen,
        outside=((seen < limits.low) | (seen > limits.high)).sum(axis=0),
        far=((seen < limits.far_low) | (seen > limits.far_high)).sum(axis=0),
        flows=plan.reference.flows(Rows(seen[~is_refused], plan.features)) if plan.reference else np.zeros(0),
        unseen_labels=unseen_labels,
        forbidden=forbidden,
        protected=protected,
        reservoir=reservoir.lowest(plan.n_sampled),
    )
    return counts, replace(scored, parts=(scores, *scored.parts))


def joined(n_sampled: int, first: RowCounts, second: RowCounts) -> RowCounts:
    """The counts of two batches together, with a sample of at most `n_sampled` rows from both."""
    if lacking := {*first.forbidden, *first.protected} ^ {*second.forbidden, *second.protected}:
        raise DataError(f"only some of the data's files have a column {quoted(sorted(lacking))}.")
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
