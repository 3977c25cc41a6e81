"""treedump explain: SHAP values for each row."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from treedump.cli.options import (
    Class,
    DataPath,
    Keep,
    Kind,
    Loader,
    ModelPath,
    Plot,
    Scheduler,
    Target,
    all_items,
    rows_option,
)
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.errors import UsageError
from treedump.progress import track
from treedump.report.caption import Caption
from treedump.report.terminal import note, notes
from treedump.schema.describe import output_unit

if TYPE_CHECKING:
    import pandas as pd

    from treedump.metrics.shap.explain import Explainer
    from treedump.metrics.shap.explanation import Explanation
    from treedump.model import Model

_PLOTTED_ROWS = 2_000
_REASONS, _PLOT = "Reason codes", "The plot"


def explain(
    model: ModelPath,
    rows: DataPath,
    load: Loader,
    output: Output,
    background: Annotated[
        DataFile | None, rows_option("--background", "Rows to compare with, in place of the covers.")
    ] = None,
    kind: Kind = "raw",
    interactions: Annotated[
        bool, Option("--interactions", help="Add a column for each pair of features that interact.")
    ] = False,
    row: Annotated[
        int | None, Option(metavar="N", min=0, help="Explain only this row; the first is row 0.")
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
        Literal["high", "low"] | None,
        Option(help="Which scores are bad for a row.", show_default="high", rich_help_panel=_REASONS),
    ] = None,
    of_class: Class = None,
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
        DataFile | None, rows_option("--data", "Rows to count the covers on, in place of the file's.")
    ] = None,
    target: Target = None,
    scheduler: Scheduler = None,
) -> None:
    """Give each row's exact SHAP values, or its reason codes.

    There is a line for each row and output, printed as by predict. Its values and base_value add up to that
    output. Rows are compared with the training rows, by the covers (rows per node). A plot shows at
    most 2,000 random rows.

    Example: treedump explain model.txt rows.csv --reasons 3 --keep age -o reasons.csv
    """
    from treedump.data.cluster import connected
    from treedump.metrics.shap.explain import explainer_for

    if plot is None and (chart or feature):
        raise UsageError("--chart and --feature say what to draw. Name the file with --plot.")
    if reasons is None and (adverse == "low" or (of_class is not None and plot is None)):
        raise UsageError("--adverse is for --reasons, and --class is for --reasons or --plot.")
    kept = tuple(all_items(keep))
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
            from treedump.report.figures import save_figure

            chart = chart or ("dependence" if feature else "beeswarm" if one is None else "waterfall")
            drawn = one or _sample(explainer, explained)
            notes(save_figure(drawn.plot(chart, feature=feature, of_class=of_class), plot))
        parts = track(explainer.batches(explained), "Explaining") if one is None else [one]
        frames, legend = _frames(parts, reasons, of_class, adverse), [_legend(loaded, kind)]
        if reasons is not None and output.streamed_kind == "table":
            frames, legend = (
                map(_a_line_for_each_reason, frames),
                ["Each row's strongest reason comes first."],
            )
        output.stream(frames, Caption([loaded], legend))


def _legend(model: "Model", kind: Literal["raw", "score"]) -> str:
    unit = output_unit(model.trees, model.outputs, kind)
    return f"These are SHAP values. With base_value, each line adds up to its row's {unit}."


def _frames(
    parts: Iterable["Explanation"],
    top: int | None,
    of_class: str | None,
    adverse: Literal["high", "low"] | None,
) -> Iterator["pd.DataFrame"]:
    from treedump.data.frames import kept_columns

    for position, part in enumerate(parts):
        if top is None:
            frame, lines_per_row = part.to_frame(), len(part.output_names)
        else:
            frame, lines_per_row = part.reasons(top, of_class=of_class, adverse=adverse), 1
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


def _a_line_for_each_reason(frame: "pd.DataFrame") -> "pd.DataFrame":
    """The reasons one under another, since side by side they do not fit a terminal."""
    reasons, amounts = (
        frame.iloc[:, frame.columns.get_loc("reason_1") :].filter(like=name) for name in ("reason_", "shap_")
    )
    is_shown = reasons.notna().to_numpy(copy=True)
    is_shown[:, 0] = True  # A row without any reason keeps a line.
    lines = frame.loc[:, :"output"].iloc[is_shown.nonzero()[0]]
    words, sizes = reasons.to_numpy(object)[is_shown], amounts.to_numpy()[is_shown]
    return lines.assign(**{"reason code": words, f"SHAP, in {frame.attrs['unit']}": sizes})


def _sample(explainer: "Explainer", rows: Dataset) -> "Explanation":
    found, n_given = explainer.sample(rows, _PLOTTED_ROWS)
    if len(found.values) < n_given:
        note(f"The plot shows a random sample of {len(found.values):,} of the {n_given:,} rows.")
    return found
