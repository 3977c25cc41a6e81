"""The public function that hands a model to scikit-learn, which nothing else here needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treedump.aliases import ModelSource
from treedump.api.sources import model_of
from treedump.packages import require_packages

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def to_sklearn(model: ModelSource, *, importance: str | None = None) -> BaseEstimator:
    """The model as a fitted scikit-learn estimator, for scorers, `SelectFromModel` and `sklearn.inspection`.

    Its `fit` changes nothing, so cross-validation only scores it.

    Args:
        importance: The type whose shares are its `feature_importances_`; by default as in `select_features`.

    Example:
        >>> treedump.to_sklearn("examples/iris-forest.pkl").predict_proba([[5.0, 3.6, 1.4, 0.2]]).shape
        (1, 3)
    """
    require_packages("to_sklearn", "sklearn")
    from treedump.adapter import estimator_of

    return estimator_of(model_of(model), importance)
