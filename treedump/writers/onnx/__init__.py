"""Write ONNX, with an input for each column or one matrix, and the scores as the last output.

A bare ensemble (`bare.py`) is read back and proved. Any other model (`whole.py`) is run in ONNX Runtime and
compared with its source.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, helper

from treedump.errors import UnsupportedError, UsageError
from treedump.model import Model
from treedump.packages import require_packages
from treedump.schema import Argmax, Outliers
from treedump.schema.thresholds import Inputs
from treedump.stored.onnx_metadata import Metadata
from treedump.stored.v1 import Categories
from treedump.text import counted, quoted
from treedump.writers import caveats
from treedump.writers.expressions.scores import expressible
from treedump.writers.onnx import bare, whole
from treedump.writers.onnx.graph import GraphBuilder
from treedump.writers.onnx.inputs import USE_MATRIX, GraphInputs, InputLayout, has_text, input_names
from treedump.writers.protocol import Request, Trial, Writer

if TYPE_CHECKING:
    import pandas as pd

_MAX_BYTES = 2**31 - 1
_MOST_INPUTS_LISTED = 20


def _prepare(model: Model, inputs: Inputs | None) -> Model:
    if bare.is_bare(model):
        return bare.prepared(model, inputs)
    whole.require_plain_leaves(model)
    return expressible(model)


def _check_options(options: Mapping[str, object]) -> None:
    if (layout := options.get("layout", "columns")) not in ("columns", "matrix"):
        raise UsageError(f"layout must be 'columns' or 'matrix', not {layout!r}.")


def _layout(model: Model, request: Request) -> InputLayout:
    is_text = any(has_text(model.features, feature) for feature in model.features.categories)
    layout: InputLayout = request.options.get("layout", "columns" if is_text else "matrix")
    return layout


def _encode(model: Model, request: Request) -> bytes:
    layout, outputs, is_bare = _layout(model, request), model.outputs, bare.is_bare(model)
    graph = GraphBuilder(set(input_names(model.features, layout).values()))
    inputs = GraphInputs(graph, model, layout)
    scores, winner = (bare if is_bare else whole).add_model(graph, inputs, model)
    results = [] if winner is None else [_add_label(graph, winner, model)]
    results.append(_add_output(graph, scores, "scores", TensorProto.FLOAT, len(outputs.score_names)))
    is_double = not is_bare or model.trees.precision == "float64"
    # The oldest versions that serve: float64 thresholds came with 3, and LabelEncoder's keys with 2.
    ml_version = 3 if is_double else 2 if layout == "columns" else 1
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "trees", inputs.declared(), results, graph.constants),
        ir_version=8 if is_double else 7,
        opset_imports=[helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", ml_version)],
        producer_name="treedump",
    )
    helper.set_model_props(proto, _metadata(model, layout, is_bare).to_props())
    if proto.ByteSize() > _MAX_BYTES:
        raise UnsupportedError("the file would be larger than ONNX's limit of 2 GB")
    return bytes(proto.SerializeToString())


def _add_label(graph: GraphBuilder, winner: str, model: Model) -> onnx.ValueInfoProto:
    classes = model.outputs.classes[0]
    is_text = any(isinstance(label, str) for label in classes)
    labels = np.array([str(label) for label in classes], dtype=object) if is_text else np.array(classes)
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    return _add_output(graph, graph.add("Gather", labels, winner), "label", kind)


def _add_output(graph: GraphBuilder, tensor: str, name: str, kind: int, *width: int) -> onnx.ValueInfoProto:
    if name in graph.taken:
        raise UnsupportedError(f"a feature is named {name!r}, as one of the file's outputs is. {USE_MATRIX}")
    graph.add("Identity", tensor, to_name=name)
    return helper.make_tensor_value_info(name, kind, ["rows", *width])


def _metadata(model: Model, layout: InputLayout, is_bare: bool) -> Metadata:
    features, outputs = model.features, model.outputs
    kept = list(input_names(features, "columns")) if layout == "columns" else range(features.count)
    has_names = layout == "columns" or features.names is not None
    metadata = Metadata(
        feature_names=tuple(map(features.name, kept)) if has_names else None,
        placeholder_names=has_names and not features.has_real_names,
        empty_text_is_blank=layout == "columns",
        classes=outputs.classes,
        placeholder_classes=outputs.placeholder_classes,
        ties_to_last=outputs.decision == Argmax(ties_to_last=True),
        outlier_below=outputs.decision.below if isinstance(outputs.decision, Outliers) else None,
    )
    if not is_bare:
        return metadata
    saw_missing = model.training.saw_missing
    return msgspec.structs.replace(
        metadata,
        categories={
            feature: msgspec.convert(replace(known, rounding="exact"), Categories, from_attributes=True)
            for feature, known in features.categories.items()
            if layout == "matrix"
        },
        cover_unit=None if model.trees.cover is None else model.training.cover_unit,
        saw_missing={at: saw_missing[one] for at, one in enumerate(kept) if one in saw_missing}
        if saw_missing
        else {},
    )


def _try(model: Model, request: Request, data: bytes, rows: pd.DataFrame) -> Trial:
    """Run the written file on the rows in ONNX Runtime."""
    require_packages("to be tested, this model's ONNX file", "onnxruntime")
    import onnxruntime as runtime  # type: ignore[import-untyped]

    feed = GraphInputs(GraphBuilder(set()), model, _layout(model, request)).feed(rows)
    try:
        *labels, scores = runtime.InferenceSession(data, providers=["CPUExecutionProvider"]).run(None, feed)
    except Exception as error:  # The runtime's errors have no class in common.
        raise UnsupportedError(f"ONNX Runtime could not run the file ({str(error)[:200]})") from error
    return Trial(
        engine=f"ONNX Runtime {runtime.__version__}",
        scores=scores,
        labels=labels[0].astype(object)[:, None] if labels else None,
        tolerance=1e-5,
    )


def _caveats(source: Model, copy: Model, request: Request) -> Iterator[str]:
    features, layout = source.features, _layout(source, request)
    if layout == "matrix":
        yield (
            f"Its input, 'input', is a {GraphInputs.precision_of(copy)} matrix of {features.count:,} "
            f"columns: {caveats.needed(source.feature_names)}."
        )
    else:
        names = input_names(features, layout)
        texts = [name for feature, name in names.items() if has_text(features, feature)]
        sentences = [f"It has an input of shape (rows, 1) for each column: {_inputs(names.values())}."]
        if len(texts) < len(names):
            sentences.append(f"Give numbers as {GraphInputs.precision_of(copy)}, with NaN for a blank.")
        if texts:
            sentences.append(
                f"Give {_inputs(texts)} as strings, with an empty string for a blank: ONNX Runtime turns "
                "NaN or None there into a label."
            )
        if len(names) > _MOST_INPUTS_LISTED:
            sentences.append("ONNX Runtime's get_inputs() gives each name and type.")
        yield " ".join(sentences)
    if len(copy.outputs.classes) == 1:
        classes = caveats.needed(copy.outputs.score_names)
        has_label = bare.has_label(copy) if bare.is_bare(source) else whole.has_label(copy)
        label = " Its output 'label' is the predicted class." if has_label else ""
        yield f"Its output 'scores' has a column for each class: {classes}.{label}"
    else:
        yield f"Its output 'scores' has {counted(len(copy.outputs.score_names), 'column')}."
    if not bare.is_bare(source):
        yield from caveats.about_computing(source)
        yield from whole.caveats_of(source, layout)
    else:
        yield from caveats.differences(source, copy, takes="codes" if layout == "matrix" else "columns")


def _inputs(names: Iterable[str]) -> str:
    return caveats.some(names, _MOST_INPUTS_LISTED)


def _conditions(source: Model, request: Request) -> Iterator[str]:
    """Say how labels must be spelled. The file matches a string exactly, as the libraries do."""
    if _layout(source, request) == "columns" and (numerals := caveats.numeral_labels(source)):
        name, (label, other) = next(iter(numerals.items()))
        yield (
            f"Spell the labels of {quoted(numerals)} exactly as in training: in {name!r}, the string "
            f"{other!r} is an unseen label, not {label!r}. treedump's predict reads that string alike, "
            "but matches a number, or a cell of a CSV file, by its value."
        )


def _dropped(source: Model, copy: Model) -> Iterator[str]:
    if bare.is_bare(source):
        yield from caveats.dropped(source, copy)
    else:
        yield "all that scoring does not need, such as gains, covers and the training settings"


WRITER = Writer(
    check_options=_check_options,
    prepare=_prepare,
    encode=_encode,
    read_back=lambda model: {} if bare.is_bare(model) else None,
    trial=_try,
    conditions=_conditions,
    caveats=_caveats,
    dropped=_dropped,
)
