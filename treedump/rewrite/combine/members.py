"""Several models as the members of one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from treedump.data.names import distinct
from treedump.model import Member, Model
from treedump.rewrite.combine.features import with_shared_features
from treedump.rewrite.combine.trees import joined_trees, splitting_members
from treedump.schema import Argmax, Decision, Label, Outputs, Provenance, Training
from treedump.schema.output_steps import OutputStep, SideBySide


@dataclass(frozen=True)
class Part:
    """A model that is to be a member. If it has members itself, they become members of the whole."""

    name: str
    model: Model
    steps: tuple[OutputStep, ...] | None = None
    """What its raw outputs go through before the parts are brought together. By default, its own steps."""
    weight: float = 1.0
    """For people to see. Only the steps weigh anything."""


def combine(
    parts: Sequence[Part],
    steps: Sequence[OutputStep],
    *,
    provenance: Provenance,
    classes: tuple[tuple[Label, ...], ...] = (),
    decision: Decision | None = None,
) -> Model:
    """One model, whose `steps` take what the parts give, side by side.

    The parts may differ in everything but their inputs, which are matched by name if all have names, and
    else by position. Their notes carry over, and so do their blockers, but for those of their own labels.

        combine([Part("a", a), Part("b", b)], [Mean((1, 1))], provenance=a.provenance)
    """
    flat = [one for part in parts for one in _flattened(part)]
    models = with_shared_features([one.model for one in flat])
    members = tuple(
        Member(
            name=name,
            weight=one.weight,
            trees=model.trees,
            outputs=_labelled(model.outputs, classes),
            training=model.training,
            provenance=model.provenance,
        )
        for name, one, model in zip(distinct(one.name for one in flat), flat, models, strict=True)
    )
    outputs = Outputs(
        base=np.concatenate([member.outputs.base for member in members]),
        aggregation="sum" if all(member.outputs.is_additive for member in members) else "mixed",
        steps=(*side_by_side(parts), *steps),
        decision=decision or Argmax(),
        classes=classes,
        names=_raw_names(members),
    )
    blockers = (one for model in models for one in model.blockers if one.stage != "label")
    return Model(
        trees=joined_trees(members),
        features=models[0].features,
        outputs=outputs,
        provenance=_provenance(provenance, parts, members),
        training=_training(members),
        blockers=tuple(dict.fromkeys(blockers)),
        members=members,
    )


def side_by_side(parts: Sequence[Part]) -> tuple[OutputStep, ...]:
    """The steps from the parts' raw outputs to what each of them gives."""
    branches = tuple(part.model.outputs.steps if part.steps is None else part.steps for part in parts)
    if len(parts) == 1 or not any(branches):
        return branches[0]
    return (SideBySide(tuple(part.model.outputs.count for part in parts), branches),)


def _flattened(part: Part) -> list[Part]:
    members = part.model.members
    if not members:
        return [part]
    total = sum(member.weight for member in members) or 1.0
    return [
        Part(
            f"{part.name}.{member.name}" if len(members) > 1 and part.name else part.name or member.name,
            model,
            weight=part.weight * member.weight / total,
        )
        for member, model in zip(members, part.model.member_models, strict=True)
    ]


def _labelled(outputs: Outputs, classes: tuple[tuple[Label, ...], ...]) -> Outputs:
    """A member that was fitted on the positions of the classes gets their labels."""
    has_positions = len(classes) == 1 and outputs.classes == (tuple(range(len(classes[0]))),)
    return replace(outputs, classes=classes, placeholder_classes=False) if has_positions else outputs


def _raw_names(members: Sequence[Member]) -> tuple[str, ...]:
    if len(members) == 1:
        return tuple(members[0].outputs.raw_names)
    # A bare number, as a calibration's folds have, would pass for a class.
    return tuple(
        member.name if member.outputs.count == 1 and not member.name.isdigit() else f"{member.name}:{name}"
        for member in members
        for name in member.outputs.raw_names
    )


def _provenance(given: Provenance, parts: Sequence[Part], members: Sequence[Member]) -> Provenance:
    """The wrapper's provenance with its parts' notes. A note that is not true of every part names its own."""
    counts = Counter(note for part in parts for note in set(part.model.provenance.notes))
    notes = (
        note if counts[note] == len(parts) else f"In the member {part.name!r}: {note}"
        for part in parts
        for note in part.model.provenance.notes
    )
    drifts = (drift for part in parts for drift in part.model.provenance.version_drift)
    splitting = [member.provenance for member in splitting_members(members)]
    is_alike = len({(one.library, one.default_importance, one.objective) for one in splitting}) == 1
    return replace(
        given,
        notes=tuple(dict.fromkeys([*given.notes, *notes])),
        version_drift=tuple(dict.fromkeys([*given.version_drift, *drifts])),
        default_importance=splitting[0].default_importance if is_alike else None,
        default_importance_note=None,
        strict_thresholds=all(one.strict_thresholds for one in splitting),
    )


def _training(members: Sequence[Member]) -> Training:
    """What holds for all members that split. Rounds, bootstraps and constraints stay with each member."""
    first, *others = every = [member.training for member in splitting_members(members)]
    in_all = {
        name: getattr(first, name)
        for name in ("cover_unit", "gain_unit", "impurity_rule", "counts_only_gainful_splits", "oblivious")
        if all(getattr(one, name) == getattr(first, name) for one in others)
    }
    return Training(
        **in_all,
        recomputed=frozenset().union(*(one.recomputed for one in every)),
        ranges={
            at: (min(one.ranges[at][0] for one in every), max(one.ranges[at][1] for one in every))
            for at in first.ranges
            if all(at in one.ranges for one in others)
        },
        saw_missing={
            at: any(one.saw_missing[at] for one in every)
            for at in first.saw_missing
            if all(at in one.saw_missing for one in others)
        },
    )
