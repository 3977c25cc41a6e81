"""Replay ColumnTransformer and FeatureUnion, which put the columns of their branches side by side."""

from dataclasses import replace

import numpy as np

from treedump.parsers.record import Record, checked, checked_array
from treedump.parsers.sklearn.pipeline.fitted_columns import (
    chosen_columns,
    named_parts,
    output_names,
    stored_names,
)
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, is_word, phrase
from treedump.schema.transforms import MIXED, EncodedColumn, Mixing, Opaque


def column_transformer(step: Record, flow: Flow) -> Flow:
    """Replay a ColumnTransformer.

    A branch that cannot be replayed leaves the other branches' columns known.
    """
    names = stored_names(step) or [column.name for column in flow.columns]
    positions = {name: position for position, name in enumerate(names)}
    parts = []
    for name, branch, selection in named_parts(step, "transformers_", 3):
        if is_word(branch, "drop"):
            continue
        if (chosen := chosen_columns(selection, positions, len(flow.columns))) is None:
            raise UnreplayableError(phrase(step, f"with the columns that it gives to {name!r}"))
        if chosen:
            given = flow.take(chosen)
            try:
                parts.append(_branch(step, name, branch, given))
            except UnreplayableError as error:
                parts.append(_untraced(step, name, branch, given, error))
    return _joined(flow, parts, sparse=step.flag("sparse_output_"))


def feature_union(step: Record, flow: Flow) -> Flow:
    """Replay a FeatureUnion, which gives all the columns to each branch."""
    parts = [
        _branch(step, name, branch, flow)
        for name, branch in named_parts(step, "transformer_list")
        if branch is not None and not is_word(branch, "drop")
    ]
    kinds = {part.sparse for part in parts}
    return _joined(flow, parts, sparse=True if True in kinds else None if None in kinds else False)


def _branch(holder: Record, name: str, branch: object, flow: Flow) -> Flow:
    replay = flow.replay
    replay.spend(len(flow.columns), holder)
    n_earlier = len(replay.mixings)
    flow = replay.in_turn(branch, flow)
    if _prefixes_names(holder):
        replay.mixings[n_earlier:] = [_prefixed(one, name) for one in replay.mixings[n_earlier:]]
        flow = replace(flow, columns=[one.then(name=f"{name}__{one.name}") for one in flow.columns])
    if (weight := holder.mapping("transformer_weights", {}).get(name)) is not None:
        weight = checked_array(weight, "numbers", (), f"a weight in its {holder.name}")
        weights = np.full(len(flow.columns), weight, dtype=np.float64)
        flow = flow.computing("multiply", weights, rounds_operands=True)
    return flow


def _untraced(holder: Record, name: str, branch: object, given: Flow, error: UnreplayableError) -> Flow:
    """The columns of a branch that cannot be replayed, if the file says how many there are."""
    if not isinstance(span := holder.mapping("output_indices_", {}).get(name), slice):
        raise error
    start, stop = (checked(end, int, holder.naming("output_indices_")) for end in (span.start, span.stop))
    given.replay.spend(count := max(stop - start, 0), holder)
    given.replay.mixed.update(column.feature for column in given.columns)
    steps = (Opaque(str(error)),)
    last = [branch, *given.replay.in_a_row(branch)][-1]
    prefix = f"{name}__" if _prefixes_names(holder) else ""
    columns = [EncodedColumn(prefix + one, MIXED, steps, "float64") for one in output_names(last, count)]
    return given.giving(columns, sparse=None)


def _prefixes_names(holder: Record) -> bool:
    return holder.get("verbose_feature_names_out") is not False


def _prefixed(mixing: Mixing, branch: str) -> Mixing:
    names = tuple(f"{branch}__{name}" for name in mixing.derivation.names)
    return replace(mixing, derivation=replace(mixing.derivation, names=names))


def _joined(flow: Flow, parts: list[Flow], sparse: bool | None) -> Flow:
    # The zeros of a dense part are left out of a sparse whole.
    columns = [
        replace(column, stores_zeros=False) if column.stores_zeros and not part.sparse else column
        for part in parts
        for column in part.columns
    ]
    return replace(flow.giving(columns, sparse), is_joined=True)
