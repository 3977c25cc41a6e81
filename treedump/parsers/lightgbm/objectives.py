"""How each LightGBM objective turns raw outputs into scores."""

import re

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.boosting import numbered_classes
from treedump.schema import LinkName, Outputs, link_steps
from treedump.text import counted

_TAKE_SQRT = ("regression", "regression_l1", "fair", "quantile", "mape")
_LINKS: dict[str, LinkName] = {
    "binary": "sigmoid",
    "multiclassova": "sigmoid",
    "multiclass": "softmax",
    "cross_entropy": "sigmoid",
    "xentropy": "sigmoid",
    "cross_entropy_lambda": "softplus",
    "xentlambda": "softplus",
    "poisson": "exp",
    "gamma": "exp",
    "tweedie": "exp",
    **dict.fromkeys((*_TAKE_SQRT, "huber", "lambdarank", "rank_xendcg", "custom"), "identity"),
}
_SETTING = re.compile(r"sqrt|num_class:[0-9]+|sigmoid:[0-9]+(\.[0-9]*)?(e[-+]?[0-9]+)?")
_SCALED = ("binary", "multiclassova")
_MULTICLASS = ("multiclass", "multiclassova")
STOP_WHEN_SURE = ("binary", *_MULTICLASS, "lambdarank", "rank_xendcg")
"""The objectives that `pred_early_stop` acts on."""


def outputs_of(objective: str, n_outputs: int) -> Outputs | None:
    """Return the link and classes of an objective such as "binary sigmoid:1", or None if it is unknown.

    The base is zero, because LightGBM adds its starting score to the leaves of the first trees.
    """
    name, *words = objective.split() or [""]
    settings = dict(word.partition(":")[::2] for word in words)
    if name not in _LINKS or not all(map(_SETTING.fullmatch, words)):
        return None
    n_classes = n_outputs if name in _MULTICLASS else 1
    fits = n_classes == n_outputs and settings.get("num_class", "") in ("", str(n_classes))
    if name != "custom" and not fits:
        raise ModelFileError(
            f"the objective {objective!r} does not fit a model with {counted(n_outputs, 'output')}."
        )
    link: LinkName = "signed_square" if name in _TAKE_SQRT and "sqrt" in settings else _LINKS[name]
    scale = float(settings.get("sigmoid", 1)) if name in _SCALED else 1.0
    outputs = Outputs(base=np.zeros(n_outputs), steps=link_steps(link, scale))
    return numbered_classes(outputs) if name == "binary" or n_classes > 1 else outputs
