"""A loaded model as a fitted scikit-learn estimator, for scorers, `SelectFromModel` and `sklearn.inspection`.

Only `treedump.to_sklearn` imports this module, so scikit-learn is no dependency.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from treedump.aliases import RowsLike
from treedump.errors import UnsupportedError
from treedump.metrics.importance.measure import measure
from treedump.metrics.importance.selection import RANKINGS, strength, usual_ranking
from treedump.model import Model
from treedump.schema import Floats, Outliers
from treedump.schema.describe import output_unit
from treedump.schema.outputs import label_array
from treedump.schema.proportions import ratio


class _Fitted(BaseEstimator):  # type: ignore[misc]
    """An estimator that is never trained: `fit` changes nothing, and a clone is the same object."""

    def __init__(self, model: Model, importance: str | None = None) -> None:
        self.model, self.importance = model, importance

    def fit(self, X: object = None, y: object = None, **_: object) -> Self:  # noqa: N803
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.categorical = bool(self.model.features.categories)
        return tags

    def predict(self, X: RowsLike) -> NDArray[Any]:  # noqa: N803
        return _without_lone_axis(self.model.predict(X, "label"))

    @property
    def n_features_in_(self) -> int:
        return self.model.features.count

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self.model.features.has_real_names:
            raise AttributeError("the model has no feature names.")
        return np.array(self.model.feature_names, dtype=object)

    @property
    def feature_importances_(self) -> Floats:
        """Each input feature's share of the `importance` type; by default, that of `select_features`."""
        required, optional = ((), RANKINGS) if self.importance is None else ([self.importance], ())
        table = measure([self.model], required, optional)
        if (table.used >= self.n_features_in_).any() or (
            self.model.trees.linear is not None and self.model.members
        ):
            # An AttributeError would be reported as a missing attribute, and the cause would be lost.
            raise UnsupportedError(
                f"{self.model.provenance.source}: its splits do not give each input feature's importance, "
                "as it has derived features or a linear member. Use permutation importance."
            )
        name, shares = self.importance or usual_ranking(table), np.zeros(self.n_features_in_)
        shares[table.used] = strength(table, name)
        return ratio(shares, float(shares.sum()))

    def __dir__(self) -> list[str]:
        """Tools that list attributes must not compute the importances."""
        return [name for name in super().__dir__() if name != "feature_importances_"]


class Regressor(RegressorMixin, _Fitted):  # type: ignore[misc]
    """A model whose scores are its predictions."""


class OutlierDetector(_Fitted):
    """An isolation forest, with the methods of scikit-learn's."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        return tags

    def score_samples(self, X: RowsLike) -> Floats:  # noqa: N803
        return _without_lone_axis(self.model.predict(X))

    def decision_function(self, X: RowsLike) -> Floats:  # noqa: N803
        assert isinstance(self.model.outputs.decision, Outliers)
        return self.score_samples(X) - self.model.outputs.decision.below


def _has_probabilities(estimator: "Classifier") -> bool:
    return output_unit(estimator.model.trees, estimator.model.outputs, "score") != "score"


def _has_margins(estimator: "Classifier") -> bool:
    model = estimator.model
    is_linked = not model.members and model.outputs.has_link("sigmoid", "softmax")
    return len(model.outputs.classes) == 1 and (is_linked or not _has_probabilities(estimator))


class Classifier(ClassifierMixin, _Fitted):  # type: ignore[misc]
    """A model with classes. It has `predict_proba` only if its scores are probabilities."""

    @property
    def classes_(self) -> NDArray[Any] | list[NDArray[Any]]:
        labels = [label_array(list(one)) for one in self.model.outputs.classes]
        return labels[0] if len(labels) == 1 else labels

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: RowsLike) -> Floats | list[Floats]:  # noqa: N803
        """A column for each class; for several targets, a list of such arrays."""
        scores, outputs = self.model.predict(X), self.model.outputs
        if outputs.is_multilabel:
            return [np.column_stack([1 - column, column]) for column in scores.T]
        parts = np.split(scores, np.cumsum([len(labels) for labels in outputs.classes])[:-1], axis=1)
        return parts[0] if len(parts) == 1 else parts

    @available_if(_has_margins)  # type: ignore[untyped-decorator]
    def decision_function(self, X: RowsLike) -> Floats:  # noqa: N803
        """Log-odds, or else the scores. Of two classes, only the second's."""
        link = self.model.outputs.plain_link
        if link is None or not _has_probabilities(self):
            scores = self.model.predict(X)
            return np.asarray(scores[:, 1] if scores.shape[1] == 2 else scores)
        margins = link.scale * self.model.predict(X, "raw")
        return np.asarray(
            margins[:, 1] - margins[:, 0] if margins.shape[1] == 2 else _without_lone_axis(margins)
        )


def estimator_of(model: Model, importance: str | None) -> Classifier | Regressor | OutlierDetector:
    """The kind of estimator that suits the model, with the `importance` type as its importances."""
    model.require("score")
    if isinstance(model.outputs.decision, Outliers):
        return OutlierDetector(model, importance)
    return (Classifier if model.outputs.classes else Regressor)(model, importance)


def _without_lone_axis(values: NDArray[Any]) -> NDArray[Any]:
    return values[:, 0] if values.shape[1] == 1 else values
