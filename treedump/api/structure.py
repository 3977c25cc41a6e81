"""The public functions that show how the trees are built: interactions, rules, and one tree as a picture."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from treedump.aliases import ModelSource, RowsLike, TargetLike
from treedump.api.sources import model_of
from treedump.data.dataset import dataset_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def interactions(
    model: ModelSource,
    *,
    order: int = 2,
    by: Literal["gain", "count", "shap"] | None = None,
    top: int | None = None,
    data: RowsLike | None = None,
) -> pd.DataFrame:
    """The pairs (`order` 2) or triples (3) of features that act together, the strongest first.

    Args:
        by: "gain" (the default, if gains are known) and "count" credit each split to its feature and the
            nearest others above it. "shap" is a pair's mean absolute SHAP interaction on `data`.

    Returns:
        A row for each: `feature_1`, `feature_2`, perhaps `feature_3`, and `gain` and `count`, or `shap`.

    Example:
        >>> treedump.interactions("examples/credit-lightgbm.txt", top=1).iloc[0, :2].tolist()
        ['late_payments', 'loan_amount']
    """
    from treedump.metrics.interactions import list_interactions

    model = model_of(model)
    return list_interactions(model, order=order, by=by, top=top, data=dataset_of(data)).to_frame(model)


def rules(
    model: ModelSource,
    *,
    top: int = 20,
    max_conditions: int = 3,
    min_support: float = 0.01,
    data: RowsLike | None = None,
) -> pd.DataFrame:
    """The strongest paths through the trees, in words, ranked by support * effect ** 2.

    Returns:
        A row for each: the exact `rule` and its `brief` form; its `support`, the share of `data` or of the
        training rows that it selects; its `effect`, how far its tree's raw `output` there lies from the mean;
        and its `tree` and `node`, as in `Model.nodes`. `.attrs["legend"]` says how to read them.

    Example:
        >>> treedump.rules("examples/credit-lightgbm.txt", max_conditions=1)["brief"][0]
        'loan_amount > 14250'
    """
    from treedump.metrics.rules import list_rules

    model, dataset = model_of(model), dataset_of(data)
    found = list_rules(model, top=top, max_conditions=max_conditions, min_support=min_support, data=dataset)
    return found.to_frame(model)


def plot_tree(
    model: ModelSource,
    tree: int = 0,
    *,
    data: RowsLike | None = None,
    target: TargetLike | None = None,
    depth: int = 3,
) -> Figure:
    """The top `depth` levels of one tree, up to six, as a Matplotlib Figure.

    Each split shows how the rows of `data`, and their `target`, are distributed.

    Example:
        >>> treedump.plot_tree("examples/iris-forest.pkl", data="examples/iris.csv").savefig("tree.png")
    """
    from treedump.report.tree_plot import tree_figure

    return tree_figure(model_of(model), tree, depth=depth, data=dataset_of(data, target))
