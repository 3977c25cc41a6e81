"""The public functions that rank features."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack, cast

from treedump.aliases import ModelSource, RowsLike, TargetLike
from treedump.api.sources import FoldRows, folds_of, model_of
from treedump.data.dataset import Dataset, dataset_of
from treedump.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from treedump.metrics.feature_table import FeatureTable
    from treedump.metrics.permutation.options import Candidates, MetricFunction
    from treedump.model import Model


class PermutationKeywords(TypedDict, total=False):
    """The keywords that are passed on to `permutation_importance`."""

    metric: str | MetricFunction | None
    higher_is_better: bool | None
    features: Candidates | None
    repeats: int
    oob: bool
    sample: int | None


def importance(
    model_or_models: ModelSource | Iterable[ModelSource],
    types: str | Iterable[str] | None = None,
    *,
    data: RowsLike | None = None,
    target: TargetLike | None = None,
    encoded: bool = False,
    seed: int = 0,
    folds: FoldRows | None = None,
    **permutation: Unpack[PermutationKeywords],
) -> pd.DataFrame:
    """Each feature's importance, in the library's own units.

    Args:
        model_or_models: One model, a list, or the result of `cross_validate` or `lightgbm.cv`.
        types: By default, all that are possible but "stored", "oob" and "holdout_gain".
        data: Rows for "shap" and "permutation", and to recompute gains and covers that the file lacks.
        encoded: Report a pipeline's encoded columns instead of its inputs.
        folds: Each model's training and test positions in `data`, unless the models record them. Each is
            measured on its own test rows.
        permutation: Keywords of `permutation_importance`.

    Returns:
        A row for each feature, in the model's order, and a column for each type. Several models are matched
        by feature name, and give the mean, `TYPE_std` and `TYPE_rank`. `.attrs` lists the types that are
        "absent", "recomputed", or averaged as "shares".

    Example:
        >>> treedump.importance("examples/credit-lightgbm.txt", "total_gain")["total_gain"].idxmax()
        'loan_amount'
    """
    from treedump.engine.compiled import one_off_job
    from treedump.metrics.importance.measure import DEFAULT_TYPES, measure

    models = folds_of(model_or_models, folds)
    if types is None:
        required, optional = [], list(DEFAULT_TYPES)
    else:
        is_list = isinstance(types, Iterable) and not isinstance(types, str)
        required, optional = list(types) if is_list else [cast(str, types)], []
    dataset = dataset_of(data, target)
    with one_off_job():
        table = measure(models, required, optional, data=dataset, encoded=encoded, seed=seed, **permutation)
    columns = {name: values for name, values in table.columns.items() if name not in table.facts["details"]}
    facts = {
        name: fact for name, fact in table.facts.items() if name not in ("details", "units", "baselines")
    }
    return _frame(replace(table, columns=columns, facts=facts), *(one.model for one in models))


def class_importance(
    model: ModelSource | Iterable[ModelSource],
    by: Literal["gain", "shap", "permutation"] = "gain",
    *,
    data: RowsLike | None = None,
    target: TargetLike | None = None,
    encoded: bool = False,
    seed: int = 0,
    folds: FoldRows | None = None,
    **permutation: Unpack[PermutationKeywords],
) -> pd.DataFrame:
    """Each feature's importance for each class. Several models, such as folds, are averaged.

    Args:
        by: "gain" divides each split's gain among the classes; each column sums to 1. "shap" is the mean
            absolute SHAP value on `data`. "permutation" is the drop in the class's own `metric`: "auc"
            against the rest, "log_loss" (the default for two classes) or "accuracy".

    Returns:
        A row for each feature and a column for each class. By gain, `.attrs["method"]` is "node_shares",
        "class_trees" or "data_shares". By permutation, `.attrs` has the "metric" and "baselines".

    Example:
        >>> treedump.class_importance("examples/iris-forest.pkl").shape
        (4, 3)
    """
    from treedump.metrics.importance.by_class import measure_by_class

    models, dataset = folds_of(model, folds), dataset_of(data, target)
    table = measure_by_class(models, by, data=dataset, encoded=encoded, seed=seed, **permutation)
    return _frame(table, *(one.model for one in models))


def plot_importance(table: pd.DataFrame, *, top: int = 20) -> Figure:
    """Draw the result of `importance` as bars, or that of `class_importance` as a heat map.

    Example:
        >>> treedump.plot_importance(treedump.importance("examples/iris-forest.pkl")).savefig("top.png")
    """
    from treedump.report.plots import table_figure

    return table_figure(table, top)


def select_features(
    model_or_models: ModelSource | Iterable[ModelSource],
    by: str | None = None,
    *,
    top: int | None = None,
    share: float | None = None,
    data: RowsLike | None = None,
    target: TargetLike | None = None,
    encoded: bool = False,
    seed: int = 0,
    folds: FoldRows | None = None,
    **permutation: Unpack[PermutationKeywords],
) -> list[str]:
    """The `top` features, or the fewest that hold a `share` of the total importance.

    Args:
        by: An importance type: by default total_gain, else prediction_change, else weight. That default
            also breaks ties.

    Returns:
        Their names, the best first. A feature that no tree reads is never chosen.

    Example:
        >>> treedump.select_features("examples/credit-lightgbm.txt", top=2)
        ['loan_amount', 'late_payments']
    """
    from treedump.metrics.importance.measure import measure
    from treedump.metrics.importance.selection import RANKINGS, ranked, usual_ranking, why_no_ranking

    if isinstance(by, int):
        raise UsageError(f"by takes an importance type. For the best {by} features, write top={by}.")
    models, dataset = folds_of(model_or_models, folds), dataset_of(data, target)
    required = [] if by is None else [by]
    table = measure(models, required, RANKINGS, data=dataset, encoded=encoded, seed=seed, **permutation)
    by = by or usual_ranking(table)
    if reason := why_no_ranking(table, by):
        raise UsageError(reason)
    return table.names(ranked(table, by, top, share))


def permutation_importance(
    model_or_callable: ModelSource | Callable[..., ArrayLike],
    data: RowsLike,
    target: TargetLike,
    *,
    metric: str | MetricFunction | None = None,
    higher_is_better: bool | None = None,
    features: Candidates | None = None,
    repeats: int = 5,
    seed: int = 0,
    oob: bool = False,
    sample: int | None = None,
) -> pd.DataFrame:
    """How far a metric worsens when each feature's values are shuffled among the rows.

    Args:
        model_or_callable: A model, or any function that scores rows.
        metric: "auc" (the default for classes), "accuracy", "log_loss", "rmse" (the default otherwise),
            "mae", "r2", a scikit-learn scorer, or a function of (target, scores).
        higher_is_better: A function's direction. By default it is found by trying the function.
        features: Shuffle only these. A list among them, or "a+b", is shuffled as one; a dict names groups.
        repeats: The shuffles of each feature.
        oob: Score each of a forest's training rows by the trees that did not see it.
        sample: The most rows to use: by default all in memory, or 200,000 of a file or Dask DataFrame.

    Returns:
        A row for each feature: `baseline`, the mean `drop` (positive is worse), `drop_std`, and
        `change_rate`, which is drop / |baseline|. `.attrs` has the "metric".

    Example:
        >>> table = treedump.permutation_importance("examples/credit.onnx", "examples/credit.csv", "default")
        >>> table["drop"].idxmax()
        'debt_ratio'
    """
    from treedump.metrics.permutation.measure import measure_permutation
    from treedump.metrics.permutation.options import Shuffling

    scorer = model_or_callable if callable(model_or_callable) else model_of(model_or_callable)
    options = Shuffling(metric, higher_is_better, features, repeats, seed, oob, sample)
    table = measure_permutation(scorer, Dataset(data, target), options)
    return table.to_frame() if callable(scorer) else _frame(table, scorer)


def _frame(table: FeatureTable, *models: Model) -> pd.DataFrame:
    from treedump.metrics.statistics import model_notes

    return replace(table, notes=(*model_notes(*models), *table.notes)).to_frame()
