"""Replay DictVectorizer, whose rows are dicts. Each key is a feature: a number, or labels to encode."""

import math
from dataclasses import replace

from treedump.parsers.record import Record
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, output_type, phrase
from treedump.schema import Label
from treedump.schema.transforms import TO_FLOAT32, EncodedColumn, Lookup, Reject, vocabulary


def _entries(step: Record) -> list[tuple[str, str | None]]:
    """For each output column, its key and its label. The key alone holds the key's numbers."""
    names, separator = step.sequence("feature_names_", object), step.text("separator")
    if not separator or not all(isinstance(name, str) for name in names):
        raise UnreplayableError(phrase(step, "with keys that cannot be told from their labels"))
    parts = (str(name).partition(separator) for name in names)
    return [(key, label if has_label else None) for key, has_label, label in parts]


def keys_and_labels(step: Record) -> dict[str, list[Label]]:
    """Return each key that the step knows, with its labels. A key for numbers has none."""
    keys: dict[str, list[Label]] = {}
    for key, label in _entries(step):
        keys.setdefault(key, []).extend([] if label is None else [label])
    return keys


def vectorizer(step: Record, flow: Flow) -> Flow:
    """Replay a DictVectorizer, which must be the pipeline's first step."""
    labels = {key: vocabulary(found) for key, found in keys_and_labels(step).items()}
    if [column.name for column in flow.columns] != list(labels) or any(one.steps for one in flow.columns):
        raise UnreplayableError(phrase(step, "after another step"))
    if (dtype := output_type(step)) not in ("f4", "f8"):
        raise UnreplayableError(phrase(step, f"with the type {dtype}"))
    given = dict(zip(labels, flow.columns, strict=True))

    def encoded(key: str, label: str | None) -> EncodedColumn:
        if label is not None:
            lookup = Lookup(values={label: 1}, default=0, missing=0, labels=labels[key])
            return given[key].then(lookup, name=f"{key}{step.text('separator')}{label}")
        if not labels[key]:
            return replace(given[key], stores_zeros=True)
        # Beside labels, this column is there for blanks. But the key may have had numbers too, and then an
        # unknown value could be one. So if the trees read the column, an unknown value is refused.
        lookup = Lookup(values=dict.fromkeys(labels[key], 0), default=math.inf, missing=math.nan)
        return given[key].then(replace(lookup, labels=labels[key]), Reject(infinity=True))

    made = flow.giving([encoded(*entry) for entry in _entries(step)], sparse=step.flag("sparse"))
    return made.then(TO_FLOAT32).held_in("float32") if dtype == "f4" else made.held_in("float64")


def defaults_of(step: Record, is_absent_missing: bool) -> dict[int, Label]:
    """Return, by feature, the value that stands for an absent key.

    That is an unknown label, or for a number 0, unless the trees take an absent entry for a missing value.
    """
    number = math.nan if is_absent_missing else 0.0
    return {
        feature: _unknown_label(labels) if labels else number
        for feature, labels in enumerate(keys_and_labels(step).values())
    }


def _unknown_label(labels: list[Label]) -> str:
    return "absent" + "_" * max(len(str(label)) for label in labels) if "absent" in labels else "absent"
