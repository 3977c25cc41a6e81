"""Read the wrappers that average their members: votes and bagging."""

from dataclasses import replace
from functools import partial

from treedump.model import Model
from treedump.parsers.estimators.estimator import (
    Estimator,
    Inner,
    OutputSteps,
    UnscorableError,
    Wrapped,
    placing,
    positions_among,
)
from treedump.parsers.record import Record, checked_array, checked_list, damaged
from treedump.parsers.sklearn.inputs import feature_count, features_of, labels_of, word_of
from treedump.parsers.sklearn.release import version_of
from treedump.rewrite.combine.inputs import placed
from treedump.rewrite.combine.members import side_by_side
from treedump.schema.wrapper_steps import Mean


def _entries(wrapper: Record) -> list[tuple[str, bool]]:
    """The name of each estimator that a vote or a stack was given, and whether it was kept."""
    what = wrapper.naming("estimators")
    pairs = [checked_list(pair, object, what) for pair in wrapper.sequence("estimators", object)]
    if any(len(pair) != 2 for pair in pairs):
        raise damaged(what, "a list of named estimators")
    return [(str(name)[:80], isinstance(value, Record)) for name, value in pairs]


def named_members(wrapper: Record) -> list[Inner]:
    """Return the fitted members of a vote or a stack, under the names that they were given."""
    fitted = wrapper.sequence("estimators_", object, [])
    names = [name for name, is_kept in _entries(wrapper) if is_kept]
    if not len(set(names)) == len(names) == len(fitted):  # Its settings were changed after fitting.
        names = list(map(str, range(len(fitted))))
    return list(map(Inner, names, fitted))


def voting(wrapped: Wrapped) -> Estimator:
    """Combine a vote's members as a weighted mean. A hard vote scores each class's share of the votes."""
    wrapper, weights = wrapped.record, [1.0] * len(wrapped.members)
    if (given := wrapper.array("weights", default=None)) is not None:
        weights = [float(one) for one, (_, is_kept) in zip(given, _entries(wrapper), strict=False) if is_kept]
    if len(weights) != len(wrapped.members):
        raise UnscorableError("does not have one weight for each member")
    mean = [Mean(tuple(weights))]
    if wrapper.name == "VotingRegressor":
        return Estimator(wrapped.combined(wrapped.parts(lambda _: None, weights), mean))
    is_soft = word_of(wrapper, "voting") == "soft"
    parts = wrapped.parts(Estimator.probabilities if is_soft else Estimator.votes, weights)
    return Estimator(wrapped.combined(parts, mean, (labels_of(wrapper["classes_"]),)), None, is_soft)


def bagged_members(wrapper: Record) -> list[Inner]:
    """Return the fitted members of a bagging wrapper, each with the columns that it was given."""
    fitted = wrapper.sequence("estimators_", object, [])
    subspaces = wrapper.sequence("estimators_features_", object, [])
    if len(subspaces) != len(fitted):
        raise damaged(wrapper.naming("estimators_features_"), "a list for each estimator")
    return [
        Inner(str(at), member, partial(_of_all_columns, wrapper, columns))
        for at, (member, columns) in enumerate(zip(fitted, subspaces, strict=True))
    ]


def _of_all_columns(wrapper: Record, stored: object, model: Model) -> Model:
    """Turn a member's model of its `stored` subset of the columns into a model of all of them."""
    count, what = feature_count(wrapper), wrapper.naming("estimators_features_")
    columns = checked_array(stored, "integers", (None,), what).tolist()
    if not all(0 <= column < count for column in columns):
        raise damaged(what, "a list of its columns")
    if model.blocker("leaf") and model.features.has_real_names:  # It reads what some custom step makes.
        return model
    if len(columns) != model.features.count:
        raise damaged(what, "a list of its members' columns")
    names = features_of(wrapper, count, {}, rejects_missing=False, rejects_infinity=False).names
    model = placed(model, columns, count)
    return replace(model, features=replace(model.features, names=names, placeholder_names=False))


def bagging(wrapped: Wrapped) -> Estimator:
    """Combine the members of a bagging wrapper whose members are not plain trees, as their mean."""
    wrapper, members = wrapped.record, wrapped.members.values()
    if wrapper.integer("n_estimators") != len(members):
        raise UnscorableError("has had its number of estimators changed since it was fitted")
    mean = Mean((1.0,) * len(members))
    if wrapper.name.endswith("Regressor"):
        return Estimator(wrapped.combined(wrapped.parts(lambda _: None), [mean]))
    classes = labels_of(wrapper["classes_"])
    model = wrapped.combined(wrapped.parts(partial(_bagged_probabilities, len(classes))), [mean], (classes,))
    # Before 1.1, it had a decision_function only if its `base_estimator` setting had one.
    is_unset = version_of(wrapper) < (1, 1) and wrapper.get("base_estimator") is None
    if is_unset or any(member.decision_function is None for member in members):
        return Estimator(model)
    return Estimator(model, (*side_by_side(wrapped.parts(lambda member: member.decision_function)), mean))


def _bagged_probabilities(n_classes: int, member: Estimator) -> OutputSteps:
    """The steps from a member's raw outputs to a probability for each of the wrapper's classes.

    Members are fitted on the classes' positions, and may lack some. One without probabilities gives its vote.
    """
    if len(member.classes) == n_classes and member.has_probabilities:
        return member.probabilities()
    positions = positions_among(member.classes, range(n_classes))
    given = member.every_probability() if member.has_probabilities else member.votes()
    steps = (*given, placing(positions, n_classes))
    return (*steps, placing([None, 0], 1)) if n_classes == 2 else steps
