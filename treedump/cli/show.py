"""treedump show: what a file holds, or one of its trees."""

from typing import Annotated

import numpy as np
from typer import Option

from treedump.cli.options import Data, Loader, ModelPath, Plot, Target, Tree
from treedump.cli.output import Output
from treedump.data.dataset import Dataset
from treedump.data.export import Table
from treedump.errors import UsageError
from treedump.model import Model
from treedump.report.caption import Caption
from treedump.report.outline import outline
from treedump.report.summary import fact_text, summary
from treedump.report.terminal import notes, print_facts, print_lines
from treedump.schema import select_trees
from treedump.schema.describe import BRIEF_THRESHOLDS, STAR

_DRAWN = ("structure", "members", "output_steps", "derived_features")


def show(
    model: ModelPath,
    load: Loader,
    output: Output,
    tree: Tree = None,
    depth: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Stop N levels below the root.", show_default="all; in a plot, 3"),
    ] = None,
    plot: Plot = None,
    data: Data = None,
    target: Target = None,
) -> None:
    """Say what a model file holds, or show one tree.

    It draws any preprocessing, members and calibration. With --tree, CSV and JSON have an exact row for each
    node, and --plot shows how the rows of --data are distributed at each split.

    Example: treedump show model.txt --tree 0 --depth 3
    """
    if tree is None and (depth is not None or plot):
        raise UsageError(f"--{'plot' if plot else 'depth'} is for one tree: give --tree too.")
    if data and not plot:
        raise UsageError("--data gives the rows that a plot shows. Name its file with --plot.")
    loaded = load(model)
    if tree is not None and plot is not None:
        from treedump.report.figures import save_figure
        from treedump.report.tree_plot import DEPTH, tree_figure

        depth, rows = DEPTH if depth is None else depth, Dataset(data, target) if data else None
        notes(save_figure(tree_figure(loaded, tree, depth=depth, data=rows), plot))
    if tree is None:
        facts = summary(loaded)
        texts = {name: fact_text(value) for name, value in facts.items() if value not in (None, [])}
        if drawing := facts["structure"]:
            texts["structure"] = "\n".join(drawing)
        table = {"fact": list(texts), "value": list(texts.values())}
        output.emit(table, show=lambda: _print(texts, drawing), document=facts)
    elif tree >= (n_trees := len(loaded.trees)):
        raise UsageError(f"{loaded.provenance.source}: there is no tree {tree}; the last is {n_trees - 1}.")
    elif output.kind == "table":
        lines = list(outline(loaded, tree, depth))
        legend = [STAR, BRIEF_THRESHOLDS] if any("*: " in line for line in lines) else [BRIEF_THRESHOLDS]
        with Caption([loaded], legend).around():
            print_lines(lines)
    else:
        output.emit(_nodes(loaded, tree, depth))


def _print(texts: dict[str, str], drawing: list[str] | None) -> None:
    """Print the facts, and then the drawing of the model's structure in place of the facts that it shows."""
    print_facts({name: text for name, text in texts.items() if name not in _DRAWN})
    print_lines(["", *drawing] if drawing else [])


def _nodes(model: Model, tree: int, depth: int | None) -> Table:
    from treedump.data.node_table import node_frame

    alone = select_trees(model.trees, np.array([tree]))
    nodes = node_frame(alone, model.features, model.outputs, model.provenance).assign(tree=tree)
    nodes = nodes if depth is None else nodes[nodes["depth"] <= depth]
    return {str(name): column.astype(object).where(column.notna(), None) for name, column in nodes.items()}
