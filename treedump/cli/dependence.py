"""treedump dependence"""

from typing import Annotated, Literal

from typer import Argument, Option

from treedump.cli.options import IdleTarget, Loader, ModelPath, Plot, Scheduler, rows_option
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.errors import UsageError
from treedump.progress import track
from treedump.report.terminal import notes


def dependence(
    model: ModelPath,
    features: Annotated[list[str], Argument(metavar="FEATURE", help="One feature, or two.")],
    load: Loader,
    output: Output,
    data: Annotated[DataFile | None, rows_option("Rows to average over. Default: the file's covers.")] = None,
    kind: Annotated[
        Literal["raw", "score"], Option(help="Follow the raw outputs, such as log-odds, or the scores.")
    ] = "raw",
    individual: Annotated[bool, Option("--individual", help="Give the curve of each row of --data.")] = False,
    points: Annotated[
        int | None,
        Option(
            metavar="N", min=2, help="The most values to try of a feature.", show_default="256; of two, 40"
        ),
    ] = None,
    of_class: Annotated[
        str | None, Option("--class", metavar="NAME", help="The class or output to draw.")
    ] = None,
    plot: Plot = None,
    target: IdleTarget = None,
    scheduler: Scheduler = None,
) -> None:
    """Show how the output follows one or two features: the partial dependence.

    There is a line for each stretch between two thresholds, each label, and a missing value.

    Example: treedump dependence model.json income --data rows.csv --kind score --plot income.png
    """
    from treedump.data.cluster import connected
    from treedump.metrics.dependence import dependence as find_dependence

    rows = Dataset(data, target) if data else None
    if individual and rows is None:
        raise UsageError("--individual gives a curve for each row, so it needs --data.")
    if of_class is not None and plot is None:
        raise UsageError("--class says what to draw. Name the file with --plot.")
    with connected(scheduler):
        found = find_dependence(load(model), features, data=rows, output=kind, points=points)
        if plot is not None:
            from treedump.report.dependence_plot import dependence_figure
            from treedump.report.figures import save_figure

            notes(save_figure(dependence_figure(found, of_class, individual=individual), plot))
        if individual and rows is not None:
            output.stream(track(found.curves(rows), "Scoring"))
        else:
            columns = found.columns()
            # For people, the words say what the exact ends do.
            ends = list(columns)[: 3 * len(features)]
            shown = {name: one for name, one in columns.items() if name not in ends or name in ends[::3]}
            output.emit(shown if output.kind == "table" else columns)
    notes(found.notes)
