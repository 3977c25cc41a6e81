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
from treedump.metrics.performance import METRICS, GroundTruth, class_evaluator, off_target_reason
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
from treedump.text import listed, quoted

DEFAULT_SAMPLE = 200_000
"""Rows, of data that is not in memory already."""
_MOST_SAMPLED_SCORES = 20_000_000
_SHUFFLES_PER_TASK = 4
_BY_CLASS = {
    "auc": "the class's AUC against the rest",
    "accuracy": "the share of the class's rows that get its label",
    "log_loss": "the log loss of the class's rows",
}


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
    if options.metric is None and isinstance(model, Model) and (reason := off_target_reason(model)):
        raise UnsupportedError(
            f"{model.provenance.source}: permutation has no default metric for it, as {reason}. "
            "Choose one that fits (--metric, metric= in Python), such as auc."
        )
    experiment = _experiment(model, data, options)
    target, outputs, scores = experiment.target, experiment.outputs, experiment.scorer.baseline
    if callable(options.metric):
        chosen = function_metric(options.metric, options.higher_is_better, target, outputs, scores)
        experiment.notes.append(
            f"{'Higher' if chosen.higher_is_better else 'Lower'} {chosen.name} is better."
        )
    else:
        chosen = named_metric(options.metric, target, outputs, scores)
    shown, live, groups = _choose_groups(experiment, options.features)
    baseline, drops = chosen.evaluate(scores), _drops(experiment, groups, chosen, options)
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
        facts={"metric": chosen.name, "rows": len(target)},
    )


def measure_permutation_by_class(model: Model, data: Dataset, options: Shuffling) -> FeatureTable:
    """For each class, the drop in its own metric. The model must classify."""
    if len(model.outputs.classes) > 1:
        raise UnsupportedError(f"{model.provenance.source}: permutation by class needs a single target.")
    labels = model.outputs.classes[0]
    # Of two classes, each has the other's AUC.
    name = options.metric or ("log_loss" if len(labels) == 2 else "auc")
    if callable(name) or name not in _BY_CLASS:
        raise UsageError(f"by class, the metric is {listed(list(_BY_CLASS), 'or')}.")
    experiment = _experiment(model, data, options)
    evaluate = class_evaluator(name, GroundTruth(experiment.target, model.outputs))
    shown, live, groups = _choose_groups(experiment, options.features)
    drops = _drops(experiment, groups, ChosenMetric(name, evaluate, METRICS[name].higher_is_better), options)
    baselines = dict(zip(labels, evaluate(experiment.scorer.baseline).tolist(), strict=True))
    absent = [label for label, baseline in baselines.items() if np.isnan(baseline)]
    notes = [
        f"Each column is how far {_BY_CLASS[name]} worsens when the feature is shuffled.",
        *experiment.notes,
    ]
    return FeatureTable(
        features=shown,
        used=live,
        columns=dict(zip(labels, drops.mean(axis=1).T, strict=True)),
        idle=dict.fromkeys(absent, np.nan),
        notes=(*notes, f"No row is of the class {quoted(absent, 'or')}.") if absent else tuple(notes),
        facts={
            "method": "permutation",
            "metric": name,
            "baselines": baselines,
            "rows": len(experiment.target),
        },
    )


def _experiment(model: Model | Callable[[Any], Any], data: Dataset, options: Shuffling) -> _Experiment:
    sample, oob = options.sample, options.oob
    if data.target is None:
        raise UsageError("permutation importance needs a target.")
    if oob and (sample is not None or not isinstance(model, Model)):
        raise UsageError("oob=True needs a loaded forest and all of its training rows, with no sample.")
    if sample is None and not oob and not data.is_in_memory:
        n_outputs = model.outputs.count if isinstance(model, Model) else 1
        sample = min(DEFAULT_SAMPLE, _MOST_SAMPLED_SCORES // n_outputs)
    if isinstance(model, Model):
        return _model_experiment(model, data, sample, options.seed, oob)
    return _callable_experiment(model, data, sample, options.seed)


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
    """`score` gets an array or a sparse matrix if the rows came as one, and otherwise a DataFrame."""
    table, answers, n_given = table_with_target(data, sample, seed)
    is_array, (n_rows, n_columns) = isinstance(data.rows, np.ndarray | list), table.shape
    names = None if is_array or hasattr(table, "tocsr") else tuple(map(str, table.columns))
    every = np.arange(n_columns)
    scorer = PlainScorer(score, table.to_numpy() if is_array else table, every)
    if np.shape(scorer.baseline)[:1] != (n_rows,):
        raise DataError(
            f"for {n_rows:,} rows, the function gave scores of shape {np.shape(scorer.baseline)}."
        )
    features = Features(count=n_columns, names=names)
    return _Experiment(scorer, features, every, answers, None, _sample_notes(n_rows, n_given))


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
    chosen = (
        candidates if isinstance(candidates, Iterable) and not isinstance(candidates, str) else [candidates]
    )
    given = list(chosen.values() if isinstance(chosen, Mapping) else chosen)
    members = [_members(group, names, position_of) for group in given]
    labels = ["+".join(names[one] for one in group) for group in members]
    if isinstance(chosen, Mapping):
        labels = list(map(str, chosen))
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


def _drops(experiment: _Experiment, groups: list[Ints], chosen: ChosenMetric, options: Shuffling) -> Floats:
    """Shape (groups, repeats), or (groups, repeats, classes): how far each shuffle worsens the metric."""
    scorer, generator = experiment.scorer, np.random.default_rng(options.seed)
    donors = np.stack([generator.permutation(len(experiment.target)) for _ in range(options.repeats)])
    unshuffled = chosen.evaluate(scorer.unshuffled)
    found = np.empty((len(groups), len(donors), *np.shape(unshuffled)))

    def evaluate(shuffles: list[Shuffle], start: int, stop: int) -> None:
        for group, repeat, scores in shuffles[start:stop]:
            found[group, repeat] = chosen.evaluate(scores())

    def evaluated() -> Iterator[Shuffle]:
        for shuffles in scorer.shuffles(groups, donors):
            # Nothing is known of a user's function, so it is called from this thread alone.
            block = len(shuffles) if callable(options.metric) else _SHUFFLES_PER_TASK
            map_blocks(partial(evaluate, shuffles), len(shuffles), block)
            yield from shuffles

    deque(track(evaluated(), "Shuffling", len(groups) * len(donors)), maxlen=0)
    return np.asarray(unshuffled - found if chosen.higher_is_better else found - unshuffled)
