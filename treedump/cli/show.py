"""treedump show"""

from typing import Annotated, Any

import numpy as np
from typer import Option

from treedump.cli.options import Loader, ModelPath, Plot, Target, rows_option
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.errors import UsageError
from treedump.model import Model
from treedump.report.outline import outline
from treedump.report.summary import fact_text, summary
from treedump.report.terminal import note, notes, print_facts, print_lines
from treedump.schema import select_trees
from treedump.schema.describe import BRIEF_THRESHOLDS, STAR

_DRAWN = ("structure", "members", "output_steps")


def show(
    model: ModelPath,
    load: Loader,
    output: Output,
    tree: Annotated[int | None, Option(metavar="N", min=0, help="Print tree N, counting from 0.")] = None,
    depth: Annotated[int | None, Option(metavar="N", min=0, help="Stop N levels below its root.")] = None,
    plot: Plot = None,
    data: Annotated[
        DataFile | None, rows_option("Rows whose distribution --plot shows at each split.")
    ] = None,
    target: Target = None,
) -> None:
    """Say what a model file holds, or print or draw one of its trees.

    Example: treedump show model.pkl --tree 0 --depth 3
    """
    if tree is None and (depth is not None or plot):
        raise UsageError(f"--{'plot' if plot else 'depth'} is for one tree: give --tree too.")
    if (data and not plot) or (target and not data):
        raise UsageError("--target is for --data, and --data is for --plot.")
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
        print_lines(lines)
        note(f"{STAR} {BRIEF_THRESHOLDS}" if any("*: " in line for line in lines) else BRIEF_THRESHOLDS)
    else:
        output.emit(_nodes(loaded, tree, depth))


def _print(texts: dict[str, str], drawing: list[str] | None) -> None:
    """The drawing takes the place of the facts that it holds."""
    print_facts({name: text for name, text in texts.items() if name not in _DRAWN})
    print_lines(["", *drawing] if drawing else [])


def _nodes(model: Model, tree: int, depth: int | None) -> dict[str, Any]:
    from treedump.data.node_table import node_frame

    alone = select_trees(model.trees, np.array([tree]))
    nodes = node_frame(alone, model.features, model.outputs, model.provenance).assign(tree=tree)
    nodes = nodes if depth is None else nodes[nodes["depth"] <= depth]
    return {str(name): column.astype(object).where(column.notna(), None) for name, column in nodes.items()}
