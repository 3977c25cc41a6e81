"""Read what a fitted step records about the columns that it takes and gives."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from treedump.parsers.record import Record, checked_list, damaged
from treedump.parsers.sklearn.pipeline.category_encoders import old_input_names
from treedump.parsers.sklearn.pipeline.dicts import keys_and_labels
from treedump.parsers.sklearn.pipeline.flow import is_word
from treedump.schema import Ints
from treedump.schema.limits import MAX_FEATURES, check_limit

_NAMES = ("feature_names_in_", "_feature_names_in", "_df_columns")
_COUNTS = ("n_features_in_", "_n_features", "n_input_features_", "_dim")
# Before 0.23 the count is only the length of one of these.
_PER_COLUMN = (
    "n_values_",
    "scale_",
    "mean_",
    "center_",
    "statistics_",
    "categories_",
    "scores_",
    "variances_",
    "support_",
    "lambdas_",
    "bin_edges_",
)


@dataclass(frozen=True)
class FittedInputs:
    """The columns that a step was fitted on. They are not `ordered` if only their names are known."""

    count: int
    names: tuple[str, ...] | None = None
    ordered: bool = True


def named_parts(step: Record, attribute: str, width: int = 2) -> list[list[Any]]:
    """Return the tuples of a Pipeline or the like: a name, a step and perhaps its columns."""
    what = f"an item in {step.naming(attribute)}"
    parts = [checked_list(part, object, what) for part in step.sequence(attribute, object)]
    if not all(len(part) == width and isinstance(part[0], str) for part in parts):
        raise damaged(what, "a named step")
    return parts


def ranking_estimator(selector: Record) -> Record:
    """Return the estimator by which a selector chooses its columns."""
    return selector.record("estimator" if selector.get("estimator_") is None else "estimator_")


def _is_list(value: object) -> TypeGuard[Collection[Any]]:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def stored_names(step: Record) -> tuple[str, ...] | None:
    """Return the names of the columns that the step was fitted on, or None if it stores none."""
    for names in map(step.get, _NAMES):
        if _is_list(names) and all(isinstance(name, str) for name in names):
            return tuple(map(str, names))
    return None


def inputs_of(step: object) -> FittedInputs | None:
    """Return the columns that a step was fitted on, or None if it does not say."""
    if not isinstance(step, Record):
        return None
    if names := stored_names(step):
        # feature-engine makes up these names for an array.
        is_made_up = step.package == "feature_engine" and names == tuple(f"x{at}" for at in range(len(names)))
        return FittedInputs(len(names), None if is_made_up else names)
    if step.name == "DictVectorizer" and step.get("feature_names_") is not None:
        keys = tuple(keys_and_labels(step))
        return FittedInputs(len(keys), keys, ordered=False)
    if step.package == "category_encoders" and (known := old_input_names(step)):
        return FittedInputs(len(known), tuple(map(str, known)) if isinstance(known[0], str) else None)
    counts = [count for count in map(step.get, _COUNTS) if type(count) is int]
    if step.name == "ColumnTransformer":
        return _selected_inputs(step, counts)
    if step.name == "FeatureUnion":
        return next(
            filter(None, (inputs_of(branch) for _, branch in named_parts(step, "transformer_list"))), None
        )
    if step.name == "Pipeline":
        return next((inputs_of(first) for _, first in named_parts(step, "steps")), None)
    if step.name == "SelectFromModel":
        return inputs_of(ranking_estimator(step))
    if added_by_old_one_hot(step) is not None:
        return None
    for matrix in map(step.get, ("coef_", "components_", "quantiles_")):
        counts += matrix.shape[-1:] if isinstance(matrix, np.ndarray) else ()
    if step.get("input_shape_") is not None:
        counts += step.array("input_shape_", "integers", (2,))[1:].tolist()
    counts += [len(found) for found in map(step.get, _PER_COLUMN) if _is_list(found)]
    # Last, since in an RFE this counts the columns that are kept.
    counts += [count for count in [step.get("n_features_")] if type(count) is int]
    return _counted(counts[0]) if counts else None


def added_by_old_one_hot(step: Record) -> int | None:
    """Return how many columns an old OneHotEncoder adds, or None for any other step.

    Until 0.22 it could encode just some of its columns, without recording how many it was given.
    """
    chosen = step.get("categorical_features")
    if step.name != "OneHotEncoder" or chosen is None or isinstance(chosen, str):
        return None
    starts, active = old_one_hot_layout(step)
    return int(starts[-1] if active is None else len(active)) - (len(starts) - 1)


def old_one_hot_layout(step: Record) -> tuple[Ints, Ints | None]:
    """Return where each encoded column starts among an old OneHotEncoder's outputs, and which are kept."""

    def stored(attribute: str) -> Ints | None:
        return step.array(
            f"_{attribute}", "integers", default=step.array(attribute, "integers", default=None)
        )

    starts, active = stored("feature_indices_"), stored("active_features_")
    starts = np.zeros(1, dtype=int) if starts is None else starts.astype(np.int64)
    is_rising = len(starts) and starts[0] == 0 and (np.diff(starts) >= 0).all()
    if not is_rising or (active is not None and ((active < 0) | (active >= starts[-1])).any()):
        raise damaged(step.naming("feature_indices_"), "a list of where its columns start")
    return starts, active


def _counted(count: int) -> FittedInputs:
    check_limit("features", count, MAX_FEATURES)
    return FittedInputs(count)


def _selected_inputs(step: Record, counts: list[int]) -> FittedInputs | None:
    """Early ColumnTransformers know a frame's columns only by the names that their branches ask for."""
    parts = named_parts(step, "transformers_", 3)
    selections = [selection for _, branch, selection in parts if not is_word(branch, "drop")]
    items = [item for selection in selections for item in _items(selection)]
    if items and all(isinstance(item, str) for item in items):
        names = tuple(dict.fromkeys(items))
        return FittedInputs(len(names), names, ordered=False)
    if counts:
        return _counted(counts[0])
    # The columns that no branch takes are listed too, as the remainder.
    everything = [item for _, _, selection in parts for item in _items(selection)]
    if everything and all(type(item) is int and item >= 0 for item in everything):
        return _counted(max(everything) + 1)
    return None


def _items(selection: Any) -> list[Any]:
    if isinstance(selection, Record) and selection.name == "_RemainderColsList":
        selection = selection["data"]
    if isinstance(selection, np.ndarray):
        return list(selection.ravel().tolist())
    return list(selection) if isinstance(selection, list | tuple | range) else [selection]


def chosen_columns(selection: Any, positions: Mapping[str, int], count: int) -> list[int] | None:
    """Return the positions that names, numbers, a mask or a slice select; None if that cannot be told."""
    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        ends_fit = all(
            end in positions if isinstance(end, str) else isinstance(end, int | None) for end in (start, stop)
        )
        if not ends_fit or not isinstance(selection.step, int | None) or selection.step == 0:
            return None
        # A slice of names includes its end.
        stop = positions[stop] + 1 if isinstance(stop, str) else stop
        return list(range(count)[positions.get(start, start) : stop : selection.step])
    items = _items(selection)
    if all(isinstance(item, bool) for item in items):
        return (
            [position for position, is_chosen in enumerate(items) if is_chosen]
            if len(items) <= count
            else None
        )
    if all(isinstance(item, int) and -count <= item < count for item in items):
        return [range(count)[item] for item in items]
    if all(isinstance(item, str) and positions.get(item, count) < count for item in items):
        return [positions[item] for item in items]
    return None


def output_names(step: object, count: int) -> list[str]:
    """Name the columns of a step that is not replayed: by its words, or else by its class and a number."""
    words = step.get("vocabulary_") if isinstance(step, Record) else None
    if isinstance(words, dict) and len(words) == count and all(isinstance(at, int) for at in words.values()):
        return [str(word) for word in sorted(words, key=words.__getitem__)]
    stem = step.name.lower() if isinstance(step, Record) else "column"
    return [f"{stem}{position}" for position in range(count)]
