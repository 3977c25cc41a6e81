"""treedump importance: the features, ranked."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    all_items,
)
from treedump.cli.output import Output
from treedump.data.cluster import connected
from treedump.data.dataset import dataset_of
from treedump.data.export import Table
from treedump.errors import UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.by_class import measure_by_class
from treedump.metrics.importance.measure import DEFAULT_TYPES, measure
from treedump.metrics.importance.selection import leaders_by_class, ranked, usual_ranking
from treedump.metrics.importance.types import TYPES
from treedump.model import Model
from treedump.report.importance_table import familiar_ranking, main_types, print_classes, print_types
from treedump.report.terminal import note, notes
from treedump.schema import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd

    from treedump.report.figures import Chart

_permutation_option = partial(
    Option, rich_help_panel="Permutation (each asks for that type, which needs --data and --target)"
)
_MOST_IDLE_ROWS = 100_000


@dataclass(frozen=True)
class PermutationOptions:
    """The options of the permutation type."""

    metric: Annotated[
        str | None,
        _permutation_option(
            metavar="NAME",
            help="auc, accuracy, log_loss, rmse, mae or r2.",
            show_default="auc for classes, else rmse",
        ),
    ] = None
    features: Annotated[
        list[str] | None,
        _permutation_option(metavar="A,B+C", help="Shuffle only these; B+C together, as one row."),
    ] = None
    repeats: Annotated[
        int | None,
        _permutation_option(metavar="N", min=1, help="Shuffles of each feature.", show_default="5"),
    ] = None
    oob: Annotated[
        bool,
        _permutation_option("--oob", help="Score a forest's training rows out of bag."),
    ] = False
    sample: Annotated[
        int | None,
        _permutation_option(metavar="N", min=2, help="The most rows to use.", show_default="200,000"),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as keywords of `permutation_importance`."""
        given = {name: value for name, value in asdict(self).items() if value}
        return given | {"features": all_items(self.features)} if self.features else given


def importance(
    models: ModelPaths,
    load: Loader,
    output: Output,
    shuffling: PermutationOptions,
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            "-t",
            metavar="TYPE",
            help=f"Show these types, sorted by the first: {', '.join(TYPES)}.",
            autocompletion=lambda: list(TYPES),
        ),
    ] = None,
    by_class: Annotated[
        bool, Option("--by-class", help="A column for each class, by gain or by --type shap or permutation.")
    ] = False,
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
    """Rank the features of a model, or of several on average.

    The table has the main types, sorted by total_gain or scikit-learn's impurity. CSV and JSON have every
    feature and type, sorted by total_gain. Unless types are named, --data adds shap, and --target adds
    permutation, with drop_std and change_rate. A saved cross-validation counts as several models.

    Example: treedump importance model.txt --data rows.csv --target default --type permutation
    """
    asked = all_items(types)
    permutation = shuffling.keywords()
    asked += ["permutation"] if permutation and "permutation" not in asked else []
    if by_class and asked not in ([], ["gain"], ["shap"], ["permutation"]):
        raise UsageError("--by-class takes one type: gain, shap or permutation.")
    folds = [fold for path in models for fold in load.folds(path)]
    loaded = [fold.model for fold in folds]
    given: dict[str, Any] = {
        "data": dataset_of(data, target),
        "encoded": encoded,
        "seed": seed,
        **permutation,
    }
    view = _View(output, top, share, plot)
    with connected(scheduler):
        if by_class:
            view.classes(loaded, measure_by_class(folds, *asked, **given))
            return
        usual = main_types(loaded) if output.kind == "table" else DEFAULT_TYPES
        # Types that need rows are slow, so once any type is named, they must be named too.
        others = [name for name in usual if not asked or "data" not in TYPES[name].needs]
        view.types(loaded, measure(folds, asked, others, **given), asked)


@dataclass(frozen=True)
class _View:
    """Gives a table of importances: the features that are wanted, printed, written or drawn."""

    output: Output
    top: int | None
    share: float | None
    plot: Path | None

    def types(self, models: Sequence[Model], table: FeatureTable, asked: list[str]) -> None:
        is_for_people = self.output.kind == "table"
        others = [] if asked else main_types(models)
        asked = asked or [familiar_ranking(models, table) if is_for_people else usual_ranking(table)]
        order = ranked(table, asked[0], self.top, self.share)
        if self.plot is not None:
            from treedump.report.plots import importance_figure

            drawn = dict.fromkeys([*asked, *others])
            columns = [one for name in drawn for one in (name, f"{name}_std") if one in table.columns]
            self._draw(importance_figure(_frame(table, order)[columns], self.top or TERMINAL_ROWS))
        self._give(table, order, partial(print_types, models, table, asked=asked, others=others))

    def classes(self, models: Sequence[Model], table: FeatureTable) -> None:
        is_cut = self.output.kind == "table" and self.share is None
        top = self.top or (TERMINAL_ROWS if is_cut else None)
        order = leaders_by_class(np.column_stack([*table.columns.values()]), top, self.share)
        if self.plot is not None:
            from treedump.report.plots import class_figure

            self._draw(class_figure(_frame(table, order), self.top or TERMINAL_ROWS))
        self._give(table, order, partial(print_classes, models, table))

    def _draw(self, figure: "Chart") -> None:
        from treedump.report.figures import save_figure

        assert self.plot is not None
        notes(save_figure(figure, self.plot))

    def _give(self, table: FeatureTable, order: Ints, show: Callable[[Ints], None]) -> None:
        is_selection = self.top is not None or self.share is not None
        if self.output.kind == "table":
            show(order if is_selection else order[:TERMINAL_ROWS])
        else:
            self.output.emit(_rows(table, order, with_idle=not is_selection))
        notes(table.notes)


def _rows(table: FeatureTable, order: Ints, *, with_idle: bool) -> Table:
    """A table of the chosen features in order; `with_idle` adds those that no tree reads."""
    n_idle = table.n_idle if with_idle else 0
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
    """The column as integers if it holds counts or ranks, so that they are written without a point."""
    is_count = name in ("weight", "split", "roots") or str(name).endswith("_rank")
    return values.astype(np.int64) if is_count and (values % 1 == 0).all() else values


def _frame(table: FeatureTable, order: Ints) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame({name: values[order] for name, values in table.columns.items()}, table.names(order))
    frame.attrs.update(table.facts)
    return frame
