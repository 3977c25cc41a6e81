"""From a traced graph to a `Model`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treedump.errors import ModelFileError, damaged_file
from treedump.model import Model
from treedump.parsers.onnx.decision import decision_of, even_vote_factor, holds_scores
from treedump.parsers.onnx.graph import TracedGraph
from treedump.parsers.onnx.merge import (
    aggregation_of,
    leaf_arguments,
    node_arguments,
    plain_routes,
    routes_of,
)
from treedump.parsers.onnx.proto import decode
from treedump.parsers.onnx.scores import Ensemble, GraphScore, NotModelledError, are_complements, output_steps
from treedump.parsers.onnx.trace import ClassScores, Tensor, Unknown, traced
from treedump.parsers.preprocessed import fold_into
from treedump.schema import (
    Blocker,
    Drift,
    Features,
    Ints,
    Label,
    Outputs,
    Provenance,
    Training,
    build_trees,
)
from treedump.schema.decisions import Threshold
from treedump.schema.limits import MAX_FEATURES, check_limit
from treedump.schema.transforms import MIXED, EncodedColumn, Opaque, Preprocessing
from treedump.stored.header import from_struct
from treedump.stored.onnx_metadata import Metadata

_BYTES_PER_COLUMN = 300
_FOR_SERVING = (
    "treedump wrote this ONNX file for serving, and cannot replay the operators that it holds for derived "
    "features, calibration, votes or a decision threshold. Run the file in ONNX Runtime, or give treedump "
    "the model that it was converted from."
)


@dataclass(frozen=True)
class _Scoring:
    """The tree operators that count, and how their leaves become scores."""

    ensembles: list[Ensemble]
    leaves: dict[str, Any]
    outputs: Outputs
    blockers: tuple[Blocker, ...] = ()


def read_model(data: bytes) -> Model:
    """Return the model in an ONNX file, with what surrounds its trees folded in."""
    proto, nodes, fault = decode(data)
    metadata = Metadata.from_props({prop.key: prop.value for prop in proto.metadata_props})
    graph = TracedGraph(proto, nodes, metadata.empty_text_is_blank)
    producer = f"{proto.producer_name} {proto.producer_version}".strip()
    names, notes = _score_outputs(graph)
    scoring = _scoring(graph, names, metadata)
    ensembles = scoring.ensembles
    features, read, preprocessing = _columns(graph, ensembles, metadata)
    cover = ensembles[0].trees.hit_rates if metadata.cover_unit and len(ensembles) == 1 else None
    refusals = (
        [Drift(f"A runtime may refuse the file, since {fault}.", changes_scores=False)] if fault else []
    )
    model = Model(
        trees=build_trees(**node_arguments(ensembles, read), **scoring.leaves, cover=cover),
        features=features,
        outputs=scoring.outputs,
        training=Training(cover_unit=None if cover is None else metadata.cover_unit),
        blockers=scoring.blockers,
        provenance=Provenance(
            library="ONNX",
            format="ONNX",
            version=producer or None,
            estimator=ensembles[0].operator,
            notes=notes,
            version_drift=(*map(Drift, dict.fromkeys(graph.trace.drift)), *refusals),
            file_fault=fault,
        ),
    )
    model = model if preprocessing is None else fold_into(preprocessing, model)
    if proto.producer_name == "treedump":
        # Its extra columns only speed the runtime up, so they must not count as players in SHAP.
        trees, features = replace(model.trees, encoded_column=None), replace(model.features, encoding=None)
        model = model.with_trees(trees, features=features) if model.features.encoding else model
        model = replace(model, blockers=tuple(replace(one, reason=_FOR_SERVING) for one in model.blockers))
    training = replace(model.training, saw_missing=metadata.saw_missing)
    return replace(model, training=training) if metadata.saw_missing else model


def _score_outputs(graph: TracedGraph) -> tuple[list[str], tuple[str, ...]]:
    """The outputs that hold the scores, and a note if there was a choice."""
    if absent := [name for name in graph.outputs if name not in graph.values]:
        raise damaged_file(f"nothing gives its output {absent[0]!r}")
    names = [name for name in graph.outputs if holds_scores(graph, name)]
    classes = _classes(graph, len(names))
    if len(names) < 2 or (classes and all(_width(graph, name) == 1 for name in names)):
        return names or list(graph.outputs)[:1], ()
    note = f"The graph has several outputs of scores. treedump reads the last one, {names[-1]!r}."
    return names[-1:], (note,)


def _width(graph: TracedGraph, name: str) -> int:
    value = graph.values[name]
    return value.cells.size // graph.trace.n_rows if isinstance(value, Tensor) else 0


def _labelled(graph: TracedGraph) -> list[ClassScores]:
    return [value for name in graph.outputs if isinstance(value := graph.values[name], ClassScores)]


def _classes(graph: TracedGraph, count: int) -> tuple[Label, ...]:
    """The labels of `count` columns of scores, from an output or else from the tree operators."""
    found = [one.classes for one in sorted(_labelled(graph), key=lambda one: one.is_map)]
    found += [ensemble.classes for ensemble in graph.ensembles.values()]
    return next((classes for classes in found if len(classes) == count), ())


def _scoring(graph: TracedGraph, names: list[str], metadata: Metadata) -> _Scoring:
    """Return how the outputs `names` follow from the leaves, with a blocker if that cannot be replayed."""
    ensembles = graph.ensembles_behind(names) or graph.ensembles_behind(list(graph.outputs))
    try:
        scores = [score for name in names for score in _scores(graph, name)]
        labels = _classes(graph, len(scores))
        classes = metadata.classes or ((labels,) if labels else ())
        is_binary = len(scores) == 2 and len(classes) < 2 and are_complements(*scores)
        raw, steps = output_steps(scores[1:] if is_binary else scores)
        found = routes_of(raw)
        routes = {ensemble: found[ensemble] for ensemble in ensembles if ensemble in found}
        aggregation = aggregation_of(routes, len(raw))
        leaves = leaf_arguments(routes, len(raw), aggregation)
    except NotModelledError as error:
        return _unscored(ensembles, str(error))
    outputs = Outputs(
        base=np.array([score.constant for score in raw]),
        aggregation=aggregation,
        steps=steps,
        classes=classes or (((0, 1),) if is_binary else ()),
        placeholder_classes=metadata.placeholder_classes or (is_binary and not classes),
        decision=metadata.decision,
    )
    if outputs.is_binary and not steps and not outputs.base.any() and (leaves["weight"] == 1).all():
        is_one_sum = aggregation == "sum" and [one.precision for one in routes] == ["float32"]
        leaves["value"] *= even_vote_factor(leaves["value"], len(leaves["weight"])) if is_one_sum else 1
    return _Scoring(list(routes), leaves, *_with_decision(graph, scores, outputs))


def _with_decision(
    graph: TracedGraph, scores: list[GraphScore], outputs: Outputs
) -> tuple[Outputs, tuple[Blocker, ...]]:
    try:
        decision = decision_of(graph, scores)
        if isinstance(decision, Threshold) and outputs.classes != ((0, 1),):
            raise NotModelledError("a threshold that gives 0 or 1 in place of the classes")
    except NotModelledError as error:
        reason = f"treedump cannot replay its label, which comes from {error}. Use the scores."
        return outputs, (Blocker("label", reason),)
    return replace(outputs, decision=decision or outputs.decision), ()


def _scores(graph: TracedGraph, name: str) -> list[GraphScore]:
    value = graph.values[name]
    if isinstance(value, Unknown):
        raise NotModelledError(value.cause)
    return graph.trace.scores(value.scores if isinstance(value, ClassScores) else traced(value))


def _unscored(ensembles: list[Ensemble], cause: str) -> _Scoring:
    """Keep the leaves as the file has them, so that the trees can be analysed."""
    routes = {one: plain_routes(one.n_targets) for one in ensembles}
    count = max(ensemble.n_targets for ensemble in ensembles)
    blocker = Blocker("raw", f"treedump cannot replay its scores, which pass through {cause}.")
    return _Scoring(
        ensembles, leaf_arguments(routes, count, "sum"), Outputs(base=np.zeros(count)), (blocker,)
    )


def _columns(
    graph: TracedGraph, ensembles: list[Ensemble], metadata: Metadata
) -> tuple[Features, list[Ints], Preprocessing | None]:
    """Return the features that the trees read, each node's feature by operator, and any preprocessing."""
    trace, names = graph.trace, metadata.feature_names or graph.feature_names()
    inputs = [_inputs(graph, ensemble) for ensemble in ensembles]
    read = [_entries_read(ensemble, entries) for ensemble, entries in zip(ensembles, inputs, strict=True)]
    kinds = {one.kind for one in graph.inputs} | {ensemble.precision for ensemble in ensembles}
    is_complete = all(one.declares_width for one in graph.inputs)
    if len(kinds) == 1 and all(entries.max(initial=0) < trace.n_features for entries in inputs):
        features = Features(
            count=trace.n_features,
            names=names,
            placeholder_names=metadata.placeholder_names,
            complete=is_complete,
            categories=from_struct(metadata.categories),
            arrays_hold_codes=bool(metadata.categories),
        )
        return features, read, None
    if metadata.categories:
        raise ModelFileError("its treedump metadata lists categories, but the graph has been changed since.")

    entries = np.unique(np.concatenate(inputs))
    trace.spend(_BYTES_PER_COLUMN * len(entries))
    stacked = (Opaque("the scores of other trees"),)
    columns = [
        formula
        if isinstance(formula := trace[entry], EncodedColumn)
        else EncodedColumn(f"score_{entry}", MIXED, stacked)
        for entry in entries.tolist()
    ]
    is_mixed = any(column.feature == MIXED for column in columns)
    steps = (node.operator for node in graph.ancestors([node.inputs[0] for node in graph.ensembles]))
    preprocessing = Preprocessing(
        count=trace.n_features,
        names=names,
        columns=columns,
        steps=tuple(dict.fromkeys(steps)),
        mixed=frozenset(range(trace.n_features) if is_mixed else ()),
        complete=is_complete,
    )
    return Features(count=len(entries)), [np.searchsorted(entries, one) for one in read], preprocessing


def _inputs(graph: TracedGraph, ensemble: Ensemble) -> Ints:
    """Return the trace's entry for each column that a tree operator reads.

    Columns that come out of an unknown operator are given numbered names, as far as they are read.
    """
    if not isinstance(ensemble.inputs, str):
        return ensemble.inputs
    arrays = ensemble.trees.arrays
    width = int(arrays["feature"][arrays["left"] >= 0].max(initial=0)) + 1
    check_limit("features", width, MAX_FEATURES)
    step = Opaque(ensemble.inputs)
    return np.array(
        [graph.trace.add(EncodedColumn(f"column_{index}", MIXED, (step,))) for index in range(width)]
    )


def _entries_read(ensemble: Ensemble, entries: Ints) -> Ints:
    arrays = ensemble.trees.arrays
    feature = np.where(arrays["left"] < 0, 0, arrays["feature"])
    if (outside := (feature < 0) | (feature >= len(entries))).any():
        raise damaged_file(
            f"{ensemble.operator}: node {arrays['file_id'][outside.argmax()]} of a tree reads column "
            f"{feature[outside.argmax()]}, but there are {len(entries):,}"
        )
    return entries[feature]
