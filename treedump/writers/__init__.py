"""Write a `Model` as bytes. Each format is an entry of `TARGETS`, and a module with a `protocol.Writer`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    """What must be known of a format before its module, which may be slow to import, is chosen."""

    module: str
    """The module of this package whose `WRITER` writes it."""
    extensions: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    """The keywords of `save` that are for this format alone."""


TARGETS = {
    "xgboost": Target("xgboost", (".json", ".ubj")),
    "xgboost-dump": Target("xgboost_dump"),
    "lightgbm": Target("lightgbm", (".txt",)),
    "onnx": Target("onnx", (".onnx",), options=("layout",)),
    "sql": Target("sql", (".sql",), options=("dialect", "table", "keep")),
    "sklearn": Target("sklearn", (".pkl", ".pickle", ".joblib")),
    "treedump": Target("native", (".parquet",)),
    "csv": Target("csv", (".csv",)),
    "dot": Target("dot", (".dot", ".gv"), options=("tree",)),
}


def format_by_extension(path: Path) -> str | None:
    """The name of the format that a path's extension stands for, or None."""
    return next((name for name, target in TARGETS.items() if path.suffix.lower() in target.extensions), None)
