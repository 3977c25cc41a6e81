"""Replay feature-engine's imputers and encoders."""

import math
from dataclasses import replace

from treedump.parsers.record import checked_list
from treedump.parsers.sklearn.pipeline.flow import UnreplayableError, phrase
from treedump.parsers.sklearn.pipeline.frame_steps import Frame, entries_of, keys_of, numbers_of
from treedump.schema import Label
from treedump.schema.transforms import Lookup, Matrix, Reject, Relabel, Replace, indicator, vocabulary


def impute(frame: Frame, variables: list[Label]) -> None:
    """Replay an imputer that has one fill for each column."""
    fills = entries_of(frame.step, frame.step["imputer_dict_"])
    for name, fill in zip(fills, keys_of(frame.step, fills.values()), strict=True):
        # pandas widens a float32 column only if it has blanks, and cannot hold the fill.
        frame.columns[name] = frame[name].then(Replace(math.nan, fill)).of_unknown_type()


def flag_missing(frame: Frame, variables: list[Label]) -> None:
    """Replay an AddMissingIndicator."""
    for name in variables:
        flag = frame[name].then(indicator(math.nan))
        frame.append(replace(flag, held_in=Matrix(frozenset(), "wide")), f"{name}_na")


def _refuses_missing(frame: Frame) -> bool:
    return frame.step.text("missing_values", "raise") == "raise"


def encode(frame: Frame, variables: list[Label]) -> None:
    """Replay an encoder that maps each label to one number."""
    step = frame.step
    unseen = step.text("unseen", step.text("errors", "ignore"))
    default = step.number("_unseen") if unseen == "encode" else math.nan
    for name, mapping in entries_of(step, step["encoder_dict_"]).items():
        numbers = numbers_of(step, mapping)
        missing = numbers.pop(math.nan, default)
        is_refused = _refuses_missing(frame) or (unseen == "raise" and math.isnan(missing))
        lookup = Lookup(
            values={label: default if math.isnan(number) else number for label, number in numbers.items()},
            default=default,
            missing=None if is_refused else missing,
            labels=numbers.keys(),
            strict=unseen == "raise",
        )
        frame.columns[name] = replace(frame[name].then(lookup), held_in="float64")


def encode_by_tree(frame: Frame, variables: list[Label]) -> None:
    """Replay a DecisionTreeEncoder. Before 1.8 it holds a pipeline: an ordinal encoder, and then trees."""
    if (pipeline := frame.step.get("encoder_")) is None:
        return encode(frame, variables)
    encoded = frame.given.replay.in_turn(pipeline, frame.finished())
    if len(encoded.columns) != len(frame.columns):
        raise frame.given.misfit(frame.step, "encoder_")
    frame.columns = dict(zip(frame.columns, encoded.columns, strict=True))
    return None


def _labels(frame: Frame, name: Label) -> list[Label]:
    stored = frame.step.mapping("encoder_dict_").get(name)
    labels = keys_of(frame.step, checked_list(stored, object, frame.step.naming("encoder_dict_")))
    return [label for label in labels if label is not math.nan]


def one_hot(frame: Frame, variables: list[Label]) -> None:
    """Replay a OneHotEncoder, whose new columns go to the end."""
    lists_all = not any(map(frame.step.flag, ("top_categories", "drop_last", "drop_last_binary")))
    for name in variables:
        labels = vocabulary(_labels(frame, name))
        for label in labels:
            lookup = Lookup(values={label: 1}, default=0, missing=None, labels=labels, lists_all=lists_all)
            frame.append(replace(frame[name].then(lookup), held_in="float64"), f"{name}_{label}")
    frame.drop(variables)


def merge_rare(frame: Frame, variables: list[Label]) -> None:
    """Replay a RareLabelEncoder, which gives all rare and unseen labels one new label."""
    step = frame.step
    (rare,) = keys_of(step, [step["replace_with"]])
    for name in variables:
        labels = _labels(frame, name)
        # Old releases, which have no `missing_values`, let NumPy turn some numbers into text here.
        is_mixed = isinstance(rare, str) and not all(isinstance(label, str) for label in labels)
        if is_mixed and step.get("feature_names_in_") is None:
            raise UnreplayableError(phrase(step, f"mixing numbers and text in {name!r}"))
        check = Reject(missing=True) if _refuses_missing(frame) else Reject(none=True)
        frame.then(name, check, Relabel({label: label for label in labels}, rare))
