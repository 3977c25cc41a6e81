"""One pass over the user's rows, in constant memory: counts from all of them, and a sample to look at."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from treedump.auditing.counts import CountingPlan, RowCounts, Sample, count_batch, joined
from treedump.auditing.findings import Row
from treedump.auditing.ranges import range_limits
from treedump.auditing.reference_trees import Shares, reference_trees
from treedump.auditing.subject import Subject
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
from treedump.text import counted, percent_text

_MOST_GUARDED = 10_000
"""Past this many features, the unused ones are not searched for blanks that the library would refuse."""
_MOST_UNUSED = 200
"""In a model with more features, reading the unused ones for their PSI would shrink the sample."""
_FEWEST_IN_EXCERPT, _MOST_IN_EXCERPT, _VALUES_IN_EXCERPT = 100, 1000, 200_000


@dataclass(frozen=True, eq=False)
class Profile:
    """What the checks know of the user's rows. A feature's `place` is its column in the sample and counts."""

    subject: Subject
    plan: CountingPlan
    counts: RowCounts
    outcomes: Outcomes
    """Their scores have no columns if the model cannot give any."""
    baseline: "Profile | None" = None

    @property
    def has_target(self) -> bool:
        """Whether the rows came with their true answers."""
        return bool(self.counts.sample.target.shape[1])

    @property
    def n_scored(self) -> int:
        """How many of all the rows the model's library would score."""
        return self.counts.n_rows - self.counts.n_refused

    @property
    def sampled_rows(self) -> int | None:
        """The size of `outcomes`, if they are only a sample of the rows that can be scored."""
        n_kept = len(self.outcomes.scores)
        return n_kept if n_kept < self.n_scored else None

    @cached_property
    def scored(self) -> Sample:
        """The rows of the sample that the model's library would score."""
        sample = self.counts.sample
        return sample if sample.is_scored.all() else sample[sample.is_scored]

    @cached_property
    def shares(self) -> Shares:
        """How the rows and the training rows divide at the upper splits. It needs `plan.reference`."""
        assert self.plan.reference is not None
        return self.plan.reference.shares(self.counts.flows)

    def rows(self, values: Floats) -> Rows:
        """Values with the sample's columns, as rows for the model."""
        return Rows(values, self.plan.features)

    def excerpt(self) -> Dataset | None:
        """Some scored rows with their target, for the charts of a page."""
        n_rows = np.clip(
            _VALUES_IN_EXCERPT // max(len(self.plan.features), 1), _FEWEST_IN_EXCERPT, _MOST_IN_EXCERPT
        )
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
        """A count of rows for a message, such as "30 of the 1,000 rows (3.0%)"."""
        n_all = self.counts.n_rows
        return f"{n_rows:,} of the {counted(n_all, 'row')} ({percent_text(n_rows / n_all)})"

    def example(self, is_affected: Flags, rank: int) -> tuple[Row, ...]:
        """The first affected row of the sample, as evidence. There is none if `rank` is past `most_shown`."""
        if rank >= self.subject.most_shown:
            return ()
        return self.subject.evidence(self.rows(self.counts.sample[np.flatnonzero(is_affected)[:1]].shown))


def commonest_first(counts: Ints) -> list[int]:
    """The positions of the counts that are not 0, the largest first."""
    return [int(place) for place in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]


def profile_rows(subject: Subject, data: Dataset, baseline: Dataset | None = None) -> Profile:
    """Read the data, and then the baseline if there is one, a batch at a time."""
    model, policy = subject.model, subject.policy
    features = _counted_features(model, with_unused=baseline is not None)
    limits, reference = range_limits(subject, features), reference_trees(model)
    plan = CountingPlan(model, features, limits, reference, policy.forbidden, policy.protected)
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
        target = given_target(data, counts.reservoir, model.outputs)
        parts = tuple(vars(replace(Sample(*counts.reservoir.parts), target=target)).values())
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
