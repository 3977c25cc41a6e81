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
        return self.aggregation != "median"

    def as_sum(self) -> "PmmlGroup":
        if self.aggregation != "mean":
            return self
        total = math.fsum(self.weights)
        return replace(self, weights=tuple(one / total for one in self.weights), aggregation="sum")


@dataclass(frozen=True)
class ModelResult:
    groups: tuple[PmmlGroup, ...]
    n_raw: int = 1
    steps: tuple[OutputStep, ...] = ()
    classifies: bool = False
    """It then has a value for each class, or only for the second of two."""

    @property
    def lone_group(self) -> PmmlGroup | None:
        return self.groups[0] if len(self.groups) == 1 and not self.steps else None

    def then(self, *steps: OutputStep) -> "ModelResult":
        return replace(self, steps=(*self.steps, *steps))

    def scaled(self, scale: float, shift: float = 0.0) -> "ModelResult":
        """A learning rate and a base go into a sum of trees, as they do in a booster's own file."""
        if (scale, shift) == (1, 0):
            return self
        if (group := self.lone_group) and group.aggregation == "sum" and group.kind == "number":
            weights = tuple(scale * one for one in group.weights)
            return replace(self, groups=(replace(group, weights=weights, base=scale * group.base + shift),))
        if self.steps and isinstance(last := self.steps[-1], Affine):
            return replace(self, steps=self.steps[:-1]).scaled(scale * last.scale, scale * last.shift + shift)
        return self.then(Affine(scale, shift))

    def clipped(self, low: float, high: float) -> "ModelResult":
        """Interpolation is exact only near a point, so 0 is one where it lies between the ends."""
        points = np.unique(np.clip([-_FAR, -1e9, -1e6, -1e3, 0, 1e3, 1e6, 1e9, _FAR], low, high))
        return self.then(PiecewiseLinear(points, points))


def side_by_side(results: Sequence[ModelResult]) -> ModelResult:
    widths, branches = tuple(one.n_raw for one in results), tuple(one.steps for one in results)
    groups = tuple(group for one in results for group in one.groups)
    trees = [tree for group in groups for tree in group.trees]
    if len(set(trees)) < len(trees):
        raise not_read("a model whose result is used in two ways")
    steps = branches[0] if len(results) == 1 or not any(branches) else (SideBySide(widths, branches),)
    return ModelResult(groups, sum(widths), steps)


def mixed(results: Sequence[ModelResult], weights: Floats, shifts: Floats) -> ModelResult:
    """`results @ weights + shifts`, for results of one value each."""
    return side_by_side(results).then(Mix(weights, shifts))


def weighted_sum(results: Sequence[ModelResult], weights: Sequence[float], shift: float = 0.0) -> ModelResult:
    """Of results of one value each."""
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
    """An output field's arithmetic on earlier ones."""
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
