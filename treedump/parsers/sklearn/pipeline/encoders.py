"""Replay scikit-learn's encoders, which turn labels into numbers."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treedump.parsers.record import Record, checked_array, checked_list, damaged
from treedump.parsers.sklearn.inputs import labels_of
from treedump.parsers.sklearn.pipeline.fitted_columns import chosen_columns, old_one_hot_layout
from treedump.parsers.sklearn.pipeline.flow import (
    Flow,
    UnreplayableError,
    held_for,
    is_label,
    output_type,
    phrase,
)
from treedump.parsers.sklearn.release import version_of
from treedump.schema import Categories, Label
from treedump.schema.transforms import Code, EncodedColumn, Lookup, Opaque, Reject, Replace, is_missing


@dataclass(frozen=True)
class _Known:
    """What an encoder has learned of one column."""

    column: EncodedColumn
    stored: list[Any]
    """Its categories, NaN and None included."""
    labels: Collection[Label]
    positions: dict[Label, int]
    missing_at: int | None
    groups: Sequence[int]
    """For each category, its position once the infrequent ones are merged into the last."""
    is_grouped: bool


def _known(step: Record, flow: Flow) -> Iterator[_Known]:
    is_merging = step.flag("_infrequent_enabled")
    merges = flow.per_column(step, "_default_to_infrequent_mappings") if is_merging else None
    for at, (column, categories) in enumerate(
        zip(flow.columns, flow.per_column(step, "categories_"), strict=True)
    ):
        # Dates stay a record.
        stored = (
            [categories]
            if isinstance(categories, Record)
            else checked_list(categories, object, step.naming("categories_"))
        )
        present = [position for position, label in enumerate(stored) if not is_missing(label)]
        blanks = [position for position, label in enumerate(stored) if is_missing(label)]
        if not all(is_label(stored[position]) or type(stored[position]) is bytes for position in present):
            raise UnreplayableError(phrase(step, "with labels that are neither text nor numbers"))
        positions = dict(zip(labels_of([stored[position] for position in present]), present, strict=True))
        # A table has one kind of missing value, so it cannot say whether None or NaN is meant.
        is_imputed = any(isinstance(one, Replace) and is_missing(one.old) for one in column.steps)
        if len(blanks) > 1 or (is_imputed and None in stored):
            column = column.then(Opaque(phrase(step, f"telling None from NaN in {column.name!r}")))
        is_numeric = isinstance(categories, np.ndarray) and categories.dtype.kind in "iuf"
        if is_numeric:
            column = column.then(Reject(infinity=True))
        elif blanks:
            column = column.then(Reject(none=None not in stored, needs_none=None in stored))
        merged = merges[at] if merges else None
        # An OrdinalEncoder leaves NaN, which is the last category, out of its groups.
        is_left_out = step.name == "OrdinalEncoder" and blanks and stored[-1] is not None
        n_grouped = len(stored) - 1 if is_left_out and blanks[-1] == len(stored) - 1 else len(stored)
        groups = range(len(stored)) if merged is None else _groups(step, merged, n_grouped)
        yield _Known(
            column,
            stored,
            positions.keys(),
            positions,
            blanks[0] if blanks else None,
            groups,
            merged is not None,
        )


def _groups(step: Record, merged: object, n_categories: int) -> list[int]:
    what = step.naming("_default_to_infrequent_mappings")
    groups: list[int] = checked_array(merged, "integers", (n_categories,), what).tolist()
    if not groups or set(groups) != set(range(len(set(groups)))):
        raise damaged(what, "a numbering of groups")
    return groups


def one_hot(step: Record, flow: Flow) -> Flow:
    """Replay a OneHotEncoder, with its dropped, infrequent and unknown categories."""
    sparse = bool(step.typed("sparse" if step.get("sparse_output") is None else "sparse_output", int))
    if step.flag("_legacy_mode") or step.get("categories_") is None:
        return flow.giving(_one_hot_of_integers(step, flow), sparse).held_in(held_for(output_type(step)))
    dropped = _dropped(step, flow)
    columns = [
        column
        for at, known in enumerate(_known(step, flow))
        for group, column in enumerate(_one_hot_columns(step, known))
        if group != dropped[at]
    ]
    return flow.giving(columns, sparse).held_in(held_for(output_type(step)))


def _dropped(step: Record, flow: Flow) -> list[int | None]:
    """For each input, the group that gets no column."""
    for attribute in ("_drop_idx_after_grouping", "drop_idx_"):
        if step.get(attribute) is not None:
            if all(isinstance(one, int | None) for one in flow.per_column(step, attribute)):
                return flow.per_column(step, attribute)
            raise damaged(step.naming(attribute), "a list of positions")
    return [None] * len(flow.columns)


def _one_hot_columns(step: Record, known: _Known) -> Iterator[EncodedColumn]:
    n_groups, handling = len(set(known.groups)), step.text("handle_unknown")
    members: list[list[Label]] = [[] for _ in range(n_groups)]
    for label, position in known.positions.items():
        members[known.groups[position]].append(label)
    names = {group: str(label) for group, label in zip(known.groups, known.stored, strict=True)}
    if known.is_grouped:
        names[n_groups - 1] = "infrequent_sklearn"
    # Until 1.8, "warn" gave all zeros, against its own documentation.
    joins_infrequent = handling == "infrequent_if_exist" or (
        handling == "warn" and version_of(step) >= (1, 8, 0)
    )
    unseen_group = n_groups - 1 if known.is_grouped and joins_infrequent else None
    missing_group = unseen_group if known.missing_at is None else known.groups[known.missing_at]
    takes_missing = known.missing_at is not None or (handling != "error" and version_of(step) >= (0, 24, 0))
    for group in range(n_groups):
        values = dict.fromkeys(members[group], 1.0)
        if group == unseen_group:
            values = {label: float(label in values) for label in known.labels}
        lookup = Lookup(
            values=values,
            default=float(group == unseen_group),
            missing=float(group == missing_group) if takes_missing else None,
            labels=known.labels,
            strict=handling == "error",
            none_is_label=True,
        )
        yield known.column.then(lookup, name=f"{known.column.name}_{names[group]}")


def _one_hot_of_integers(step: Record, flow: Flow) -> list[EncodedColumn]:
    """Until 0.22: a column for each integer that was seen, and then the columns that were left alone."""
    chosen = step.get("_categorical_features", step.get("categorical_features"))
    starts, active = old_one_hot_layout(step)
    everything = chosen is None or isinstance(chosen, str)
    positions = chosen_columns(slice(None) if everything else chosen, {}, len(flow.columns))
    if positions is None or len(set(positions)) != len(starts) - 1:
        raise flow.misfit(step, "feature_indices_")
    is_encoded = np.isin(np.arange(len(flow.columns)), positions)
    checked = flow.then(Reject(missing=True, infinity=True))
    encoded = checked.take(np.flatnonzero(is_encoded).tolist()).columns
    if active is None and starts[-1] > 2**16:
        raise UnreplayableError(phrase(step, f"with {starts[-1]:,} columns"))
    truncate, columns = Code(Categories(rounding="truncate")), []
    for index in range(starts[-1]) if active is None else active.tolist():
        owner = int(np.searchsorted(starts, index, side="right")) - 1
        value = int(index - starts[owner])
        lookup = Lookup(values={value: 1}, default=0, missing=None)
        columns.append(encoded[owner].then(truncate, lookup, name=f"{encoded[owner].name}_{value}"))
    return columns + checked.take(np.flatnonzero(~is_encoded).tolist()).columns


def ordinal(step: Record, flow: Flow) -> Flow:
    """Replay an OrdinalEncoder."""
    is_strict = step.text("handle_unknown", "error") == "error"
    dtype = output_type(step)
    default = math.nan if is_strict else _stored_as(dtype, [step.number("unknown_value")])[0]
    columns = []
    for known in _known(step, flow):
        missing = default if not is_strict and version_of(step) >= (1, 0, 0) else None
        if known.missing_at is not None:
            is_nan = known.stored[known.missing_at] is not None
            code = (
                step.number("encoded_missing_value", math.nan) if is_nan else known.groups[known.missing_at]
            )
            (missing,) = _stored_as(dtype, [code])
        codes = _stored_as(dtype, known.groups)
        values = {label: codes[position] for label, position in known.positions.items()}
        lookup = Lookup(
            values=values,
            default=default,
            missing=missing,
            labels=known.labels,
            strict=is_strict,
            none_is_label=True,
        )
        columns.append(known.column.then(lookup))
    return flow.giving(columns, sparse=False).held_in(held_for(dtype))


def _stored_as(dtype: np.dtype[Any], codes: Sequence[float]) -> list[float]:
    """The codes as they come out in this type. In a small type, they wrap round or are rounded."""
    return list(np.asarray(codes).astype(dtype).astype(np.float64).tolist())


def target_encoder(step: Record, flow: Flow) -> Flow:
    """Replay a TargetEncoder: a column for each input or, from three classes, each input and class."""
    means = step.array("target_mean_", shape=None).astype(np.float64).ravel().tolist()
    suffixes = [f"_{label}" for label in step.sequence("classes_", object)] if len(means) > 1 else [""]
    encodings = step.sequence("encodings_", object)
    if len(suffixes) != len(means) or len(encodings) != len(means) * len(flow.columns):
        raise flow.misfit(step, "encodings_")
    columns, what = [], step.naming("encodings_")
    for at, known in enumerate(_known(step, flow)):
        for target, (mean, suffix) in enumerate(zip(means, suffixes, strict=True)):
            stored = checked_array(encodings[at * len(means) + target], "numbers", (len(known.stored),), what)
            encoding = stored.astype(np.float64).tolist()
            lookup = Lookup(
                values={label: encoding[position] for label, position in known.positions.items()},
                default=mean,
                missing=mean if known.missing_at is None else encoding[known.missing_at],
                labels=known.labels,
                none_is_label=True,
            )
            columns.append(known.column.then(lookup, name=known.column.name + suffix))
    return flow.giving(columns, sparse=False).held_in("float64")
