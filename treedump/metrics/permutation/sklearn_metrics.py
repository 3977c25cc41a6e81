"""Recognise scikit-learn's metric functions and scorers, and what each expects, without importing it."""

from functools import partial
from inspect import Parameter, signature
from typing import Any, NamedTuple

from treedump.errors import UsageError
from treedump.metrics.permutation.options import MetricFunction

_SCORE_PARAMETERS = ("y_score", "y_proba", "y_prob")


class SklearnMetric(NamedTuple):
    """A metric of scikit-learn, and how to call it."""

    function: MetricFunction
    """It takes the target and the predictions."""
    name: str
    wants_labels: bool
    """Whether it takes a classifier's predicted labels, and not its scores."""
    positive_label: object
    """With two classes, the one whose scores it takes. None stands for the greater."""
    higher_is_better: bool | None
    """None if its name does not say."""


def sklearn_metric(metric: Any) -> SklearnMetric | None:
    """How to call a scorer, a function of `sklearn.metrics` or a `partial` of one. None for anything else."""
    is_scorer = hasattr(metric, "_score_func") and hasattr(metric, "_response_method")
    function = partial(metric._score_func, **metric._kwargs) if is_scorer else metric
    inner = function.func if isinstance(function, partial) else function
    if not is_scorer and not (getattr(inner, "__module__", None) or "").startswith("sklearn.metrics"):
        return None
    name, parameters = getattr(inner, "__name__", "the metric"), signature(function).parameters
    positive = parameters["pos_label"].default if "pos_label" in parameters else None
    positive = getattr(function, "keywords", {}).get(
        "pos_label", None if positive is Parameter.empty else positive
    )
    if is_scorer:
        methods = (
            [metric._response_method] if isinstance(metric._response_method, str) else metric._response_method
        )
        if "predict_proba" not in methods and "predict" not in methods:
            raise UsageError(
                f"the scorer of {name} needs {methods[0]}, but treedump gives a metric only probabilities or "
                "labels."
            )

        def signed(target: Any, predictions: Any) -> Any:
            return metric._sign * function(target, predictions)

        wants_labels = "predict_proba" not in methods or methods[0] == "predict"
        return SklearnMetric(
            signed, name if metric._sign > 0 else f"neg_{name}", wants_labels, positive, True
        )
    if "pred_decision" in parameters:
        raise UsageError(
            f"{name} needs a decision function, but treedump gives a metric only probabilities or labels."
        )
    wants_labels = "log_loss" not in name and not any(one in parameters for one in _SCORE_PARAMETERS)
    is_loss = name.endswith(("_loss", "_error", "_deviance"))
    is_score = name.endswith(("_score", "_corrcoef"))
    return SklearnMetric(function, name, wants_labels, positive, is_score if is_loss or is_score else None)
