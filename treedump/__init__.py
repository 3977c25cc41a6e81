"""Read, explain, audit and convert tree models without the library that made them.

These arguments mean the same in every function:

- `model`: a `Model`, or anything that `load` takes. Load once if you use a file more than once.
- `rows`, `data`: a pandas, Polars, Arrow or Dask table, an array, a sparse matrix, dicts, or a path.
- `target`: the name of a column of `data`, or the true answers themselves.

A DataFrame that a function returns has notes for people, such as what was recomputed, in `.attrs["notes"]`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from treedump import display
from treedump.api.estimator import to_sklearn
from treedump.api.exact import counterfactual, largest_move, score_range
from treedump.api.explaining import explain, partial_dependence, plot_dependence
from treedump.api.ranking import (
    class_importance,
    importance,
    permutation_importance,
    plot_importance,
    select_features,
)
from treedump.api.reviewing import audit, diff
from treedump.api.structure import interactions, plot_tree, rules
from treedump.data.dataset import DataFile
from treedump.errors import (
    DataError,
    ModelFileError,
    NotRecordedError,
    TreedumpError,
    UnsupportedError,
    UsageError,
)

if TYPE_CHECKING:
    from treedump.convert import save
    from treedump.engine.threads import set_threads
    from treedump.manifest import save_all
    from treedump.model import Model
    from treedump.parsers.load import load
    from treedump.report.page import write_diff_page, write_page

# Each of these is imported when it is first used, so that no job pays for another's libraries.
_HOMES = {
    "Model": "treedump.model",
    "load": "treedump.parsers.load",
    "save": "treedump.convert",
    "save_all": "treedump.manifest",
    "set_threads": "treedump.engine.threads",
    "write_diff_page": "treedump.report.page",
    "write_page": "treedump.report.page",
}

__all__ = [
    "DataError",
    "DataFile",
    "Model",
    "ModelFileError",
    "NotRecordedError",
    "TreedumpError",
    "UnsupportedError",
    "UsageError",
    "audit",
    "class_importance",
    "counterfactual",
    "diff",
    "explain",
    "importance",
    "interactions",
    "largest_move",
    "load",
    "partial_dependence",
    "permutation_importance",
    "plot_dependence",
    "plot_importance",
    "plot_tree",
    "rules",
    "save",
    "save_all",
    "score_range",
    "select_features",
    "set_threads",
    "to_sklearn",
    "write_diff_page",
    "write_page",
]

display.render = lambda result: import_module("treedump.report.notebook").html_of(result)
display.draw = lambda *given, **options: import_module("treedump.report.shap_plots").draw(*given, **options)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'treedump' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
