"""Save a model in another format: write it, read it back, compare, and only then put it in place."""

import os
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from treedump.comparison import Comparison, compare
from treedump.errors import TreedumpError, UnsupportedError, UsageError
from treedump.files import replacing
from treedump.model import Model
from treedump.parsers.load import load
from treedump.rewrite.precision import in_true_precision
from treedump.schema.thresholds import Inputs
from treedump.writers import caveats

# Modules of `writers` with `prepare(model, inputs)`, which rewrites or refuses, and `encode(model)`.
TARGETS = {
    "xgboost": "writers.xgboost",
    "xgboost-dump": "writers.xgboost_dump",
    "lightgbm": "writers.lightgbm",
    "onnx": "writers.onnx",
    "sklearn": "writers.sklearn",
    "treedump": "stored.write",
}
FOR_READING = ("csv", "dot")
EXTENSIONS = {
    ".json": "xgboost",
    ".ubj": "xgboost",
    ".txt": "lightgbm",
    ".onnx": "onnx",
    ".pkl": "sklearn",
    ".pickle": "sklearn",
    ".joblib": "sklearn",
    ".parquet": "treedump",
    ".csv": "csv",
    ".dot": "dot",
    ".gv": "dot",
}
_SERVED = {
    None: "every input",
    "float32": "every float32 input",
    "decimal": "every input of up to six significant digits, in float32's range,",
}


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """What `save` wrote."""

    path: Path
    format: str
    guarantee: str
    """What was proved of the file, and on what conditions."""
    notes: tuple[str, ...] = ()
    """How to use it, and where it differs from its source."""
    dropped: tuple[str, ...] = ()
    """What the source holds and the file does not."""

    def __str__(self) -> str:
        dropped = [f"Dropped: {'; '.join(self.dropped)}."] if self.dropped else []
        return "\n".join([f"Wrote {self.path} ({self.format}).", self.guarantee, *self.notes, *dropped])


def save(
    model: Any,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    inputs: Inputs | None = None,
    tree: int | None = None,
) -> Conversion:
    """Write a model in any format, exactly or not at all. It replaces any file but the source.

    Args:
        model: A `Model`, or anything that `load` takes.
        path: The file to write. XGBoost's format is JSON if it ends in .json, and otherwise UBJSON.
        format: "xgboost", "xgboost-dump", "lightgbm", "onnx", "sklearn" or "treedump"; or, for reading,
            "csv" or "dot". By default the extension decides.
        inputs: Which inputs a float64 model must serve in a float32 target: "float32" values, or "decimal"
            numbers of up to six significant digits.
        tree: The tree that "dot" draws; by default the first.

    Raises:
        UnsupportedError: The target cannot express the model. The message names the targets that can.
    """
    source, target = load(model), Path(path).expanduser()
    format = _format_of(target, format)
    if inputs not in tuple(_SERVED):
        raise UsageError(f"inputs must be 'float32' or 'decimal', not {inputs!r}.")
    if tree is not None and format != "dot":
        raise UsageError("a tree can be chosen only for the dot format.")
    origin = Path(source.provenance.source).expanduser()
    if source.provenance.sha256 and origin.exists() and target.exists() and origin.samefile(target):
        raise UsageError(f"{path}: is the model's own file, so it will not be written over.")
    with replacing(target) as draft:
        if format in FOR_READING:
            _write_for_reading(source, draft, format, tree or 0)
            return Conversion(
                path=target, format=format, guarantee="It is for reading, and cannot be loaded as a model."
            )
        try:
            data, conversion = _converted(source, target, format, inputs)
        except UnicodeEncodeError as error:
            raise UnsupportedError(
                f"{source.provenance.source}: a name or a label is not valid text."
            ) from error
        draft.write_bytes(data)
    return conversion


def _format_of(path: Path, format: str | None) -> str:
    known = ", ".join([*TARGETS, *FOR_READING])
    if format is None and path.suffix.lower() not in EXTENSIONS:
        raise UsageError(
            f"{path}: its extension names no format; choose one with --to (format= in Python): {known}."
        )
    if format not in (None, *TARGETS, *FOR_READING):
        raise UsageError(f"there is no format {format!r}; choose one of {known}.")
    return format or EXTENSIONS[path.suffix.lower()]


def _write_for_reading(model: Model, path: Path, format: str, tree: int) -> None:
    from treedump.data.export import columns_of, write_csv
    from treedump.writers import dot

    with path.open("wb") as sink:
        if format == "dot":
            sink.write(dot.encode(model, tree))
        else:
            nodes = model.nodes()
            nullable = {name: object for name, kind in nodes.dtypes.items() if kind == "Int32"}
            write_csv([columns_of(nodes.astype(nullable).fillna(dict.fromkeys(nullable, "")))], sink)


def _writer(format: str) -> ModuleType:
    return import_module(f"treedump.{TARGETS[format]}")


def _converted(source: Model, path: Path, format: str, inputs: Inputs | None) -> tuple[bytes, Conversion]:
    writer = _writer(format)
    if format == "treedump":
        data = writer.encode(source)
        _verified(source, data, format, None, {})
        return data, Conversion(
            path=path, format=format, guarantee="It holds the whole model; nothing is lost."
        )
    if blocker := source.blocker("score"):
        raise UnsupportedError(
            f"{source.provenance.source}: {blocker.reason} As it is, it can be written only as treedump."
        )
    exact = in_true_precision(source)
    try:
        prepared = writer.prepare(exact, inputs)
        # XGBoost itself tells its two encodings apart by the extension.
        is_ubjson = format == "xgboost" and path.suffix.lower() != ".json"
        data = writer.encode_ubjson(prepared) if is_ubjson else writer.encode(prepared)
    except UnsupportedError as error:
        able = filter(None, (_offer(exact, other, inputs) for other in TARGETS if other != format))
        raise UnsupportedError(
            f"{source.provenance.source}: cannot be written as {format}: {error}. "
            f"It can be written as {', '.join(able)}."
        ) from None
    served = inputs if prepared.trees.precision == "float32" != exact.trees.precision else None
    hints = writer.hints(prepared) if format == "xgboost-dump" else {}
    copy, comparison = _verified(source, data, format, served, hints)
    return data, Conversion(
        path=path,
        format=format,
        guarantee=_guarantee(comparison, served),
        notes=tuple(caveats.differences(exact, copy, hints)),
        dropped=tuple(caveats.dropped(exact, copy)),
    )


def _guarantee(comparison: Comparison, served: Inputs | None) -> str:
    """What the source itself refuses is no exception."""
    exceptions = [
        one.text("the source", "the file")
        for one in comparison.left_out
        if (one.model, one.cause) != ("first", "refuses")
    ]
    proved = (
        f"Proved for {_SERVED[served]} that the source takes: "
        "the same leaves, and the same scores to float32 rounding."
    )
    return f"{proved} The exceptions are {'; and '.join(exceptions)}." if exceptions else proved


def _offer(source: Model, format: str, inputs: Inputs | None) -> str | None:
    """The format's name, if it can express the model."""
    for choice, condition in ((inputs, ""), ("float32", " (with --inputs)")):
        try:
            _writer(format).prepare(source, choice)
        except UnsupportedError:
            continue
        return format + condition
    return None


def _verified(
    source: Model, data: bytes, format: str, inputs: Inputs | None, hints: dict[str, Any]
) -> tuple[Model, Comparison]:
    """Read the bytes as anyone would, and prove them the same model. Gives that model, and the proof."""
    failure = f"{source.provenance.source}: was not written as {format}, since the result"
    features = source.features
    if hints:
        # A dump has no list of its features.
        names = (
            features.all_names() if features.has_real_names else [f"f{one}" for one in range(features.count)]
        )
        hints = hints | {"feature_names": names}
    try:
        copy = load(data, trees="all", **hints)
    except TreedumpError as error:
        raise UnsupportedError(f"{failure} could not be read back ({error})") from error
    # Columns keep their places, whatever becomes of their names. `losses` tells of that, and of sparse rows.
    alike = replace(
        copy.features,
        names=features.names,
        placeholder_names=features.placeholder_names,
        sparse_is_missing=features.sparse_is_missing,
    )
    pair = replace(source, blockers=()), replace(copy, features=alike, blockers=())
    if format != "treedump" and (blocker := copy.blocker("score")):
        raise UnsupportedError(f"{failure} cannot score rows: {blocker.reason}")
    comparison = compare(*pair, inputs=inputs)
    if comparison.verdict != "same":
        raise UnsupportedError(f"{failure} could not be proved the same model. {comparison.reason}")
    return copy, comparison
