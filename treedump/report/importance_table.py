"""Importances in the terminal: the main types side by side, with bars in the room that is left."""

import sys
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from rich.text import Text

from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.selection import usual_ranking
from treedump.metrics.importance.types import TYPES
from treedump.model import Model
from treedump.report.caption import Caption, first_of, print_legend
from treedump.report.terminal import GAP, column_width, console, figure, figures, plain, print_table
from treedump.schema import Floats, Ints
from treedump.text import listed, percent_text

_NAME_WIDTH = 24
"""Longer names are folded before a column or the bars are given up."""
_WITH_DATA = ("shap", "permutation")
_DETAILS = {
    "drop_std": "drop_std is permutation's standard deviation over the shuffles.",
    "change_rate": "change_rate is permutation as a share of the metric's value before the shuffle.",
}
_IDLE_NAMES = 6
_SHORTEST_BAR = 6
_LONGEST_BAR = 40
_EIGHTHS = " ▏▎▍▌▋▊▉"


def main_types(models: Sequence[Model]) -> list[str]:
    """The types that people are shown unasked, in the order in which they are given room."""
    defaults = [model.provenance.default_importance for model in models]
    has_gains = all(model.trees.gain is not None for model in models)
    stand_ins = [] if has_gains else ["prediction_change"]
    return list(
        dict.fromkeys(["total_gain", *stand_ins, *filter(None, defaults), "weight", *_WITH_DATA, "cover"])
    )


def familiar_ranking(models: Sequence[Model], table: FeatureTable) -> str:
    """The type that sorts a table for people, if they name none.

    Where `impurity` is the library's default, its order is the one that people know, and near total_gain's.
    A library's stored importance says more than a count of splits, which favours features with many values.
    """
    defaults, usual = {model.provenance.default_importance for model in models}, usual_ranking(table)
    if defaults == {"stored"} and "stored" in table.columns and usual != "total_gain":
        return "stored"
    return "impurity" if defaults == {"impurity"} and "impurity" in table.columns else usual


def print_types(
    models: Sequence[Model], table: FeatureTable, order: Ints, asked: Sequence[str], others: Sequence[str]
) -> None:
    """Print the rows in `order`, with the types that were `asked` for and as many of the `others` as fit."""
    lead = asked[0]
    details = table.facts["details"] if "permutation" in asked else []
    essential = list(dict.fromkeys(asked))
    wanted = dict.fromkeys([*essential, f"{lead}_std", *details, *others])
    columns = {name: table.columns[name][order] for name in wanted if name in table.columns}
    with Caption(models).around():
        shown = _print_columns(table.names(order), columns, len(essential), bars=not TYPES[lead].less_is_more)
    pooled = ", as a share of its model's" if lead in table.facts.get("shares", ()) else ""
    pooled += ", averaged over the models" if len(models) > 1 else ""
    legend = [f"Sorted by {lead}, {TYPES[lead].meaning}{pooled}."]
    legend += [text for name, text in _DETAILS.items() if name in shown]
    if f"{lead}_std" in shown:
        legend.append(f"{lead}_std is its standard deviation over the models.")
    if others:
        legend += dict.fromkeys(_default_text(model, shown) for model in models)
    if hidden := [name for name in columns if name not in shown]:
        legend.append(f"No room for {listed(hidden)}; --format csv has every type.")
    print_legend([*legend, *_what_is_left(table, len(order))])


def print_classes(models: Sequence[Model], table: FeatureTable, order: Ints) -> None:
    """Print the rows in `order`, with a column for each class."""
    are_shares = table.facts["method"] not in ("shap", "permutation")
    # All classes are in one unit, so all get the decimals that give the largest value four digits.
    largest = max(np.nanmax(abs(values[order]), initial=0) for values in table.columns.values())
    decimals = max(3 - int(np.floor(np.log10(largest))), 0) if 0 < largest < np.inf else 0
    columns = {
        f" {label}": [
            figure(percent_text(value) if are_shares else _fixed_text(value, decimals))
            for value in values[order]
        ]
        for label, values in table.columns.items()
    }
    legend = ["Each class's column sums to 100%."] if are_shares else []
    if len(models) > 1:
        legend.append("The values are averaged over the models.")
    with Caption(models, [*legend, *_what_is_left(table, len(order))]).around():
        print_table({"feature": table.names(order), **columns})


def _fixed_text(value: float, decimals: int) -> str:
    return "-" if np.isnan(value) else f"{value:z,.{decimals}f}"


def _default_text(model: Model, shown: Sequence[str]) -> str:
    origin = model.provenance
    default = origin.default_importance
    if default is None:
        return origin.default_importance_note or f"{origin.library} has no default importance for this model."
    owner = "its members' library" if model.members else origin.library
    text = origin.default_importance_note or f"The default importance of {owner} is {default}."
    return text if default in shown else f"{text} See --type {default}."


def _what_is_left(table: FeatureTable, n_shown: int) -> Iterator[str]:
    if n_shown < len(table.used):
        yield first_of(n_shown, len(table.used), "features in use")
    if n_idle := table.n_idle:
        more = f" and {n_idle - _IDLE_NAMES:,} more" if n_idle > _IDLE_NAMES else ""
        yield f"Unused: {', '.join(table.idle_names(_IDLE_NAMES))}{more}."
    if not table.features.has_real_names:
        yield "Features are numbered by column, from 0. --feature-names A,B names them."


def _print_columns(
    names: Sequence[str], columns: Mapping[str, Floats], essential: int, *, bars: bool
) -> list[str]:
    """Print the first `essential` columns, bars for the first, and others that fit. Return their names."""
    labels = list(map(plain, names))
    cells = {name: figures(values) for name, values in columns.items()}
    width = console().width
    name_width = column_width("feature", labels)
    folded_width = min(name_width, _NAME_WIDTH, width * 2 // 5)
    room = width - folded_width - (GAP + _SHORTEST_BAR if bars else 0)
    shown: dict[str, list[Text]] = {}
    for name, column in cells.items():
        needed = GAP + column_width(name, column)
        if len(shown) >= essential and needed > room:
            break
        shown[name], room = column, room - needed

    lead = next(iter(shown))
    table = {"feature": labels, lead: shown[lead]}
    if bars and room >= 0:
        # Whole names come before long bars.
        spare = max(room - (name_width - folded_width), 0)
        table[""] = _bars(columns[lead], min(_SHORTEST_BAR + spare, _LONGEST_BAR))
    print_table(table | shown, rigid=[""])
    return list(shown)


def _bars(values: Floats, width: int) -> list[Text]:
    sizes = np.nan_to_num(values).clip(min=0)
    eighths = np.round(8 * width * sizes / (sizes.max(initial=0) or 1)).astype(int).tolist()
    if not (sys.stdout.encoding or "").lower().startswith("utf"):
        return [Text("#" * round(size / 8), "cyan") for size in eighths]
    return [Text(("█" * (size // 8) + _EIGHTHS[size % 8]).rstrip(), "cyan") for size in eighths]
