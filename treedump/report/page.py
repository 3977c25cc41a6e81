"""An audit as one page to send: self-contained, without scripts, and fit to print."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from importlib.metadata import version
from typing import Any, TypeVar

from treedump.api import ModelSource, dataset_of, interactions, rules
from treedump.auditing.findings import Report
from treedump.comparison import Diff
from treedump.data.dataset import Dataset
from treedump.errors import DataError, NotRecordedError, UnsupportedError, UsageError
from treedump.files import replacing
from treedump.metrics.importance.by_class import measure_by_class
from treedump.metrics.importance.measure import DEFAULT_TYPES, measure
from treedump.metrics.importance.types import TYPES
from treedump.metrics.label_texts import with_label_texts
from treedump.metrics.statistics import STATISTICS, with_statistics
from treedump.model import Model
from treedump.parsers.load import load
from treedump.report.changes import sections
from treedump.report.contents import FeatureGrid, facts_of, grid_of, importance_grid, leading
from treedump.report.effect_chart import effect_chart, favoured_class
from treedump.report.html import render
from treedump.report.tree_chart import tree_chart

_Part = TypeVar("_Part")

_FEATURES, _EFFECTS, _LISTED, _CLASSES = 12, 6, 8, 36


def write_page(
    model: ModelSource, report: Report, path: str | os.PathLike[str], *, data: Any = None, target: Any = None
) -> None:
    """Write the page for `report`, which is the audit of `model`.

    `data` and `target` add the importances that need rows, and statistics that the file lacks.
    """
    model = load(model)
    if not isinstance(report, Report) or report.provenance.sha256 != model.provenance.sha256:
        raise UsageError(f"{model.provenance.source}: the report must be what treedump.audit gave for it.")
    contents = _contents(model, dataset_of(data, target))
    text = render("page.html", report=report, version=version("treedump"), today=date.today(), **contents)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _contents(given: Model, data: Dataset | None) -> dict[str, Any]:
    omitted: dict[str, str] = {}

    def attempt(title: str, make: Callable[..., _Part], *arguments: Any, **options: Any) -> _Part | None:
        """A part of the page if the file allows it; otherwise the reason is kept, to be shown."""
        try:
            return make(*arguments, **options)
        except (DataError, NotRecordedError, UnsupportedError) as error:
            omitted[title] = str(error)
            return None

    model, table = given, None
    if data is not None:
        given = attempt("Labels", with_label_texts, given, data) or given
        model = attempt("Recomputed statistics", with_statistics, given, STATISTICS, data, "") or given
        table = attempt("Importance on the data", measure, [model], [], DEFAULT_TYPES, data=data)
    rows = None if table is None else data  # Rows that the model cannot read must not cost the rules.
    table = table or measure([model], [], DEFAULT_TYPES)
    top = table.used[leading(table, _EFFECTS)].tolist()
    by_class = attempt("Importance by class", _by_class, model, data) if model.outputs.classes else None
    return {
        "facts": facts_of(given),
        "provenance": model.provenance,
        "importance": importance_grid(table, _FEATURES),
        "meanings": {name: kind.meaning for name, kind in TYPES.items()},
        "by_class": by_class,
        "effects": attempt("Effects", lambda: [effect_chart(model, feature) for feature in top]),
        "outputs": model.outputs,
        "favoured": favoured_class(model.outputs),
        "interactions": attempt("Interactions", interactions, model, top=_LISTED),
        "rules": attempt("Rules", rules, model, top=_LISTED, data=rows),
        "tree": tree_chart(model),
        "omitted": omitted,
    }


def _by_class(model: Model, data: Dataset | None) -> FeatureGrid:
    table = measure_by_class(model, data=data, encoded=False)
    grid = grid_of(table, list(table.columns)[:_CLASSES], _FEATURES)
    cut = f"These are the first {_CLASSES} of {len(table.columns):,} classes."
    return replace(grid, notes=(*grid.notes, cut)) if len(table.columns) > _CLASSES else grid


def write_diff_page(diff: Diff, path: str | os.PathLike[str]) -> None:
    with replacing(path) as draft:
        draft.write_text(render("diff.html", diff=diff, sections=sections(diff)), encoding="utf-8")
