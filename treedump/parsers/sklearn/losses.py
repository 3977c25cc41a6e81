"""The link function that goes with each loss of the two gradient boosters."""

from typing import TypeAlias

from treedump.errors import UnsupportedError
from treedump.parsers.record import Record
from treedump.schema import LinkName

ScaledLink: TypeAlias = tuple[LinkName, float]

# For each link, the names that have gone with it: `loss` settings, classes of losses, classes of links.
_NAMES: dict[ScaledLink, tuple[str, ...]] = {
    ("identity", 1): (
        "ls lad least_squares least_absolute_deviation squared_error absolute_error huber quantile",
        "LeastSquaresError LeastAbsoluteError HuberLossFunction QuantileLossFunction LeastSquares",
        "LeastAbsoluteDeviation HalfSquaredError AbsoluteError HuberLoss PinballLoss HalfTweedieLossIdentity",
        "IdentityLink",
    ),
    ("exp", 1): ("poisson gamma", "Poisson HalfPoissonLoss HalfGammaLoss HalfTweedieLoss", "LogLink"),
    ("sigmoid", 1): (
        "binary_crossentropy",
        "BinomialDeviance BinaryCrossEntropy HalfBinomialLoss",
        "LogitLink",
    ),
    ("sigmoid", 2): ("exponential", "ExponentialLoss", "HalfLogitLink"),
    ("softmax", 1): (
        "categorical_crossentropy",
        "MultinomialDeviance CategoricalCrossEntropy HalfMultinomialLoss",
        "MultinomialLogit",
    ),
}
_LINKS = {name: link for link, lines in _NAMES.items() for line in lines for name in line.split()}
_LOG_LOSSES = ("deviance", "log_loss", "auto")


def link_of(booster: Record, n_outputs: int) -> ScaledLink:
    """Return the booster's link function, and the factor by which that multiplies the raw output."""
    setting = booster["loss"]
    if isinstance(setting, str) and setting in _LOG_LOSSES:
        setting = "binary_crossentropy" if n_outputs == 1 else "categorical_crossentropy"
    # Prediction follows the fitted loss, which is kept when the setting is changed afterwards.
    fitted = booster.record("_loss", None) or booster.record("loss_", None)
    own_link = fitted.get("link") if fitted else None
    links = [_link_named(setting), *(_link_named(part) for part in (fitted, own_link) if part is not None)]
    return links[-1]


def _link_named(part: object) -> ScaledLink:
    name = part.name if isinstance(part, Record) and part.package == "sklearn" else part
    if not isinstance(name, str) or name not in _LINKS:
        raise UnsupportedError(f"treedump does not know the link function of its loss, {part!r}.")
    return _LINKS[name]
