"""Read stacks, whose final estimator takes the members' outputs and, with passthrough, their columns too."""

from dataclasses import replace

import numpy as np

from treedump.errors import damaged_file
from treedump.model import Model
from treedump.parsers.estimators.estimator import (
    Estimator,
    OutputSteps,
    UnscorableError,
    Wrapped,
    label_blockers,
    placing,
)
from treedump.parsers.record import damaged
from treedump.parsers.sklearn.inputs import labels_of
from treedump.rewrite.combine.final import FinalModel, final_steps
from treedump.rewrite.combine.linear import copying_trees, linear_trees
from treedump.rewrite.combine.members import Part
from treedump.schema import Features, Outputs, Provenance, Trees
from treedump.schema.output_steps import Mix, OutputStep, width_after


def stacking(wrapped: Wrapped) -> Estimator:
    """Combine the members of a StackingClassifier or StackingRegressor through its final estimator."""
    wrapper, final = wrapped.record, wrapped.final
    assert final is not None
    if blocker := final.model.blocker():
        raise UnscorableError(f"has a final estimator that cannot be run: {blocker.reason.rstrip('.')}")
    if not final.model.features.count:
        raise UnscorableError("has a final estimator that ignores its members")
    if isinstance(wrapper.get("_label_encoder"), list):
        raise UnscorableError("has several targets")
    methods = [method for method in wrapper.sequence("stack_method_", object) if method is not None]
    if len(methods) != len(wrapped.members):
        raise damaged(wrapper.naming("stack_method_"), "a method for each estimator")
    parts = [
        Part(name, member.model, _given(member, str(method)))
        for (name, member), method in zip(wrapped.members.items(), methods, strict=True)
    ]
    n_given = sum(width_after(part.steps or (), part.model.outputs.count) for part in parts)
    to_final_raw, *final_link = final_steps(final.model)
    before: OutputSteps = (to_final_raw,)
    if wrapper.flag("passthrough"):
        passed, before = _passthrough(wrapped, final.model, to_final_raw, n_given)
        parts.append(Part("passthrough", passed))
    classes = (labels_of(wrapper["classes_"]),) if wrapper.name == "StackingClassifier" else ()
    model = wrapped.combined(parts, (*before, *final_link), classes, final.model.outputs.decision)
    if len(final.model.trees.splits):
        note = (
            f"The stack's final {final.model.provenance.estimator} splits on the members' outputs, so its "
            "trees are left out of rules, interactions and split counts. To see them, use --pick "
            "final_estimator (pick= in Python)."
        )
        model = model.noting(note)
    own, steps = final.decision_function, model.outputs.steps
    decision_function = None if own is None else (*steps[: len(steps) - len(final_link)], *own)
    return Estimator(model.blocked(*label_blockers(final)), decision_function, final.has_probabilities)


def _given(member: Estimator, method: str) -> OutputSteps:
    """The steps from a member's raw outputs to what its `method` hands the final estimator."""
    if method == "predict_proba":
        return member.probabilities()
    if method == "decision_function" and member.decision_function is not None:
        return member.decision_function
    if method != "predict":
        raise UnscorableError(f"calls a member's {method[:40]}")
    if not member.model.outputs.classes:
        return member.model.outputs.steps
    if any(isinstance(label, str) for label in member.classes):
        raise UnscorableError("hands text labels to its final estimator")
    return (*member.votes(), Mix(np.array(member.classes, dtype=np.float64)[:, None], np.zeros(1)))


def _passthrough(
    wrapped: Wrapped, final: Model, to_final_raw: OutputStep, n_given: int
) -> tuple[Model, OutputSteps]:
    """A linear member that brings the columns to the final estimator, and the steps to its raw outputs."""
    n_columns = final.features.count - n_given
    if n_columns < 1:
        raise damaged_file("its final estimator was not fitted on the outputs of its members")
    if isinstance(to_final_raw, Mix):
        weights, n_raw = to_final_raw.weights, len(to_final_raw.shift)
        passed = _linear_member(final, n_given, linear_trees(weights[n_given:].T, np.zeros(n_raw)))
        steps: OutputSteps = (Mix(np.vstack([weights[:n_given], np.eye(n_raw)]), to_final_raw.shift),)
        return wrapped.to_callers_columns(passed), steps
    read = final.used_inputs[final.used_inputs >= n_given].tolist() or [n_given]
    blanks = [feature for feature in read if final.features.domain(feature).accepts_blank]
    n_values = final.features.count + len(blanks)
    positions = [*range(n_given), *read, *range(final.features.count, n_values)]
    steps = (placing(positions, n_values), FinalModel(final, tuple(blanks)))
    copied, flagged = ([feature - n_given for feature in some] for some in (read, blanks))
    names = (*(f"column {at}" for at in copied), *(f"column {at} is blank" for at in flagged))
    passed = _linear_member(final, n_given, copying_trees(copied, flagged), names)
    as_given = wrapped.to_callers_columns(passed)
    if final.features.sparse_is_missing:
        # In a sparse matrix, the members' own zeros would be missing too.
        sparse = replace(passed, features=replace(passed.features, sparse_is_missing=True))
        if repr(wrapped.to_callers_columns(sparse).features.derived) != repr(as_given.features.derived):
            raise UnscorableError("passes a sparse matrix through to XGBoost")
        as_given = replace(as_given, features=replace(as_given.features, rejects_sparse=True))
    return as_given, steps


def _linear_member(final: Model, n_given: int, trees: Trees, names: tuple[str, ...] = ()) -> Model:
    missing, infinity = (
        None if flags is None else flags[n_given:]
        for flags in (final.features.rejects_missing, final.features.rejects_infinity)
    )
    count = final.features.count - n_given
    return Model(
        trees=trees,
        features=Features(count=count, rejects_missing=missing, rejects_infinity=infinity),
        outputs=Outputs(base=np.zeros(len(trees)), names=names),
        provenance=Provenance(library="scikit-learn", format="pickle", estimator="passthrough"),
    )
