"""treedump importance"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from treedump.cli.options import (
    TERMINAL_ROWS,
    Data,
    Encoded,
    Loader,
    ModelPaths,
    Plot,
    Scheduler,
    Seed,
    Target,
    Top,
    split_list,
)
from treedump.cli.output import Output
from treedump.errors import UsageError
from treedump.metrics.by_class import measure_by_class
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance import DEFAULT_TYPES, measure
from treedump.metrics.importance_types import TYPES
from treedump.metrics.selection import leaders, strength, usual_ranking
from treedump.model import Model
from treedump.report.importance_table import main_types, print_classes, print_types
from treedump.report.terminal import note, notes
from treedump.schema import Floats, Ints
from treedump.tables.cluster import connected

_PANEL = "Permutation (with --data and --target)"
_MOST_IDLE_ROWS = 100_000


@dataclass(frozen=True)
class Shuffling:
    """The options of the permutation type."""

    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="auc, accuracy, log_loss, rmse, mae or r2.",
            show_default="auc or rmse",
            rich_help_panel=_PANEL,
        ),
    ] = None
    features: Annotated[
        str | None,
        Option(metavar="A,B+C", help="Shuffle only these; B+C go together.", rich_help_panel=_PANEL),
    ] = None
    repeats: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help="Shuffles of each feature.", show_default="5", rich_help_panel=_PANEL
        ),
    ] = None
    oob: Annotated[
        bool,
        Option("--oob", help="Score a forest's training rows out of bag.", rich_help_panel=_PANEL),
    ] = False
    sample: Annotated[
        int | None,
        Option(
            metavar="N", min=2, help="The most rows to use.", show_default="200,000", rich_help_panel=_PANEL
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value not in (None, False)}
        return given if self.features is None else given | {"features": split_list(self.features)}


def importance(
    models: ModelPaths,
    load: Loader,
    output: Output,
    shuffling: Shuffling,
    types: Annotated[
        list[str] | None,
        Option("--type", "-t", metavar="TYPE", help=f"Show and sort by this type: {', '.join(TYPES)}."),
    ] = None,
    by_class: Annotated[bool, Option("--by-class", help="A column for each class.")] = False,
    data: Data = None,
    target: Target = None,
    top: Top = None,
    share: Annotated[
        float | None,
        Option(metavar="SHARE", help="Give only the fewest features that hold this share, such as 0.9."),
    ] = None,
    encoded: Encoded = False,
    plot: Plot = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
) -> None:
    """Rank the features that drive a model, or several models on average.

    The terminal shows the main types; CSV and JSON hold them all.

    Example: treedump importance model.pkl --data test.csv --target default --type permutation
    """
    asked = [name for text in types or () for name in split_list(text)]
    permutation = shuffling.keywords()
    if by_class and (asked or permutation or len(models) > 1):
        raise UsageError("--by-class shares out one model's gain, so it takes no other type or model.")
    loaded = [load(path) for path in models]
    given: dict[str, Any] = {"data": data, "target": target, "encoded": encoded}
    with connected(scheduler):
        if by_class:
            table = measure_by_class(loaded[0], **given)
        else:
            asked += ["permutation"] if permutation and "permutation" not in asked else []
            usual = main_types(loaded) if output.kind == "table" else DEFAULT_TYPES
            # Types that need rows are slow, so once any type is named, they must be named too.
            others = [name for name in usual if not asked or "data" not in TYPES[name].needs]
            table = measure(loaded, asked, others, seed=seed, **given, **permutation)

    lead = None if by_class else asked[0] if asked else usual_ranking(table)
    order = leaders(
        np.sum([*table.columns.values()], axis=0) if lead is None else strength(table, lead), top, share
    )
    is_selection = top is not None or share is not None
    if plot is not None:
        _draw(table, order, loaded, asked, plot, by_class)
    if output.kind != "table":
        output.emit(_rows(table, order, with_idle=not is_selection))
    elif lead is None:
        print_classes(loaded[0], table, order if is_selection else order[:TERMINAL_ROWS])
    else:
        print_types(loaded, table, order if is_selection else order[:TERMINAL_ROWS], asked or [lead])
    notes(table.notes)


def _rows(table: FeatureTable, order: Ints, *, with_idle: bool) -> dict[str, Any]:
    """The chosen features in order, and then perhaps those that no tree reads."""
    n_idle = table.features.count - len(table.used) if with_idle else 0
    if n_idle > _MOST_IDLE_ROWS:
        note(f"The {n_idle:,} features that no tree reads are left out.")
        n_idle = 0
    columns = {
        "class feature" if name == "feature" else str(name): _whole(
            name, np.append(values[order], np.full(n_idle, table.idle.get(name, 0.0)))
        )
        for name, values in table.columns.items()
    }
    return {"feature": table.names(order) + table.idle_names(n_idle), **columns}


def _whole(name: object, values: Floats) -> Floats | Ints:
    """Counts and ranks are written without a decimal point."""
    is_count = name in ("weight", "split", "roots") or str(name).endswith("_rank")
    return values.astype(np.int64) if is_count and (values % 1 == 0).all() else values


def _draw(
    table: FeatureTable, order: Ints, models: Sequence[Model], asked: list[str], path: Path, by_class: bool
) -> None:
    import pandas as pd

    from treedump.report.plots import save_class_plot, save_importance_plot

    frame = pd.DataFrame({name: values[order] for name, values in table.columns.items()}, table.names(order))
    frame.attrs.update(table.facts)
    if by_class:
        notes(save_class_plot(frame, path))
        return
    drawn = dict.fromkeys([*(asked or [usual_ranking(table)]), *main_types(models)])
    columns = [name + suffix for name in drawn for suffix in ("", "_std") if name + suffix in frame]
    notes(save_importance_plot(frame[columns], path))
