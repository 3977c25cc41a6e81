"""The model elements: trees, segmentations of them, and the regression that ends a chain."""

import math
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field, replace
from itertools import chain
from xml.etree.ElementTree import Element

import numpy as np

from treedump.errors import UnsupportedError, damaged_file
from treedump.parsers.pmml.document import (
    Document,
    choice,
    deeper,
    not_read,
    number,
    only_known,
    parts,
    required,
)
from treedump.parsers.pmml.fields import Scope
from treedump.parsers.pmml.functions import written_out
from treedump.parsers.pmml.nodes import Classes
from treedump.parsers.pmml.regression import regressed
from treedump.parsers.pmml.results import ModelResult, PmmlGroup, evaluated, side_by_side, weighted_sum
from treedump.parsers.pmml.trees import Forest
from treedump.schema import Argmax
from treedump.schema.output_steps import Mix, width_after
from treedump.schema.wrapper_steps import Mean, Vote

_BODIES = {"TreeModel": "Node", "MiningModel": "Segmentation", "RegressionModel": "RegressionTable"}
_HEADS = ("MiningSchema", "Output", "Targets", "LocalTransformations")
_DESCRIPTIONS = ("ModelStats", "ModelExplanation", "ModelVerification")
_ATTRIBUTES = frozenset(
    {"modelName", "functionName", "algorithmName", "isScorable", "x-mathContext", "splitCharacteristic"}
    | {"missingValueStrategy", "missingValuePenalty", "noTrueChildStrategy"}
    | {"modelType", "targetFieldName", "normalizationMethod"}
)
_SEGMENTATION_ATTRIBUTES = (
    "multipleModelMethod",
    "missingPredictionTreatment",
    "x-missingPredictionTreatment",
    "missingThreshold",
)
_METHODS = ("sum", "average", "median", "majorityVote")
_WEIGHTED = {f"weighted{name[0].upper()}{name[1:]}": name for name in _METHODS}


@dataclass
class OpenModel:
    """A model element that has been read up to its trees or tables."""

    element: Element
    heads: dict[str, Element]
    rest: Iterator[Element]

    def listed(self, head: str, tag: str) -> list[Element]:
        """Return the `tag` children of a leading element, such as the MiningFields of the MiningSchema."""
        return self.heads[head].findall(tag) if head in self.heads else []

    def derived_fields(self) -> dict[str, Element]:
        """Return the model's own DerivedField elements, by name."""
        return {required(one, "name"): one for one in self.listed("LocalTransformations", "DerivedField")}


@dataclass
class OutputFields:
    """A model's output fields. One that cannot be worked out matters only if something needs it."""

    results: MutableMapping[str, ModelResult] = field(default_factory=dict)
    faults: dict[str, UnsupportedError] = field(default_factory=dict)


@dataclass
class ModelReader:
    """Reads model elements from a document, and adds their trees to a forest."""

    document: Document
    forest: Forest

    @property
    def classes(self) -> Classes:
        """The labels of the target."""
        return self.forest.table.classes

    def read(self, model: OpenModel, scope: Scope, fields: OutputFields, depth: int = 0) -> ModelResult:
        """Return a model's prediction, and add its output fields to `fields`."""
        element = model.element
        classifies = choice(element, "functionName", ("regression", "classification")) == "classification"
        body, depth = next(model.rest), deeper(depth, "models")
        if element.tag == "TreeModel":
            tree = self.forest.add_tree(element, self.document.whole(body), scope, classifies)
            group = (
                PmmlGroup((tree,), (1.0,), "shares", "mean")
                if classifies
                else PmmlGroup((tree,), (1.0,), "number")
            )
            result = ModelResult(
                (group,), len(self.classes.labels) if classifies else 1, classifies=classifies
            )
        elif element.tag == "MiningModel":
            result = self._segmentation(body, scope, classifies, fields, depth)
        else:
            tables = self.document.whole(element).findall("RegressionTable")
            for name in model.derived_fields().keys() & fields.results.keys():
                raise not_read(f"a derived field that hides the output field {name!r:.60}")
            for name in {one.get("name", "") for table in tables for one in table} & fields.faults.keys():
                raise fields.faults[name]
            result = regressed(element, tables, fields.results, self.classes if classifies else None)
        for late in model.rest:
            if late.tag not in _DESCRIPTIONS and not late.tag == body.tag == "RegressionTable":
                raise not_read(f"a {late.tag[:40]} after the {body.tag} of a {element.tag}")
        if result.classifies != classifies:
            raise not_read(f"a {element.tag} whose functionName is not that of its segments")
        for target in [] if classifies else model.listed("Targets", "Target"):
            result = _rescaled(result, target)
        for output in model.listed("Output", "OutputField"):
            self._add_output(output, result, fields, scope)
        return result

    def _segmentation(
        self, element: Element, scope: Scope, classifies: bool, outer: OutputFields, depth: int
    ) -> ModelResult:
        only_known(element, _SEGMENTATION_ATTRIBUTES)
        method = choice(element, "multipleModelMethod", (*_METHODS, *_WEIGHTED, "modelChain"))
        results, weights = [], []
        for segment in self.document.children(element):
            contents = self.document.children(segment)
            test, inner = next(contents, None), next(contents, None)
            if segment.tag != "Segment" or test is None or inner is None:
                raise not_read(f"a {segment.tag[:40]} that is not a predicate and a model, in a Segmentation")
            if test.tag != "True":
                raise not_read("a Segment that applies to only some rows")
            model = opened(self.document, inner)
            mining = {
                one.get("name", ""): one
                for one in model.listed("MiningSchema", "MiningField")
                if len(one.attrib) > 1
            }
            own = Scope(scope.inputs, scope.mixings, scope.functions, scope, mining, model.derived_fields())
            fields = outer if method == "modelChain" else OutputFields(ChainMap({}, outer.results))
            results.append(self.read(model, own if mining or own.derived else scope, fields, depth))
            weights.append(number(segment, "weight", 1.0) if method in _WEIGHTED else 1.0)
            for late in contents:
                raise not_read(f"a {late.tag[:40]} in a Segment")
            self.document.release(segment)
        if not results:
            raise damaged_file("a Segmentation is empty")
        if method == "modelChain":
            return results[-1]
        method = _WEIGHTED.get(method, method)
        if any(one.classifies != classifies for one in results):
            raise not_read("a MiningModel whose functionName is not that of its segments")
        if method != "sum" and not (min(weights) >= 0 < sum(weights) < math.inf):
            raise damaged_file("the weights of its segments cannot be averaged")
        return (
            self._voted(method, results, weights)
            if classifies
            else _aggregated(method, results, weights, element)
        )

    def _voted(self, method: str, results: list[ModelResult], weights: list[float]) -> ModelResult:
        if method not in ("average", "majorityVote"):
            raise not_read(f"the {method} of classifiers")
        if (trees := _single_trees(results)) is not None:
            group = PmmlGroup(trees, tuple(weights), "shares" if method == "average" else "vote", "mean")
            return ModelResult((group,), len(self.classes.labels), classifies=True)
        members = [self._with_all_classes(one) for one in results]
        members = [one if method == "average" else one.then(Vote(Argmax())) for one in members]
        return replace(side_by_side(members).then(Mean(tuple(weights))), classifies=True)

    def _with_all_classes(self, result: ModelResult) -> ModelResult:
        """Return a classifier's result with a value for each class, if it had only the second's."""
        if not self.classes.is_declared:
            raise not_read("nested classifiers whose target lists no classes")
        try:
            is_second_only = width_after(result.steps, result.n_raw) < len(self.classes.labels)
        except ValueError as error:
            raise damaged_file(str(error)) from None
        return result.then(Mix(np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))) if is_second_only else result

    def _add_output(self, output: Element, result: ModelResult, fields: OutputFields, scope: Scope) -> None:
        name, kind = required(output, "name"), output.get("feature", "predictedValue")
        try:
            if "segmentId" in output.attrib:
                raise not_read("an output field of one segment")
            if kind == "predictedValue" and not result.classifies:
                fields.results[name] = result
            elif kind == "probability" and result.classifies and "value" in output.attrib:
                chosen = np.arange(len(self.classes.labels)) == self.classes.position(
                    required(output, "value")
                )
                own = self._with_all_classes(result).then(Mix(chosen[:, None].astype(float), np.zeros(1)))
                fields.results[name] = replace(own, classifies=False)
            elif kind == "transformedValue" and parts(output):
                expression = written_out(parts(output)[0], scope.functions)
                if not isinstance(value := evaluated(expression, fields.results), ModelResult):
                    raise not_read("an output field that is a constant")
                fields.results[name] = value
            else:
                raise not_read(f"an output field of the kind {kind!r:.40}")
        except UnsupportedError as error:
            fields.faults[name] = error


def opened(document: Document, element: Element) -> OpenModel:
    """Return a model element, parsed as far as its trees or tables."""
    if element.tag not in _BODIES:
        raise not_read(f"a {element.tag[:40]}")
    only_known(element, _ATTRIBUTES)
    if element.get("isScorable") in ("false", "0"):
        raise not_read("a model that is marked as not for scoring")
    heads, children = dict[str, Element](), document.children(element)
    for child in children:
        if child.tag == _BODIES[element.tag]:
            return OpenModel(element, heads, chain([child], children))
        if child.tag not in (*_HEADS, *_DESCRIPTIONS):
            raise not_read(f"a {child.tag[:40]} in a {element.tag}")
        heads[child.tag] = document.whole(child)
    raise damaged_file(f"a {element.tag} has no {_BODIES[element.tag]}")


def _single_trees(results: list[ModelResult]) -> tuple[int, ...] | None:
    """Return the tree of each result, or None unless each is exactly one unscaled tree."""
    groups = [one.lone_group for one in results]
    trees = tuple(
        one.trees[0]
        for one in groups
        if one and (one.weights, one.base) == ((1.0,), 0) and one.kind != "vote"
    )
    return trees if len(trees) == len(results) else None


def _aggregated(
    method: str, results: list[ModelResult], weights: list[float], element: Element
) -> ModelResult:
    trees = _single_trees(results)
    if method == "sum" or (method == "average" and trees is None):
        total = 1.0 if method == "sum" else sum(weights)
        return weighted_sum(results, [weight / total for weight in weights])
    if trees is None or method == "majorityVote":
        raise not_read(f"the {method} of regressions that are not single trees")
    if method == "average":
        return ModelResult((PmmlGroup(trees, tuple(weights), "number", "mean"),))
    if len(trees) % 2 or element.get("multipleModelMethod") != "median":
        return ModelResult((PmmlGroup(trees, tuple(weights), "number", "median"),))
    # The schema's median is the lower of the two in the middle. That of the negated leaves gives the upper.
    group = PmmlGroup(trees, tuple(weights), "mirrored", "median")
    return ModelResult((group,), 2, (Mix(np.array([[0.5], [-0.5]]), np.zeros(1)),))


def _rescaled(result: ModelResult, target: Element) -> ModelResult:
    only_known(target, ("field", "optype", "min", "max", "rescaleConstant", "rescaleFactor"))
    if "min" in target.attrib or "max" in target.attrib:
        result = result.clipped(number(target, "min", -math.inf), number(target, "max", math.inf))
    return result.scaled(number(target, "rescaleFactor", 1.0), number(target, "rescaleConstant", 0.0))
