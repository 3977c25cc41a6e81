"""Read, explain, audit and convert tree models without the library that made them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treedump import display
from treedump.api import (
    audit,
    class_importance,
    counterfactual,
    diff,
    importance,
    interactions,
    largest_move,
    permutation_importance,
    rules,
    score_range,
    select_features,
)
from treedump.data.dataset import DataFile
from treedump.errors import (
    DataError,
    ModelFileError,
    NotRecordedError,
    TreedumpError,
    UnsupportedError,
    UsageError,
)
from treedump.explaining import explain, partial_dependence, plot_dependence, plot_tree, to_sklearn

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

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'treedump' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
