"""What the splits see of each feature, as expressions over the caller's columns."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite.sets import hashed_labels_error
from treedump.schema import UNSEEN, Categories
from treedump.schema.derived import Derivation
from treedump.schema.formulas import Formula, UnitRows
from treedump.schema.projection import Projection
from treedump.schema.transformed import Transformed
from treedump.schema.transforms import Arithmetic, Bins, Code, Computation, Curve, Lookup, Replace
from treedump.writers.expressions.curves import curve
from treedump.writers.expressions.language import (
    Expression,
    at_least,
    at_most,
    constant,
    join,
    unless_missing,
    where,
)


class FeatureExpressions:
    """Makes the expression of each feature once, when it is first asked for."""

    def __init__(self, model: Model, given: Callable[[int], Expression] | None = None) -> None:
        """`given` gives an input feature's number or code, if that does not come from a column of its own."""
        self.features, self._precision = model.features, model.trees.precision
        self._given = given or self._own_column
        self._read: dict[int, Expression] = {}
        self._seen: dict[int, Expression] = {}
        self._derived: dict[Derivation, Callable[[int], Expression]] = {}
        self.refusals: list[Expression] = []
        """Conditions under which the source refuses a row, for the features that were asked for so far."""

    def read(self, feature: int) -> Expression:
        """The feature as `seen` gives it, but before the rounding to the model's precision."""
        if feature not in self._read:
            is_input = feature < self.features.count
            self._read[feature] = self._through_domain(
                feature, (self._given if is_input else self._made)(feature)
            )
        return self._read[feature]

    def seen(self, feature: int) -> Expression:
        """The feature as the splits see it: filled, coded, and rounded to the model's precision."""
        if feature not in self._seen:
            value, is_code = self.read(feature), feature in self.features.categories
            self._seen[feature] = value if is_code else self._rounded(value)
        return self._seen[feature]

    def _rounded(self, value: Expression) -> Expression:
        return value.to("to_float32") if self._precision == "float32" else value

    def _own_column(self, feature: int) -> Expression:
        categories = self.features.categories.get(feature)
        if categories and categories.hashed:
            raise hashed_labels_error(self.features.name(feature))
        if categories and categories.labels is None and self.features.unplaced_labels:
            raise UnsupportedError(
                "it does not say which columns its lists of labels are for. Name them with "
                "--category-columns (category_columns= in load)"
            )
        return Expression("input" if self.features.labels(feature) is None else "code", (), 1, feature)

    def _through_domain(self, feature: int, given: Expression) -> Expression:
        domain, value = self.features.domain(feature), given
        if not domain.accepts_blank:
            self.refusals.append(given.to("is_missing"))
        if domain.unseen == "error":
            self.refusals.append(given.equals(UNSEEN))
        if not domain.accepts_infinity and domain.labels is None:
            self.refusals.append(given.to("abs") > _LARGEST[self._precision])
        self.refusals += [(given >= low) & (given <= high) for low, high in domain.refused]
        if domain.fill is not None:
            value = where(value.to("is_missing"), domain.fill, value)
        if domain.marker is not None:
            value = where((value >= domain.marker[0]) & (value <= domain.marker[1]), np.nan, value)
        if domain.unseen == "missing":
            value = where(value.equals(UNSEEN), np.nan, value)
        if domain.categories and domain.labels is None:
            value = _as_code(self._rounded(value), domain.categories)
        return value

    def _made(self, feature: int) -> Expression:
        derivation, position = self.features.derivation(feature)
        if derivation not in self._derived:
            self._derived[derivation] = self._maker(derivation)
        return self._derived[derivation](position)

    def _maker(self, derivation: Derivation) -> Callable[[int], Expression]:
        """From a position among the derivation's names to that feature."""

        def source(position: int) -> Expression:
            return self.seen(derivation.sources[position])

        match derivation:
            case Transformed(chains=chains):
                return lambda at: reduce(_transformed, chains[at], source(at))
            case Formula(operation=operation, terms=terms):
                return lambda at: reduce(_COMBINATIONS[operation], map(source, terms[at]))
            case Projection(weights=weights, shift=shift):
                made = (join(list(map(self.seen, derivation.sources))) @ weights.T).scaled(shift=shift)
            case UnitRows(norm=norm, smallest=smallest):
                rows = join(list(map(self.seen, derivation.sources)))
                size = _NORMS[norm](rows)
                made = rows / where(size.equals(0.0) | (size.to("abs") < smallest), 1.0, size)
            case _:
                raise UnsupportedError(
                    f"the format cannot compute its derived feature {derivation.names[0]!r}"
                )
        return lambda at: made.take([at])


# The largest float64 that is finite in each precision. Halfway to the next power of two rounds to infinity.
_LARGEST = {"float32": math.nextafter(2.0**128 - 2.0**103, 0), "float64": float(np.finfo(np.float64).max)}

_COMBINATIONS: dict[str, Callable[[Expression, Expression], Expression]] = {
    "add": Expression.__add__,
    "subtract": Expression.__sub__,
    "multiply": Expression.__mul__,
    "divide": lambda a, b: where(b.equals(0.0), where(a > 0, np.inf, where(a < 0, -np.inf, np.nan)), a / b),
    "coalesce": lambda a, b: where(a.to("is_missing"), b, a),
    "fmin": lambda a, b: where(a.to("is_missing") | (b < a), b, a),
    "fmax": lambda a, b: where(a.to("is_missing") | (b > a), b, a),
}
_NORMS: dict[str, Callable[[Expression], Expression]] = {
    "l1": lambda rows: rows.to("abs").total(),
    "l2": lambda rows: (rows * rows).total().to("sqrt"),
    "max": lambda rows: rows.to("abs").along_row("largest"),
    "signed_max": lambda rows: rows.along_row("largest"),
}
_ARITHMETIC: dict[str, Callable[[Expression, float], Expression]] = {
    "cast": lambda value, _: value,
    "add": Expression.__add__,
    "multiply": Expression.__mul__,
    "divide": Expression.__truediv__,
    "at_least": at_least,
    "at_most": at_most,
    "above": lambda value, bound: where(value > bound, 1.0, 0.0),
}


def _transformed(value: Expression, step: Computation) -> Expression:
    match step:
        case Arithmetic(operation, operand, "float64"):
            return _ARITHMETIC[operation](value, float(operand))
        case Arithmetic(operation, operand):
            # float64 is wide enough that rounding its result again gives the float32 operation's.
            narrow = value.to("to_float32")
            result = _ARITHMETIC[operation](narrow, float(np.float32(operand)))
            return narrow if operation == "cast" else result.to("to_float32")
        case Bins(edges):
            return unless_missing(value, where(value >= constant([np.nan, *edges]), 1.0, 0.0).total())
        case Curve():
            return curve(value, step)
        case Replace(old, new, None):
            return where(
                value.equals(float(old)) if not math.isnan(float(old)) else value.to("is_missing"),
                float(new),
                value,
            )
        case Replace(old, new, float() | int() as up_to):
            return where((value >= float(old)) & (value <= up_to), float(new), value)
        case Lookup():
            return _looked_up(value, step)
        case Code(categories):
            return _as_code(value, categories)
    raise UnsupportedError("the format cannot compute one of its derived features")


def _looked_up(value: Expression, lookup: Lookup) -> Expression:
    keys, results = np.array([*lookup.values.items(), (np.nan, 0.0)], dtype=np.float64).T
    matches = where(value.equals(constant(keys)), constant(results), 0.0).total()
    is_known = where(value.equals(constant(keys)), 1.0, 0.0).total() > 0
    missing = np.nan if lookup.missing is None else lookup.missing
    return where(value.to("is_missing"), missing, where(is_known, matches, lookup.default))


def _as_code(value: Expression, categories: Categories) -> Expression:
    if categories.rounding == "exact":
        return value
    if categories.rounding == "floor":
        return value.to("floor")
    whole = where(value < 0, 0.0 - (0.0 - value).to("floor"), value.to("floor"))
    if categories.rounding == "truncate":
        return whole
    return where(value.to("abs") < np.inf, whole - (whole / 256.0).to("floor") * 256.0, np.nan)
