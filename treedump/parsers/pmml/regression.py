"""The `RegressionModel` that ends a chain: sums of earlier segments' outputs, and a link."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from treedump.errors import damaged_file
from treedump.parsers.pmml.document import choice, not_read, number, parts, required
from treedump.parsers.pmml.nodes import Classes
from treedump.parsers.pmml.results import ModelResult, mixed, side_by_side, weighted_sum
from treedump.schema import LinkName, link_steps
from treedump.schema.limits import check_expansion
from treedump.schema.output_steps import Link, Normalize

_BYTES_PER_WEIGHT = 100
_LINKS: dict[str, LinkName] = {"none": "identity", "logit": "sigmoid", "probit": "normal_cdf", "exp": "exp"}


class _Table(NamedTuple):
    intercept: float
    coefficients: dict[str, float]

    def total(self, fields: Mapping[str, ModelResult]) -> ModelResult:
        """Return the intercept plus each field's result times its coefficient."""
        if not self.coefficients:
            raise not_read("a RegressionTable that reads no trees")
        terms = [fields[name] for name in self.coefficients]
        return weighted_sum(terms, list(self.coefficients.values()), self.intercept)


def regressed(
    model: Element, elements: list[Element], fields: Mapping[str, ModelResult], classes: Classes | None
) -> ModelResult:
    """Return the result of a RegressionModel whose tables, `elements`, read only earlier output `fields`."""
    method = choice(model, "normalizationMethod", (*_LINKS, "softmax", "simplemax"), "none")
    tables = [_table(one, fields) for one in elements]
    if classes is None:
        if len(tables) != 1 or method == "simplemax":
            raise not_read(f"a regression with {len(tables)} tables and the normalizationMethod {method!r}")
        return tables[0].total(fields).then(*link_steps(_LINKS.get(method, "sigmoid")))
    positions = [classes.position(required(one, "targetCategory")) for one in elements]
    if sorted(positions) != list(range(len(classes.labels))) or len(tables) < 2:
        raise damaged_file("a RegressionModel does not have one table for each class")
    if method in ("softmax", "simplemax"):
        result = _normalised(method, [tables[at] for at in np.argsort(positions)], fields)
    elif len(tables) == 2 and method != "exp":
        result = _of_two(method, tables[0].total(fields), is_of_second=positions[0] == 1)
    else:
        raise not_read(f"the normalizationMethod {method!r} for {len(tables)} classes")
    return replace(result, classifies=True)


def _table(element: Element, fields: Mapping[str, ModelResult]) -> _Table:
    coefficients: dict[str, float] = {}
    for term in parts(element):
        name = term.get("name", "")
        if term.tag != "NumericPredictor" or name not in fields or number(term, "exponent", 1.0) != 1:
            raise not_read(f"a regression with the {term.tag[:40]} {name!r:.60} beside the results of trees")
        coefficients[name] = coefficients.get(name, 0.0) + number(term, "coefficient")
    return _Table(number(element, "intercept"), coefficients)


def _of_two(method: str, first: ModelResult, *, is_of_second: bool) -> ModelResult:
    """Return the second class's score. The first table scores its own class, and the other gets the rest."""
    if method == "none":
        return first.clipped(0, 1) if is_of_second else first.clipped(0, 1).scaled(-1, 1)
    return first.then(*link_steps(_LINKS[method], 1 if is_of_second else -1))


def _normalised(method: str, tables: list[_Table], fields: Mapping[str, ModelResult]) -> ModelResult:
    names = [name for table in tables for name in table.coefficients]
    link = Link("softmax") if method == "softmax" else Normalize("nan")
    if len(set(names)) == len(names) and all(table.coefficients for table in tables):
        totals = [table.total(fields) for table in tables]
        if method == "simplemax" and all(one.steps[-1:] == (Link("exp"),) for one in totals):
            totals, link = [replace(one, steps=one.steps[:-1]) for one in totals], Link("softmax")
        return side_by_side(totals).then(link)
    if not (names := list(dict.fromkeys(names))):
        raise not_read("a RegressionModel that reads no trees")
    check_expansion("its weights", _BYTES_PER_WEIGHT * len(names) * len(tables))
    weights = np.array([[table.coefficients.get(name, 0.0) for table in tables] for name in names])
    return mixed([fields[name] for name in names], weights, np.array([one.intercept for one in tables])).then(
        link
    )
