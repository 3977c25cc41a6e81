"""What is counted and sampled in each batch of rows, and how batches add up."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.auditing.reference_trees import ReferenceTrees
from treedump.data.columns import find_columns
from treedump.data.frames import as_frame, frame_positions
from treedump.data.rows import read_rows
from treedump.data.targets import read_target
from treedump.engine.rows import Rows
from treedump.model import Model
from treedump.schema import UNSEEN, Features, Flags, Floats, Ints, Label

MOST_SAMPLED = 50_000
_MOST_SAMPLED_VALUES = 10_000_000
_LABELS_KEPT = 5


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows drawn evenly from the data. Each array has an entry for each of them."""

    key: Floats
    """Random. The rows with the lowest keys are kept."""
    position: Ints
    given: Floats
    """As read, with `UNSEEN` for every unknown label."""
    seen: Floats
    """As the splits see them."""
    is_scored: Flags
    """False where the library refuses the row."""
    target: NDArray[Any]
    forbidden: NDArray[np.object_]
    """A column for each of `Counts.forbidden`."""

    def __getitem__(self, index: Ints | Flags) -> "Sample":
        return Sample(*(array[index] for array in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Counts:
    n_rows: int
    blank: Ints
    unseen: Ints
    outside: Ints
    far: Ints
    """These four count rows, for each of `CountingPlan.features`."""
    flows: Floats
    unseen_labels: dict[int, list[Label]]
    forbidden: tuple[str, ...]
    """The policy's forbidden names that the data has a column for."""
    sample: Sample


@dataclass(frozen=True, eq=False)
class CountingPlan:
    """What to count in each batch."""

    model: Model
    features: Ints
    bounds: Floats
    """Shape (4, features): far below, outside below, outside above, far above."""
    reference: ReferenceTrees | None
    target: Any
    """The name of the target's column, if it is one."""
    forbidden: tuple[str, ...]

    @property
    def n_sampled(self) -> int:
        return int(np.clip(_MOST_SAMPLED_VALUES // max(len(self.features), 1), 1000, MOST_SAMPLED))


def _lenient(features: Features) -> Features:
    """The same features, but taking the blanks and labels that the library refuses, to count them."""
    categories = {feature: replace(kind, unseen="other") for feature, kind in features.categories.items()}
    if features.rejects_missing is None:
        return replace(features, categories=categories)
    # Beside a marker, a refused blank could not be told from it once read.
    still_refused = features.rejects_missing & np.isin(
        np.arange(features.count), list(features.missing_markers)
    )
    return replace(features, categories=categories, rejects_missing=still_refused, rejects_infinity=None)


def refuses_blanks(features: Features, chosen: Ints) -> Flags:
    if features.rejects_missing is None:
        return np.zeros(len(chosen), dtype=bool)
    return np.asarray(
        features.rejects_missing[chosen] & ~np.isin(chosen, [*features.missing_markers, *features.ignored])
    )


def count_batch(plan: CountingPlan, batch: Any) -> Counts:
    model, features = plan.model, plan.model.features
    if not isinstance(batch, Rows | np.ndarray) and not hasattr(batch, "tocsr"):
        batch = as_frame(batch, features)
    rows = read_rows(batch, _lenient(features), model.trees, plan.features)
    given = rows.values.take(rows.positions(plan.features), axis=1)
    seen, is_blank = given.copy(), np.isnan(given)
    is_refused = is_blank[:, refuses_blanks(features, plan.features)].any(axis=1)
    if features.rejects_infinity is not None:
        is_refused |= np.isinf(given[:, features.rejects_infinity[plan.features]]).any(axis=1)

    unseen, unseen_labels = np.zeros(len(plan.features), dtype=np.int64), {}
    for place, feature in enumerate(plan.features.tolist()):
        kind = features.categories.get(feature)
        if (
            kind
            and kind.labels is not None
            and not kind.hashed
            and (is_new := given[:, place] == UNSEEN).any()
        ):
            unseen[place] = np.count_nonzero(is_new)
            unseen_labels[feature] = pd.unique(_raw_column(batch, features, feature)[is_new])[
                :_LABELS_KEPT
            ].tolist()
            seen[is_new, place] = np.nan if kind.unseen == "missing" else UNSEEN
            is_refused |= is_new & (kind.unseen == "error")

    columns = {name: _column_named(batch, features, name) for name in plan.forbidden}
    forbidden = {name: column for name, column in columns.items() if column is not None}
    n_rows, (far_below, below, above, far_above) = len(given), plan.bounds
    # Seeded by the values, so that the sample is the same wherever and whenever the batch is read.
    keys = np.random.default_rng([n_rows, *given[:4].tobytes()[:256]]).random(n_rows)
    sample = Sample(
        keys,
        np.arange(n_rows),
        given,
        seen,
        np.asarray(~is_refused),
        np.zeros((n_rows, 0)) if plan.target is None else read_target(batch, plan.target, model.outputs),
        np.array(list(forbidden.values()), dtype=object).reshape(len(forbidden), n_rows).T,
    )
    return Counts(
        n_rows,
        is_blank.sum(axis=0),
        unseen,
        ((given < below) | (given > above)).sum(axis=0),
        ((given < far_below) | (given > far_above)).sum(axis=0),
        plan.reference.flows(Rows(seen[~is_refused], plan.features)) if plan.reference else np.zeros(0),
        unseen_labels,
        tuple(forbidden),
        sample[np.argsort(keys)[: plan.n_sampled]],
    )


def _raw_column(batch: Any, features: Features, feature: int) -> NDArray[Any]:
    if isinstance(batch, pd.DataFrame):
        return batch.iloc[:, frame_positions(batch, features, np.array([feature]))[feature]].to_numpy(object)
    if isinstance(batch, Rows):
        return batch.column(feature)
    return np.ravel(
        batch.tocsr()[:, [feature]].toarray() if hasattr(batch, "tocsr") else np.atleast_2d(batch)[:, feature]
    )


def _column_named(batch: Any, features: Features, name: str) -> NDArray[Any] | None:
    """The data's column of this name, be it one of the model's features or not."""
    if (
        isinstance(batch, pd.DataFrame)
        and (found := find_columns(batch.columns.tolist(), [name])[0]) is not None
    ):
        return batch.iloc[:, found].to_numpy(object)
    names = features.all_names()
    if name not in names or names.index(name) in features.ignored:
        return None
    return _raw_column(batch, features, names.index(name))


def joined(n_sampled: int, first: Counts, second: Counts) -> Counts:
    later = replace(second.sample, position=second.sample.position + first.n_rows)
    sample = Sample(*map(np.concatenate, zip(vars(first.sample).values(), vars(later).values(), strict=True)))
    return Counts(
        first.n_rows + second.n_rows,
        first.blank + second.blank,
        first.unseen + second.unseen,
        first.outside + second.outside,
        first.far + second.far,
        first.flows + second.flows,
        second.unseen_labels | first.unseen_labels,
        first.forbidden,
        sample[np.argsort(sample.key)[:n_sampled]],
    )
