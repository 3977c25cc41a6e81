"""treedump rules: the strongest paths, in words."""

from typing import Annotated

from typer import Option

from treedump.cli.options import TERMINAL_ROWS, Data, Loader, ModelPath, Target, Top
from treedump.cli.output import Output
from treedump.data.dataset import Dataset
from treedump.report.caption import Caption
from treedump.report.terminal import figure, notes, print_table
from treedump.text import number_text, percent_text


def rules(
    model: ModelPath,
    load: Loader,
    output: Output,
    top: Top = None,
    max_conditions: Annotated[int, Option(metavar="N", min=1, help="The most conditions in one rule.")] = 3,
    min_support: Annotated[
        float, Option(metavar="SHARE", min=0, max=1, help="The least share of rows that a rule selects.")
    ] = 0.01,
    data: Data = None,
    target: Target = None,
) -> None:
    """List the strongest paths as rules, with their support and effect.

    Support is a rule's share of the rows of --data, or else of the training rows. There are 20 rules in any
    format, unless --top says otherwise.

    Example: treedump rules model.txt --top 10 --min-support 0.05
    """
    from treedump.metrics.rules import list_rules

    loaded = load(model)
    top, rows = top or TERMINAL_ROWS, Dataset(data, target) if data else None
    found = list_rules(loaded, top=top, max_conditions=max_conditions, min_support=min_support, data=rows)
    table = {
        "rule": found.columns["brief"],
        "support": [figure(percent_text(share)) for share in found.columns["support"]],
        "effect": [figure(number_text(effect, signed=True)) for effect in found.columns["effect"]],
    }
    if loaded.outputs.classes or loaded.outputs.count > 1:
        is_class = loaded.outputs.classes and len(loaded.members) < 2
        table["class" if is_class else "output"] = found.columns["output"]
    output.emit(found.columns, Caption([loaded], found.legend), show=lambda: print_table(table))
    notes(found.notes)
