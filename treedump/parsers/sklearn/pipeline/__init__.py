"""Replay the steps of a Pipeline as data, and fold them into the trees behind them.

A `Flow` (`flow.py`) holds the columns at some point of the pipeline, each as an input feature and the chain
of transforms that it has been through. Each class of step has a function from one flow to the next, listed in
`steps.py`. `rewrite/fold/` then moves the splits onto the inputs. That is exact: each new threshold is the
last input that the step's own arithmetic sends left, found by search, since an inverted formula is off by a
few floats.

A step that cannot be replayed blocks scoring. If it keeps each column in its place, the features are still
the caller's columns. Otherwise they are the columns that come out of that step.

Some edge cases follow the libraries. A value outside a NumPy function's domain becomes missing. XGBoost takes
the zeros of a sparse step's output for missing values. Nullable and Polars float32 columns are scaled in
float64. Two are more lenient: a column that a selector drops is not checked, and a number that is both
encoded and used as a number may have any value, even if its encoder refuses unknown ones.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from treedump.errors import ModelFileError
from treedump.model import Model
from treedump.parsers.preprocessed import fold_into
from treedump.parsers.record import Record
from treedump.parsers.sklearn.pipeline.dicts import defaults_of
from treedump.parsers.sklearn.pipeline.fitted_columns import (
    FittedInputs,
    added_by_old_one_hot,
    inputs_of,
    output_names,
)
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, phrase
from treedump.parsers.sklearn.pipeline.nameless import inputs_before, lacks_names
from treedump.parsers.sklearn.pipeline.replay import MAX_COLUMN_STEPS, Replay, unknown_step
from treedump.parsers.sklearn.pipeline.steps import function_for
from treedump.rewrite.fold.unfoldable import blocker_for
from treedump.schema.limits import budget
from treedump.schema.transforms import Preprocessing, Replace

_KEEP_WIDTH = ("Binarizer", "FunctionTransformer", "Normalizer")


@np.errstate(all="ignore")
def through_steps(steps: list[tuple[str, object]], inner: Model) -> Model:
    """Return the model of the pipeline's inputs or, behind an unreplayable step, of that step's outputs."""
    replay = Replay(room=budget().limit)
    try:
        return _followed(steps, inner, replay)
    except ModelFileError:
        if not replay.has_wrapper:
            raise
    # Only the number of columns that come out tells feature-engine's old wrapper from its new one.
    return _followed(steps, inner, Replay(room=budget().limit, is_old_wrapper=True))


def _followed(steps: list[tuple[str, object]], inner: Model, replay: Replay) -> Model:
    """Replay the steps, starting again after each one that cannot be followed."""
    try:
        pending = [step for _, outer in steps for step in replay.in_a_row(outer)]
    except UnreplayableError as error:
        return _after(None, str(error), inner)
    start, stop, cause = 0, None, ""
    while start < len(pending):
        position = start
        try:
            inputs = _inputs(pending[start:], inner, stop, replay)
            flow = replay.start(_names(inputs))
            for position in range(start, len(pending)):
                flow = replay.through(pending[position], flow)
        except UnreplayableError as error:
            start, stop, cause = position + 1, pending[position], cause or str(error)
        else:
            model = _folded(inputs, flow, pending[start:], replay, inner)
            return _after(stop, cause, model) if cause else model
    return _after(stop, cause, inner) if cause else inner


def _inputs(steps: list[Any], inner: Model, stop: object, replay: Replay) -> FittedInputs:
    """The columns that go into the first of these steps, which follow the unreplayable step `stop`, if any.

    Some old steps do not record their width or names, which then follow from those of a later one.
    """
    if function_for(steps[0]) is None:
        raise UnreplayableError(unknown_step(steps[0]))
    added, nameless = 0, []
    for step in steps:
        if not isinstance(step, Record):
            raise UnreplayableError(phrase(steps[0]))
        if (inputs := inputs_of(step)) and (inputs.names or not lacks_names(step)):
            break
        if lacks_names(step):
            nameless.append(step)
        elif (growth := added_by_old_one_hot(step)) is not None:
            added += growth
        elif step.name not in _KEEP_WIDTH:
            raise UnreplayableError(phrase(steps[0]))
    else:
        inputs = FittedInputs(
            inner.features.count, inner.features.names if inner.features.has_real_names else None
        )
    if added:
        inputs = FittedInputs(max(inputs.count - added, 0))
    for step in reversed(nameless):
        inputs = inputs_before(step, inputs)
    replay.spend(inputs.count, steps[0])
    if stop is not None and inputs.names is None:
        return replace(inputs, names=tuple(output_names(stop, inputs.count)))
    return inputs


def _names(inputs: FittedInputs) -> tuple[str, ...]:
    return inputs.names or tuple(f"f{position}" for position in range(inputs.count))


def _folded(inputs: FittedInputs, flow: Flow, steps: list[Record], replay: Replay, inner: Model) -> Model:
    if flow.is_joined:
        flow = flow.as_frame() if inner.features.has_real_names else flow.as_matrix()
    absent_is_missing = inner.features.sparse_is_missing and flow.sparse is True
    if inner.features.sparse_is_missing and flow.sparse is not None:
        # Whatever the caller gives, the trees get this kind of matrix, and a sparse one leaves its zeros out.
        absent = [Replace(0.0, math.nan)] if flow.sparse else []
        flow = flow.then_each([] if column.stores_zeros else absent for column in flow.columns)
        inner = replace(inner, features=replace(inner.features, sparse_is_missing=False))
    takes_dicts = bool(steps) and steps[0].name == "DictVectorizer"
    preprocessing = Preprocessing(
        count=inputs.count,
        names=inputs.names,
        ordered=inputs.ordered,
        columns=flow.columns,
        steps=tuple(step.name for step in steps),
        mixings=tuple(replay.mixings),
        mixed=frozenset(replay.mixed),
        defaults=defaults_of(steps[0], absent_is_missing) if takes_dicts else {},
    )
    model = fold_into(preprocessing, inner)
    return (
        replace(model, features=replace(model.features, rejects_sparse=True)) if replay.needs_dense else model
    )


def _after(stop: object, cause: str, model: Model) -> Model:
    """The model as it stands behind a step that cannot be followed."""
    features = model.features
    if not features.has_real_names and features.count <= MAX_COLUMN_STEPS:
        features = replace(features, names=tuple(output_names(stop, features.count)), placeholder_names=False)
    maker = phrase(stop) if stop else "the pipeline"
    note = (
        f"Results describe the columns that come out of {maker}, not the pipeline's inputs, because "
        "treedump cannot follow that step."
    )
    return replace(model, features=features).blocked(blocker_for(cause)).noting(note)
