"""Permutation importance: how much worse the scores get when a feature's values are shuffled among rows."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.data.columns import find_columns
from treedump.data.dataset import Dataset
from treedump.engine.threads import map_blocks
from treedump.errors import DataError, UnsupportedError, UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.permutation.metric_choice import ChosenMetric, function_metric, named_metric
from treedump.metrics.permutation.oob import drawn_rows, require_bootstrap
from treedump.metrics.permutation.options import Candidates, Group, Shuffling
from treedump.metrics.permutation.rescoring import (
    PlainScorer,
    Shuffle,
    ShuffleScorer,
    SumScorer,
    can_sum,
    model_scorer,
)
from treedump.metrics.samples import rows_with_target, table_with_target
from treedump.model import Model
from treedump.progress import track
from treedump.schema import Features, Floats, Ints, Outputs
from treedump.text import quoted

DEFAULT_SAMPLE = 200_000
"""Rows, of data that is not in memory already."""
_SHUFFLES_PER_TASK = 4


class _Experiment(NamedTuple):
    """A model or a callable, with its rows."""

    scorer: ShuffleScorer
    features: Features
    used: Ints
    """The features that can change a score."""
    target: NDArray[Any]
    outputs: Outputs | None
    notes: list[str]


def measure_permutation(
    model: Model | Callable[[Any], Any], data: Dataset, options: Shuffling
) -> FeatureTable:
    """`permutation_importance` on plain arrays."""
    metric, sample, seed, oob = options.metric, options.sample, options.seed, options.oob
    if data.target is None:
        raise UsageError("permutation importance needs a target.")
    if oob and (sample is not None or not isinstance(model, Model)):
        raise UsageError("oob=True needs a loaded forest and all of its training rows, with no sample.")
    if sample is None and not oob and not data.is_in_memory:
        sample = DEFAULT_SAMPLE
    if isinstance(model, Model):
        experiment = _model_experiment(model, data, sample, seed, oob)
    else:
        experiment = _callable_experiment(model, data, sample, seed)
    scores = experiment.scorer.baseline
    if callable(metric):
        chosen = function_metric(
            metric, options.higher_is_better, experiment.target, experiment.outputs, scores
        )
        experiment.notes.append(
            f"{'Higher' if chosen.higher_is_better else 'Lower'} {chosen.name} is better."
        )
    else:
        chosen = named_metric(metric, experiment.target, experiment.outputs, scores)

    shown, live, groups = _choose_groups(experiment, options.features)
    generator = np.random.default_rng(seed)
    donors = np.stack([generator.permutation(len(experiment.target)) for _ in range(options.repeats)])
    baseline, unshuffled = chosen.evaluate(scores), chosen.evaluate(experiment.scorer.unshuffled)
    # Nothing is known of a user's function, so it is called from this thread alone.
    found = _evaluate_shuffles(experiment.scorer, groups, donors, chosen, in_threads=not callable(metric))
    drops = unshuffled - found if chosen.higher_is_better else found - unshuffled
    drop = drops.mean(axis=1)
    with np.errstate(divide="ignore"):
        rate = np.divide(drop, abs(baseline), out=np.zeros(len(drop)), where=drop != 0)
    columns = {"baseline": np.full(len(drop), baseline), "drop": drop, "drop_std": drops.std(axis=1)}
    return FeatureTable(
        features=shown,
        used=live,
        columns=columns | {"change_rate": rate},
        idle={"baseline": baseline},
        notes=tuple(experiment.notes),
        facts={"metric": chosen.name, "rows": len(experiment.target)},
    )


def _model_experiment(model: Model, data: Dataset, sample: int | None, seed: int, oob: bool) -> _Experiment:
    model.require("score")
    if oob:
        require_bootstrap(model)
        if not can_sum(model):
            raise UnsupportedError(
                f"{model.provenance.source}: its leaves differ too much in size for oob=True."
            )
    rows, answers, n_given = rows_with_target(model, data, sample, seed)
    notes = _sample_notes(len(rows), n_given)
    scorer = SumScorer(model, rows, drawn_rows(model, rows)) if oob else model_scorer(model, rows)
    if isinstance(scorer, SumScorer) and scorer.n_unscored:
        notes.append(f"{scorer.n_unscored:,} rows were drawn by every tree; they score 0, as in oob_score_.")
    return _Experiment(scorer, model.features, model.used_inputs, answers, model.outputs, notes)


def _callable_experiment(
    score: Callable[[Any], Any], data: Dataset, sample: int | None, seed: int
) -> _Experiment:
    """`score` is called with an array if the rows came as one, and otherwise with a DataFrame."""
    table, answers, n_given = table_with_target(data, sample, seed)
    is_array = isinstance(data.rows, np.ndarray | list) or hasattr(data.rows, "tocsr")
    features = Features(count=table.shape[1], names=None if is_array else tuple(map(str, table.columns)))
    every = np.arange(features.count)
    scorer = PlainScorer(score, table.to_numpy() if is_array else table, every)
    if np.shape(scorer.baseline)[:1] != (len(table),):
        raise DataError(
            f"for {len(table):,} rows, the function gave scores of shape {np.shape(scorer.baseline)}."
        )
    return _Experiment(scorer, features, every, answers, None, _sample_notes(len(table), n_given))


def _sample_notes(n_used: int, n_given: int) -> list[str]:
    if n_used < 2:
        raise DataError("shuffling needs at least two rows.")
    note = f"Permutation used a random sample of {n_used:,} of the {n_given:,} rows."
    return [note] if n_used < n_given else []


def _choose_groups(
    experiment: _Experiment, candidates: Candidates | None
) -> tuple[Features, Ints, list[Ints]]:
    """The result's rows, those of them that can change a score, and the used features of each of those."""
    if candidates is None:
        return experiment.features, experiment.used, list(experiment.used[:, None])
    names = experiment.features.all_names()
    position_of = {name: position for position, name in enumerate(names)}
    listed = (
        candidates if isinstance(candidates, Iterable) and not isinstance(candidates, str) else [candidates]
    )
    given = list(listed.values() if isinstance(listed, Mapping) else listed)
    members = [_members(group, names, position_of) for group in given]
    labels = ["+".join(names[one] for one in group) for group in members]
    if isinstance(listed, Mapping):
        labels = list(map(str, listed))
    if not members or not all(members):
        raise UsageError("features must name at least one feature, and so must each group.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise UsageError(f"features lists {repeated[0]!r} twice.")
    used = set(experiment.used.tolist())
    groups = [np.array(sorted(used.intersection(group)), dtype=np.intp) for group in members]
    live = np.flatnonzero([len(group) for group in groups])
    return Features(count=len(labels), names=tuple(labels)), live, [groups[one] for one in live]


def _members(group: Group, names: list[str], position_of: dict[str, int]) -> list[int]:
    if isinstance(group, str):
        group = [group] if group in position_of else group.split("+")
    members = []
    for one in group if isinstance(group, Iterable) else [group]:
        position = position_of.get(str(one))
        if position is None and isinstance(one, Integral) and 0 <= int(one) < len(names):
            position = int(one)
        if position is None and (position := find_columns(names, [str(one)])[0]) is None:
            raise UsageError(f"there is no feature {one!r}. There are {quoted(names)}.")
        members.append(position)
    return members


def _evaluate_shuffles(
    scorer: ShuffleScorer, groups: list[Ints], donors: Ints, chosen: ChosenMetric, in_threads: bool
) -> Floats:
    """Shape (groups, repeats): the metric with each group shuffled."""
    found = np.empty((len(groups), len(donors)))

    def evaluate(shuffles: list[Shuffle], start: int, stop: int) -> None:
        for group, repeat, scores in shuffles[start:stop]:
            found[group, repeat] = chosen.evaluate(scores())

    def evaluated() -> Iterator[Shuffle]:
        for shuffles in scorer.shuffles(groups, donors):
            map_blocks(
                partial(evaluate, shuffles),
                len(shuffles),
                _SHUFFLES_PER_TASK if in_threads else len(shuffles),
            )
            yield from shuffles

    deque(track(evaluated(), "Shuffling", found.size), maxlen=0)
    return found
