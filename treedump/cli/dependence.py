"""treedump dependence: how the output follows a feature."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from treedump.cli.options import Class, Data, Loader, ModelPath, Plot, Scheduler, Target
from treedump.cli.output import Output
from treedump.data.dataset import Dataset
from treedump.errors import UsageError
from treedump.progress import track
from treedump.report.caption import Caption
from treedump.report.terminal import notes
from treedump.schema.describe import output_phrases
from treedump.text import listed

if TYPE_CHECKING:
    from treedump.metrics.dependence import Dependence


def dependence(
    model: ModelPath,
    features: Annotated[list[str], Argument(metavar="FEATURE...", help="One feature, or two.")],
    load: Loader,
    output: Output,
    data: Data = None,
    kind: Annotated[
        Literal["raw", "score"] | None,
        Option(
            help="Follow raw outputs, such as log-odds, or scores.",
            show_default="raw; score if it has members",
        ),
    ] = None,
    individual: Annotated[bool, Option("--individual", help="Give the curve of each row of --data.")] = False,
    points: Annotated[
        int | None,
        Option(
            metavar="N",
            min=2,
            help="The most values to try of a feature.",
            show_default="256 with --data; 40 for two features",
        ),
    ] = None,
    of_class: Class = None,
    plot: Plot = None,
    target: Target = None,
    scheduler: Scheduler = None,
) -> None:
    """Show how the output follows one or two features.

    This is the partial dependence, with a line for each range between two thresholds, each label, and a
    missing value. It averages over the rows of --data, or else by the file's covers. --class is for --plot,
    whose curves otherwise show up to six classes.

    Example: treedump dependence model.txt income --data rows.csv --kind score --plot income.png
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
            output.stream(track(found.curves(rows), "Scoring"), _caption(found))
        else:
            columns = found.columns()
            # For people, the words say what the exact ends do.
            ends = list(columns)[: 3 * len(features)]
            shown = {name: one for name, one in columns.items() if name not in ends or name in ends[::3]}
            output.emit(shown if output.kind == "table" else columns, _caption(found))
    notes(found.notes)


def _caption(found: "Dependence") -> Caption:
    model = found.model
    phrases = listed(output_phrases(model.trees, model.outputs, found.output), most=3)
    return Caption([model], [f"The figures are {phrases}."])
