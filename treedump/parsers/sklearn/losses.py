"""The link function that goes with each loss of the two gradient boosters."""

from treedump.errors import UnsupportedError
from treedump.parsers.record import Record
from treedump.schema import Link

# Prediction follows the fitted loss object, not the `loss` setting. Its classes, old and new:
_CLASSES: dict[tuple[Link, float], str] = {
    (
        "identity",
        1,
    ): "LeastSquaresError LeastAbsoluteError HuberLossFunction QuantileLossFunction LeastSquares "
    "LeastAbsoluteDeviation HalfSquaredError AbsoluteError HuberLoss PinballLoss HalfTweedieLossIdentity",
    ("exp", 1): "Poisson HalfPoissonLoss HalfGammaLoss HalfTweedieLoss",
    ("sigmoid", 1): "BinomialDeviance BinaryCrossEntropy HalfBinomialLoss",
    ("sigmoid", 2): "ExponentialLoss",
    ("softmax", 1): "MultinomialDeviance CategoricalCrossEntropy HalfMultinomialLoss",
}
_LINKS = {name: link for link, names in _CLASSES.items() for name in names.split()}
_LINK_CLASSES = {
    "IdentityLink": ("identity", 1),
    "LogLink": ("exp", 1),
    "LogitLink": ("sigmoid", 1),
    "HalfLogitLink": ("sigmoid", 2),
    "MultinomialLogit": ("softmax", 1),
}
_SETTINGS = frozenset(
    {"ls", "lad", "least_squares", "least_absolute_deviation", "squared_error", "absolute_error", "huber"}
    | {"quantile", "poisson", "gamma", "deviance", "log_loss", "exponential", "auto"}
    | {"binary_crossentropy", "categorical_crossentropy"}
)


def link_of(booster: Record) -> tuple[Link, float]:
    """The link, and what it multiplies the raw output by."""
    setting, loss = booster.get("loss"), booster.get("_loss") or booster["loss_"]
    if isinstance(setting, str) and setting not in _SETTINGS:
        raise UnsupportedError(f"its loss, {setting!r}, is one that treedump does not know.")
    link, own = _LINKS.get(loss.name) if loss.package == "sklearn" else None, loss.get("link")
    if link is None or (own is not None and _LINK_CLASSES.get(own.name) != link):
        raise UnsupportedError(
            f"treedump does not know the link function of its loss, {loss.module}.{loss.name}."
        )
    return link
