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

_CURVES = {"abs": "absolute"} | {name: name for name in ("log", "log1p", "log2", "log10", "sqrt", "exp")}
_CALL = re.compile(rf"({'|'.join(_CURVES)})\(((?![\d.])[\w.]+)(?: \+ ([0-9]+(?:\.[0-9]+)?))?\)")
_AS_FACTOR = re.compile(r"(?:as\.)?(?:factor|ordered)\(((?![\d.])[\w.]+)\)")


def calls_in(terms: RObject) -> list[str]:
    """The predictors of a formula that are calls and not names."""
    labels, variables = terms.attribute("dataClasses").names, terms.attribute("variables").arguments()
    pairs = list(zip(labels, variables, strict=False))[1:]
    return [label for label, one in pairs if not isinstance(one.item, str)]


def replayed(call: str) -> tuple[str, tuple[Transform, ...]]:
    """The column that a call reads, and its steps. Any other call is a column itself, with no steps."""
    if not (found := _CALL.fullmatch(call)):
        return call, ()
    curve, shift = _CURVES[found[1]], [Arithmetic("add", float(found[3]))] if found[3] else []
    # R makes NaN of such numbers, which its packages do not all take for NA.
    below = (-math.inf, math.nextafter(CURVES[curve].lowest, -math.inf))
    refusal = [Reject(ranges=(below,))] if CURVES[curve].lowest > -math.inf else []
    return found[2], (*shift, *refusal, Curve(curve))


def _with_plain_factors(model: Model, calls: Sequence[str]) -> Model:
    """Where the file has the levels of factor(power), they are the values of the column power."""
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
    """With a note on the calls that rows must hold as columns."""
    model = _with_plain_factors(model, calls)
    if not (unread := [call for call in calls if call in model.feature_names]):
        return model
    return model.noting(f"R code is not run, so rows must hold {unread[0]!r:.80} as a column of that name.")


def behind_calls(inner: Model, terms: RObject) -> Model:
    """A package's own model, as one of the columns that its formula reads."""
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
    """`fold_into`, with the stored importances of an input's columns added up."""
    inputs = preprocessing.names or ()
    owners = {
        name: inputs[column.feature] if column.feature >= 0 else column.name
        for name, column in zip(inner.feature_names, preprocessing.columns, strict=True)
    }
    return fold_into(preprocessing, _credited(inner, owners))


def _credited(model: Model, owners: Mapping[str, str]) -> Model:
    """With its stored importances under the names of their owners."""
    stored = {title: _by_owner(table, owners) for title, table in model.provenance.stored_importances.items()}
    return replace(model, provenance=replace(model.provenance, stored_importances=stored))


def _by_owner(table: Mapping[str, float], owners: Mapping[str, str]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for name, value in table.items():
        owner = owners.get(name, name)
        totals[owner] = totals.get(owner, 0.0) + value
    return totals
