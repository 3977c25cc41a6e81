"""Read, explain, audit and convert tree models without the library that made them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treedump import display
from treedump.errors import (
    DataError,
    ModelFileError,
    NotRecordedError,
    TreedumpError,
    UnsupportedError,
    UsageError,
)

if TYPE_CHECKING:
    from treedump.auditing.audit import audit
    from treedump.comparison import diff
    from treedump.convert import save
    from treedump.engine.threads import set_threads
    from treedump.metrics.dependence import partial_dependence
    from treedump.metrics.importance.by_class import class_importance
    from treedump.metrics.importance.measure import importance
    from treedump.metrics.importance.selection import select_features
    from treedump.metrics.interactions import interactions
    from treedump.metrics.permutation.shuffle import permutation_importance
    from treedump.metrics.rules import rules
    from treedump.metrics.shap import explain
    from treedump.model import Model
    from treedump.parsers.load import load
    from treedump.report.page import write_page

# Each name is imported when it is first used, so that no job pays for another's libraries.
_HOMES = {
    "Model": "treedump.model",
    "audit": "treedump.auditing.audit",
    "class_importance": "treedump.metrics.importance.by_class",
    "diff": "treedump.comparison",
    "explain": "treedump.metrics.shap",
    "importance": "treedump.metrics.importance.measure",
    "interactions": "treedump.metrics.interactions",
    "load": "treedump.parsers.load",
    "partial_dependence": "treedump.metrics.dependence",
    "permutation_importance": "treedump.metrics.permutation.shuffle",
    "rules": "treedump.metrics.rules",
    "save": "treedump.convert",
    "select_features": "treedump.metrics.importance.selection",
    "set_threads": "treedump.engine.threads",
    "write_page": "treedump.report.page",
}

__all__ = [
    "DataError",
    "Model",
    "ModelFileError",
    "NotRecordedError",
    "TreedumpError",
    "UnsupportedError",
    "UsageError",
    "audit",
    "class_importance",
    "diff",
    "explain",
    "importance",
    "interactions",
    "load",
    "partial_dependence",
    "permutation_importance",
    "rules",
    "save",
    "select_features",
    "set_threads",
    "write_page",
]

display.render = lambda result: import_module("treedump.report.notebook").html_of(result)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'treedump' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
