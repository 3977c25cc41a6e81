"""A trained recipe, of the package recipes: the steps that are replayed, a function for each."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from treedump.parsers.r.design import Column, ModelFrame, Unseen
from treedump.parsers.r.objects import RObject
from treedump.schema.transforms import Arithmetic, Lookup, Replace, Transform


class _NotReplayedError(Exception):
    """A step has settings, or columns, that are not provided for."""


def centring(mean: float) -> Transform:
    """Return the transform that subtracts a mean."""
    return Arithmetic("add", -mean)


def scaling(deviation: float) -> Transform:
    """Return the transform that divides by a standard deviation."""
    return Arithmetic("divide", deviation)


def imputing(value: float) -> Transform:
    """Return the transform that puts a value in place of a missing one."""
    return Replace(math.nan, value)


def baked(recipe: RObject, unseen: Unseen) -> ModelFrame:
    """Return the frame that `bake` makes with a trained recipe. `unseen` is what becomes of a new level."""
    about, stored = recipe["var_info"], recipe["orig_lvls"]
    roles = zip(about["variable"].texts(), about["role"].texts(), strict=False)
    names = dict.fromkeys(name for name, role in roles if role == "predictor")
    levels = {
        name: stored[name]["values"].texts() if stored[name]["values"].is_text else None for name in names
    }
    frame = ModelFrame.of(levels, unseen)
    for name in names:
        column = replace(frame.columns[name], is_ordered=stored[name]["ordered"].is_true())
        if column.levels is not None and not stored[name]["factor"].is_true():
            # Each step has its own way with an unseen label in a column of text.
            column = replace(_with_unseen(column, math.nan, is_error=True), is_character=True)
        frame.columns[name] = column
    for step in recipe["steps"].elements() if recipe["steps"] else []:
        kind = next(iter(step.classes), "")[:60]
        if step["skip"].is_true():  # It applies to the training rows alone.
            continue
        frame.steps.append(kind)
        try:
            _STEPS.get(kind, _unknown)(frame, step)
        except _NotReplayedError:
            frame.unknown_step = frame.unknown_step or f"the recipe's {kind}"
    return frame


def _unknown(frame: ModelFrame, step: RObject) -> None:
    raise _NotReplayedError


def _column(frame: ModelFrame, name: str, *, is_factor: bool) -> Column:
    """Return a predictor that a step reads. A step on the outcome or any other column is not replayed."""
    if name not in frame.columns or (frame.columns[name].levels is not None) != is_factor:
        raise _NotReplayedError
    return frame.columns[name]


def _numeric(**fields: Callable[[float], Transform]) -> Callable[[ModelFrame, RObject], None]:
    """Return the replay of a step that keeps a number for each column in each of these fields."""

    def replay(frame: ModelFrame, step: RObject) -> None:
        for field, transform in fields.items():
            stored = step[field]
            values = (
                {name: stored[name].number() for name in stored.names} if stored.is_list else stored.by_name()
            )
            for name, value in values.items():
                frame.columns[name] = _column(frame, name, is_factor=False).then(transform(value))

    return replay


def _remove(frame: ModelFrame, step: RObject) -> None:
    for name in step["removals"].texts(optional=True):
        frame.columns.pop(name, None)


def _fill_level(frame: ModelFrame, name: str, level: str) -> None:
    column = _column(frame, name, is_factor=True)
    levels = tuple(dict.fromkeys([*(column.levels or ()), level]))
    frame.columns[name] = replace(column.then(imputing(float(levels.index(level)))), levels=levels)


def _impute_mode(frame: ModelFrame, step: RObject) -> None:
    for name, level in zip(step["modes"].names, step["modes"].texts(optional=True), strict=False):
        _fill_level(frame, name, level)


def _name_missing(frame: ModelFrame, step: RObject) -> None:
    for name in step["objects"].names:
        _fill_level(frame, name, step["new_level"].text())


def _with_unseen(column: Column, code: float, *, is_error: bool) -> Column:
    lookup, *later = column.encoded.steps
    if later or not isinstance(lookup, Lookup):
        raise _NotReplayedError
    steps = (replace(lookup, default=code, strict=is_error),)
    return replace(column, encoded=replace(column.encoded, steps=steps))


def _novel(frame: ModelFrame, step: RObject) -> None:
    """Replay `step_novel`. It changes only text, as a factor's new levels are gone before the recipe runs."""
    for name in step["objects"].names:
        column = _column(frame, name, is_factor=True)
        levels = column.levels or ()
        if column.is_character and len(column.encoded.steps) == 1:
            column = _with_unseen(column, float(len(levels)), is_error=False)
        frame.columns[name] = replace(column, levels=(*levels, step["new_level"].text()))


def _dummy(frame: ModelFrame, step: RObject) -> None:
    """Replay `step_dummy`, with its default names. A model that reads any other name is not scored."""
    for name in step["levels"].names:
        column, design = _column(frame, name, is_factor=True), step["levels"][name]
        contrasts = step["contrasts"]["unordered"] if step["contrasts"].is_list else step["contrasts"]
        is_plain = not contrasts or (
            contrasts.is_text and contrasts.text() in ("contr.treatment", "contr_one_hot")
        )
        levels = column.levels or ()
        titles = [re.sub(r"[^\w.]", ".", f"{name}_{_syntactic(level)}") for level in levels]
        is_ambiguous = len(set(titles)) < len(titles) or not frame.columns.keys().isdisjoint(titles)
        is_same = set(design.attribute("values").texts(optional=True)) == set(levels)
        if (
            (column.is_ordered and step["one_hot"].number() != 1)
            or is_ambiguous
            or not is_plain
            or not is_same
        ):
            raise _NotReplayedError
        frame.columns |= {title: column.dummy(at, title) for at, title in enumerate(titles)}


def _syntactic(level: str) -> str:
    """Return a level with the "X" that `make.names` puts before a name that starts badly."""
    return level if re.match(r"[^\W\d_]|\.(?!\d)", level) else f"X{level}"


_STEPS: dict[str, Callable[[ModelFrame, RObject], None]] = {
    "step_center": _numeric(means=centring),
    "step_scale": _numeric(sds=scaling),
    "step_normalize": _numeric(means=centring, sds=scaling),
    "step_impute_mean": _numeric(means=imputing),
    "step_impute_median": _numeric(medians=imputing),
    "step_impute_mode": _impute_mode,
    "step_unknown": _name_missing,
    "step_novel": _novel,
    "step_dummy": _dummy,
    **dict.fromkeys(("step_zv", "step_nzv", "step_corr", "step_lincomb", "step_rm"), _remove),
}
