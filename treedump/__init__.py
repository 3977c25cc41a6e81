"""Read, explain, audit and convert tree models without the library that made them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treedump.errors import (
    DataError,
    ModelFileError,
    NotRecordedError,
    TreedumpError,
    UnsupportedError,
    UsageError,
)

if TYPE_CHECKING:
    from treedump.model import Model as Model

# Each name is imported when it is first used, so that no job pays for another's libraries.
_HOMES = {
    "Model": "treedump.model",
    "audit": "treedump.auditing.audit",
    "class_importance": "treedump.metrics.by_class",
    "diff": "treedump.auditing.diff",
    "explain": "treedump.metrics.shap",
    "importance": "treedump.metrics.importance",
    "interactions": "treedump.metrics.interactions",
    "load": "treedump.parsers.load",
    "partial_dependence": "treedump.metrics.dependence",
    "permutation_importance": "treedump.metrics.permutation",
    "rules": "treedump.metrics.rules",
    "save": "treedump.convert",
    "select_features": "treedump.metrics.selection",
    "set_threads": "treedump.engine.threads",
}

__all__ = [
    "DataError",
    "ModelFileError",
    "NotRecordedError",
    "TreedumpError",
    "UnsupportedError",
    "UsageError",
]
__all__ += _HOMES


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'treedump' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
