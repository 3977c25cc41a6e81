"""The parts of a page that say how a model works: what drives it, and the appendix of its structure."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np

from treedump.data.dataset import Dataset
from treedump.errors import DataError, NotRecordedError, UnsupportedError
from treedump.metrics.dependence import Dependence, by_covers, dependence
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.by_class import measure_by_class
from treedump.metrics.importance.measure import DEFAULT_TYPES, measure
from treedump.metrics.importance.types import TYPES
from treedump.metrics.interactions import list_interactions
from treedump.metrics.rules import list_rules
from treedump.metrics.shap.explain import overview
from treedump.metrics.statistics import STATISTICS, with_statistics
from treedump.model import Model
from treedump.report.contents import FeatureGrid, grid_of, importance_grid, leading
from treedump.report.dependence_plot import dependence_figure
from treedump.report.html import inline
from treedump.report.tree_chart import tree_chart
from treedump.schema.describe import output_unit

_Part = TypeVar("_Part")
_Arguments = ParamSpec("_Arguments")

_FEATURES, _EFFECTS, _LISTED, _CLASSES = 12, 6, 8, 36
"""How many a page shows: features in a table, charts of effects, rules or interactions, and classes."""
_POINTS = 30
"""The values of a feature at which its effect is worked out."""
_FEWEST_ROWS, _MOST_AVERAGED = 50, 400
"""More rows than that hardly change the shape of an effect's curve."""
_STEPS_PER_FEATURE = 10
"""What copying one feature of a row costs, in steps through a tree."""
_EFFECT_WIDTH = 4.6
"""In inches, so that its text is legible where two charts stand side by side."""
_STEPS = 1e8
"""Each chart's rows are limited so that it takes about this many steps through the trees."""


@dataclass
class Omissions:
    """The parts of a page that the file does not allow, by title, each with the reason."""

    reasons: dict[str, str] = field(default_factory=dict)

    def attempt(
        self,
        title: str,
        make: Callable[_Arguments, _Part],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Part | None:
        """What `make` gives for these arguments; or None, with the reason noted under `title`."""
        try:
            return make(*arguments, **options)
        except (DataError, NotRecordedError, UnsupportedError) as error:
            self.reasons[title] = str(error)
            return None


def model_sections(given: Model, excerpt: Dataset | None, column: int | None = None) -> dict[str, Any]:
    """The values for those parts of `page.html`.

    `excerpt` holds a sample of the data, as `Rows`. `column` is the score to chart, if the policy chose one.
    """
    omitted, model = Omissions(), given
    if excerpt is not None:
        model = (
            omitted.attempt("Recomputed statistics", with_statistics, given, STATISTICS, excerpt, "") or given
        )
    table = measure([model], [], DEFAULT_TYPES)
    by_class = (
        omitted.attempt("Importance by class", _by_class, model, excerpt) if model.outputs.classes else None
    )
    return {
        **_drivers(model, table, excerpt, omitted, column),
        "importance": importance_grid(table, _FEATURES),
        "meanings": {name: kind.meaning for name, kind in TYPES.items()},
        "by_class": by_class,
        "outputs": model.outputs,
        "has_members": len(model.members) > 1,
        "interactions": omitted.attempt(
            "Interactions", lambda: list_interactions(model, top=_LISTED).to_frame(model)
        ),
        "rules": omitted.attempt(
            "Rules",
            lambda: list_rules(model, top=_LISTED, data=excerpt and Dataset(excerpt.rows)).to_frame(model),
        ),
        "tree": tree_chart(model),
        "omitted": omitted.reasons,
    }


def _drivers(
    model: Model, table: FeatureTable, excerpt: Dataset | None, omitted: Omissions, column: int | None
) -> dict[str, Any]:
    """A ranking and effects on the score: from rows, with SHAP values, or else from the file's statistics."""
    table = _main_measure(table)
    ranking = grid_of(table, [name for name in table.columns if name in TYPES][:1], _FEATURES)
    found: dict[str, Any] = {"ranking": ranking, "beeswarm": None}
    if excerpt is None or model.blocker() or not len(model.trees.used_features):
        output: Literal["raw", "score"] = "raw" if model.blocker() else "score"
        # The covers may give one feature's effect and not another's.
        effects = [
            omitted.attempt("Effects", by_covers, model, [feature], output)
            for feature in table.used[leading(table, _EFFECTS)].tolist()
        ]
        return found | {
            "effects": [_chart(effect, column) for effect in effects if effect is not None],
            "n_averaged": None,
            "unit": output_unit(model.trees, model.outputs, output),
        }

    trees = model.trees
    steps_per_row = (
        len(trees) * (int(trees.depth.max()) + trees.width)
        + _STEPS_PER_FEATURE * excerpt.rows.values.shape[1]
    )
    rows = excerpt.rows[: int(np.clip(_STEPS / (_POINTS * steps_per_row), _FEWEST_ROWS, _MOST_AVERAGED))]
    to_explain = excerpt.rows[: _rows_to_explain(model)]
    if explained := omitted.attempt(
        "SHAP values", overview, model, to_explain, -1 if column is None else column
    ):
        explanation, sizes = explained
        order = np.argsort(-sizes, kind="stable")[:_FEATURES].tolist()
        entries = {
            explanation.feature_names[at]: [(sizes[at], sizes[at] / (sizes.max() or 1))] for at in order
        }
        found["ranking"] = FeatureGrid(["shap"], entries, len(sizes), explanation.notes)
        found["beeswarm"] = inline(explanation.plot("beeswarm"))
        found["n_explained"] = len(explanation.values)
    inputs = set(model.feature_names)
    names = [name for name in found["ranking"].rows if name in inputs] or [
        model.features.name(one) for one in model.used_inputs
    ]
    curves = (
        dependence(model, [name], data=Dataset(rows), output="score", points=_POINTS)
        for name in names[:_EFFECTS]
    )
    return found | {
        "effects": omitted.attempt("Effects", lambda: [_chart(curve, column) for curve in curves]),
        "n_averaged": len(rows),
        "unit": output_unit(trees, model.outputs, "score"),
    }


def _main_measure(table: FeatureTable) -> FeatureTable:
    """The table to rank features by. Without gains that is the change in prediction.

    A count of splits would favour the features that have many values.
    """
    if "total_gain" in table.columns or "prediction_change" not in table.columns:
        return table
    return replace(table, columns={"prediction_change": table.columns["prediction_change"]}, notes=())


def _rows_to_explain(model: Model) -> int:
    """How many rows get SHAP values. Each visits every node, for each raw output that its tree feeds."""
    steps_per_row = model.trees.n_nodes * model.trees.width + len(model.used_inputs) * model.outputs.count
    return max(int(_STEPS / steps_per_row), _FEWEST_ROWS)


def _chart(effect: Dependence, column: int | None) -> str:
    output = None if column is None else effect.model.outputs.score_names[column]
    return inline(dependence_figure(effect, output, width=_EFFECT_WIDTH))


def _by_class(model: Model, data: Dataset | None) -> FeatureGrid:
    table = measure_by_class([model], data=data, encoded=False)
    grid = grid_of(table, list(table.columns)[:_CLASSES], _FEATURES)
    cut = f"These are the first {_CLASSES} of {len(table.columns):,} classes."
    return replace(grid, notes=(*grid.notes, cut)) if len(table.columns) > _CLASSES else grid
