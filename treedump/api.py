"""The public functions. Here a path becomes a `Model`, and rows and a target become a `Dataset`.

Each function imports its work when it is called, so that no job pays for another's libraries.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union

from treedump.data.dataset import Dataset
from treedump.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

    from treedump.auditing.findings import Report
    from treedump.auditing.policy import PolicySource
    from treedump.comparison.changes import Diff
    from treedump.metrics.feature_table import FeatureTable
    from treedump.metrics.permutation.options import Candidates, MetricFunction
    from treedump.model import Fold, Model
    from treedump.schema import Label
    from treedump.schema.thresholds import Inputs
    from treedump.solver.advice.counterfactuals import Counterfactuals
    from treedump.solver.bounds import Extreme, ScoreRange
    from treedump.space.within import Within

ModelSource: TypeAlias = Union["Model", str, os.PathLike[str]]
"""A model, or the path of its file. Anything else that `load` takes works too."""


def importance(
    model_or_models: ModelSource | Iterable[ModelSource],
    types: str | Iterable[str] | None = None,
    *,
    data: Any = None,
    target: Any = None,
    encoded: bool = False,
    seed: int = 0,
    folds: Iterable[tuple[Sequence[int], Sequence[int]]] | None = None,
    **permutation: Any,
) -> pd.DataFrame:
    """A row for each feature, unused ones too, and a column for each type, in the library's own units.

    `types` is a name or a list. None gives all that the file and the data allow, except "stored", "oob" and
    "holdout_gain", which are right only on particular rows. A type that is named and cannot be
    computed is an error. `encoded` reports a pipeline's encoded columns instead of its inputs.
    Further keywords, such as `metric` and `repeats`, go to `permutation_importance`.

    Several models are matched by feature name. Each type is then their mean, with its standard
    deviation in `TYPE_std` and the mean's rank in `TYPE_rank`. The result of `cross_validate` or
    `lightgbm.cv` is several models. Each is measured on its own test rows of `data`, if the result has
    their indices, or if `folds` gives the training and test positions for each.

    `.attrs` holds "notes" for people, and the lists of types that are "absent" and "recomputed".
    """
    from treedump.metrics.importance.measure import DEFAULT_TYPES, measure

    models = _folds(model_or_models, folds)
    is_list = isinstance(types, Iterable) and not isinstance(types, str)
    required: list[Any] = [] if types is None else list(types) if is_list else [types]
    optional = DEFAULT_TYPES if types is None else ()
    dataset = dataset_of(data, target)
    table = measure(models, required, optional, data=dataset, encoded=encoded, seed=seed, **permutation)
    columns = {name: values for name, values in table.columns.items() if name not in table.facts["details"]}
    facts = {name: fact for name, fact in table.facts.items() if name not in ("details", "units")}
    return _frame(replace(table, columns=columns, facts=facts), *(one.model for one in models))


def class_importance(
    model: ModelSource,
    by: Literal["gain", "shap", "permutation"] = "gain",
    *,
    data: Any = None,
    target: Any = None,
    encoded: bool = False,
    **permutation: Any,
) -> pd.DataFrame:
    """A row for each feature and a column for each class label.

    By "gain", a split's gain is divided among the classes, summed by feature over all trees, and scaled so
    that each column sums to 1. `.attrs["method"]` says how it was divided: "node_shares", by the class shares
    that the file stores for the node; "class_trees", to the class that the tree scores; or, for a file with
    neither, "data_shares", by the classes in `target` of the rows of `data` that reach the node.

    By "shap", it is the mean size, over the rows of `data`, of the feature's SHAP values for the class.

    By "permutation", it is how far the class's own `metric` worsens when the feature is shuffled: "auc"
    against the rest (the default), or the "log_loss" (the default for two classes) or "accuracy" of the
    class's rows. Further keywords are those of `permutation_importance`, and `.attrs` has the "baselines".

    Example:
        treedump.class_importance("iris-forest.pkl", "permutation", data="iris.csv", target="species")
    """
    from treedump.metrics.importance.by_class import measure_by_class

    model, dataset = _model(model), dataset_of(data, target)
    return _frame(measure_by_class(model, by, data=dataset, encoded=encoded, **permutation), model)


def select_features(
    model_or_models: ModelSource | Iterable[ModelSource],
    by: str | None = None,
    *,
    top: int | None = None,
    share: float | None = None,
    **options: Any,
) -> list[str]:
    """The names of the `top` features, or of the fewest that hold a `share` of the total, the best first.

    `by` is an importance type: by default total_gain, or else prediction_change, or else weight. A
    feature that no tree reads is never chosen. `options` are those of `importance`, such as `data`.
    """
    from treedump.metrics.importance.measure import measure
    from treedump.metrics.importance.selection import RANKINGS, leaders, strength, usual_ranking

    data = dataset_of(options.pop("data", None), options.pop("target", None))
    required, optional = ((), RANKINGS) if by is None else ([by], ())
    models = _folds(model_or_models, options.pop("folds", None))
    table = measure(models, required, optional, data=data, **options)
    return table.names(leaders(strength(table, by or usual_ranking(table)), top, share))


def interactions(
    model: ModelSource,
    *,
    order: int = 2,
    by: Literal["gain", "count", "shap"] | None = None,
    top: int | None = None,
    data: Any = None,
) -> pd.DataFrame:
    """Pairs (`order` 2) or triples (3) of features, the strongest first.

    Each split is credited to its own feature together with the nearest other one or two above it.
    `count` is the number of such splits and `gain` the sum of their gains. The ranking is by gain where
    the file has gains or `data` can recompute them, and otherwise by count.

    `by="shap"` ranks pairs by `shap` instead: the mean size of their SHAP interaction on the rows of `data`.
    It is 0 for features whose effects only add up.
    """
    from treedump.metrics.interactions import list_interactions

    model = _model(model)
    return list_interactions(model, order=order, by=by, top=top, data=dataset_of(data)).to_frame(model)


def rules(
    model: ModelSource, *, top: int = 20, max_conditions: int = 3, min_support: float = 0.01, data: Any = None
) -> pd.DataFrame:
    """The strongest paths, each as a `rule` in words that selects exactly the rows that reach its `node`.

    `support` is the share of `data`, or else of the training rows, that the rule selects. `effect` is how far
    its tree's raw `output` there lies from the mean for all training rows. Rules are ranked by
    support * effect ** 2, and of rules that differ only in their thresholds the strongest is kept.
    `tree` and `node` are numbered as in `Model.nodes`. `brief` is the rule as people are shown it, and
    `.attrs["legend"]` says how to read that.
    """
    from treedump.metrics.rules import list_rules

    model, dataset = _model(model), dataset_of(data)
    found = list_rules(model, top=top, max_conditions=max_conditions, min_support=min_support, data=dataset)
    return found.to_frame(model)


def permutation_importance(
    model_or_callable: ModelSource | Callable[[Any], Any],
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
    "log_loss", "rmse" (the default otherwise), "mae", "r2", one of scikit-learn's metric functions or
    scorers, or a function of (target, scores), whose direction is found by trying it unless
    `higher_is_better` is given. `features` limits the work to some names; a list of names among them, or
    "a+b", is shuffled as one, and a dict names such groups.
    `oob=True` scores each training row of a forest by the trees that did not draw it. `sample` is the most
    rows to use: by default all that are in memory, or 200,000 of a file, folder or Dask DataFrame.
    """
    from treedump.metrics.permutation.measure import measure_permutation
    from treedump.metrics.permutation.options import Shuffling

    scorer = model_or_callable if callable(model_or_callable) else _model(model_or_callable)
    options = Shuffling(metric, higher_is_better, features, repeats, seed, oob, sample)
    table = measure_permutation(scorer, Dataset(data, target), options)
    return table.to_frame() if callable(scorer) else _frame(table, scorer)


def diff(
    a: ModelSource,
    b: ModelSource,
    *,
    data: Any = None,
    target: Any = None,
    policy: PolicySource = None,
    inputs: Inputs | None = None,
    seconds: float = 10,
) -> Diff:
    """Is `b` the same model as `a`, whatever their formats, and if not, what changed?

    `.verdict` is "same" if that is proved for every input that both accept; "different" if `.rows` show
    it; and otherwise "unknown". `inputs` narrows the question to "float32" values, or to "decimal" numbers
    of up to six digits. With `data`, `.movement` says how far its scores move and which labels flip.
    `.gap` is the largest difference of any score, as for `largest_move`; its search takes up to `seconds`.
    With a `target` too, `.performance` holds both models' figures and the uncertainty of their differences,
    and `.swaps` the outcomes of the rows that flip. Of a `policy`, the threshold, the favourable decision
    and the protected columns are used.

    Example:
        treedump.diff("champion.pkl", "challenger.cbm", data="loans.csv", target="default").performance["auc"]
    """
    from treedump.auditing.policy import read_policy
    from treedump.comparison.challenge import Terms
    from treedump.comparison.changes import diff_models

    if policy is not None and data is None:
        raise UsageError("a policy is for comparing decisions on rows: give --data (data= in Python).")
    given = read_policy(policy)
    terms = Terms(
        threshold=given.threshold,
        favourable=given.favourable,
        protected=given.protected,
        bands=given.bands,
        unapplied=given.audit_rules,
        files=given.evidence(),
    )
    return diff_models(_model(a), _model(b), dataset_of(data, target), inputs, terms, seconds)


def audit(
    model: ModelSource,
    *,
    data: Any = None,
    target: Any = None,
    baseline: Any = None,
    policy: PolicySource = None,
) -> Report:
    """Check a model for what a reviewer should know before signing it off.

    Args:
        model: A `Model`, or anything that `load` takes.
        data: Recent rows, in any form that `predict` takes. A file or folder is read in batches.
        target: The name of the column with the true answers, or the answers themselves.
        baseline: Earlier rows, such as the training rows, against which `.stability` is measured.
        policy: A TOML file or a dict, with entries such as `forbidden`, `monotone`, `protected`, `threshold`
            and `minimum`.

    `.verdict` is "pass", "review", "incomplete" or "fail", and `.findings` say why. `.performance` is a dict
    of figures, `.groups` a DataFrame by protected group, and `.stability` a DataFrame by feature.

    Example:
        treedump.audit("model.txt", data="loans.csv", target="default", policy={"protected": ["sex"]}).groups
    """
    from treedump.auditing.audit import run_checks
    from treedump.auditing.policy import read_policy

    if baseline is not None and data is None:
        raise UsageError("a baseline needs recent rows to compare with: give --data (data= in Python).")
    dataset, demands = dataset_of(data, target), read_policy(policy)
    return run_checks(_model(model), dataset, demands, dataset_of(baseline))


def score_range(
    model: ModelSource,
    *,
    within: Within | None = None,
    output: Literal["score", "raw"] = "score",
    label: Label | None = None,
    seconds: float = 10,
) -> ScoreRange:
    """The lowest and the highest score that any input gets.

    Args:
        within: Closed ranges or lists of values, such as `{"age": (18, 25), "housing": ["rent"]}`. A feature
            that it names is never blank. Any other may be, if the model accepts that.
        output: "score", or "raw" for the output before the link.
        label: The class or output that is meant; by default the last.
        seconds: When to stop searching, and give the best that was found.

    Returns:
        `.low` and `.high`. Each has the value `found`, `rows` that give it, a `bound` that no input passes,
        and `proved`, which says that the two meet to 1e-4.

    Example:
        treedump.score_range("examples/credit-lightgbm.txt", within={"age": (18, 25)}).high.found
    """
    from treedump.solver.bounds import chosen_score, find_score_range

    return find_score_range(chosen_score(_model(model), output, label), within, seconds)


def largest_move(
    model: ModelSource,
    feature: str | int,
    *,
    within: Within | None = None,
    output: Literal["score", "raw"] = "score",
    label: Label | None = None,
    seconds: float = 10,
) -> Extreme:
    """The largest difference in score between two inputs that differ in `feature` alone.

    The options are those of `score_range`. The result has `found`, `bound` and `proved` as there, and the
    two `rows`, of which the second scores higher.

    Example:
        treedump.largest_move("examples/credit-forest.pkl", "sex").found
    """
    from treedump.solver.bounds import chosen_score, find_largest_move

    return find_largest_move(chosen_score(_model(model), output, label), feature, within, seconds)


def counterfactual(
    model: ModelSource,
    rows: Any,
    *,
    threshold: float | None = None,
    label: Label | None = None,
    frozen: Collection[str | int] = (),
    directions: Mapping[str, Literal["increasing", "decreasing"]] | None = None,
    within: Within | None = None,
    data: Any = None,
    scales: Mapping[str, float] | None = None,
    steps: Mapping[str, float] | None = None,
    cost: Literal["distance", "count"] = "distance",
    answers: int = 1,
    seconds: float = 10,
) -> Counterfactuals:
    """For each row, the least change that gets it another decision. A blank stays blank.

    Args:
        threshold: Cross this score, of the last class or of `label`, in place of the model's own decision.
        frozen: Features that must not change.
        directions: Features that may change one way only.
        within: The values that a feature may change to, as for `score_range`.
        data: Real rows. New values then stay within their ranges and labels.
        scales: By feature, the change that costs 1. By default that is the standard deviation in `data`, or
            else that of the model's thresholds. A change of label costs 1 / scale, and by default 1.
        steps: By feature, what a new value must be a multiple of; 0 allows any number. By default that is
            the last decimal place that `data` uses, or else 0.
        cost: "distance" is the sum of |change| / scale, and "count" the number of changed features.
        answers: The most answers for a row. None of them changes all the features that an earlier one does.
        seconds: When to stop searching for one row, and give the best that was found.

    Returns:
        `.rows`, a DataFrame with the index of `rows`, and for each of them `.cost`, `.changes`, and
        `.proved`, which says that nothing cheaper exists. A row without an answer has an infinite cost.

    Example:
        loans = pandas.read_csv("examples/credit.csv")
        treedump.counterfactual("examples/credit-lightgbm.txt", loans[:3], data=loans, frozen=["age"]).changes
    """
    from treedump.metrics.label_texts import with_label_texts
    from treedump.solver.advice.costs import Rules
    from treedump.solver.advice.counterfactuals import Adviser, counterfactuals
    from treedump.solver.advice.decisions import boundary_of

    rules = Rules(
        frozen=frozen, directions=directions or {}, within=within, scales=scales or {}, steps=steps or {}
    )
    boundary = boundary_of(with_label_texts(_model(model), dataset_of(data)), threshold, label)
    adviser = Adviser(boundary, rules, dataset_of(data), cost=cost, answers=answers, seconds=seconds)
    return counterfactuals(adviser, Dataset(rows))


def dataset_of(data: Any, target: Any = None) -> Dataset | None:
    """The arguments `data` and `target` as one, or None if no rows were given."""
    if data is None and target is not None:
        raise UsageError("a target needs data: give its rows with --data (data= in Python).")
    return data if data is None or isinstance(data, Dataset) else Dataset(data, target)


def _model(source: ModelSource) -> Model:
    from treedump.parsers.load import load

    return load(source)


def _folds(
    given: ModelSource | Iterable[ModelSource], splits: Iterable[tuple[Sequence[int], Sequence[int]]] | None
) -> list[Fold]:
    from treedump.parsers.load import load_folds

    # Paths, open files and live forests are iterable too, and each is one model.
    is_one = isinstance(given, str | bytes | bytearray | memoryview | dict) or hasattr(given, "read")
    is_several = isinstance(given, Iterable) and not is_one and not hasattr(given, "fit")
    sources: Any = given if is_several else [given]
    if not (models := [fold for source in sources for fold in load_folds(source)]):
        raise UsageError("give a model, or a list of at least one.")
    if splits is None:
        return models
    from treedump.metrics.importance.folds import with_rows

    return with_rows(models, splits)


def _frame(table: FeatureTable, *models: Model) -> pd.DataFrame:
    from treedump.metrics.statistics import model_notes

    return replace(table, notes=(*model_notes(*models), *table.notes)).to_frame()
