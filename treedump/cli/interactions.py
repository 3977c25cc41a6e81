"""treedump interactions: the features that act together."""

from typing import Annotated, Literal

from typer import Option

from treedump.cli.options import TERMINAL_ROWS, Data, Loader, ModelPath, Scheduler, Target, Top
from treedump.cli.output import Output
from treedump.data.dataset import Dataset
from treedump.report.caption import Caption, first_of
from treedump.report.terminal import notes


def interactions(
    model: ModelPath,
    load: Loader,
    output: Output,
    order: Annotated[int, Option(metavar="N", min=2, max=3, help="2 for pairs, 3 for triples.")] = 2,
    by: Annotated[
        Literal["gain", "count", "shap"] | None,
        Option(help="What to rank by.", show_default="gain if it is known, else count"),
    ] = None,
    top: Top = None,
    data: Data = None,
    target: Target = None,
    scheduler: Scheduler = None,
) -> None:
    """Rank the pairs or triples of features that act together.

    By gain or count, they follow each other along paths. By shap, pairs are ranked by the mean size of their
    SHAP interaction values on the rows of --data, which also serve to recompute gains that the file lacks.

    Example: treedump interactions model.txt --order 3 --top 10
    """
    from treedump.data.cluster import connected
    from treedump.metrics.interactions import list_interactions

    most = top or (TERMINAL_ROWS if output.kind == "table" else None)
    loaded, rows = load(model), Dataset(data, target) if data else None
    with connected(scheduler):
        found = list_interactions(loaded, order=order, by=by, top=most, data=rows)
    legend = list(found.legend)
    if top is None and len(found.columns["feature_1"]) == most:
        legend.append(first_of(TERMINAL_ROWS, None, "pairs" if order == 2 else "triples"))
    output.emit(found.columns, Caption([loaded], legend))
    notes(found.notes)
