"""Read the wrappers with a member for each class or target, and the one that transforms its target."""

import math
from collections.abc import Iterator

import numpy as np

from treedump.parsers.estimators.estimator import (
    Estimator,
    Inner,
    OutputSteps,
    UnscorableError,
    Wrapped,
    label_blockers,
)
from treedump.parsers.estimators.layout import steps_of
from treedump.parsers.record import Record
from treedump.parsers.sklearn.inputs import labels_of, word_of
from treedump.parsers.sklearn.release import version_of
from treedump.rewrite.combine.members import Part, side_by_side
from treedump.schema import Argmax, Blocker, Floats
from treedump.schema.output_steps import Affine, Link, Normalize, OutputStep, PiecewiseLinear, SideBySide
from treedump.schema.wrapper_steps import InversePower


def numbered_members(wrapper: Record) -> list[Inner]:
    """Return a wrapper's fitted members, named "0", "1" and so on."""
    return [Inner(str(at), one) for at, one in enumerate(wrapper.sequence("estimators_", object, []))]


def one_vs_rest(wrapped: Wrapped) -> Estimator:
    """Combine the members of a OneVsRestClassifier. Unless it is multilabel, their probabilities sum to 1."""
    wrapper, version, members = wrapped.record, version_of(wrapped.record), wrapped.members.values()
    binarizer = wrapper.record("label_binarizer_")
    classes = labels_of(binarizer["classes_"])
    if not all(member.has_probabilities for member in members):
        raise UnscorableError("has members without probabilities")
    parts = wrapped.parts(Estimator.probabilities)
    if binarizer.text("y_type_").startswith("multilabel"):
        model = wrapped.combined(parts, (), ((0, 1),) * len(parts))
    elif len(parts) == 1:
        model = wrapped.combined(parts, (), (classes,))
    else:
        normalize = Normalize("zero" if version >= (1, 7, 2) else "nan")
        model = wrapped.combined(parts, [normalize], (classes,), Argmax(ties_to_last=version < (1, 8)))
    if all(member.decision_function is None for member in members):
        return Estimator(model)
    if not all(map(_follows_its_decision_function, members)):
        reason = (
            f"its {wrapper.name} takes its labels from its members' decision_function, so treedump can give "
            "its probabilities but not its labels."
        )
        model = model.blocked(Blocker("label", reason))
    if any(member.decision_function is None for member in members):
        return Estimator(model)
    return Estimator(model, side_by_side(wrapped.parts(lambda member: member.decision_function)))


def _follows_its_decision_function(member: Estimator) -> bool:
    steps, before = member.model.outputs.steps, member.decision_function
    return before is not None and steps[: len(before)] == before


def multi_output(wrapped: Wrapped) -> Estimator:
    """Put the members of a MultiOutputClassifier or MultiOutputRegressor side by side."""
    members = list(wrapped.members.values())
    if wrapped.record.name == "MultiOutputRegressor":
        return Estimator(wrapped.combined(wrapped.parts(lambda _: None)))
    classes, decisions = (
        tuple(one.classes for one in members),
        {one.model.outputs.decision for one in members},
    )
    blockers = label_blockers(*members)
    if len(decisions) > 1:
        blockers.append(
            Blocker(
                "label",
                f"each target of its {wrapped.record.name} has its own threshold, so treedump can give its "
                "probabilities but not its labels.",
            )
        )
    decision = decisions.pop() if len(decisions) == 1 else None
    model = wrapped.combined(wrapped.parts(Estimator.every_probability), (), classes, decision)
    return Estimator(model.blocked(*blockers))


def target_member(wrapper: Record) -> list[Inner]:
    """Return the regressor within a TransformedTargetRegressor."""
    return [Inner("", wrapper.get("regressor_"))]


def transformed_target(wrapped: Wrapped) -> Estimator:
    """Follow the regressor with the inverse of the transform that its target went through."""
    (member,) = wrapped.members.values()
    model, width = member.model, member.model.outputs.width
    inverses = tuple(tuple(_inverse(wrapped.record["transformer_"], at, width)) for at in range(width))
    steps = inverses[0] if len(set(inverses)) == 1 else (SideBySide((1,) * width, inverses),)
    return Estimator(wrapped.combined([Part("" if model.members else "regressor", model)], steps))


_FUNCTIONS: dict[str, OutputSteps] = {
    "exp": (Link("exp"),),
    "expm1": (Link("exp"), Affine(1.0, -1.0)),
    "exp2": (Affine(math.log(2)), Link("exp")),
    "exp10": (Affine(math.log(10)), Link("exp")),
    "expit": (Link("sigmoid"),),
    "square": (Link("square"),),
    "sinh": (Link("sinh"),),
    "log": (Link("log"),),
    "log1p": (Affine(1.0, 1.0), Link("log")),
    "negative": (Affine(-1.0),),
}
_AT_THE_ENDS = 1e-7
"""A quantile transform to a normal distribution takes a share this close to 0 or 1 for the end itself."""


def _inverse(transformer: object, target: int, width: int) -> Iterator[OutputStep]:
    """The steps of a transformer's `inverse_transform`, for one of `width` targets."""
    if not isinstance(transformer, Record):
        return  # A pipeline's "passthrough".

    def own(attribute: str) -> float:
        return float(transformer.array(attribute, shape=(width,))[target])

    match transformer.name if transformer.package == "sklearn" else None:
        case "Pipeline":
            for _, step in reversed(steps_of(transformer)):
                yield from _inverse(step, target, width)
        case "StandardScaler":
            scale = own("scale_") if transformer.flag("with_std") else 1.0
            yield Affine(scale, own("mean_") if transformer.flag("with_mean") else 0.0)
        case "RobustScaler":
            scale = own("scale_") if transformer.flag("with_scaling") else 1.0
            yield Affine(scale, own("center_") if transformer.flag("with_centering") else 0.0)
        case "MaxAbsScaler":
            yield Affine(own("scale_"))
        case "MinMaxScaler" if own("scale_"):
            yield Affine(1 / own("scale_"), -own("min_") / own("scale_"))
        case "PowerTransformer":
            if transformer.flag("standardize"):
                yield from _inverse(transformer.record("_scaler"), target, width)
            is_box_cox = word_of(transformer, "method") == "box-cox"
            yield InversePower("box-cox" if is_box_cox else "yeo-johnson", own("lambdas_"))
        case "QuantileTransformer":
            shares: Floats = transformer.array("references_").astype(np.float64)
            quantiles = transformer.array("quantiles_", shape=(len(shares), width))[:, target]
            if word_of(transformer, "output_distribution") == "normal" and len(shares) > 1:
                yield Link("normal_cdf")
                shares, quantiles = _with_level_ends(shares, quantiles)
            yield PiecewiseLinear(shares, quantiles.astype(np.float64))
        case "FunctionTransformer":
            yield from _function(transformer)
        case _:
            raise UnscorableError(f"transforms its target with a {transformer.name}")


def _with_level_ends(shares: Floats, quantiles: Floats) -> tuple[Floats, Floats]:
    """The points of the inverse curve, made flat within `_AT_THE_ENDS` of 0 and of 1."""
    low, high = _AT_THE_ENDS, 1 - _AT_THE_ENDS
    inside = np.concatenate([[low], shares[(shares > low) & (shares < high)], [high]])
    x = np.concatenate([[np.nextafter(low, 0)], inside, [np.nextafter(high, 1)]])
    return x, np.concatenate([quantiles[:1], np.interp(inside, shares, quantiles), quantiles[-1:]])


def _function(transformer: Record) -> OutputSteps:
    if (function := transformer.get("inverse_func")) is None:
        return ()
    if isinstance(function, Record):
        name = str((function.args or [function.name])[-1])[:40]  # Old NumPy pickles a call that finds it.
        is_known = function.package in ("numpy", "scipy") and not transformer.mapping("inv_kw_args", {})
        if is_known and name in _FUNCTIONS:
            return _FUNCTIONS[name]
        if function.name not in ("partial", "_make_function", "_create_function"):
            raise UnscorableError(
                f"has as its inverse_func the unsupported function {function.module}.{name}"
            )
    raise UnscorableError("has custom code as its inverse_func")
