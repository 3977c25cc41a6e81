"""How far two models' scores are apart on given rows, and which labels flip."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.comparison.challenge import Side, Terms, rule_under
from treedump.comparison.gaps import side_by_side
from treedump.comparison.matching import Matching, shared_positions
from treedump.data.dataset import Dataset
from treedump.data.sample import Reservoir, merged
from treedump.engine.rows import Rows
from treedump.errors import DataError
from treedump.metrics.decision import DecisionRule
from treedump.metrics.validation.outcomes import (
    batch_target,
    most_outcomes,
    named_columns,
    outcomes_of,
    random_keys,
    tabled,
)
from treedump.model import Model
from treedump.schema import Floats, Ints, Label
from treedump.schema.outputs import label_array
from treedump.space.readings import is_text
from treedump.text import quoted

_ROWS_PER_FLIP = 10
_EXCERPT = 1000


@dataclass(frozen=True, kw_only=True)
class Flip:
    """Rows whose label changes in one way."""

    before: Label
    """A's label."""
    after: Label
    """B's label."""
    count: int
    """How many rows."""
    first_rows: tuple[int, ...]
    """The positions of up to ten of them in the data, from 0."""


@dataclass(frozen=True, kw_only=True)
class Movement:
    """How far scores move on given rows. A row's move is the largest among its scores."""

    n_rows: int
    """How many rows were scored."""
    mean: float
    """The mean move."""
    largest: float
    """The largest move."""
    largest_row: int
    """Its row's position in the data, from 0."""
    flips: tuple[Flip, ...] | None
    """The changes of label, the commonest first; None if there are no labels."""


@dataclass(frozen=True, eq=False)
class OnRows:
    """What one pass over the rows gives."""

    movement: Movement
    sides: tuple[Side, Side]
    excerpts: tuple[Rows, Rows]
    """The same few rows, as each model reads them."""


class _Batch(NamedTuple):
    """What comparing the models on one batch of rows gives."""

    moves: Floats
    flipped: list[tuple[int, tuple[Label, Label]]]
    """The rows whose label changes, with the label before and after."""
    protected: tuple[str, ...]
    scored: Reservoir
    """Its parts are each model's scores and target, and then the protected columns."""
    excerpt: Reservoir


@dataclass(frozen=True, eq=False)
class _Scorer:
    """One of the two models. Its scores, target and rule have the classes in the first model's order."""

    model: Model
    columns: Ints | slice
    """Puts the model's scores in that order."""
    relabelled: Model
    """Its classes are in that order. It is for reading the target, and must not score."""
    rule: DecisionRule | None

    def labels(self, scores: Floats) -> NDArray[np.generic]:
        """The decisions for these scores, in the shape (rows, targets)."""
        if self.rule is None:
            return self.model.outputs.labels(scores)
        return label_array(list(self.rule.names))[self.rule.labels(scores), None]


def reordered_classes(model: Model, first: Model) -> Ints | None:
    """The model's column for each of the first model's classes, if it has them all in another order."""
    own, wanted = ([list(map(str, labels)) for labels in one.outputs.classes] for one in (model, first))
    if len(own) != 1 or len(wanted) != 1 or own == wanted or sorted(own[0]) != sorted(wanted[0]):
        return None
    return np.array([own[0].index(label) for label in wanted[0]])


def _scorer(model: Model, first: Model, terms: Terms) -> _Scorer:
    if (columns := reordered_classes(model, first)) is None:
        return _Scorer(model, slice(None), model, rule_under(terms, model))
    classes = (tuple(model.outputs.classes[0][at] for at in columns),)
    relabelled = replace(model, outputs=replace(model.outputs, classes=classes))
    rule = rule_under(terms, relabelled)
    return _Scorer(model, columns, relabelled, rule and replace(rule, outputs=model.outputs, columns=columns))


def measure_on_rows(a: Model, b: Model, matching: Matching, data: Dataset, terms: Terms) -> OnRows:
    """Score the rows with both models, a batch at a time."""
    a, b = (
        _labelled_like(_reading_like(a, b, matching, matching.in_a, matching.in_b), b),
        _labelled_like(_reading_like(b, a, matching, matching.in_b, matching.in_a), a),
    )
    first, second = _scorer(a, a, terms), _scorer(b, a, terms)
    totals = _Totals()
    batches = a.map_batches(partial(_compare_batch, (first, second), terms), data, b.outputs.count)
    scored = merged(map(totals.add, batches), _most_scored((a, b)))
    if not totals.n_rows:
        raise DataError("the data has no rows.")
    if absent := [name for name in terms.protected if name not in totals.protected]:
        raise DataError(f"the rows have no column {quoted(absent, 'or')}, which the policy protects.")
    scores_a, target_a, scores_b, target_b, columns = scored.parts
    side_a, side_b = (
        Side(
            one.relabelled,
            outcomes_of(replace(scored, parts=parts), totals.protected, data, one.relabelled),
            one.rule,
        )
        for one, parts in ((first, (scores_a, target_a, columns)), (second, (scores_b, target_b, columns)))
    )
    rows_a, rows_b = merged(totals.excerpts, _EXCERPT).parts
    return OnRows(totals.movement(_both_decide(a, b, terms)), (side_a, side_b), (rows_a, rows_b))


class _Totals:
    """Exact counts over all the batches."""

    def __init__(self) -> None:
        self.n_rows, self.total, self.largest, self.largest_row = 0, 0.0, -1.0, 0
        self.counts: Counter[tuple[Label, Label]] = Counter()
        self.first_rows: dict[tuple[Label, Label], list[int]] = {}
        self.protected: tuple[str, ...] = ()
        self.excerpts: list[Reservoir] = []

    def add(self, batch: _Batch) -> Reservoir:
        """Count a batch in, and pass on its scored rows."""
        moves = batch.moves
        if self.n_rows and batch.protected != self.protected:
            raise DataError("only some of the data's files have the protected columns.")
        if len(moves) and moves.max() > self.largest:
            self.largest, self.largest_row = float(moves.max()), self.n_rows + int(moves.argmax())
        for row, change in batch.flipped:
            self.counts[change] += 1
            if self.counts[change] <= _ROWS_PER_FLIP:
                self.first_rows.setdefault(change, []).append(self.n_rows + row)
        self.n_rows, self.total = self.n_rows + len(moves), self.total + float(moves.sum())
        self.protected, self.excerpts = batch.protected, [merged([*self.excerpts, batch.excerpt], _EXCERPT)]
        return batch.scored

    def movement(self, has_flips: bool) -> Movement:
        """The totals so far."""
        flips = tuple(
            Flip(before=before, after=after, count=count, first_rows=tuple(self.first_rows[before, after]))
            for (before, after), count in self.counts.most_common()
        )
        return Movement(
            n_rows=self.n_rows,
            mean=self.total / self.n_rows,
            largest=self.largest,
            largest_row=self.largest_row,
            flips=flips if has_flips else None,
        )


def _most_scored(models: tuple[Model, Model]) -> int:
    return most_outcomes(max(model.outputs.width for model in models))


def _both_decide(a: Model, b: Model, terms: Terms) -> bool:
    """Whether both models give labels that can be compared."""
    if terms.threshold is not None:
        return bool(a.outputs.classes) == bool(b.outputs.classes)
    if a.blocker("label") or b.blocker("label"):
        return False
    return bool(a.outputs.classes) and len(a.outputs.classes) == len(b.outputs.classes)


def _compare_batch(scorers: tuple[_Scorer, _Scorer], terms: Terms, batch: Dataset) -> _Batch:
    models = a, b = scorers[0].model, scorers[1].model
    rows = [_read(model, side, batch) for model, side in zip(models, "AB", strict=True)]
    scores = [one.model.predict(own)[:, one.columns] for one, own in zip(scorers, rows, strict=True)]
    first, second = side_by_side(*scores)
    moves = np.where(first == second, 0, abs(first - second)).max(axis=1)
    keys, n_rows = random_keys(len(moves), rows[0].values), len(moves)
    protected, columns = named_columns(tabled(batch, a.features), a.features, terms.protected, n_rows)
    targets = [batch_target(batch, one.relabelled, n_rows) for one in scorers]
    scored = Reservoir.of(keys, scores[0], targets[0], scores[1], targets[1], columns)
    flipped = []
    if _both_decide(a, b, terms):
        before, after = (one.labels(own) for one, own in zip(scorers, scores, strict=True))
        is_flipped = (before.astype(object) != after.astype(object)) & (
            before.astype(str) != after.astype(str)
        )
        changes = zip(before[is_flipped].tolist(), after[is_flipped].tolist(), strict=True)
        flipped = list(zip(np.nonzero(is_flipped)[0].tolist(), changes, strict=True))
    excerpt = Reservoir.of(keys, *rows).lowest(_EXCERPT)
    return _Batch(moves, flipped, protected, scored.lowest(_most_scored(models)), excerpt)


def _read(model: Model, side: str, batch: Dataset) -> Rows:
    """The batch as the model reads it. An error says which of the two models refused it."""
    try:
        return model.read_rows(batch)
    except DataError as error:
        error.cite(f"model {side} ({model.provenance.source})")
        raise


def _labelled_like(model: Model, other: Model) -> Model:
    """The model with the other's class labels, if its own file only numbers its classes."""
    own, theirs = model.outputs, other.outputs
    if own.placeholder_classes and list(map(len, own.classes)) == list(map(len, theirs.classes)):
        return replace(model, outputs=replace(own, classes=theirs.classes))
    return model


def _reading_like(model: Model, other: Model, matching: Matching, own: Ints, others: Ints) -> Model:
    """Let a model read the same table as the other: by the shared names, and with the other's text labels."""
    features = model.features
    if other.features.has_real_names:
        names = tuple(matching.names[shared] for shared in shared_positions(own).tolist())
        features = replace(features, names=names, placeholder_names=False)
    categories, own_of_theirs = dict(features.categories), own[shared_positions(others)]
    for theirs, labelled in other.features.categories.items():
        feature = int(own_of_theirs[theirs]) if theirs < other.features.count else -1
        if feature >= 0 and is_text(labelled) and features.labels(feature) is None:
            categories[feature] = labelled
    return replace(model, features=replace(features, categories=categories))
