"""Permutation importance: how much worse the scores get when a feature's values are shuffled among rows.

One call goes through these steps:

1. `_experiment` reads the rows and the target, and makes a *scorer*, which scores shuffled rows
   (`rescoring.py`, `sum_scorer.py`).
2. `metric_choice.py` turns the metric's name or function into one that evaluates such scores.
3. `groups.py` says which features are shuffled together.
4. `_drops` draws the shuffles, and evaluates each. Every group gets the same ones, so that its result does
   not depend on the other groups.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.engine.threads import map_blocks
from treedump.errors import DataError, UnsupportedError, UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.performance import METRICS, GroundTruth, class_evaluator, off_target_reason
from treedump.metrics.permutation.groups import choose_groups
from treedump.metrics.permutation.metric_choice import ChosenMetric, function_metric, named_metric
from treedump.metrics.permutation.oob import drawn_rows, require_bootstrap
from treedump.metrics.permutation.options import TRY_LOG_LOSS, Shuffling
from treedump.metrics.permutation.rescoring import PlainScorer, Shuffle, ShuffleScorer
from treedump.metrics.permutation.sum_scorer import SumScorer, can_sum
from treedump.metrics.samples import rows_with_target, table_with_target
from treedump.model import Model
from treedump.progress import track
from treedump.schema import Features, Floats, Ints, Outputs
from treedump.text import counted, listed, quoted

DEFAULT_SAMPLE = 200_000
"""The most rows that are drawn from data that is not in memory already."""
_MOST_SAMPLED_SCORES = 20_000_000
"""With over 100 classes, this makes the default sample smaller."""
_SHUFFLES_PER_TASK = 4
_BY_CLASS = {
    "auc": "the class's AUC against the rest",
    "accuracy": "the class's recall",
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
    """None for a callable."""
    notes: list[str]


def measure_permutation(
    model: Model | Callable[[Any], Any], data: Dataset, options: Shuffling
) -> FeatureTable:
    """The table of `permutation_importance`, with a row for each feature or group."""
    if options.metric is None and isinstance(model, Model) and (reason := off_target_reason(model)):
        raise UnsupportedError(
            f"{model.provenance.source}: permutation importance has no default metric for this model, as "
            f"{reason}. Choose one with --metric (metric= in Python), such as auc."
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
    groups = choose_groups(experiment.features, experiment.used, options.features)
    baseline, drops = chosen.evaluate(scores), _drops(experiment, groups.features, chosen, options)
    drop = drops.mean(axis=1)
    with np.errstate(divide="ignore"):
        rate = np.divide(drop, abs(baseline), out=np.zeros(len(drop)), where=drop != 0)
    columns = {"baseline": np.full(len(drop), baseline), "drop": drop, "drop_std": drops.std(axis=1)}
    return FeatureTable(
        features=groups.listed,
        used=groups.used,
        columns=columns | {"change_rate": rate},
        idle={"baseline": baseline},
        notes=tuple(experiment.notes),
        facts={"metric": chosen.name, "rows": len(target)},
    )


def measure_permutation_by_class(model: Model, data: Dataset, options: Shuffling) -> FeatureTable:
    """A table with a column for each class of a classifier: the drops in that class's own metric."""
    if len(model.outputs.classes) > 1:
        raise UnsupportedError(
            f"{model.provenance.source}: permutation importance by class needs a model with one target, and "
            f"this one has {len(model.outputs.classes)}."
        )
    labels = model.outputs.classes[0]
    # Of two classes, each has the other's AUC.
    name = options.metric or ("log_loss" if len(labels) == 2 else "auc")
    if callable(name) or name not in _BY_CLASS:
        raise UsageError(
            f"for permutation importance by class, the metric must be {listed(list(_BY_CLASS), 'or')}."
        )
    experiment = _experiment(model, data, options)
    evaluate = class_evaluator(name, GroundTruth(experiment.target, model.outputs))
    groups = choose_groups(experiment.features, experiment.used, options.features)
    drops = _drops(
        experiment, groups.features, ChosenMetric(name, evaluate, METRICS[name].higher_is_better), options
    )
    baselines = dict(zip(labels, evaluate(np.asarray(experiment.scorer.baseline)).tolist(), strict=True))
    absent = [label for label, baseline in baselines.items() if np.isnan(baseline)]
    notes = [
        f"Each column is how far {_BY_CLASS[name]} worsens when the feature is shuffled.",
        *experiment.notes,
    ]
    columns = dict(zip(labels, drops.mean(axis=1).T, strict=True))
    if absent:
        notes.append(f"No row is of the class {quoted(absent, 'or')}, so it has no result.")
    if name != "log_loss" and (unmoved := [label for label in labels if (columns[label] <= 0).all()]):
        notes.append(f"No shuffle worsens it for the class {quoted(unmoved, 'or')}. {TRY_LOG_LOSS}")
    return FeatureTable(
        features=groups.listed,
        used=groups.used,
        columns=columns,
        idle=dict.fromkeys(absent, np.nan),
        notes=tuple(notes),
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
        raise UsageError("permutation importance needs a target. Give --target (target= in Python).")
    if oob and (sample is not None or not isinstance(model, Model)):
        raise UsageError(
            "out-of-bag scoring (--oob, or oob=True in Python) needs a forest and all of its training rows. "
            "It cannot take a function as the model, or a sample."
        )
    if sample is None and not oob and not data.is_in_memory:
        n_outputs = model.outputs.count if isinstance(model, Model) else 1
        sample = min(DEFAULT_SAMPLE, _MOST_SAMPLED_SCORES // n_outputs)
    if isinstance(model, Model):
        return _model_experiment(model, data, sample, options)
    return _callable_experiment(model, data, sample, options.seed)


def _model_experiment(model: Model, data: Dataset, sample: int | None, options: Shuffling) -> _Experiment:
    model.require("score")
    if options.oob:
        require_bootstrap(model)
        if not can_sum(model):
            raise UnsupportedError(
                f"{model.provenance.source}: its leaves differ too much in size to be added up exactly out "
                "of bag. Use permutation importance on rows that training did not see."
            )
    rows, answers, n_given = rows_with_target(model, data, sample, options.seed)
    notes = _sample_notes(len(rows), n_given)
    scorer: ShuffleScorer
    if can_sum(model):
        scorer = SumScorer(model, rows, drawn_rows(model, rows) if options.oob else None)
    else:
        # `predict` computes the derived features again from the shuffled inputs.
        inputs = rows.features[rows.features < model.features.count]
        table = rows.values[:, : len(inputs)]
        scorer = PlainScorer(lambda shuffled: model.predict(Rows(shuffled, inputs)), table, inputs)
    if isinstance(scorer, SumScorer) and scorer.n_unscored:
        notes.append(
            f"Every tree was trained on {counted(scorer.n_unscored, 'row')}. Such a row scores 0 out of bag, "
            "as in scikit-learn's oob_score_."
        )
    return _Experiment(scorer, model.features, model.used_inputs, answers, model.outputs, notes)


def _callable_experiment(
    score: Callable[[Any], Any], data: Dataset, sample: int | None, seed: int
) -> _Experiment:
    """The function gets an array or a sparse matrix if the rows are one, and otherwise a DataFrame."""
    table, answers, n_given = table_with_target(data, sample, seed)
    is_array, (n_rows, n_columns) = isinstance(data.rows, np.ndarray | list), table.shape
    names = None if is_array or hasattr(table, "tocsr") else tuple(map(str, table.columns))
    every = np.arange(n_columns)
    scorer = PlainScorer(score, table.to_numpy() if is_array else table, every)
    if np.shape(scorer.baseline)[:1] != (n_rows,):
        raise DataError(
            f"the function must give a score for each of the {n_rows:,} rows, but gave an array of shape "
            f"{np.shape(scorer.baseline)}."
        )
    features = Features(count=n_columns, names=names)
    return _Experiment(scorer, features, every, answers, None, _sample_notes(n_rows, n_given))


def _sample_notes(n_used: int, n_given: int) -> list[str]:
    if n_used < 2:
        raise DataError("shuffling needs at least two rows.")
    note = f"Permutation used a random sample of {n_used:,} of the {n_given:,} rows."
    return [note] if n_used < n_given else []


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
