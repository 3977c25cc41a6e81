"""Conditions in words. They are exact: a missing value passes only where the words say "missing".

The `brief` form is for people. It has short thresholds, and a star for most "or missing".
"""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from treedump.model import Model
from treedump.schema import UNSEEN
from treedump.schema.display import threshold_text
from treedump.schema.thresholds import shortest, step
from treedump.space.regions import Condition, Region, domain

STAR = "* A missing value goes this way too."

_CONFUSING = re.compile(r'[,{}()"*]|^\s|\s$|^$|^(missing|present)$|\b(and|or|not)\b')


def region_text(model: Model, region: Region, *, brief: bool = False) -> str:
    """Such as `30 < age <= 45 and (city is Oslo or missing)`. Empty if every row is in the region."""
    texts = [text for feature, one in region.items() if (text := _condition_text(model, feature, one, brief))]
    return " and ".join(f"({text})" if " or " in text and len(texts) > 1 else text for text in texts)


def or_missing(model: Model, feature: int) -> str:
    """The brief mark of the side that a missing value takes: words, if training is known to have had any."""
    return " or missing" if model.training.saw_missing.get(feature) else "*"


def values_text(model: Model, feature: int, condition: Condition) -> str:
    """A short name for one category, one stretch of numbers, or the missing value."""
    if condition.missing:
        return "missing"
    if condition.allowed == frozenset([UNSEEN]) and model.features.labels(feature) is not None:
        return "any other"
    if condition.allowed is not None:
        return ", ".join(_value_names(model, feature, condition.members()))
    return _interval_text(model, "x", condition, brief=True) or ("any other" if condition.excluded else "any")


def _condition_text(model: Model, feature: int, condition: Condition, brief: bool) -> str:
    name = model.features.name(feature)
    accepted = domain(model.features, feature, model.trees.precision)
    takes_missing = condition.missing and accepted.missing
    if accepted.allowed is not None:
        condition = _as_list(model, feature, condition, accepted)
    markers = [] if accepted.allowed is not None else _markers(model, feature)
    if not takes_missing:
        condition = replace(condition, excluded=condition.excluded | frozenset(markers))
    missing = " or ".join(["missing", *_value_names(model, feature, markers)])

    if condition.allowed is not None or condition.low > condition.high:
        if not len(members := condition.members()):
            return f"{name} is {missing}"
        text = _membership(name, _value_names(model, feature, members), "is", "is one of")
    else:
        excluded = sorted(value for value in condition.excluded if condition.low <= value <= condition.high)
        exceptions = _membership(name, _value_names(model, feature, excluded), "is not", "is none of")
        text = " and ".join(filter(None, [_interval_text(model, name, condition, brief), exceptions]))
    if not text:
        return f"{name} is present" if accepted.missing and not takes_missing else ""
    if not takes_missing:
        return text
    is_plain = brief and not markers and " and " not in text
    return text + or_missing(model, feature) if is_plain else f"{text} or {missing}"


def _as_list(model: Model, feature: int, condition: Condition, accepted: Condition) -> Condition:
    """On labels: those that pass or, if one that the model has never seen would pass, those that do not."""
    codes = accepted.members()
    passes = condition.passes(codes)
    unseen = model.features.categories[feature].unseen
    if {"other": passes[codes == UNSEEN].any(), "missing": condition.missing, "error": passes.all()}[unseen]:
        return Condition(excluded=frozenset(codes[~passes].tolist()))
    return Condition(allowed=frozenset(codes[passes].tolist()))


def _markers(model: Model, feature: int) -> list[float]:
    """The number that also means missing. Its range holds only what rounds to it, or is all but zero."""
    if feature not in model.features.missing_markers:
        return []
    low, high = model.features.missing_markers[feature]
    return [0.0 if low <= 0 <= high else low / 2 + high / 2]


def _membership(name: str, values: list[str], one: str, several: str) -> str:
    if len(values) > 1:
        return f"{name} {several} {{{', '.join(values)}}}"
    return f"{name} {one} {values[0]}" if values else ""


def _value_names(model: Model, feature: int, values: Iterable[float]) -> list[str]:
    labels = model.features.labels(feature)
    if labels is None:
        return [shortest(value, model.trees.precision) for value in values]
    prefix = "hash " if model.features.categories[feature].hashed else ""
    names = [f"{prefix}{labels[int(code)]}" for code in values]
    return [json.dumps(name, ensure_ascii=False) if _CONFUSING.search(name) else name for name in names]


def _interval_text(model: Model, name: str, condition: Condition, brief: bool) -> str:
    below = partial(threshold_text, trees=model.trees, provenance=model.provenance, brief=brief)
    upper = "" if condition.high == math.inf else below(condition.high)
    if condition.low == -math.inf:
        return upper and f"{name} {upper}"
    sign, number = below(float(step(condition.low, model.trees.precision, -np.inf))).split()
    if upper:
        return f"{number} {'<=' if sign == '<' else '<'} {name} {upper}"
    return f"{name} {'>=' if sign == '<' else '>'} {number}"
