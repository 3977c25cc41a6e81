"""The words of a comparison: why two models differ, and notes on how they were matched."""

import numpy as np

from treedump.comparison.shared_grid import SharedGrid
from treedump.model import Model
from treedump.schema import Outputs
from treedump.schema.decisions import Argmax, Outliers
from treedump.schema.thresholds import Inputs
from treedump.solver.equivalence import Proof
from treedump.solver.normal_form import are_equal
from treedump.text import counted, listed, quoted


def decision_cause(a: Outputs, b: Outputs) -> str | None:
    """A sentence on why equal scores may get other labels, if they may. Exact ties only get a note."""
    first, second = a.decision, b.decision
    if a.calibration and b.calibration and not are_equal(a.calibration, b.calibration):
        return "The scores are the same, but the calibrated probabilities that follow from them are not."
    if isinstance(first, Outliers) and isinstance(second, Outliers):
        if np.float32(first.below) != np.float32(second.below):
            return (
                f"The scores are the same, but outliers start at {first.below:.9g} and at {second.below:.9g}."
            )
    elif a.finds_outliers and b.finds_outliers and first != second:
        return "The scores are the same, but the models tell outliers from them by different rules."
    elif a.classes and b.classes and {type(first), type(second)} != {Argmax} and not are_equal(first, second):
        return "The scores are the same, but the models choose a class from them by different rules."
    return None


def outline_cause(a: Model, b: Model) -> str:
    """A clause on how the models differ in combining their trees, or in the steps after them."""

    def words(model: Model) -> str:
        outputs, link = model.outputs, model.outputs.plain_link
        if len(model.members) > 1:
            return f"combines {len(model.members):,} members"
        total = f"takes the {outputs.aggregation} of its trees"
        if outputs.has_link("identity"):
            return total
        return f"{total} and applies {f'the {link.name} link' if link else 'several steps to it'}"

    if words(a) != words(b):
        return f"The first model {words(a)}, while the second {words(b)}"
    return (
        "The scores are scaled differently"
        if a.outputs.plain_link
        else "The steps that turn the trees' outputs into scores differ"
    )


def tree_cause(proof: Proof) -> str:
    """A clause on which trees the proof could not match."""
    first, second = proof.unpaired
    if not len(first) and not len(second):
        return "The trees are the same, but the base scores differ"
    if len(first) == len(second) == 1:
        other = "" if first[0] == second[0] else f" (tree {second[0]} of the second model)"
        return f"Tree {first[0]}{other} differs"
    sides = [
        f"{counted(len(own), 'tree')} of the {side} model"
        for side, own in (("first", first), ("second", second))
        if len(own)
    ]
    return f"{listed(sides)} {'has' if len(first) + len(second) == 1 else 'have'} no equal in the other"


def input_notes(a: Model, b: Model, shared: SharedGrid, inputs: Inputs | None) -> list[str]:
    """Notes on how the features were matched, and on which inputs were compared."""
    notes = [shared.matching.note] if shared.matching.note else []
    if inputs:
        kind = "float32 inputs" if inputs == "float32" else "decimal inputs of up to six significant digits"
        notes.append(f"Only {kind} are compared.")
    axes = {name: shared.grid.axes[slot] for slot, name in shared.names.items()}
    if by_code := [
        name
        for name, axis in axes.items()
        if axis.labels and any(one.domain.labels is None for one in axis.readings.values())
    ]:
        notes.append(
            f"One model has no labels for {quoted(by_code, most=None)}: "
            "it is taken to read each label's position in the other model's list."
        )
    if bool(a.features.unplaced_labels) != bool(b.features.unplaced_labels):
        notes.append(
            "One file does not say which features its labels belong to, so category codes are compared."
        )
    if a.features.sparse_is_missing != b.features.sparse_is_missing:
        notes.append("An absent entry of a sparse matrix is missing to one model and zero to the other.")
    return notes


def output_notes(a: Outputs, b: Outputs) -> list[str]:
    """Notes on outputs that only one model has, or that the two treat differently."""
    notes = []
    if bool(a.classes) != bool(b.classes):
        notes.append("One model has classes and the other none, so only their scores are compared.")
    elif a.classes != b.classes and (a.placeholder_classes or b.placeholder_classes):
        notes.append("One file stores no class labels, so classes are matched by position.")
    if a.classes and b.classes and {a.decision, b.decision} == {Argmax(), Argmax(ties_to_last=True)}:
        notes.append("Where two classes have exactly equal scores, the models choose different labels.")
    if bool(a.calibration) != bool(b.calibration):
        notes.append("Only one model has a further, calibrated output, which is not compared.")
    if a.finds_outliers != b.finds_outliers:
        notes.append("Only one model labels outliers, so only their scores are compared.")
    return notes
