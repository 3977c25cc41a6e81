"""Follow a tree model's feature vector back through the stages before it, to the caller's columns."""

import math
import re
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from treedump.errors import NoTreesError, UnsupportedError, damaged_file
from treedump.model import Model
from treedump.parsers.boosting import unused_hints, with_labels
from treedump.parsers.options import Options
from treedump.parsers.preprocessed import fold_into
from treedump.parsers.source import Source
from treedump.parsers.spark.features import STAGES, Slots, input_columns, labels_of
from treedump.parsers.spark.saved import SparkStage, stages_of
from treedump.parsers.spark.trees import TREE_MODEL, read_tree_model
from treedump.schema import Blocker
from treedump.schema.limits import budget
from treedump.schema.transforms import EncodedColumn, Preprocessing, Reject, Replace, is_missing
from treedump.text import quoted

# These change no value of any column.
_HARMLESS = ("VectorSizeHint", "VectorAttributeRewriter", "ColumnPruner")
_OTHER_OUTPUTS = ("predictionCol", "probabilityCol", "rawPredictionCol")
_BYTES_PER_INPUT = 1000


def read_pipeline(source: Source, options: Options) -> Model:
    """Return the last tree model among the stages, as a model of the caller's columns.

    If a stage before it cannot be replayed, its features are the slots of its own vector, and it is not
    scored.
    """
    stages = list(stages_of(source))
    last = max((at for at, stage in enumerate(stages) if TREE_MODEL.fullmatch(stage.name)), default=None)
    if last is None:
        kind = stages[-1].name if stages else "empty pipeline"
        raise NoTreesError(f"it is a Spark {kind}, not a fitted tree, forest or GBT model of Spark ML.")
    before, stage, after = stages[:last], stages[last], stages[last + 1 :]
    model = read_tree_model(stage).noting(*unused_hints(options))
    model = replace(
        model,
        outputs=with_labels(model.outputs, _class_labels(before, stage, after, model)),
        blockers=tuple(
            Blocker("score", f"a {one.name} follows the trees, and treedump does not replay it.")
            for one in after
            if one.name not in (*_HARMLESS, "IndexToString", "StringIndexerModel")
        ),
    )
    try:
        return _behind(before, stage, model) if before else model
    except UnsupportedError as error:
        reason = f"{error}. To score ready-made feature vectors, load the trees' own folder under stages/."
        note = "The features are the entries of the trees' input vector, not the pipeline's columns."
        return model.blocked(Blocker("leaf", reason)).noting(note)


def _class_labels(
    before: list[SparkStage], stage: SparkStage, after: list[SparkStage], model: Model
) -> list[str] | None:
    """Return the classes' labels, from an IndexToString of the prediction or the indexer of the target."""
    prediction, target = (
        stage.params.text("predictionCol", "prediction"),
        stage.params.text("labelCol", "label"),
    )
    labels = None
    for one in before:
        if one.name == "StringIndexerModel" and target in _outputs(one):
            labels = dict(zip(_outputs(one), labels_of(one), strict=False)).get(target)
    for one in after:
        if one.name == "IndexToString" and input_columns(one) == [prediction]:
            labels = one.params.sequence("labels", str, labels)
    n_classes = len(model.classes or ())
    # An indexer that keeps invalid values adds a class for them.
    return None if labels is None else [*labels, "__unknown"][:n_classes]


def _outputs(stage: SparkStage) -> list[str]:
    params = stage.params
    names = [params.text(name, "") for name in ("outputCol", *_OTHER_OUTPUTS)]
    return params.sequence("outputCols", str, None) or [name for name in names if name]


def _behind(before: list[SparkStage], stage: SparkStage, inner: Model) -> Model:
    """Return `inner` with the stages `before` it folded in. `stage` is the one that holds its trees."""
    for one in before:
        if one.name not in _HARMLESS and ("." in one.name or not _outputs(one)):
            raise UnsupportedError(
                f"its stage {one.name} may change any column, and treedump does not replay it"
            )
    flow = _Flow(before)
    columns = flow.column(stage.params.text("featuresCol", "features"), len(before), inner.features.count)
    if len(columns) != inner.features.count:
        raise UnsupportedError(
            f"its stages make {len(columns):,} slots for trees that read {inner.features.count:,}, "
            "as they do if an input is a vector whose size is not in the file"
        )
    names = None if flow.n_columns == 1 and len(flow.inputs) > 1 else tuple(flow.inputs)
    steps = tuple(dict.fromkeys(one.name for one in before if one in flow.made))
    preprocessing = Preprocessing(
        count=len(flow.inputs), names=names, columns=columns, steps=steps, ordered=names is None
    )
    model = fold_into(preprocessing, inner)
    if stage.version < (3,) or not (doubtful := _doubtful_fills(model, columns)):
        return model
    note = (
        f"Blanks in {quoted(map(model.features.name, sorted(doubtful)))} are refused. Spark truncates what "
        "it imputes in a column of integers, which would change the score, and the file does not give types."
    )
    refusing = [_without_fill(one) if one.feature in doubtful else one for one in columns]
    return fold_into(replace(preprocessing, columns=refusing), inner).noting(note)


class _Flow:
    """Works out the slots of the columns that are asked for. Those that no stage makes are the inputs."""

    def __init__(self, stages: list[SparkStage]) -> None:
        self.stages, self.n_columns = stages, 0
        self.inputs: list[str] = []
        self.given: dict[str, Slots] = {}
        self.made: dict[SparkStage, dict[str, Slots]] = {}
        self.makers: dict[str, list[int]] = {}
        for at, stage in enumerate(stages):
            for name in _outputs(stage):
                self.makers.setdefault(name, []).append(at)
        self.sizes = {
            one.params.text("inputCol"): one.params.integer("size")
            for one in stages
            if one.name == "VectorSizeHint"
        }

    def column(self, name: str, before: int, size: int | None = None) -> Slots:
        """Return the slots of a column, as the stage at position `before` sees it.

        `size` is the length of the vector that this stage expects, if that is known.
        """
        at = max((at for at in self.makers.get(name, ()) if at < before), default=None)
        if at is None:
            return self._input(name, self.sizes.get(name, size))
        if (stage := self.stages[at]) not in self.made:
            self.made[stage] = self._replayed(stage, at)
        return self.made[stage][name]

    def _input(self, name: str, size: int | None) -> Slots:
        if name not in self.given:
            budget().spend("input columns", _BYTES_PER_INPUT * abs(size or 1))
            names = [name] if size is None else [f"{name}_{slot}" for slot in range(size)]
            self.given[name] = [EncodedColumn(one, at) for at, one in enumerate(names, len(self.inputs))]
            self.inputs += names
            self.n_columns += 1
        return self.given[name]

    def _replayed(self, stage: SparkStage, at: int) -> dict[str, Slots]:
        if (kind := STAGES.get(stage.name)) is None:
            raise UnsupportedError(f"its features come from a {stage.name}, which treedump does not replay")
        known = re.compile(rf"\w+Cols?|handleInvalid|{kind.parameters}")
        if unknown := [name for name in stage.params.state if not known.fullmatch(name)]:
            raise UnsupportedError(f"its {stage.name} has the unknown parameter {unknown[0]!r:.60}")
        names, size = input_columns(stage), kind.input_size and kind.input_size(stage)
        inputs = [self.column(name, at, size) for name in names]
        if stage.name == "VectorAssembler" and stage.params.text("handleInvalid", "error") != "keep":
            # It checks numbers for NaN, but not vectors.
            inputs = [[slots[0].then(Reject(missing=True))] if len(slots) == 1 else slots for slots in inputs]
        made, outputs = kind.replay(stage, inputs), _outputs(stage)
        if len(made) != len(outputs):
            raise damaged_file(f"its {stage.name} does not have an output column for each input")
        return dict(zip(outputs, made, strict=True))


def _doubtful_fills(model: Model, columns: list[EncodedColumn]) -> set[int]:
    """Return the inputs that may be integers, and whose imputed value goes another way if truncated.

    Spark truncates what it imputes in a column of integers, and the file does not give a column's type.
    """
    trees, doubtful = model.trees, set()
    for column in columns:
        fill = next((float(step.new) for step in column.steps if _is_fill(step)), math.inf)
        if not math.isfinite(fill) or fill.is_integer():
            continue
        thresholds = trees.threshold[(trees.feature == column.feature) & np.isfinite(trees.threshold)]
        are_halves = np.allclose(2 * thresholds, np.round(2 * thresholds), rtol=1e-9)
        if are_halves and ((fill <= thresholds) != (math.trunc(fill) <= thresholds)).any():
            doubtful.add(column.feature)
    return doubtful


def _is_fill(step: object) -> TypeGuard[Replace]:
    return isinstance(step, Replace) and is_missing(step.old)


def _without_fill(column: EncodedColumn) -> EncodedColumn:
    return replace(
        column, steps=tuple(Reject(missing=True) if _is_fill(one) else one for one in column.steps)
    )
