"""Put the conditions of a path into words. The words are exact: a blank passes only where they say "missing".

The `brief` form is for people. It has short thresholds, and a star for most "or missing":

    exact                                    brief
    loan_amount <= 14250.000000000002        loan_amount <= 14250
    late_payments > 1.0000000180025095e-35   late_payments > 0
    length <= 2.4499998 (in float32)         length < 2.45
    (income <= 39950 or missing)             income <= 39950*

The sign is chosen so that a value of up to seven significant digits falls on the same side as in the model,
and so does a larger amount with two decimals. Sizes below 1e-30 count as 0.
"""

import json
import re
from functools import partial

import numpy as np

from treedump.model import Model
from treedump.schema import Flags
from treedump.schema.describe import threshold_text, value_names
from treedump.space.axes import Axis
from treedump.space.conditions import Condition

_CONFUSING = re.compile(r'[,{}()"*]|^\s|\s$|^$|^(missing|present)$|\b(and|or|not)\b')
"""A label that matches could be misread in a rule, and is put in quotes."""


def rule_text(conditions: dict[int, Condition], *, brief: bool = False) -> str:
    """A path's conditions as text, such as `30 < age <= 45 and (city is Oslo or missing)`; empty if all rows
    pass.
    """
    texts = [text for one in conditions.values() if (text := _condition_text(one, brief))]
    return " and ".join(f"({text})" if " or " in text and len(texts) > 1 else text for text in texts)


def or_missing(model: Model, feature: int) -> str:
    """The brief mark for the side that a missing value takes: words if training is known to have had any,
    else a star.
    """
    return " or missing" if model.training.saw_missing.get(feature) else "*"


def stretch_of(condition: Condition) -> tuple[float, float] | None:
    """The thresholds below and above the numbers that pass, with NaN for an open end; None if no stretch
    passes.
    """
    axis = condition.axis
    numbers, passes = axis.seen()[axis.is_unnamed], condition.passes[axis.is_unnamed]
    if not passes.any():
        return None
    low, high, thresholds = numbers[passes].min(), numbers[passes].max(), axis.readings[0].thresholds
    return (
        thresholds[thresholds < low].max() if low > numbers.min() else np.nan,
        thresholds[thresholds >= high].min() if high < numbers.max() else np.nan,
    )


def stretch_text(model: Model, name: str, low: float, high: float, brief: bool) -> str:
    """`low < name <= high` in the file's own terms. An end of NaN is left out."""
    below = partial(threshold_text, trees=model.trees, provenance=model.provenance, brief=brief)
    upper = "" if np.isnan(high) else below(high)
    if np.isnan(low):
        return upper and f"{name} {upper}"
    sign, number = below(low).split()
    if upper:
        return f"{number} {'<=' if sign == '<' else '<'} {name} {upper}"
    return f"{name} {'>=' if sign == '<' else '>'} {number}"


def cell_names(axis: Axis, chosen: Flags) -> list[str]:
    """The words for the labels, members of sets and markers that the chosen cells hold, each once."""
    reading = axis.readings[0]
    values = np.unique(axis.named_values[chosen & ~np.isnan(axis.named_values)])
    names = value_names(reading.model.features, reading.feature, values, reading.model.trees.precision)
    return [json.dumps(name, ensure_ascii=False) if _CONFUSING.search(name) else name for name in names]


def _condition_text(condition: Condition, brief: bool) -> str:
    """One feature's condition: a stretch of numbers, less the named values in it that fail; or whatever else
    passes.
    """
    axis, passes = condition.axis, condition.passes
    model, feature = axis.readings[0].model, axis.readings[0].feature
    name, others = model.features.name(feature), ["missing"] if (passes & axis.is_blank).any() else []
    if passes.all():
        return ""
    if (stretch := stretch_of(condition)) is None:
        text = _membership(name, cell_names(axis, passes & ~axis.is_marker), "is", "is one of")
        others += cell_names(axis, passes & axis.is_marker)
        if not text:
            return f"{name} is {' or '.join(others)}"
    else:
        is_inside = ~(axis.named_values <= stretch[0]) & ~(axis.named_values > stretch[1])
        exceptions = _membership(name, cell_names(axis, is_inside & ~passes), "is not", "is none of")
        text = " and ".join(filter(None, [stretch_text(model, name, *stretch, brief), exceptions]))
        others += cell_names(axis, passes & ~is_inside)
        if not text:
            return f"{name} is present"
    if brief and others == ["missing"] and " and " not in text:
        return text + or_missing(model, feature)
    return " or ".join([text, *others])


def _membership(name: str, values: list[str], one: str, several: str) -> str:
    if len(values) > 1:
        return f"{name} {several} {{{', '.join(values)}}}"
    return f"{name} {one} {values[0]}" if values else ""
