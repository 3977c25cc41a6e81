"""Calls in a formula, such as log(age). R code is never run, but plain functions of a column are replayed."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from treedump.model import Model
from treedump.parsers.preprocessed import fold_into
from treedump.parsers.r.objects import RObject
from treedump.schema.curves import CURVES
from treedump.schema.transforms import Arithmetic, Curve, EncodedColumn, Preprocessing, Reject, Transform
from treedump.text import quoted

_CURVES = {"abs": "absolute"} | {name: name for name in ("log", "log1p", "log2", "log10", "sqrt", "exp")}
_CALL = re.compile(rf"({'|'.join(_CURVES)})\(((?![\d.])[\w.]+)(?: \+ ([0-9]+(?:\.[0-9]+)?))?\)")
_AS_FACTOR = re.compile(r"(?:as\.)?(?:factor|ordered)\(((?![\d.])[\w.]+)\)")


def variable_classes(terms: RObject) -> dict[str, str]:
    """Return the class that each variable of a formula had in training, such as "numeric" or "ordered"."""
    classes = terms.attribute("dataClasses")
    return dict(zip(classes.names, classes.texts(optional=True), strict=False))


def calls_in(terms: RObject) -> list[str]:
    """The predictors of a formula that are calls and not names."""
    labels, variables = terms.attribute("dataClasses").names, terms.attribute("variables").arguments()
    pairs = list(zip(labels, variables, strict=False))[1:]
    return [label for label, one in pairs if not isinstance(one.item, str)]


def replayed(call: str) -> tuple[str, tuple[Transform, ...]]:
    """Return the column that a call reads, and the transforms that replay the call.

    A call that cannot be replayed is a column of its own, with no transforms.
    """
    if not (found := _CALL.fullmatch(call)):
        return call, ()
    curve, shift = _CURVES[found[1]], [Arithmetic("add", float(found[3]))] if found[3] else []
    # R makes NaN of such numbers, which its packages do not all take for NA.
    below = (-math.inf, math.nextafter(CURVES[curve].lowest, -math.inf))
    refusal = [Reject(ranges=(below,))] if CURVES[curve].lowest > -math.inf else []
    return found[2], (*shift, *refusal, Curve(curve))


def _with_plain_factors(model: Model, calls: Sequence[str]) -> Model:
    """Return the model with a feature such as `factor(power)` named `power`, if it has its levels."""
    names = list(model.feature_names)
    for at, name in enumerate(names):
        found = _AS_FACTOR.fullmatch(name) if name in calls else None
        if found and found[1] not in names and model.features.labels(at) is not None:
            names[at] = found[1]
    if names == list(model.feature_names):
        return model
    owners = dict(zip(model.feature_names, names, strict=True))
    return replace(_credited(model, owners), features=replace(model.features, names=tuple(names)))


def noting_calls(model: Model, calls: Sequence[str]) -> Model:
    """Return the model with a note on any call that is not replayed, which rows must hold as a column."""
    model = _with_plain_factors(model, calls)
    if not (unread := [call for call in calls if call in model.feature_names]):
        return model
    return model.noting(
        f"treedump runs no R code, so rows must have a ready-made column for {quoted(unread)}."
    )


def behind_calls(inner: Model, terms: RObject) -> Model:
    """Return a package's own model as a model of the columns that its formula reads."""
    calls, names = calls_in(terms), inner.feature_names
    sources = [replayed(name) if name in calls else (name, ()) for name in names]
    if not any(steps for _, steps in sources):
        return noting_calls(inner, calls)
    inputs = {name: at for at, name in enumerate(dict.fromkeys(source for source, _ in sources))}
    columns = [
        EncodedColumn(name, inputs[source], steps)
        for name, (source, steps) in zip(names, sources, strict=True)
    ]
    return noting_calls(
        folded(Preprocessing(count=len(inputs), names=tuple(inputs), columns=columns), inner), calls
    )


def folded(preprocessing: Preprocessing, inner: Model) -> Model:
    """Return `fold_into(preprocessing, inner)`, with the stored importances summed by input."""
    inputs = preprocessing.names or ()
    owners = {
        name: inputs[column.feature] if column.feature >= 0 else column.name
        for name, column in zip(inner.feature_names, preprocessing.columns, strict=True)
    }
    return fold_into(preprocessing, _credited(inner, owners))


def _credited(model: Model, owners: Mapping[str, str]) -> Model:
    """Return the model with each stored importance moved to the name that `owners` gives for it."""
    stored = {title: _by_owner(table, owners) for title, table in model.provenance.stored_importances.items()}
    return model.with_provenance(stored_importances=stored)


def _by_owner(table: Mapping[str, float], owners: Mapping[str, str]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for name, value in table.items():
        owner = owners.get(name, name)
        totals[owner] = totals.get(owner, 0.0) + value
    return totals
