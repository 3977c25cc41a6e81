"""treedump interactions"""

from typing import Annotated, Literal

from typer import Option

from treedump.cli.options import TERMINAL_ROWS, IdleTarget, Loader, ModelPath, Scheduler, Top, rows_option
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.report.terminal import note


def interactions(
    model: ModelPath,
    load: Loader,
    output: Output,
    order: Annotated[int, Option(metavar="N", min=2, max=3, help="2 for pairs, 3 for triples.")] = 2,
    by: Annotated[
        Literal["gain", "count", "shap"] | None,
        Option(help="What to rank by.", show_default="gain, if there is any"),
    ] = None,
    top: Top = None,
    data: Annotated[
        DataFile | None, rows_option("Rows for --by shap, or to recompute gains that the file lacks.")
    ] = None,
    target: IdleTarget = None,
    scheduler: Scheduler = None,
) -> None:
    """Rank the pairs or triples of features that act together.

    By gain or count, they follow each other along paths. By shap, pairs are ranked by the mean size of their
    SHAP interaction values on the rows of --data.

    Example: treedump interactions model.json --order 3 --top 10
    """
    from treedump.data.cluster import connected
    from treedump.metrics.interactions import list_interactions

    most = top or (TERMINAL_ROWS if output.kind == "table" else None)
    with connected(scheduler):
        found = list_interactions(
            load(model), order=order, by=by, top=most, data=Dataset(data, target) if data else None
        )
    output.emit_listing(found)
    if top is None and len(found.columns["feature_1"]) == most:
        note(f"These are the first {most}. --top K gives more, and CSV and JSON hold them all.")
