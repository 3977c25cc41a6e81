"""treedump explain: SHAP values for each row."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from treedump.cli.options import (
    DataPath,
    IdleTarget,
    Keep,
    Loader,
    ModelPath,
    Plot,
    Scheduler,
    rows_option,
    split_list,
)
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.errors import UsageError
from treedump.progress import track
from treedump.report.terminal import note, notes

if TYPE_CHECKING:
    import pandas as pd

    from treedump.metrics.shap.explain import Explainer
    from treedump.metrics.shap.explanation import Explanation

_PLOTTED_ROWS = 2_000
_REASONS, _PLOT = "Reason codes", "The plot"


def explain(
    model: ModelPath,
    rows: DataPath,
    load: Loader,
    output: Output,
    background: Annotated[
        DataFile | None, rows_option("Rows to compare with, in place of the covers.", "--background")
    ] = None,
    kind: Annotated[
        Literal["raw", "score"], Option(help="Explain the raw outputs, such as log-odds, or the scores.")
    ] = "raw",
    interactions: Annotated[
        bool, Option("--interactions", help="Add a column for each pair of features that interact.")
    ] = False,
    row: Annotated[
        int | None, Option(metavar="N", min=0, help="Explain only this row, counted from 0.")
    ] = None,
    keep: Keep = None,
    reasons: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Give each row's N most adverse features, in words.",
            rich_help_panel=_REASONS,
        ),
    ] = None,
    adverse: Annotated[
        Literal["high", "low"], Option(help="Which scores are bad for a row.", rich_help_panel=_REASONS)
    ] = "high",
    of_class: Annotated[
        str | None,
        Option(
            "--class",
            metavar="NAME",
            help="The class or output of the reasons and the plot.",
            show_default="the last",
        ),
    ] = None,
    plot: Plot = None,
    chart: Annotated[
        Literal["beeswarm", "bar", "waterfall", "dependence"] | None,
        Option(
            help="What --plot draws.", show_default="beeswarm; with --row, waterfall", rich_help_panel=_PLOT
        ),
    ] = None,
    feature: Annotated[
        str | None, Option(metavar="NAME", help="The feature of a dependence chart.", rich_help_panel=_PLOT)
    ] = None,
    data: Annotated[
        DataFile | None, rows_option("Rows to count covers from. Default: the file's own, or else DATA's.")
    ] = None,
    target: IdleTarget = None,
    scheduler: Scheduler = None,
) -> None:
    """Split each row's output among the features, as exact SHAP values.

    There is a line for each row and output. Its values and base_value add up to that output.

    Example: treedump explain model.json rows.csv -o shap.parquet --plot shap.png
    """
    from treedump.data.cluster import connected
    from treedump.metrics.shap.explain import explainer_for

    if plot is None and (chart or feature):
        raise UsageError("--chart and --feature say what to draw. Name the file with --plot.")
    if reasons is None and (adverse != "high" or (of_class is not None and plot is None)):
        raise UsageError("--adverse is for --reasons, and --class is for --reasons or --plot.")
    kept = tuple(name for names in keep or () for name in split_list(names))
    loaded, explained = load(model), Dataset(rows, target, kept=kept)
    with connected(scheduler):
        explainer = explainer_for(
            loaded,
            explained,
            data=Dataset(data, target) if data else None,
            background=Dataset(background, target) if background else None,
            output=kind,
            interactions=interactions,
        )
        if row is None and chart == "waterfall":
            raise UsageError("a waterfall shows one row. Choose it with --row.")
        one = None if row is None else explainer.one_row(explained, row)
        if plot is not None:
            chart = chart or ("dependence" if feature else "beeswarm" if one is None else "waterfall")
            _draw(one or _sample(explainer, explained), plot, chart, feature=feature, output=of_class)
        parts = track(explainer.batches(explained), "Explaining") if one is None else [one]
        output.stream(_frames(parts, reasons, output=of_class, adverse=adverse))


def _frames(parts: Iterable["Explanation"], top: int | None, **options: Any) -> Iterator["pd.DataFrame"]:
    from treedump.data.frames import kept_columns

    for position, part in enumerate(parts):
        if top is None:
            frame, lines_per_row = part.to_frame(), len(part.output_names)
        else:
            frame, lines_per_row = part.reasons(top, **options), 1
            frame.insert(0, "row", part.index)
        if not position:
            notes(frame.attrs.get("notes", part.notes))
        kept = kept_columns(part.batches[0]) if part.batches[0].kept else {}
        for at, (name, values) in enumerate(kept.items()):
            # A feature's own name heads its SHAP values.
            heading = f"{name}_value" if top is None and name in part.feature_names else name
            if heading in frame.columns:
                raise UsageError(f"--keep {name}: the result has a column of that name.")
            frame.insert(at, heading, values.repeat(lines_per_row))
        yield frame


def _sample(explainer: "Explainer", rows: Dataset) -> "Explanation":
    found, n_given = explainer.sample(rows, _PLOTTED_ROWS)
    if len(found.values) < n_given:
        note(f"The plot shows a random sample of {len(found.values):,} of the {n_given:,} rows.")
    return found


def _draw(found: "Explanation", path: Path, chart: Any, **options: Any) -> None:
    from treedump.report.figures import save_figure

    notes(save_figure(found.plot(chart, **options), path))
