"""treedump rules"""

from typing import Annotated

from typer import Option

from treedump.cli.options import TERMINAL_ROWS, IdleTarget, Loader, ModelPath, Top, rows_option
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.report.terminal import figure


def rules(
    model: ModelPath,
    load: Loader,
    output: Output,
    top: Top = TERMINAL_ROWS,
    max_conditions: Annotated[int, Option(metavar="N", min=1, help="The most tests in one rule.")] = 3,
    min_support: Annotated[
        float, Option(metavar="SHARE", min=0, max=1, help="The least share of rows that a rule selects.")
    ] = 0.01,
    data: Annotated[
        DataFile | None, rows_option("Rows to count support on, in place of the training rows.")
    ] = None,
    target: IdleTarget = None,
) -> None:
    """List the strongest paths as rules, with their support and effect.

    Example: treedump rules model.pkl --top 10 --min-support 0.05
    """
    from treedump.metrics.rules import list_rules

    loaded = load(model)
    top, rows = top or TERMINAL_ROWS, Dataset(data, target) if data else None
    found = list_rules(loaded, top=top, max_conditions=max_conditions, min_support=min_support, data=rows)
    table = {
        "rule": found.columns["brief"],
        "support": [figure(f"{share:.1%}") for share in found.columns["support"]],
        "effect": [figure(f"{effect:+.3g}") for effect in found.columns["effect"]],
    }
    if loaded.outputs.classes or loaded.outputs.count > 1:
        is_class = loaded.outputs.classes and len(loaded.members) < 2
        table["class" if is_class else "output"] = found.columns["output"]
    output.emit_listing(found, table)
