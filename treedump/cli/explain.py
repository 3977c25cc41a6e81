"""treedump explain: SHAP values for each row."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from treedump.cli.options import DataPath, IdleTarget, Loader, ModelPath, Plot, Scheduler, rows_option
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.progress import track
from treedump.report.terminal import note, notes

if TYPE_CHECKING:
    import pandas as pd

    from treedump.metrics.shap import Explanation
    from treedump.model import Model

_PLOTTED_ROWS = 2_000

Background = Annotated[
    DataFile | None, rows_option("Rows that give covers to a file without any. Default: DATA.")
]


def explain(
    model: ModelPath,
    rows: DataPath,
    load: Loader,
    output: Output,
    data: Background = None,
    target: IdleTarget = None,
    plot: Plot = None,
    scheduler: Scheduler = None,
) -> None:
    """Split each row's raw output among the features, as exact SHAP values.

    There is a line for each row and raw output. Its values and base_value add up to that output.

    Example: treedump explain model.json rows.csv -o shap.parquet --plot shap.png
    """
    from treedump.data.cluster import connected
    from treedump.metrics.shap import explain_batches, explainable

    explained = Dataset(rows, target)
    with connected(scheduler):
        loaded = explainable(load(model), Dataset(data or rows, target))
        if plot is not None:
            _draw(loaded, explained, plot)
        output.stream(_frames(track(explain_batches(loaded, explained), "Explaining")))


def _frames(parts: Iterable["Explanation"]) -> Iterator["pd.DataFrame"]:
    n_done = 0
    for part in parts:
        if not n_done:
            notes(part.notes)
        yield part.to_frame(first_row=n_done)
        n_done += len(part.values)


def _draw(model: "Model", data: Dataset, plot: Path) -> None:
    from treedump.data.rows import decode_rows
    from treedump.metrics.samples import sampled_rows
    from treedump.metrics.shap import explain_rows
    from treedump.report.plots import save_shap_plot

    rows, n_given = sampled_rows(model, data, _PLOTTED_ROWS)
    if len(rows) < n_given:
        note(f"The plot shows a random sample of {len(rows):,} of the {n_given:,} rows.")
    notes(save_shap_plot(explain_rows(model, Dataset(rows)), decode_rows(rows, model.features), plot))
