"""What a model or an output field gives: groups of trees, and the steps that follow them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np

from treedump.parsers.pmml.document import as_number, deeper, not_read, parts, required
from treedump.parsers.pmml.nodes import LeafKind
from treedump.schema import Aggregation, Floats
from treedump.schema.output_steps import Affine, Link, Mix, OutputStep, PiecewiseLinear, SideBySide

_FAR = 1e15  # Stands for an absent end of a clipping.


@dataclass(frozen=True)
class PmmlGroup:
    """Trees that make one raw output, or one for each class."""

    trees: tuple[int, ...]
    weights: tuple[float, ...]
    kind: LeafKind
    aggregation: Aggregation = "sum"
    base: float = 0.0

    @property
    def is_additive(self) -> bool:
        """Whether its raw output is a weighted sum of its trees."""
        return self.aggregation != "median"

    def as_sum(self) -> "PmmlGroup":
        """Return the group with a mean written as a weighted sum."""
        if self.aggregation != "mean":
            return self
        total = math.fsum(self.weights)
        return replace(self, weights=tuple(one / total for one in self.weights), aggregation="sum")


@dataclass(frozen=True)
class ModelResult:
    """A value of the document: groups of trees that make `n_raw` raw outputs, and the steps after them."""

    groups: tuple[PmmlGroup, ...]
    n_raw: int = 1
    steps: tuple[OutputStep, ...] = ()
    classifies: bool = False
    """It then has a value for each class, or only for the second of two."""

    @property
    def lone_group(self) -> PmmlGroup | None:
        """The one group, if the result is nothing more. Otherwise None."""
        return self.groups[0] if len(self.groups) == 1 and not self.steps else None

    def then(self, *steps: OutputStep) -> "ModelResult":
        """Return this result after further steps."""
        return replace(self, steps=(*self.steps, *steps))

    def scaled(self, scale: float, shift: float = 0.0) -> "ModelResult":
        """Return `scale * result + shift`. A sum of trees takes these as its learning rate and base."""
        if (scale, shift) == (1, 0):
            return self
        if (group := self.lone_group) and group.aggregation == "sum" and group.kind == "number":
            weights = tuple(scale * one for one in group.weights)
            return replace(self, groups=(replace(group, weights=weights, base=scale * group.base + shift),))
        if self.steps and isinstance(last := self.steps[-1], Affine):
            return replace(self, steps=self.steps[:-1]).scaled(scale * last.scale, scale * last.shift + shift)
        return self.then(Affine(scale, shift))

    def clipped(self, low: float, high: float) -> "ModelResult":
        """Return the result limited to `low` and `high`, as a piecewise linear step.

        Interpolation is exact only near a point, so the step has points at several orders of magnitude.
        """
        points = np.unique(np.clip([-_FAR, -1e9, -1e6, -1e3, 0, 1e3, 1e6, 1e9, _FAR], low, high))
        return self.then(PiecewiseLinear(points, points))


def side_by_side(results: Sequence[ModelResult]) -> ModelResult:
    """Return the result that has the values of all these results, in order."""
    widths, branches = tuple(one.n_raw for one in results), tuple(one.steps for one in results)
    groups = tuple(group for one in results for group in one.groups)
    trees = [tree for group in groups for tree in group.trees]
    if len(set(trees)) < len(trees):
        raise not_read("a model whose result is used in two ways")
    steps = branches[0] if len(results) == 1 or not any(branches) else (SideBySide(widths, branches),)
    return ModelResult(groups, sum(widths), steps)


def mixed(results: Sequence[ModelResult], weights: Floats, shifts: Floats) -> ModelResult:
    """Return `results @ weights + shifts`, for results of one value each."""
    return side_by_side(results).then(Mix(weights, shifts))


def weighted_sum(results: Sequence[ModelResult], weights: Sequence[float], shift: float = 0.0) -> ModelResult:
    """Return `shift` plus the weighted sum of results of one value each, as one group where possible."""
    if len(results) == 1:
        return results[0].scaled(weights[0], shift)
    if not all(one.lone_group and one.lone_group.is_additive for one in results):
        return mixed(results, np.array(weights)[:, None], np.array([shift]))
    sums = [group.as_sum() for group in side_by_side(results).groups]
    pairs = list(zip(sums, weights, strict=True))
    group = PmmlGroup(
        trees=tuple(tree for one in sums for tree in one.trees),
        weights=tuple(weight * own for one, weight in pairs for own in one.weights),
        kind="number",
        base=shift + sum(weight * one.base for one, weight in pairs),
    )
    return ModelResult((group,))


def evaluated(expression: Element, fields: Mapping[str, ModelResult], depth: int = 0) -> ModelResult | float:
    """Return the value of an output field's expression, from constants and the earlier `fields`."""
    if expression.tag == "Constant":
        return as_number(expression.text or "")
    if expression.tag == "FieldRef" and required(expression, "field") in fields:
        return fields[required(expression, "field")]
    if expression.tag != "Apply":
        name = expression.get("field", "")
        raise not_read(f"an output field that takes the {expression.tag[:40]} {name!r:.60}")
    function, depth = required(expression, "function"), deeper(depth, "expressions")
    match function, [evaluated(one, fields, depth) for one in parts(expression)]:
        case "+", [ModelResult() as a, float(b)] | [float(b), ModelResult() as a]:
            return a.scaled(1, b)
        case "*", [ModelResult() as a, float(b)] | [float(b), ModelResult() as a]:
            return a.scaled(b)
        case "-", [ModelResult() as a, float(b)]:
            return a.scaled(1, -b)
        case "-", [float(b), ModelResult() as a]:
            return a.scaled(-1, b)
        case "/", [ModelResult() as a, float(b)] if b:
            return a.scaled(1 / b)
        case "+" | "-", [ModelResult() as a, ModelResult() as other]:
            return weighted_sum([a, other], [1, 1 if function == "+" else -1])
        case "exp", [ModelResult() as a]:
            return a.then(Link("exp"))
        case "ln", [ModelResult() as a]:
            return a.then(Link("log"))
        case "pow", [float(b), ModelResult() as a] if b > 0:
            return a.scaled(math.log(b)).then(Link("exp"))
        case "/", [float(b), ModelResult() as a] if a.steps[-2:] == (Link("exp"), Affine(1, 1)):
            return replace(a, steps=a.steps[:-2]).scaled(-1).then(Link("sigmoid")).scaled(b)
    raise not_read(f"an output field with the function {function!r:.40}")
