"""Recover the input names of old steps that work on columns by name, but do not store those names.

Such a pipeline can be scored only if a later step, or the model itself, has the names.
"""

from treedump.parsers.record import Record, checked_list
from treedump.parsers.sklearn.pipeline.feature_engine import variables_of
from treedump.parsers.sklearn.pipeline.fitted_columns import FittedInputs, inputs_of
from treedump.parsers.sklearn.pipeline.steps import function_for


def lacks_names(step: Record) -> bool:
    """Whether this is such a step: feature-engine before 1.3, or category_encoders 2.2's CountEncoder."""
    is_old = step.get("feature_names_in_") is None and step.get("feature_names") is None
    return is_old and step.package != "sklearn" and function_for(step) is not None


def inputs_before(step: Record, after: FittedInputs) -> FittedInputs:
    """Return the columns that go into such a step, from those that come out.

    Those that it removes have no known place, so rows must then have names.
    """
    own = inputs_of(step) or FittedInputs(after.count)
    variables = [str(name) for name in variables_of(step)] if step.package == "feature_engine" else []
    # A step that chose all the columns by itself lists them in their order.
    if step.get("variables") is None and step.get("variables_") is not None and len(variables) == own.count:
        return FittedInputs(own.count, tuple(variables))
    if after.names is None:
        return own
    made = _made_by(step, variables)
    kept = [name for name in after.names if name not in made]
    dropped = step.sequence("features_to_drop_", object, variables) if ".selection" in step.module else []
    removed = variables if step.name == "OneHotEncoder" else list(map(str, dropped))
    names = tuple(dict.fromkeys([*kept, *removed]))
    return FittedInputs(own.count, names, after.ordered and not removed) if len(names) == own.count else own


def _made_by(step: Record, variables: list[str]) -> set[str]:
    if step.name == "OneHotEncoder":
        what = step.naming("encoder_dict_")
        encoded = step.mapping("encoder_dict_").items()
        return {f"{name}_{label}" for name, labels in encoded for label in checked_list(labels, object, what)}
    suffixes = ["na"] if step.name == "AddMissingIndicator" else []
    suffixes += ["left", "right"] if step.flag("add_indicators") else []
    return {f"{name}_{suffix}" for name in variables for suffix in suffixes}
