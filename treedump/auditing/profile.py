"""One pass over the user's rows, in flat memory: counts from all of them, and a sample to look at."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from treedump.auditing.counts import CountingPlan, RowCounts, Sample, count_batch, joined
from treedump.auditing.findings import Row
from treedump.auditing.reference_trees import Shares, reference_trees
from treedump.auditing.subject import Subject, most_moved
from treedump.data.dataset import Dataset
from treedump.data.sample import Reservoir, merged
from treedump.engine.rows import Rows
from treedump.errors import DataError
from treedump.metrics.samples import given_target
from treedump.metrics.validation.outcomes import Outcomes, outcomes_of
from treedump.model import Model
from treedump.progress import track
from treedump.schema import Flags, Floats, Ints
from treedump.schema.outputs import label_array
from treedump.text import counted

_MOST_GUARDED = 10_000
_MOST_UNUSED = 200
"""In a wider model, reading the unused features too would shrink the sample."""
_ROWS_FOR_AN_EFFECT = 1000
_VALUES_IN_EXCERPT = 200_000


@dataclass(frozen=True, eq=False)
class Profile:
    subject: Subject
    plan: CountingPlan
    counts: RowCounts
    outcomes: Outcomes
    """Their scores have no columns if the model cannot give any."""
    baseline: "Profile | None" = None

    @property
    def has_target(self) -> bool:
        return bool(self.counts.sample.target.shape[1])

    @property
    def n_scored(self) -> int:
        return self.counts.n_rows - self.counts.n_refused

    @property
    def sampled_rows(self) -> int | None:
        """The size of `outcomes`, if they are only a sample of the rows that can be scored."""
        n_kept = len(self.outcomes.scores)
        return n_kept if n_kept < self.n_scored else None

    @cached_property
    def scored(self) -> Sample:
        return self.counts.sample[self.counts.sample.is_scored]

    @cached_property
    def shares(self) -> Shares:
        """How the rows divide at the upper splits, where the file has counts to hold that against."""
        assert self.plan.reference is not None
        return self.plan.reference.shares(self.counts.flows)

    def rows(self, values: Floats) -> Rows:
        return Rows(values, self.plan.features)

    def excerpt(self) -> Dataset | None:
        """Some scored rows with their target, for the charts of a page."""
        n_rows = int(np.clip(_VALUES_IN_EXCERPT // max(len(self.plan.features), 1), 100, _ROWS_FOR_AN_EFFECT))
        sample, classes = self.counts.sample, self.subject.model.outputs.classes
        sample = sample[np.flatnonzero(sample.is_scored)[:n_rows]]
        target = sample.target
        if classes and self.has_target:
            target = np.column_stack(
                [label_array(list(one))[at] for one, at in zip(classes, target.T, strict=True)]
            )
        return Dataset(self.rows(sample.seen), target if self.has_target else None) if len(sample) else None

    def place(self, feature: int) -> int:
        """The feature's column in the sample and the counts."""
        return int(self.plan.features.searchsorted(feature))

    def given(self, feature: int) -> Floats:
        """The feature's values in the sample."""
        return self.counts.sample.given[:, self.place(feature)]

    def in_words(self, n_rows: int) -> str:
        return f"{n_rows:,} of the {counted(self.counts.n_rows, 'row')} ({n_rows / self.counts.n_rows:.1%})"

    def example(self, is_affected: Flags, rank: int) -> tuple[Row, ...]:
        """The first of the affected rows in the sample, as evidence."""
        if rank >= self.subject.most_shown:
            return ()
        return self.subject.evidence(self.rows(self.counts.sample[np.flatnonzero(is_affected)[:1]].shown))

    def swap(self, place: int, is_affected: Flags, rank: int) -> "Substitution | None":
        """Score the affected rows of the sample again, with one feature's values drawn from the other rows.

        If all rows are affected, the values come from between the model's thresholds. `rank` is the finding's
        place among those of its check.
        """
        is_derived = self.plan.features[place] >= self.subject.model.features.count
        if rank >= self.subject.most_shown or is_derived:  # No caller can set a derived feature.
            return None
        others = self.counts.sample.seen[~is_affected & self.counts.sample.is_scored, place]
        if not len(others := others[~np.isnan(others)]):
            others = self.subject.numbers(int(self.subject.features.searchsorted(self.plan.features[place])))
        chosen = np.flatnonzero(is_affected & self.counts.sample.is_scored)[:_ROWS_FOR_AN_EFFECT]
        sample = self.counts.sample[chosen]
        if not len(sample) or not len(others) or self.subject.model.blocker("raw"):
            return None
        swapped = sample.seen.copy()
        swapped[:, place] = np.random.default_rng(0).choice(others, len(swapped))
        given, instead = (self.subject.score(self.rows(values)) for values in (sample.seen, swapped))
        moves = abs(given - instead)
        score = most_moved(moves.mean(axis=0))
        pair = np.repeat(sample.shown[None, moves[:, score].argmax()], 2, axis=0)
        pair[1, place] = swapped[moves[:, score].argmax(), place]
        mean_given, mean_instead, mean_move = (
            float(values[:, score].mean()) for values in (given, instead, moves)
        )
        return Substitution(
            self.subject.score_names[score], mean_given, mean_instead, mean_move, self.rows(pair)
        )


@dataclass(frozen=True, eq=False)
class Substitution:
    """What some rows score, against what they would with ordinary values of one feature."""

    score_name: str
    mean_given: float
    mean_instead: float
    mean_move: float
    rows: Rows
    """The row that moves most, as given and then as changed."""

    @property
    def details(self) -> dict[str, float]:
        return {"mean_score": self.mean_given, "mean_score_otherwise": self.mean_instead}

    def sentence(self, instead: str) -> str:
        return (
            f" In those rows {self.score_name} averages {self.mean_given:.4g}; "
            f"with {instead} it would be {self.mean_instead:.4g}."
        )


def commonest_first(counts: Ints) -> list[int]:
    """The places of the counts that are not 0."""
    return [int(place) for place in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]


def profile_rows(subject: Subject, data: Dataset, baseline: Dataset | None = None) -> Profile:
    model, policy = subject.model, subject.policy
    features = _counted_features(model, with_unused=baseline is not None)
    bounds, reference = _bounds(subject, features), reference_trees(model)
    plan = CountingPlan(model, features, bounds, reference, policy.forbidden, policy.protected)
    profile = _profile(subject, plan, data)
    if baseline is None:
        return profile
    # Where columns are matched by position, the baseline may have the target too.
    baseline = replace(baseline, kept=tuple(data.target_names))
    bare_plan = replace(plan, reference=None, forbidden=(), protected=())
    try:
        return replace(profile, baseline=_profile(subject, bare_plan, baseline))
    except DataError as error:
        error.cite("the baseline")
        raise


def _profile(subject: Subject, plan: CountingPlan, data: Dataset) -> Profile:
    model = subject.model
    batches = iter(track(model.map_batches(partial(count_batch, plan), data), "Reading rows"))
    counts, first = next(batches)

    def scored_batches() -> Iterator[Reservoir]:
        nonlocal counts
        yield first
        for more, scored in batches:
            counts = joined(plan.n_sampled, counts, more)
            yield scored

    scored = merged(scored_batches(), plan.n_scored)
    if not counts.n_rows:
        raise DataError("the data has no rows.")
    if data.target is not None and not data.target_names:
        *before, _, last = counts.reservoir.parts
        parts = (*before, given_target(data, counts.reservoir, model.outputs), last)
        counts = replace(counts, reservoir=replace(counts.reservoir, parts=parts))
    return Profile(subject, plan, counts, outcomes_of(scored, counts.protected, data, model))


def _counted_features(model: Model, with_unused: bool) -> Ints:
    """The features that scoring needs, and those in which a blank makes the library refuse the row."""
    features, counted = model.features, model.trees.used_features
    if (counted >= features.count).any():
        derived = np.arange(features.count, features.total)
        counted = np.append(features.inputs_of(np.append(counted, derived)), derived)
    inputs = range(features.count if features.count <= _MOST_GUARDED else 0)
    guarded = [feature for feature in inputs if not features.domain(feature).accepts_blank]
    if with_unused and features.complete and features.count <= _MOST_UNUSED:
        guarded += [feature for feature in inputs if feature not in features.ignored]
    return np.union1d(counted, np.array(guarded, dtype=np.intp))


def _bounds(subject: Subject, features: Ints) -> Floats:
    """Far is 3 spans beyond the training range, or more beyond the thresholds, which are narrower."""
    bounds = np.tile(np.array([[-np.inf], [-np.inf], [np.inf], [np.inf]]), len(features))
    ranges = subject.model.training.ranges
    for slot in np.flatnonzero(~subject.is_discrete):
        feature, thresholds = int(subject.features[slot]), subject.thresholds[slot]
        if feature >= subject.model.features.count:
            continue
        if feature in ranges:
            (low, high), near, far = ranges[feature], 0, 3
            span = high - low
        elif len(thresholds) >= 3:
            (low, high), near, far = thresholds[[0, -1]], 1, 10 if len(thresholds) >= 8 else 100
            span = max(high - low, abs(low), abs(high))
        else:
            continue
        if 0 < span < np.inf:
            bounds[:, features.searchsorted(feature)] = [
                low - far * span,
                low - near * span,
                high + near * span,
                high + far * span,
            ]
    return bounds
