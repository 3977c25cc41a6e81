"""The public functions that say how features move the output: SHAP values and partial dependence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from treedump.aliases import ModelSource, RowsLike
from treedump.api.sources import model_of
from treedump.data.dataset import Dataset, dataset_of
from treedump.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from treedump.metrics.dependence import Dependence
    from treedump.metrics.shap.explanation import Explanation
    from treedump.schema import Label


def explain(
    model: ModelSource,
    rows: RowsLike,
    *,
    background: RowsLike | None = None,
    output: Literal["raw", "score"] = "raw",
    interactions: bool = False,
    data: RowsLike | None = None,
) -> Explanation:
    """Exact SHAP values: each feature's part in the distance from a base value to each row's output.

    Args:
        background: Rows to compare with, all of which are used (interventional SHAP). Without them, features
            are averaged over by the nodes' covers, as in XGBoost.
        output: "raw", such as log-odds; or "score", to which the values are rescaled.
        interactions: Find each pair's SHAP interaction values too.
        data: Rows to count the covers from, in place of the file's. A file without covers uses `rows`.

    Returns:
        An `Explanation`, whose `values` have the shape (rows, features, outputs).

    Example:
        >>> treedump.explain("examples/credit-lightgbm.txt", "examples/credit.csv").values.shape
        (1000, 7, 1)
    """
    from treedump.metrics.shap.explain import explainer_for
    from treedump.metrics.statistics import model_notes

    model, explained = model_of(model), Dataset(rows)
    found = explainer_for(
        model,
        explained,
        data=dataset_of(data),
        background=dataset_of(background),
        output=output,
        interactions=interactions,
    ).explain(explained)
    notes = model_notes(model)
    return replace(found, notes=(*notes, *found.notes)) if notes else found


def partial_dependence(
    model: ModelSource,
    feature: str | int | Sequence[str | int],
    *,
    data: RowsLike | None = None,
    output: Literal["raw", "score"] | None = None,
    individual: bool = False,
    points: int | None = None,
) -> pd.DataFrame:
    """The mean output for each range of a feature's values, each category, and a missing value.

    Args:
        feature: A name or position, or two of them.
        data: Rows to average over, as in scikit-learn's "brute" method. Without them, the covers are used,
            as in its "recursion" method.
        output: By default "raw"; with several members, "score".
        individual: Give each row's own curve (ICE), with its position in `row`.
        points: The most ranges to try: by default 256 with `data`, and 40 for each of two features.

    Returns:
        A row for each range: `value` in words, its exact ends `low` < x <= `high`, and a column for each
        output. Two features have `value_1`, `value_2` and so on.

    Example:
        >>> treedump.partial_dependence("examples/credit-lightgbm.txt", "housing")["value"].tolist()
        ['mortgage', 'own', 'rent', 'any other', 'missing']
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
    data: RowsLike | None = None,
    output: Literal["raw", "score"] | None = None,
    individual: bool = False,
    points: int | None = None,
    of_class: Label | None = None,
) -> Figure:
    """`partial_dependence` as a Matplotlib Figure: a curve, or for two features a heat map.

    Args:
        of_class: The class or output to draw. By default curves show up to six, and other charts the last.

    Example:
        >>> treedump.plot_dependence("examples/credit-lightgbm.txt", "income").savefig("income.png")
    """
    from treedump.report.dependence_plot import dependence_figure

    found = _dependence(model, feature, data, output, individual, points)
    return dependence_figure(found, of_class, individual=individual)


def _dependence(
    model: ModelSource,
    feature: str | int | Sequence[str | int],
    data: RowsLike | None,
    output: Literal["raw", "score"] | None,
    individual: bool,
    points: int | None,
) -> Dependence:
    from treedump.metrics.dependence import dependence

    if individual and data is None:
        raise UsageError("individual=True gives a curve for each row, so it needs data=.")
    features = list(feature) if isinstance(feature, Sequence) and not isinstance(feature, str) else [feature]
    return dependence(model_of(model), features, data=dataset_of(data), output=output, points=points)
