"""Permutation importance: how much worse the scores get when a feature's values are shuffled among rows."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.data.batches import is_path
from treedump.data.cluster import is_dask_frame
from treedump.data.columns import find_columns
from treedump.engine.threads import map_blocks
from treedump.errors import DataError, UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.labelled import labelled_rows, labelled_table
from treedump.metrics.performance import METRICS
from treedump.metrics.permutation.metric_choice import MetricFunction, Verdicts, function_metric, named_metric
from treedump.metrics.permutation.oob import drawn_rows, require_bootstrap
from treedump.metrics.permutation.rescoring import PlainRescorer, Rescorer, SumRescorer, Trial, model_rescorer
from treedump.metrics.statistics import check_choice
from treedump.model import Model
from treedump.parsers.load import load
from treedump.progress import track
from treedump.schema import Features, Floats, Ints, Outputs

_Group: TypeAlias = str | int | Iterable[str | int]
Candidates: TypeAlias = Iterable[_Group] | Mapping[str, _Group]

DEFAULT_SAMPLE = 200_000
"""Rows, of data that is not in memory already."""
_TRIALS_PER_TASK = 4


class _Subject(NamedTuple):
    """A model or a callable, with its rows."""

    rescorer: Rescorer
    features: Features
    used: Ints
    """The features that can change a score."""
    target: NDArray[Any]
    outputs: Outputs | None
    notes: list[str]


def permutation_importance(
    model_or_callable: Model | Callable[[Any], Any],
    data: Any,
    target: Any,
    *,
    metric: str | MetricFunction | None = None,
    higher_is_better: bool | None = None,
    features: Candidates | None = None,
    repeats: int = 5,
    seed: int = 0,
    oob: bool = False,
    sample: int | None = None,
) -> pd.DataFrame:
    """Score the rows, shuffle one feature, and score them again.

    Gives a row per feature: `baseline`, `drop` (the mean over `repeats`; positive means worse), `drop_std`,
    and `change_rate` (`drop / |baseline|`). `.attrs` has the `metric` and `notes`.

    `target` is a column's name, or values. `metric` is "auc" (the default for classes), "accuracy",
    "log_loss", "rmse" (the default otherwise), "mae", "r2", or a function of (target, scores), whose
    direction is found by trying it unless `higher_is_better` is given. `features` limits the work to some
    names; a list of names among them, or "a+b", is shuffled as one, and a dict names such groups.
    `oob=True` scores each training row of a forest by the trees that did not draw it. `sample` is the most
    rows to use: by default all that are in memory, or 200,000 of a file, folder or Dask DataFrame.
    """
    scorer = model_or_callable
    if not callable(scorer) and not isinstance(scorer, Model):
        scorer = load(scorer)
    _check_arguments(metric, higher_is_better, repeats, seed, sample)
    if oob and (sample is not None or not isinstance(scorer, Model)):
        raise UsageError("oob=True needs a loaded forest and all of its training rows, with no sample.")
    if sample is None and not oob and (is_path(data) or is_dask_frame(data)):
        sample = DEFAULT_SAMPLE
    if isinstance(scorer, Model):
        subject = _model_subject(scorer, data, target, sample, seed, oob)
    else:
        subject = _callable_subject(scorer, data, target, sample, seed)
    scores = subject.rescorer.baseline
    if callable(metric):
        verdicts = function_metric(metric, higher_is_better, subject.target, subject.outputs, scores)
        subject.notes.append(
            f"{'Higher' if verdicts.higher_is_better else 'Lower'} {verdicts.name} is better."
        )
    else:
        verdicts = named_metric(metric, subject.target, subject.outputs, scores)

    shown, live, groups = _choose_groups(subject, features)
    generator = np.random.default_rng(seed)
    donors = np.stack([generator.permutation(len(subject.target)) for _ in range(repeats)])
    baseline, unshuffled = verdicts.of(scores), verdicts.of(subject.rescorer.unshuffled)
    # Nothing is known of a user's function, so it is called from this thread alone.
    found = _judge_trials(subject.rescorer, groups, donors, verdicts, in_threads=not callable(metric))
    drops = unshuffled - found if verdicts.higher_is_better else found - unshuffled
    drop = drops.mean(axis=1)
    with np.errstate(divide="ignore"):
        rate = np.divide(drop, abs(baseline), out=np.zeros(len(drop)), where=drop != 0)
    columns = {"baseline": np.full(len(drop), baseline), "drop": drop, "drop_std": drops.std(axis=1)}
    return FeatureTable(
        features=shown,
        used=live,
        columns=columns | {"change_rate": rate},
        idle={"baseline": baseline},
        notes=tuple(subject.notes),
        facts={"metric": verdicts.name, "rows": len(subject.target)},
    ).to_frame()


def _check_arguments(
    metric: object, direction: bool | None, repeats: int, seed: int, sample: int | None
) -> None:
    if metric is not None and not callable(metric):
        check_choice("a metric", metric, list(METRICS))
    if direction is not None and not callable(metric):
        raise UsageError("higher_is_better is for a function; the named metrics have their own directions.")
    for name, value, least in (("repeats", repeats, 1), ("seed", seed, 0), ("sample", sample, 2)):
        if (name, value) != ("sample", None) and not (isinstance(value, Integral) and int(value) >= least):
            raise UsageError(f"{name} must be a whole number from {least} up, not {value!r}.")


def _model_subject(
    model: Model, data: Any, target: Any, sample: int | None, seed: int, oob: bool
) -> _Subject:
    model.require("score")
    if oob:
        require_bootstrap(model)
    rows, answers, n_given = labelled_rows(model, data, target, sample, seed)
    notes = _sample_notes(len(rows), n_given)
    rescorer = SumRescorer(model, rows, drawn_rows(model, rows)) if oob else model_rescorer(model, rows)
    if isinstance(rescorer, SumRescorer) and rescorer.n_unscored:
        notes.append(
            f"{rescorer.n_unscored:,} rows were drawn by every tree; they score 0, as in oob_score_."
        )
    return _Subject(rescorer, model.features, model.trees.used_features, answers, model.outputs, notes)


def _callable_subject(
    score: Callable[[Any], Any], data: Any, target: Any, sample: int | None, seed: int
) -> _Subject:
    """It is called with an array if it was given one, and otherwise with a DataFrame."""
    table, answers, n_given = labelled_table(data, target, sample, seed)
    is_array = isinstance(data, np.ndarray | list) or hasattr(data, "tocsr")
    features = Features(count=table.shape[1], names=None if is_array else tuple(map(str, table.columns)))
    every = np.arange(features.count)
    rescorer = PlainRescorer(score, table.to_numpy() if is_array else table, every)
    if np.shape(rescorer.baseline)[:1] != (len(table),):
        raise DataError(
            f"for {len(table):,} rows, the function gave scores of shape {np.shape(rescorer.baseline)}."
        )
    return _Subject(rescorer, features, every, answers, None, _sample_notes(len(table), n_given))


def _sample_notes(n_used: int, n_given: int) -> list[str]:
    if n_used < 2:
        raise DataError("shuffling needs at least two rows.")
    return [f"Permutation used a random sample of {n_used:,} of the {n_given:,} rows."] * (n_used < n_given)


def _choose_groups(subject: _Subject, candidates: Candidates | None) -> tuple[Features, Ints, list[Ints]]:
    """The result's rows, those of them that can change a score, and the used features of each of those."""
    if candidates is None:
        return subject.features, subject.used, list(subject.used[:, None])
    names = subject.features.all_names()
    position_of = {name: position for position, name in enumerate(names)}
    listed = [candidates] if isinstance(candidates, str | int) else candidates
    given = list(listed.values() if isinstance(listed, Mapping) else listed)
    members = [_members(group, names, position_of) for group in given]
    labels = ["+".join(names[one] for one in group) for group in members]
    if isinstance(listed, Mapping):
        labels = list(map(str, listed))
    if not members or not all(members):
        raise UsageError("features must name at least one feature, and so must each group.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise UsageError(f"features lists {repeated[0]!r} twice.")
    used = set(subject.used.tolist())
    groups = [np.array(sorted(used.intersection(group)), dtype=np.intp) for group in members]
    live = np.flatnonzero([len(group) for group in groups])
    return Features(count=len(labels), names=tuple(labels)), live, [groups[one] for one in live]


def _members(group: _Group, names: list[str], position_of: dict[str, int]) -> list[int]:
    if isinstance(group, str):
        group = [group] if group in position_of else group.split("+")
    members = []
    for one in group if isinstance(group, Iterable) else [group]:
        position = position_of.get(str(one))
        if position is None and isinstance(one, Integral) and 0 <= int(one) < len(names):
            position = int(one)
        if position is None and (position := find_columns(names, [str(one)])[0]) is None:
            raise UsageError(f"there is no feature {one!r}. The first are {', '.join(map(repr, names[:6]))}.")
        members.append(position)
    return members


def _judge_trials(
    rescorer: Rescorer, groups: list[Ints], donors: Ints, verdicts: Verdicts, in_threads: bool
) -> Floats:
    """Shape (groups, repeats): the metric with each group shuffled."""
    found = np.empty((len(groups), len(donors)))

    def judge(trials: list[Trial], start: int, stop: int) -> None:
        for group, repeat, scores in trials[start:stop]:
            found[group, repeat] = verdicts.of(scores())

    def judged() -> Iterator[Trial]:
        for trials in rescorer.trials(groups, donors):
            map_blocks(partial(judge, trials), len(trials), _TRIALS_PER_TASK if in_threads else len(trials))
            yield from trials

    deque(track(judged(), "Shuffling", found.size), maxlen=0)
    return found
