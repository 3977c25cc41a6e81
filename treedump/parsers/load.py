"""`load`: turn a path, bytes, an open file or a fitted model into a `Model`, and name the file in errors."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from treedump.aliases import ModelSource
from treedump.errors import ModelFileError, TreedumpError, UsageError
from treedump.model import Fold, Model
from treedump.parsers.formats import parse_source
from treedump.parsers.options import Options
from treedump.parsers.source import opened
from treedump.schema import Features, Label

_NAME_LISTS = ("feature_names", "category_columns")
"""The options that list columns. They are applied to the finished model, whatever its format."""


def load(
    source: ModelSource,
    *,
    trees: Literal["default", "all"] = "default",
    objective: str | None = None,
    base_score: float | Sequence[float] | None = None,
    num_class: int | None = None,
    feature_names: Sequence[str] | None = None,
    category_columns: Sequence[str] | None = None,
    levels: Mapping[str, Sequence[Label]] | None = None,
    pick: str | int | None = None,
) -> Model:
    """Read a tree model. The format is told from the content, and no code in the file is run.

    Args:
        source: The path of a file, an archive or a folder; bytes or an open binary file; or a fitted
            estimator, pipeline, booster or ONNX model.
        trees: "all" also keeps the rounds after the best one, which early stopping leaves unused.
        objective: A dump's objective, such as "binary:logistic".
        base_score: A dump's base score, as XGBoost states it; or one for each output.
        num_class: A dump's number of classes.
        feature_names: Names for the model's columns, in their order.
        category_columns: The columns that had pandas' category type, if a LightGBM file leaves that open.
        levels: For an R file that lacks them, the levels of each factor, in R's order.
        pick: The name or number of one model, in a file that holds several. In an archive or a folder,
            its file's path, or "path:name" for one model in that file.

    Returns:
        A `Model`, which every other function takes.

    Raises:
        TreedumpError: The file is damaged, holds no trees, or holds something that cannot be read exactly.

    Example:
        >>> model = treedump.load("examples/iris-forest.pkl")
        >>> model.provenance.estimator, len(model.feature_names)
        ('RandomForestClassifier', 4)
    """
    options = Options(
        trees=trees,
        objective=objective,
        base_score=base_score,
        num_class=num_class,
        feature_names=feature_names,
        category_columns=category_columns,
        levels=None if levels is None else _checked_levels(levels),
        pick=pick,
    )
    return _load(source, options)


def load_folds(source: ModelSource, **keywords: Any) -> list[Fold]:
    """Return each model of a file of cross-validation folds, or else the one model that `load` gives."""
    folds: list[Fold] = []
    first = _load(source, Options(folds=folds, **keywords))
    whole = first.provenance
    facts: dict[str, Any] = {name: getattr(whole, name) for name in ("format", "sha256", "foreign_callables")}

    def finished(number: int, model: Model) -> Model:
        model = model.with_provenance(source=f"{whole.source}, fold {number}", **facts)
        return load(model, **{name: keywords[name] for name in keywords.keys() & _NAME_LISTS})

    return [
        replace(fold, model=finished(at, fold.model), is_of_several=True) for at, fold in enumerate(folds)
    ] or [Fold(first)]


def _load(source: ModelSource, options: Options) -> Model:
    if options.trees not in ("default", "all"):
        raise UsageError(f"trees must be 'default' or 'all', not {options.trees!r}.")
    options = replace(
        options,
        feature_names=_checked_names(options.feature_names, "feature_names"),
        category_columns=_checked_names(options.category_columns, "category_columns"),
    )
    name = _name_of(source)
    with _citing(name):
        model = source if isinstance(source, Model) else _read(source, name, options)
        _check_levels_were_used(model, options.levels or {})
        if options.category_columns is not None:
            from treedump.parsers.lightgbm.categories import with_category_columns

            model = with_category_columns(model, options.category_columns)
        if options.feature_names is not None:
            model = replace(model, features=_named(model.features, tuple(options.feature_names)))
        return model


def _read(source: ModelSource, name: str, options: Options) -> Model:
    if (stored := _stored(source)) is None:
        from treedump.parsers.pickles import parse_live

        model, digest = parse_live(source, options), None
    else:
        with opened(stored) as content:
            model = parse_source(content, options)
        digest = hashlib.sha256(stored).hexdigest() if isinstance(stored, bytes) else None
    return model.with_provenance(source=name, sha256=digest)


def _name_of(source: object) -> str:
    if isinstance(source, Model):
        return source.provenance.source
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return "model"
    if hasattr(source, "read"):
        return name if isinstance(name := getattr(source, "name", None), str) else "model"
    return type(source).__name__


def _stored(source: object) -> bytes | Path | None:
    """The content of anything that stands for a file; the path of a folder; None for a live model."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            return path
        if path.is_char_device() or path.is_block_device():
            raise ModelFileError("it is a device, not a model file.")
        return path.read_bytes()
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if type(source).__name__ == "CVBooster":  # It claims to have every method.
        return None
    if hasattr(source, "SerializeToString"):
        return bytes(source.SerializeToString())
    if hasattr(source, "read"):
        if isinstance(source.read(0), str):
            raise UsageError("the file is open in text mode; open it with mode 'rb'.")
        return bytes(source.read())
    return None


@contextmanager
def _citing(name: str) -> Iterator[None]:
    """Start each error with the file's name. A `TypeError` or the like is a parser's bug, and passes."""
    try:
        with np.errstate(all="ignore"):  # The validator refuses whatever is not finite.
            yield
    except TreedumpError as error:
        error.cite(name)
        raise
    except OSError as error:
        raise ModelFileError(f"{name}: cannot be read: {error.strerror or error}.") from error
    except RecursionError:
        raise ModelFileError(f"{name}: it is nested too deeply to be a model.") from None
    except MemoryError:
        raise ModelFileError(f"{name}: there is not enough memory to read it.") from None


def _checked_names(given: Sequence[str] | None, option: str) -> tuple[str, ...] | None:
    if given is None:
        return None
    if isinstance(given, str | bytes) or not hasattr(given, "__iter__"):
        raise UsageError(f"{option} must be a list of names, not {given!r}.")
    names = tuple(map(str, given))
    if len(set(names)) < len(names):
        raise UsageError(f"{option} repeats a name.")
    return names


def _checked_levels(given: Mapping[str, Sequence[Label]]) -> dict[str, tuple[str, ...]]:
    """The levels as text, which is how R holds them."""
    if not isinstance(given, Mapping) or not all(np.ndim(labels) == 1 for labels in given.values()):
        raise UsageError("levels must be a dict from each factor's name to the list of its levels.")
    levels = {name: tuple(map(str, labels)) for name, labels in given.items()}
    if wrong := [name for name, labels in levels.items() if not 0 < len(labels) == len(set(labels))]:
        raise UsageError(f"the levels of {wrong[0]!r} are empty, or repeat a label.")
    return levels


def _check_levels_were_used(model: Model, levels: Mapping[str, Sequence[str]]) -> None:
    """Levels that were silently ignored would let the caller's labels be read as plain numbers."""
    for name in levels:
        if name not in model.feature_names:
            raise UsageError(f"levels were given for {name!r}, but the model has no such feature.")
        if model.features.labels(model.feature_names.index(name)) is None:
            raise UsageError(
                f"levels were given for {name!r}, but the model reads it as a number. Only randomForest "
                "and old ranger files take levels."
            )


def _named(features: Features, names: tuple[str, ...]) -> Features:
    """The features under the caller's names. A dump may have more columns than its trees use."""
    spare = len(names) - features.count
    if spare < 0 or (spare and features.complete):
        raise UsageError(f"the model has {features.count:,} features, but feature_names has {len(names):,}.")
    if features.has_real_names:
        own = {name: position for position, name in enumerate(features.all_names())}
        for position, name in enumerate(names):
            if own.get(name, position) != position:
                raise UsageError(
                    f"feature_names puts {name!r} at position {position}, but the file has it at {own[name]}."
                )
    missing, infinity = (
        None if flags is None else np.pad(flags, (0, spare), mode="edge")
        for flags in (features.rejects_missing, features.rejects_infinity)
    )
    return replace(
        features,
        count=len(names),
        names=names,
        placeholder_names=False,
        complete=True,
        rejects_missing=missing,
        rejects_infinity=infinity,
    )
