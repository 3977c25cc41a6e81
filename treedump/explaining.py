"""The public functions that explain and draw a model. As in `api`, each imports its work when called."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from treedump.api import ModelSource, dataset_of
from treedump.data.dataset import Dataset
from treedump.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from treedump.metrics.dependence import Dependence
    from treedump.metrics.shap.explanation import Explanation


def explain(
    model: ModelSource,
    rows: Any,
    *,
    background: Any = None,
    output: Literal["raw", "score"] = "raw",
    interactions: bool = False,
    data: Any = None,
) -> Explanation:
    """Exact SHAP values: each feature's part in the distance from a base value to each row's output.

    Args:
        model: A `Model`, or anything that `load` takes.
        rows: The rows to explain, in any form that `predict` takes.
        background: Rows to compare with, all of which are used: a feature that is left out takes their values
            (interventional SHAP). Without them it is averaged over by the nodes' covers, as in XGBoost.
        output: "raw", such as log-odds; or "score", with an output for each column of `predict`. Values are
            rescaled through a step that is not linear, and the result's notes then say so.
        interactions: Whether to find each pair's SHAP interaction values too.
        data: Rows to count the covers from, in place of the file's. A file without any uses `rows`.

    Returns:
        An `Explanation`, whose `values` have the shape (rows, features, outputs).

    Example:
        treedump.explain("model.json", declined, background=approved, output="score").reasons(top=3)
    """
    from treedump.metrics.shap.explain import explainer_for
    from treedump.metrics.statistics import model_notes
    from treedump.parsers.load import load

    model, explained = load(model), Dataset(rows)
    found = explainer_for(
        model,
        explained,
        data=dataset_of(data),
        background=dataset_of(background),
        output=output,
        interactions=interactions,
    ).explain(explained)
    return replace(found, notes=(*model_notes(model), *found.notes))


def partial_dependence(
    model: ModelSource,
    feature: str | int | Sequence[str | int],
    *,
    data: Any = None,
    output: Literal["raw", "score"] = "raw",
    individual: bool = False,
    points: int | None = None,
) -> pd.DataFrame:
    """The mean output for each stretch of a feature's values, each category, and a missing value.

    Args:
        model: A `Model`, or anything that `load` takes.
        feature: A name or position, or two of them.
        data: Rows to average over, as scikit-learn's "brute" method does. Without them, a split on any other
            feature sends a row both ways in proportion to the covers, as its "recursion" method does.
        output: "raw", such as log-odds, or "score".
        individual: Give each row's own curve (ICE) in place of the mean, with its position in `row`.
        points: The most stretches to try of a feature: by default 256 with `data`, and 40 for each of two.

    Returns:
        `value` says in words which values a line is for, `low` < x <= `high` gives a stretch's ends, and
        there is a column for each output. Two features have `value_1`, `value_2` and so on.

    Example:
        treedump.partial_dependence("model.json", "income", data="rows.csv", output="score")
    """
    import pandas as pd

    from treedump.metrics.listing import Listing

    found = _dependence(model, feature, data, output, individual, points)
    frame = Listing(found.columns(), found.notes).to_frame(found.model)
    if not individual:
        return frame
    parts = list(found.curves(Dataset(data)))
    curves = pd.concat(parts, ignore_index=Dataset(data).is_path or isinstance(parts[0].index, pd.RangeIndex))
    curves.attrs["notes"] = frame.attrs["notes"]
    return curves


def plot_dependence(
    model: ModelSource,
    feature: str | int | Sequence[str | int],
    *,
    data: Any = None,
    output: Literal["raw", "score"] = "raw",
    individual: bool = False,
    points: int | None = None,
    of_class: object = None,
) -> Figure:
    """`partial_dependence` as a Matplotlib Figure: a curve, or for two features a heat map.

    `of_class` names the class or output to draw. By default a curve shows up to six, and the rest the last.

    Example:
        treedump.plot_dependence("model.json", "income", data="rows.csv", individual=True)
    """
    from treedump.report.dependence_plot import dependence_figure

    found = _dependence(model, feature, data, output, individual, points)
    return dependence_figure(found, of_class, individual=individual)


def plot_tree(
    model: ModelSource, tree: int = 0, *, data: Any = None, target: Any = None, depth: int = 3
) -> Figure:
    """The top `depth` levels of one tree, as a Matplotlib Figure.

    With `data`, each split shows how its rows are distributed. With a `target` too, it shows their classes,
    or their targets. Without one, the leaves show the class shares that the file holds.

    Example:
        treedump.plot_tree("iris-forest.pkl", data="iris.csv", target="species").savefig("tree.png")
    """
    from treedump.parsers.load import load
    from treedump.report.tree_plot import tree_figure

    return tree_figure(load(model), tree, depth=depth, data=dataset_of(data, target))


def to_sklearn(model: ModelSource, *, importance: str | None = None) -> Any:
    """The model as a fitted scikit-learn estimator, for scorers, `SelectFromModel` and `sklearn.inspection`.

    Its `fit` changes nothing, so cross-validation only scores it. `feature_importances_` are shares of the
    `importance` type, which is by default that of `select_features`.

    Example:
        sklearn.metrics.get_scorer("roc_auc")(treedump.to_sklearn("model.json"), rows, answers)
    """
    if find_spec("sklearn") is None:
        raise UsageError("to_sklearn needs scikit-learn. Run: pip install scikit-learn")
    from treedump.adapter import estimator_of
    from treedump.parsers.load import load

    return estimator_of(load(model), importance)


def _dependence(
    model: ModelSource,
    feature: Any,
    data: Any,
    output: Literal["raw", "score"],
    individual: bool,
    points: int | None,
) -> Dependence:
    from treedump.metrics.dependence import dependence
    from treedump.parsers.load import load

    if individual and data is None:
        raise UsageError("individual curves are those of rows, so they need data.")
    features = feature if isinstance(feature, list | tuple) else [feature]
    return dependence(load(model), features, data=dataset_of(data), output=output, points=points)
