"""From a PMML document to a `Model`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from treedump.data.names import distinct
from treedump.errors import NoTreesError, UsageError, damaged_file
from treedump.model import Model
from treedump.parsers.boosting import unused_hints
from treedump.parsers.options import Options
from treedump.parsers.pmml.document import Document, choice, not_read, number, required
from treedump.parsers.pmml.fields import Scope
from treedump.parsers.pmml.models import ModelReader, OpenModel, OutputFields, opened
from treedump.parsers.pmml.nodes import Classes, NodeTable
from treedump.parsers.pmml.results import ModelResult, PmmlGroup
from treedump.parsers.pmml.trees import Forest
from treedump.parsers.pmml.values import Input
from treedump.parsers.predicates import SURROGATES_NOTE
from treedump.parsers.preprocessed import fold_into
from treedump.schema import Blocker, Features, Outputs, Precision, Provenance, Training
from treedump.schema.limits import MAX_MEMBERS, check_limit
from treedump.schema.transforms import TO_FLOAT32, EncodedColumn, Preprocessing
from treedump.text import quoted

_PREAMBLE = ("Header", "MiningBuildTask", "DataDictionary", "TransformationDictionary")
_TARGET_USES, _TRAINING_USES = ("target", "predicted"), ("supplementary", "frequencyWeight", "analysisWeight")
_OTHER_LABELS = Blocker(
    "label",
    "some leaves predict a class that is not their likeliest, so treedump gives scores but no labels.",
)


def read_pmml(data: bytes, options: Options) -> Model:
    """Return the model in a PMML document, as a model of its input fields."""
    document = Document(data)
    preamble, children = dict[str, Element](), document.children(document.root)
    for child in children:
        if child.tag not in _PREAMBLE:
            break
        preamble[child.tag] = document.whole(child)
    else:
        raise NoTreesError("it is PMML without a model.", "preprocessing")
    if child.tag not in ("TreeModel", "MiningModel"):
        raise NoTreesError(f"it is a PMML {child.tag[:40]}; treedump reads a TreeModel or a MiningModel.")
    top = opened(document, child)
    inputs, classes = _schema(top, preamble.get("DataDictionary", Element("")))
    dictionary = preamble.get("TransformationDictionary", Element(""))
    functions, shared = (
        {required(one, "name"): one for one in dictionary.findall(tag)}
        for tag in ("DefineFunction", "DerivedField")
    )
    scope = Scope(inputs, [], functions, derived=shared | top.derived_fields())
    forest, fields = Forest(NodeTable(classes)), OutputFields()
    result = ModelReader(document, forest).read(top, scope, fields)
    for other in children:
        raise not_read(f"a {other.tag[:40]} after its first model")

    result, notes, blockers = _scored_field(top, result, fields, options.pick)
    if forest.conditions.surrogates:
        notes.append(SURROGATES_NOTE)
    blockers = [*_unanswered(forest, list(inputs.values())), *blockers]
    if forest.table.has_other_labels and (group := result.lone_group) and len(group.trees) == 1:
        blockers.append(_OTHER_LABELS)
    provenance = _provenance(preamble, top, document.root, is_strict=forest.conditions.strict_balance > 0)
    model = _model(forest, scope, result, provenance).noting(*notes, *unused_hints(options))
    return replace(model, blockers=(*model.blockers, *blockers))


def _schema(top: OpenModel, dictionary: Element) -> tuple[dict[str, Input], Classes]:
    """The inputs, in the order of the dictionary, and the target's classes."""
    declared = {required(one, "name"): one for one in dictionary.findall("DataField")}
    mining = {required(one, "name"): one for one in top.listed("MiningSchema", "MiningField")}
    for name in mining.keys() - declared.keys():
        raise damaged_file(f"its MiningSchema lists {name!r:.60}, which its DataDictionary lacks")
    uses = {
        name: choice(one, "usageType", ("active", *_TARGET_USES, *_TRAINING_USES), "active")
        for name, one in mining.items()
    }
    active = [name for name in declared if uses.get(name) == "active"]
    targets = [declared[name] for name, use in uses.items() if use in _TARGET_USES]
    if len(targets) > 1:
        raise not_read("several targets")
    classes = Classes(required(targets[0], "dataType") if targets else "string")
    for value in targets[0].findall("Value") if targets else []:
        if value.get("property", "valid") == "valid":
            classes.position(required(value, "value"))
    classes.is_declared = bool(classes.labels)
    return {name: Input(at, declared[name], mining[name]) for at, name in enumerate(active)}, classes


def _scored_field(
    top: OpenModel, predicted: ModelResult, fields: OutputFields, pick: str | int | None
) -> tuple[ModelResult, list[str], list[Blocker]]:
    """Return the result that is the score, with any notes and blockers about it.

    Some writers leave the base and the link to output fields, so a regression's score is the last of those.
    """
    outputs = top.listed("Output", "OutputField")
    computed = [one for one in outputs if one.get("feature") in ("transformedValue", "decision")]
    final = [one for one in computed if one.get("isFinalResult") not in ("false", "0")]
    numeric = [required(one, "name") for one in final if one.get("dataType", "double") in ("float", "double")]
    if pick is None and (predicted.classifies or not numeric):
        names = [required(one, "name") for one in final]
        return predicted, [f"These output fields are not computed: {quoted(names)}."] if names else [], []
    name = numeric[-1] if pick is None else str(pick)
    if name in fields.faults:
        return predicted, [], [Blocker("score", f"{name!r:.60} cannot be computed: {fields.faults[name]}")]
    if name not in fields.results:
        raise UsageError(f"it has no numeric output field named {name!r:.60}.")
    note = f"The score is the output field {name!r:.60}; --pick (pick= in Python) chooses another."
    return fields.results[name], [note], []


def _unanswered(forest: Forest, inputs: list[Input]) -> Iterator[Blocker]:
    """Yield a blocker if some tree has no answer for a value that a row may hold.

    If those values are only labels that the file never mentions, their input is set to refuse them instead.
    """
    blocked = set()
    for feature, values in forest.unanswered:
        value = forest.conditions.values[feature] if feature >= 0 else None
        source = inputs[value.column.feature] if value and 0 <= value.column.feature < len(inputs) else None
        is_label = value and source and source.is_text and value.codes is source.value.codes
        if source and is_label and values.only is None and values.without >= set(source.value.codes.values()):
            source.refuses_unseen = True
        else:
            blocked.add(forest.conditions.name(feature))
    if blocked:
        yield Blocker(
            "leaf",
            f"it has no answer for some values of {quoted(sorted(blocked))}: a node has no child for them. "
            'Export it with noTrueChildStrategy="returnLastPrediction".',
        )


def _provenance(
    preamble: dict[str, Element], top: OpenModel, root: Element, *, is_strict: bool
) -> Provenance:
    writer = preamble.get("Header", Element("")).find("Application")
    about = {} if writer is None else writer.attrib
    fields = top.listed("MiningSchema", "MiningField")
    stored = {
        required(one, "name"): number(one, "importance") for one in fields if "importance" in one.attrib
    }
    return Provenance(
        library=about.get("name", "PMML")[:60],
        version=about.get("version", "")[:40] or None,
        format=f"PMML {root.get('version', '')[:20]}".strip(),
        estimator=(top.element.get("algorithmName") or top.element.get("modelName") or top.element.tag)[:100],
        strict_thresholds=is_strict,
        stored_importances={"importance": stored} if stored else {},
    )


def _model(forest: Forest, scope: Scope, result: ModelResult, provenance: Provenance) -> Model:
    labels = forest.table.classes.labels
    classes = (tuple(labels),) if result.classifies else ()
    kinds = {(group.kind, group.aggregation) for group in result.groups}
    if len(kinds) == 1 and (len(result.groups) == 1 or kinds == {("number", "sum")}):
        return _ensemble(forest, scope, result.groups, provenance, result)
    from treedump.rewrite.combine.members import Part, combine

    check_limit("members", len(result.groups), MAX_MEMBERS)
    members = [
        Part(f"segment {at}", _ensemble(forest, scope, [group], provenance), steps=())
        for at, group in enumerate(result.groups, 1)
    ]
    return combine(members, result.steps, provenance=provenance, classes=classes)


def _ensemble(
    forest: Forest,
    scope: Scope,
    groups: Sequence[PmmlGroup],
    provenance: Provenance,
    whole: ModelResult | None = None,
) -> Model:
    """Return groups of one kind as a model of the inputs. `whole` gives the steps, if there are no others."""
    conditions, first = forest.conditions, groups[0]
    is_narrow = all(one.is_narrow or one.data_type == "string" for one in conditions.values)
    precision: Precision = "float32" if is_narrow and not conditions.derived else "float64"
    names = distinct(value.column.name for value in conditions.values)
    derived, numbers = conditions.derived.finished(names)
    is_boosted = first.aggregation == "sum"
    trees = forest.table.trees(
        [tree for group in groups for tree in group.trees],
        first.kind,
        precision,
        numbers,
        weight=[weight for group in groups for weight in group.weights],
        output=[at for at, group in enumerate(groups) for _ in group.trees],
        round=[at if is_boosted else 0 for group in groups for at in range(len(group.trees))],
    )
    classifies = whole.classifies if whole else first.kind in ("shares", "vote")
    inner = Model(
        trees=trees if classifies else replace(trees, class_shares=None),
        features=Features(
            count=len(names),
            names=names,
            derived=derived,
            rejects_missing=np.isin(np.arange(len(names)), list(forest.needed)),
        ),
        outputs=Outputs(
            base=np.repeat([group.base for group in groups], trees.width),
            aggregation=first.aggregation,
            steps=whole.steps if whole else (),
            classes=(tuple(forest.table.classes.labels),) if classifies else (),
        ),
        training=Training(cover_unit=None if trees.cover is None else "weighted rows"),
        provenance=provenance,
    )
    return fold_into(_preprocessing(forest, scope, precision), inner)


def _preprocessing(forest: Forest, scope: Scope, precision: Precision) -> Preprocessing:
    lookups = {at: one.label_lookup() for at, one in enumerate(scope.inputs.values()) if one.is_text}

    def finished(column: EncodedColumn) -> EncodedColumn:
        first = (lookups[column.feature],) if column.feature in lookups else ()
        return replace(column, steps=(*first, *column.steps))

    columns = [finished(value.column) for value in forest.conditions.values]
    if precision == "float32":  # The trees then make the last cast themselves.
        columns = [
            replace(one, steps=one.steps[:-1]) if one.steps[-1:] == (TO_FLOAT32,) else one for one in columns
        ]
    return Preprocessing(
        count=len(scope.inputs),
        names=tuple(scope.inputs),
        columns=columns,
        mixings=tuple(replace(one, columns=list(map(finished, one.columns))) for one in scope.mixings),
        complete=False,
        ordered=False,
    )
