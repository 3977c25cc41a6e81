"""How each CatBoost loss turns raw outputs into scores."""

import msgspec

from treedump.parsers.boosting import numbered_classes, with_labels
from treedump.schema import Floats, Label, LinkName, Outputs, link_steps

RANKING = (
    "GroupQuantile",
    "LambdaMart",
    "PairLogit",
    "PairLogitPairwise",
    "QueryCrossEntropy",
    "QueryRMSE",
    "QuerySoftMax",
    "StochasticFilter",
    "StochasticRank",
    "YetiRank",
    "YetiRankPairwise",
)
_PLAIN = (
    "Cox",
    "Expectile",
    "Huber",
    "LogCosh",
    "LogLinQuantile",
    "Lq",
    "MAE",
    "MAPE",
    "MultiQuantile",
    "MultiRMSE",
    "MultiRMSEWithMissingValues",
    "Quantile",
    "RMSE",
    "RMSPE",
    "SurvivalAft",
)
_REGRESSIONS: dict[str, LinkName] = {
    "Poisson": "exp",
    "Tweedie": "exp",
    "RMSEWithUncertainty": "mean_variance",
    **dict.fromkeys((*_PLAIN, *RANKING), "identity"),
}
_CLASSIFICATIONS: dict[str, LinkName] = {
    "Logloss": "sigmoid",
    "CrossEntropy": "sigmoid",
    "Focal": "sigmoid",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "sigmoid",
}
_MULTILABEL = ("MultiLogloss", "MultiCrossEntropy")
_CUSTOM = ("PythonUserDefinedPerObject", "PythonUserDefinedMultiTarget")


class ClassParameters(msgspec.Struct):
    """What a file's `class_params` say of the labels."""

    class_names: list[Label] | None = None
    class_to_label: list[int] | None = None
    """Only the classes that training saw have an output. These are their numbers."""
    class_label_type: str | None = None


def outputs_of(loss: str | None, bias: Floats, classes: ClassParameters) -> Outputs | None:
    """Return the base, link and classes for a loss, or None if the loss is unknown."""
    if loss in _CUSTOM:
        # With a loss of the user's own, only the labels tell a classifier.
        loss = "RMSE" if classes == ClassParameters() else "Logloss" if len(bias) == 1 else "MultiClass"
    if loss in _REGRESSIONS:
        return Outputs(base=bias, steps=link_steps(_REGRESSIONS[loss]))
    if loss in _MULTILABEL:
        return Outputs(
            base=bias, steps=link_steps("sigmoid"), classes=((0, 1),) * len(bias), placeholder_classes=True
        )
    if loss in _CLASSIFICATIONS:
        outputs = numbered_classes(Outputs(base=bias, steps=link_steps(_CLASSIFICATIONS[loss])))
        return with_labels(outputs, _labels(classes, len(outputs.classes[0])))
    return None


def _labels(classes: ClassParameters, count: int) -> list[Label]:
    names, numbers = classes.class_names, classes.class_to_label or []
    if names and len(numbers) == count and all(0 <= number < len(names) for number in numbers):
        names = [names[number] for number in numbers]
    if names and classes.class_label_type == "Boolean":
        names = [str(name).lower() == "true" for name in names]
    labels = list(names or numbers)
    return labels if len(labels) == count else []
