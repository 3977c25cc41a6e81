"""Spark's feature stages. To add one, write its function and give it a line in `STAGES`.

A function takes the stage and the slots of each of its input columns, and gives those of each output column.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from treedump.errors import UnsupportedError, damaged_file
from treedump.parsers.record import checked_list
from treedump.parsers.spark.saved import SparkStage
from treedump.schema import Categories, Floats, Label
from treedump.schema.limits import budget
from treedump.schema.transforms import (
    Arithmetic,
    Bins,
    Code,
    EncodedColumn,
    Lookup,
    Opaque,
    Reject,
    Replace,
    Transform,
    is_missing,
    vocabulary,
)

Slots: TypeAlias = list[EncodedColumn]
"""A vector column. A column of numbers or text has one slot."""
_Item = TypeVar("_Item")

_NO_BLANKS = Reject(missing=True)
_BYTES_PER_SLOT = 1000


def _keeps(stage: SparkStage) -> bool:
    """Return whether a stage gives invalid values a code of their own. Otherwise such rows are refused."""
    return stage.params.text("handleInvalid", "error") == "keep"


def _paired(stage: SparkStage, inputs: list[Slots], fitted: list[_Item]) -> list[tuple[EncodedColumn, _Item]]:
    """Each input column's one slot, with what the stage has for it."""
    if len(inputs) != len(fitted) or any(len(slots) != 1 for slots in inputs):
        raise damaged_file(f"its {stage.name} was not fitted on its input columns")
    return [(slots[0], own) for slots, own in zip(inputs, fitted, strict=True)]


def _by_slot(
    stage: SparkStage, inputs: list[Slots], *vectors: Floats
) -> list[tuple[EncodedColumn, list[float]]]:
    """Return each slot of a stage's one input vector, with its entry in each of the fitted `vectors`."""
    if len(inputs) != 1 or any(len(vector) != len(inputs[0]) for vector in vectors):
        raise UnsupportedError(f"its {stage.name} reads a vector column whose size is not in the file")
    return list(zip(inputs[0], np.transpose(vectors).tolist(), strict=True))


def labels_of(indexer: SparkStage) -> list[list[str]]:
    """Return the labels of each column of a StringIndexer, in the order of their codes."""
    table = indexer.table()
    is_nested = "labelsArray" in table.columns.column_names
    return table.labels("labelsArray" if is_nested else "labels", nested=is_nested)


def string_indexer(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay a StringIndexer: a label becomes its code, and with `keep` any other gets the next one."""

    def lookup(labels: list[str]) -> Lookup:
        # A blank reaches Spark as null or as the text "NaN", so it is in doubt if that is a label.
        missing = len(labels) if _keeps(stage) and "NaN" not in labels else None
        codes: dict[Label, float] = {label: code for code, label in enumerate(labels)}
        return Lookup(
            values=codes,
            default=len(labels),
            missing=missing,
            labels=vocabulary(labels),
            strict=not _keeps(stage),
        )

    return [[slot.then(lookup(labels))] for slot, labels in _paired(stage, inputs, labels_of(stage))]


def one_hot_encoder(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay a OneHotEncoder: a code becomes a vector with a slot for each category."""
    sizes = stage.table().lists("categorySizes", int).values.tolist()
    budget().spend("one-hot columns", _BYTES_PER_SLOT * sum(map(abs, sizes)))
    return [_one_hot(stage, slot, size) for slot, size in _paired(stage, inputs, sizes)]


def _one_hot(stage: SparkStage, slot: EncodedColumn, size: int) -> Slots:
    """Return the slots for one column of `size` codes.

    Behind an indexer, they look up its labels directly.
    """
    if slot.steps and isinstance(codes := slot.steps[-1], Lookup):
        slot = replace(slot, steps=slot.steps[:-1])
    else:
        if _keeps(stage):  # Otherwise a fraction is refused as an unknown code.
            slot = slot.then(Code(Categories(rounding="truncate")))
        known: dict[Label, float] = {code: code for code in range(size)}
        codes = Lookup(
            values=known, default=size, missing=None, labels=vocabulary(known), strict=not _keeps(stage)
        )
    by_code: list[dict[Label, float]] = [{} for _ in range(max(size, 0) + 1)]
    for label, code in codes.values.items():
        by_code[int(code) if 0 <= code < size else -1][label] = 1.0
    slots = []
    n_codes = size + 1 if _keeps(stage) else size
    for code in range(n_codes - 1 if stage.params.flag("dropLast", True) else n_codes):
        is_default, name = min(codes.default, size) == code, next(iter(by_code[code]), "other")
        values = (
            {label: by_code[code].get(label, 0.0) for label in codes.values} if is_default else by_code[code]
        )
        missing = None if codes.missing is None else float(min(codes.missing, size) == code)
        lookup = replace(codes, values=values, default=float(is_default), missing=missing)
        slots.append(slot.then(lookup, name=f"{slot.name}_{name}"))
    return slots


def imputer(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay an Imputer: a blank, or the stage's `missingValue`, becomes the fitted number."""
    table, marker = stage.table(), _number(stage, stage.params.get("missingValue", math.nan))
    fills = [fill for name in input_columns(stage) for fill in table.numbers(name).tolist()]
    markers = [] if math.isnan(marker) else [Replace(marker, math.nan)]
    return [[slot.then(*markers, Replace(math.nan, fill))] for slot, fill in _paired(stage, inputs, fills)]


def bucketizer(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay a Bucketizer, which is also what a fitted QuantileDiscretizer is.

    With `keep`, a blank has the bucket after the last, which infinity stands for here. Spark refuses a value
    beyond the outer splits, whatever `handleInvalid` says.
    """

    def steps(given: object) -> list[Transform]:
        edges = np.array(
            [_number(stage, edge) for edge in checked_list(given, object, stage.params.naming("splits"))]
        )
        if len(edges) < 3 or not (np.diff(edges) > 0).all():
            raise damaged_file("the splits of its Bucketizer are out of order")
        blank = Replace(math.nan, math.inf) if _keeps(stage) else _NO_BLANKS
        below = [(-math.inf, math.nextafter(edges[0], -math.inf))] if edges[0] > -math.inf else []
        above = [(math.nextafter(edges[-1], math.inf), math.inf)] if edges[-1] < math.inf else []
        refusal = [Reject(ranges=(*below, *above))] if below or above else []
        finite = Arithmetic("at_most", sys.float_info.max)
        return [*refusal, finite, blank, Bins(np.append(edges[1:-1], np.inf))]

    every = stage.params.sequence("splitsArray", object, None) or [stage.params["splits"]]
    return [[slot.then(*steps(given))] for slot, given in _paired(stage, inputs, every)]


def assembler(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay a VectorAssembler: its inputs are joined into one vector."""
    budget().spend("vectors", _BYTES_PER_SLOT * sum(map(len, inputs)))
    return [[slot for slots in inputs for slot in slots]]


def standard_scaler(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay a StandardScaler. A slot that was constant in training becomes 0."""

    def steps(mean: float, deviation: float) -> list[Transform]:
        shift = [Arithmetic("add", -mean)] if stage.params.flag("withMean") else []
        scale = [Arithmetic("multiply", 1 / deviation if deviation else 0.0)]
        return _if_finite(stage, shift + scale if stage.params.flag("withStd", True) else shift)

    table = stage.table()
    fitted = _by_slot(stage, inputs, table.vector("mean"), table.vector("std"))
    return [[slot.then(*steps(*own)) for slot, own in fitted]]


def min_max_scaler(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay a MinMaxScaler, with the order of operations of the release that wrote it."""
    low, high = stage.params.number("min", 0.0), stage.params.number("max", 1.0)

    def steps(least: float, most: float) -> list[Transform]:
        if least == most:
            return [Arithmetic("multiply", 0.0), Arithmetic("add", (high - low) / 2 + low)]
        scale = [Arithmetic("multiply", (high - low) / (most - least))]
        if stage.version < (3,):
            scale = [Arithmetic("divide", most - least), Arithmetic("multiply", high - low)]
        return _if_finite(stage, [Arithmetic("add", -least), *scale, Arithmetic("add", low)])

    table = stage.table()
    fitted = _by_slot(stage, inputs, table.vector("originalMin"), table.vector("originalMax"))
    return [[slot.then(*steps(*own)) for slot, own in fitted]]


def _if_finite(stage: SparkStage, steps: list[Arithmetic]) -> list[Transform]:
    """Return a scaler's steps, or one that cannot be replayed if it was fitted on NaN.

    Spark passes over the zeros of a sparse vector, so what NaN does to them is not known.
    """
    is_finite = all(np.isfinite(step.operand) for step in steps)
    return (
        [*steps] if is_finite else [Opaque(f"its {stage.name}, which was fitted on NaN", only_if_read=True)]
    )


def vector_indexer(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay a VectorIndexer: in the slots that it found categorical, a value becomes its code."""

    def lookup(codes: dict[Label, float]) -> Lookup:
        missing, labels = len(codes) if _keeps(stage) else None, vocabulary(codes)
        return Lookup(
            values=codes, default=len(codes), missing=missing, labels=labels, strict=missing is None
        )

    maps = stage.table().nested_maps("categoryMaps")
    if any(is_missing(value) for codes in maps.values() for value in codes):
        raise UnsupportedError("its VectorIndexerModel has NaN for a category")
    return [
        [slot.then(lookup(maps[at])) if at in maps else slot for at, slot in enumerate(own)] for own in inputs
    ]


def selector(stage: SparkStage, inputs: list[Slots]) -> list[Slots]:
    """Replay a VectorSlicer or a feature selector: only the chosen slots are kept."""
    if stage.name != "VectorSlicer":
        chosen = np.sort(stage.table().lists("selectedFeatures", int).values)
    elif stage.params.sequence("names", str, []):
        raise UnsupportedError("its VectorSlicer chooses slots by names that are not in the file")
    else:
        chosen = stage.params.array("indices", "integers")
    if any(not 0 <= at < len(slots) for slots in inputs for at in chosen.tolist()):
        raise UnsupportedError(f"its {stage.name} reads a vector column whose size is not in the file")
    return [[slots[at] for at in chosen.tolist()] for slots in inputs]


def _number(stage: SparkStage, value: object) -> float:
    """Return a parameter as a number. Spark writes NaN and the infinities as text."""
    if value in ("NaN", "Inf", "-Inf") or type(value) is float or (type(value) is int and abs(value) < 2**63):
        return float(str(value))
    raise damaged_file(f"a parameter of its {stage.name} is not a number")


def input_columns(stage: SparkStage) -> list[str]:
    """Return the names of the columns that a stage reads."""
    params = stage.params
    several: list[str] = params.sequence("inputCols", str, [])
    return several or [params.text("inputCol", "") or params.text("featuresCol")]


class FeatureStage(NamedTuple):
    """How to replay one kind of stage, and which parameters it may have."""

    replay: Callable[[SparkStage, list[Slots]], list[Slots]]
    parameters: str
    """A pattern for its parameters, but for the names of columns and `handleInvalid`."""
    input_size: Callable[[SparkStage], int] | None = None
    """For a stage that reads a vector and knows its size."""


_SELECTION = (
    "numTopFeatures|percentile|f[pd]r|fwe|selectorType|(feature|label)Type|selection\\w+|varianceThreshold"
)
STAGES = {
    "StringIndexerModel": FeatureStage(string_indexer, "stringOrderType"),
    "OneHotEncoderModel": FeatureStage(one_hot_encoder, "dropLast"),
    "ImputerModel": FeatureStage(imputer, "missingValue|strategy|relativeError"),
    "Bucketizer": FeatureStage(bucketizer, "splits(Array)?"),
    "VectorAssembler": FeatureStage(assembler, ""),
    "StandardScalerModel": FeatureStage(
        standard_scaler, "withMean|withStd", lambda stage: len(stage.table().vector("std"))
    ),
    "MinMaxScalerModel": FeatureStage(
        min_max_scaler, "min|max", lambda stage: len(stage.table().vector("originalMin"))
    ),
    "VectorIndexerModel": FeatureStage(
        vector_indexer, "maxCategories", lambda stage: int(stage.table().numbers("numFeatures", int).sum())
    ),
    "VectorSlicer": FeatureStage(selector, "indices|names"),
    "ChiSqSelectorModel": FeatureStage(selector, _SELECTION),
    "UnivariateFeatureSelectorModel": FeatureStage(selector, _SELECTION),
    "VarianceThresholdSelectorModel": FeatureStage(selector, _SELECTION),
}
