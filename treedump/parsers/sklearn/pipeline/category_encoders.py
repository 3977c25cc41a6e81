"""Replay the encoders of category_encoders, from release 2.0 on. Its pickles hold no version."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from treedump.parsers.pickles.pandas_objects import frame_content
from treedump.parsers.record import Record
from treedump.parsers.sklearn.pipeline.flow import Flow, Step, UnreplayableError, is_word, phrase
from treedump.parsers.sklearn.pipeline.frame_steps import Frame, entries_of, keys_of, numbers_of
from treedump.schema import Floats, Label
from treedump.schema.transforms import EncodedColumn, Lookup, Reject, vocabulary

_UNKNOWN_CODE, _MISSING_CODE = -1.0, -2.0  # What the library's OrdinalEncoder gives for these.
_UNKNOWN, _MISSING = -2, -1  # Where their values stand in each of `_Encoded.columns`.


@dataclass(frozen=True)
class _Encoded:
    """What an encoder makes of one column."""

    labels: list[Label]
    columns: Mapping[Hashable, Floats]
    """By name, a value for each label, then for an unknown one, and last for a missing one."""
    refuses_unknown: bool = False
    refuses_missing: bool = False
    refuses_none: bool = False


def _encoder(encode: Callable[[Record, Label], _Encoded]) -> Step:
    """A step, from a function that says what it makes of one column."""

    def step_function(step: Record, flow: Flow) -> Flow:
        step = _worker(step)
        if step.mapping("composite_members_", {}):
            raise UnreplayableError(phrase(step, "with composite columns"))
        names = keys_of(step, step.sequence("cols", object))
        frame, encoded = Frame.of(step, flow, names), {}
        for name in names:
            encoded[name] = _merging_rare(step, name, encode(step, name))
            flow.replay.charge(len(encoded[name].labels) * (1 + len(encoded[name].columns) // 100), step)
        made: dict[Hashable, dict[Hashable, EncodedColumn]] = {
            name: dict(_looked_up(step, frame[name], one)) for name, one in encoded.items()
        }
        frame.expand(lambda name, column: made.get(name, {name: column}))
        if step.flag("drop_invariant"):
            dropped = step.sequence("drop_cols" if _is_old(step) else "invariant_cols", object)
            frame.drop(keys_of(step, dropped))
        return replace(frame.finished(), is_joined=not step.flag("return_df", True))

    return step_function


def _worker(step: Record) -> Record:
    """An old BinaryEncoder leaves everything to a BaseNEncoder."""
    return step if step.get("base_n_encoder") is None else step.record("base_n_encoder")


def _is_old(step: Record) -> bool:
    """Whether the release is before 2.5."""
    return step.get("drop_cols") is not None


def _looked_up(
    step: Record, column: EncodedColumn, encoded: _Encoded
) -> Iterator[tuple[Hashable, EncodedColumn]]:
    labels = vocabulary(encoded.labels)
    if encoded.refuses_none or _is_old(step):
        column = column.then(Reject(none=True))
    refuses_missing = encoded.refuses_missing or is_word(step.get("handle_missing"), "error")
    for name, values in encoded.columns.items():
        known, default, missing = values[:_UNKNOWN], float(values[_UNKNOWN]), float(values[_MISSING])
        # A one-hot column lists only its own label.
        listed = np.flatnonzero(known != default) if len(encoded.columns) > 1 else np.arange(len(known))
        lookup = Lookup(
            values={encoded.labels[at]: float(known[at]) for at in listed.tolist()},
            default=default,
            missing=None if refuses_missing else missing,
            labels=labels,
            strict=encoded.refuses_unknown,
        )
        yield name, replace(column.then(lookup), held_in="float64")


def _merging_rare(step: Record, name: Label, encoded: _Encoded) -> _Encoded:
    """With `min_group_size`, rare labels are first renamed to that of their group."""
    stored = step.mapping("_min_group_categories", {}) | step.mapping("min_group_lumping_", {})
    if (groups := stored.get(name)) is None:
        return encoded
    entries = entries_of(step, groups)
    group_of = dict(zip(entries, keys_of(step, entries.values()), strict=True))
    row_of = {label: row for row, label in enumerate(encoded.labels)} | {math.nan: _MISSING}
    labels = [label for label in {**row_of, **group_of} if label is not math.nan]
    *rows, missing = (row_of.get(group_of.get(label, label), _UNKNOWN) for label in [*labels, math.nan])
    return replace(
        encoded,
        labels=labels,
        columns={key: values[[*rows, _UNKNOWN, missing]] for key, values in encoded.columns.items()},
        refuses_missing=encoded.refuses_missing and missing == _MISSING,
    )


def _mapping_for(step: Record, name: Label) -> object:
    """`mapping` is a dict by column, or a list with an entry for each."""
    if isinstance(mappings := step["mapping"], dict):
        return mappings.get(name)
    for entry in step.sequence("mapping", dict):
        if isinstance(column := entry.get("col"), str | int) and column == name:
            return entry.get("mapping")
    return None


def _by_label(name: Label, numbers: Mapping[Label, float], *, is_strict: bool) -> _Encoded:
    """One column, with NaN for whatever the mapping lacks."""
    labels = [label for label in numbers if label is not math.nan]
    values = np.array([*(numbers[label] for label in labels), math.nan, numbers.get(math.nan, math.nan)])
    return _Encoded(labels, {name: values}, is_strict, is_strict and math.isnan(values[_MISSING]))


def _handling(step: Record, attribute: str) -> str | float | None:
    """A word or a number. It may also be a function, which is custom code."""
    if not isinstance(given := step.get(attribute), str | int | float | None):
        raise UnreplayableError(phrase(step, f"with custom code for its {attribute}"))
    return step.number(attribute) if isinstance(given, int | float) else given


def _ordinal(step: Record, name: Label) -> _Encoded:
    unknown, missing = _handling(step, "handle_unknown"), _handling(step, "handle_missing")
    if (mapping := _mapping_for(step, name)) is None:
        raise UnreplayableError(phrase(step, f"with no mapping for its column {name!r}"))
    encoded = _by_label(name, numbers_of(step, mapping), is_strict=unknown == "error")
    codes = encoded.columns[name]
    if unknown == "value" or isinstance(unknown, float):
        codes[np.isnan(codes)] = unknown if isinstance(unknown, float) else _UNKNOWN_CODE
    if missing == "return_nan" or isinstance(missing, float):
        codes[codes == _MISSING_CODE] = missing if isinstance(missing, float) else math.nan
    return encoded


def _by_code(step: Record, name: Label) -> _Encoded:
    """Most encoders give each label a code, and hold a number or a row of numbers for each code."""
    ordinal = _ordinal(step.record("ordinal_encoder"), name)
    if (mapping := _mapping_for(step, name)) is None:
        return ordinal
    codes = ordinal.columns[name]
    if step.name == "OneHotEncoder":
        codes = np.where(np.isnan(codes), _MISSING_CODE, codes)
    index, columns = _table(step, mapping, name)
    row_of = {code: row for row, code in enumerate(index)}
    rows = [row_of.get(code, -1) for code in codes.tolist()]
    is_strict = is_word(step.get("handle_unknown"), "error")
    return replace(
        ordinal,
        columns={key: np.append(values, math.nan)[rows] for key, values in columns.items()},
        refuses_unknown=ordinal.refuses_unknown or is_strict,
        refuses_missing=ordinal.refuses_missing or (is_strict and codes[_MISSING] == _UNKNOWN_CODE),
    )


def _table(step: Record, mapping: object, name: Label) -> tuple[list[Label], dict[Hashable, Floats]]:
    """The index and the columns of a DataFrame, or of a Series or dict as one column of this name."""
    if (content := frame_content(mapping)) is None:
        numbers = numbers_of(step, mapping)
        return list(numbers), {name: np.array(list(numbers.values()))}
    index, names, columns = content
    return keys_of(step, index), dict(zip(keys_of(step, names), columns, strict=True))


def _counts(step: Record, name: Label) -> _Encoded:
    unknown, missing = (step.mapping(one).get(name) for one in ("_handle_unknown", "_handle_missing"))
    numbers = numbers_of(step, _mapping_for(step, name))
    encoded = _by_label(name, numbers, is_strict=is_word(unknown, "error"))
    counts = encoded.columns[name]
    # Only the releases that have an ordinal encoder know the word "value".
    is_zero = is_word(unknown, "value") and step.get("ordinal_encoder") is not None
    if isinstance(unknown, int) and abs(unknown) < 2**63:
        counts[np.isnan(counts)] = unknown
    elif is_zero and not is_word(missing, "return_nan"):
        counts[np.isnan(counts)] = 0
    return encoded


def _means(smooth: Callable[[Record, Floats, Floats], Floats], step: Record, name: Label) -> _Encoded:
    """What a CatBoost or leave-one-out encoder makes of a column.

    They hold the sum and the count of the target for each label. A label that was seen once gets the overall
    mean.
    """
    index, columns = _table(step, _mapping_for(step, name), name)
    if not {"sum", "count"} <= columns.keys():
        raise UnreplayableError(phrase(step, "with a mapping that treedump cannot read"))
    prior, counts = step.number("_mean"), columns["count"]
    means = np.where(counts > 1, smooth(step, columns["sum"], counts), prior)
    unknown, missing = _handling(step, "handle_unknown"), _handling(step, "handle_missing")
    encoded = _by_label(name, dict(zip(index, means.tolist(), strict=True)), is_strict=False)
    values = encoded.columns[name]
    if unknown == "value":
        values[_UNKNOWN] = prior
    if missing == "return_nan":
        values[_MISSING] = math.nan
    elif missing == "value" and math.isnan(values[_MISSING]):
        values[_MISSING] = prior
    return replace(encoded, refuses_unknown=unknown == "error", refuses_none=math.nan in index)


def _plain_mean(step: Record, sums: Floats, counts: Floats) -> Floats:
    return sums / counts


def _smoothed_mean(step: Record, sums: Floats, counts: Floats) -> Floats:
    weight = step.number("a", 1)
    if weight != 1 and _is_old(step):
        raise UnreplayableError(phrase(step, "with an `a` other than 1, which old releases use in two ways"))
    return (sums + step.number("_mean") * weight) / (counts + weight)


def old_input_names(step: Record) -> list[Label] | None:
    """Work out an encoder's input names from its output names, which are all that it stores before 2.6."""
    step = _worker(step)
    if step.name not in STEPS or step.get("feature_names") is None:
        return None
    source: dict[Label, Label] = {}
    for name in keys_of(step, step.sequence("cols", object)):
        if isinstance(step.get("mapping"), list) and (content := frame_content(_mapping_for(step, name))):
            source |= dict.fromkeys(keys_of(step, content[1]), name)
    outputs: Iterable[Label] = keys_of(step, step.sequence("feature_names", object))
    # Old contrast encoders put a column of ones first.
    kept = (name for name in outputs if name != "intercept" or step.name not in _CONTRASTS)
    names = list(dict.fromkeys(source.get(name, name) for name in kept))
    return names if len(names) == step.integer("_dim") else None


def _contrasts(step: Record, flow: Flow) -> Flow:
    encoded = _encoder(_by_code)(step, flow)
    attribute = "feature_names" if step.get("feature_names_out_") is None else "feature_names_out_"
    names = keys_of(step, step.sequence(attribute, object))
    has_intercept = names[:1] == ["intercept"] and len(names) == len(encoded.columns) + 1
    if has_intercept and flow.columns:
        return replace(encoded, columns=[flow.constant(1, "intercept"), *encoded.columns])
    return encoded


_CONTRASTS = ("BackwardDifferenceEncoder", "HelmertEncoder", "PolynomialEncoder", "SumEncoder")
_BY_CODE = (
    *("BaseNEncoder", "BinaryEncoder", "GrayEncoder", "OneHotEncoder"),
    *("GLMMEncoder", "JamesSteinEncoder", "MEstimateEncoder", "QuantileEncoder", "TargetEncoder"),
    "WOEEncoder",
)
STEPS: dict[str, Step] = {
    **dict.fromkeys(_BY_CODE, _encoder(_by_code)),
    **dict.fromkeys(_CONTRASTS, _contrasts),
    "CatBoostEncoder": _encoder(partial(_means, _smoothed_mean)),
    "CountEncoder": _encoder(_counts),
    "LeaveOneOutEncoder": _encoder(partial(_means, _plain_mean)),
    "OrdinalEncoder": _encoder(_ordinal),
}
