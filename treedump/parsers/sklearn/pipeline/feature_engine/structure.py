"""Replay feature-engine's steps that drop columns or rows, and its wrapper for scikit-learn's steps."""

from dataclasses import replace

from treedump.parsers.sklearn.pipeline.feature_engine.numeric import caps_of
from treedump.parsers.sklearn.pipeline.flow import UnreplayableError, above, below, phrase
from treedump.parsers.sklearn.pipeline.frame_steps import Frame, keys_of
from treedump.schema import Label
from treedump.schema.transforms import Reject


def select(frame: Frame, variables: list[Label]) -> None:
    """Replay any selector, by dropping the columns that it lists."""
    attribute = "features_to_drop" if frame.step.get("features_to_drop_") is None else "features_to_drop_"
    frame.drop(keys_of(frame.step, frame.step.sequence(attribute, object)))


def drop_incomplete_rows(frame: Frame, variables: list[Label]) -> None:
    """Replay DropMissingData or RandomSampleImputer, by refusing blanks: such a row has no one score."""
    if frame.step.get("threshold"):
        raise UnreplayableError(phrase(frame.step, "with a threshold"))
    for name in variables:
        frame.then(name, Reject(missing=True))


def drop_outlying_rows(frame: Frame, variables: list[Label]) -> None:
    """Replay an OutlierTrimmer, by refusing the rows that it would drop."""
    for side, beyond in (("left", below), ("right", above)):
        for name, cap in caps_of(frame, side).items():
            frame.then(name, Reject(missing=True, infinity=True, ranges=(beyond(cap),)))


def wrapped(frame: Frame, variables: list[Label]) -> None:
    """Replay a SklearnTransformerWrapper, which applies a scikit-learn step to some columns."""
    step, replay = frame.step, frame.given.replay
    if step.get("features_to_drop_") is not None:
        return select(frame, variables)
    inner = step.record("transformer" if step.get("transformer_") is None else "transformer_")
    made = replay.in_turn(inner, replace(frame.given, columns=[frame[name] for name in variables])).columns
    if inner.name in ("OneHotEncoder", "PolynomialFeatures"):
        if not replay.keeps_wrapped_inputs():
            frame.drop(variables)
        frame.columns |= {_free_name(frame, column.name): column for column in made}
    elif len(made) == len(variables):
        frame.columns |= zip(variables, made, strict=True)
    else:
        raise UnreplayableError(phrase(step, f"around a {inner.name}"))
    return None


def _free_name(frame: Frame, name: str) -> str:
    return f"{name} (2)" if name in frame.columns else name
