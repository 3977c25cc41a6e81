"""The steps that treedump replays, by package and class. To add one, write its function and list it here."""

from treedump.parsers.record import Record
from treedump.parsers.sklearn.pipeline import (
    category_encoders,
    dicts,
    distributions,
    encoders,
    feature_engine,
    mixing,
    numeric,
    selectors,
    side_by_side,
)
from treedump.parsers.sklearn.pipeline.flow import Step

_SKLEARN: dict[str, Step] = {
    **dict.fromkeys(("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"), numeric.scaler),
    **dict.fromkeys(("SimpleImputer", "Imputer"), numeric.imputer),
    **dict.fromkeys(("KNNImputer", "IterativeImputer"), numeric.model_imputer),
    **dict.fromkeys(("RFE", "RFECV", "SequentialFeatureSelector"), selectors.by_support),
    **dict.fromkeys(("GenericUnivariateSelect", *selectors.UNIVARIATE), selectors.univariate),
    **dict.fromkeys(("PCA", "IncrementalPCA"), mixing.pca),
    **dict.fromkeys(("TruncatedSVD", "GaussianRandomProjection"), mixing.projection),
    "Binarizer": numeric.binarizer,
    "ColumnTransformer": side_by_side.column_transformer,
    "DictVectorizer": dicts.vectorizer,
    "FeatureUnion": side_by_side.feature_union,
    "FunctionTransformer": distributions.function_transformer,
    "KBinsDiscretizer": distributions.discretizer,
    "MissingIndicator": numeric.missing_indicator,
    "Normalizer": mixing.normalizer,
    "OneHotEncoder": encoders.one_hot,
    "OrdinalEncoder": encoders.ordinal,
    "PolynomialFeatures": mixing.polynomial,
    "PowerTransformer": distributions.power,
    "QuantileTransformer": distributions.quantiles,
    "SelectFromModel": selectors.by_model,
    "TargetEncoder": encoders.target_encoder,
    "VarianceThreshold": selectors.by_variance,
}
STEPS = {
    "sklearn": _SKLEARN,
    "category_encoders": category_encoders.STEPS,
    "feature_engine": feature_engine.STEPS,
}


def function_for(step: object) -> Step | None:
    """Return the function that replays a step; None if it is unknown, or its `transform` was replaced."""
    if not isinstance(step, Record) or step.get("transform") is not None:
        return None
    return STEPS.get(step.package, {}).get(step.name)
