"""Read the wrappers that calibrate a classifier's probabilities, or move its decision threshold."""

from dataclasses import replace

import numpy as np

from treedump.errors import damaged_file
from treedump.parsers.estimators.estimator import (
    Estimator,
    Inner,
    OutputSteps,
    UnscorableError,
    Wrapped,
    placing,
    positions_among,
)
from treedump.parsers.estimators.layout import first_of
from treedump.parsers.record import Record, damaged
from treedump.parsers.sklearn.inputs import labels_of, word_of
from treedump.rewrite.combine.members import Part
from treedump.schema import Blocker, Label, Threshold
from treedump.schema.output_steps import (
    Affine,
    Link,
    Normalize,
    PiecewiseLinear,
    SideBySide,
    apply_steps,
    width_after,
)
from treedump.schema.wrapper_steps import Mean

_BEFORE_LOGARITHM = 1e-12  # What temperature scaling adds to a probability, so that 0 has a logarithm.
# These metrics take the class 1 for the positive one, wherever it stands. The others take the last class.
_COUNT_ONES = ("f1", "fbeta", "precision", "recall", "jaccard", "average_precision")


def calibrated_members(wrapper: Record) -> list[Inner]:
    """Return the classifier of each fold of a CalibratedClassifierCV."""
    folds = wrapper.sequence("calibrated_classifiers_", Record, [])
    return [Inner(str(at), first_of(fold, "estimator", "base_estimator")) for at, fold in enumerate(folds)]


def calibrated(wrapped: Wrapped) -> Estimator:
    """Combine the folds of a CalibratedClassifierCV, each with its sigmoid, isotonic or temperature curve."""
    classes = labels_of(wrapped.record["classes_"])
    folds = wrapped.record.sequence("calibrated_classifiers_", Record)
    parts = [
        Part(name, member.model, _calibration(fold, member, classes))
        for fold, (name, member) in zip(folds, wrapped.members.items(), strict=True)
    ]
    steps = [Mean((1.0,) * len(parts))] if len(parts) > 1 else []
    return Estimator(wrapped.combined(parts, steps, (classes,)))


def _calibration(fold: Record, member: Estimator, classes: tuple[Label, ...]) -> OutputSteps:
    """The steps from a member's raw outputs to its calibrated probabilities (of two, the second)."""
    calibrators = fold.sequence("calibrators_" if fold.get("calibrators") is None else "calibrators", Record)
    if calibrators and calibrators[0].name == "_TemperatureScaling":
        return _tempered(calibrators[0].number("beta_"), member)
    given = member.probabilities() if member.decision_function is None else member.decision_function
    width = width_after(given, member.model.outputs.count)
    if len(calibrators) != width:
        raise damaged(fold.naming("calibrators"), f"one for each of {width} outputs")
    curves = tuple(map(_curve, calibrators))
    steps = (*given, *(curves[0] if width == 1 else [SideBySide((1,) * width, curves)]))
    if len(classes) == 2:
        return steps
    if width < len(classes):
        steps = (*steps, placing(positions_among(member.classes, classes)[:width], len(classes)))
    return (*steps, Normalize())


def _curve(calibrator: Record) -> OutputSteps:
    if calibrator.name == "_SigmoidCalibration":
        return Affine(-calibrator.number("a_"), -calibrator.number("b_")), Link("sigmoid")
    if calibrator.name != "IsotonicRegression" or word_of(calibrator, "out_of_bounds") != "clip":
        raise UnscorableError(f"calibrates with a {calibrator.name} that treedump does not know")
    is_old = calibrator.get("X_thresholds_") is None  # Before 0.24.
    names = ("_necessary_X_", "_necessary_y_") if is_old else ("X_thresholds_", "y_thresholds_")
    x, y = (calibrator.array(name).astype(np.float64) for name in names)
    if x.shape != y.shape:
        raise damaged_file("the points of its calibration curve do not pair up")
    x, first = np.unique(x, return_index=True)
    return (PiecewiseLinear(x, y[first]),)


def _tempered(inverse_temperature: float, member: Estimator) -> OutputSteps:
    is_binary = len(member.classes) == 2
    if member.decision_function is not None:
        scale, link = (2.0, Link("sigmoid")) if is_binary else (1.0, Link("softmax"))
        return (*member.decision_function, Affine(scale * inverse_temperature), link)
    logits = (Affine(1.0, _BEFORE_LOGARITHM), Link("log"), Affine(inverse_temperature))
    steps = (*member.every_probability(), *logits, Link("softmax"))
    return (*steps, placing([None, 0], 1)) if is_binary else steps


def thresholded_member(wrapper: Record) -> list[Inner]:
    """Return the classifier within a threshold wrapper, which need not be fitted itself."""
    return [Inner("", first_of(wrapper, "estimator_", "estimator"))]


def thresholded(wrapped: Wrapped) -> Estimator:
    """Give the member the decision of a FixedThresholdClassifier or TunedThresholdClassifierCV."""
    wrapper, (member,) = wrapped.record, wrapped.members.values()
    model = replace(
        member.model, blockers=tuple(one for one in member.model.blockers if one.stage != "label")
    )
    try:
        outputs = replace(model.outputs, decision=_threshold(wrapper, member))
    except UnscorableError as error:
        reason = f"its {wrapper.name} {error}. treedump can give its probabilities, but not its labels."
        return replace(member, model=model.blocked(Blocker("label", reason)))
    return replace(member, model=replace(model, outputs=outputs))


def _threshold(wrapper: Record, member: Estimator) -> Threshold:
    is_tuned = wrapper.name == "TunedThresholdClassifierCV"
    label = _scorers_label(wrapper.record("_curve_scorer"), member) if is_tuned else wrapper.get("pos_label")
    if (
        len(member.classes) != 2
        or not isinstance(label, Label | None)
        or label not in (None, *member.classes)
    ):
        raise UnscorableError("does not decide between two classes")
    positive = 1 if label is None else member.classes.index(label)
    uses_probabilities = (
        member.has_probabilities and word_of(wrapper, "response_method") != "decision_function"
    )
    if not is_tuned and word_of(wrapper, "threshold") == "auto":
        value = 0.5 if uses_probabilities else 0.0
    else:
        value = wrapper.number("best_threshold_" if is_tuned else "threshold")
    if not uses_probabilities:
        value = _probability_at(value if positive else -value, member)
        value = value if positive else 1 - value
    return Threshold(value, inclusive=True, positive=positive)


def _scorers_label(scorer: Record, member: Estimator) -> object:
    """The class that a tuned threshold's scorer takes for the positive one; None means the last class."""
    settings, metric = scorer.mapping("_kwargs", {}), scorer.get("_score_func")
    if "pos_label" in settings:
        return settings["pos_label"]
    if isinstance(metric, Record) and metric.package == "sklearn":
        return 1 if metric.name.removesuffix("_score") in _COUNT_ONES else None
    if member.classes != (0, 1):
        raise UnscorableError("takes its positive class from a metric whose code is not in the file")
    return None


def _probability_at(decision_value: float, member: Estimator) -> float:
    """The probability of the second class where the decision function has this value."""
    steps, before = member.model.outputs.steps, member.decision_function
    after = () if before is None or steps[: len(before)] != before else steps[len(before) :]
    if Link("sigmoid") not in after or not all(isinstance(step, Affine | Link) for step in after):
        raise UnscorableError(
            "sets its threshold on a decision_function that cannot be turned into a probability"
        )
    return float(apply_steps(after, np.array([[decision_value]]))[0, 0])
